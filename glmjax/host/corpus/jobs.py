"""What one call of `prepare` is to make, and whether the work in its folder is just that."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Generator, Iterable, Mapping
from pathlib import Path

import numpy as np

from glmjax.host.corpus.chunks import Chunk
from glmjax.host.corpus.documents import InputOptions
from glmjax.host.corpus.manifest import FORMAT, Manifest, hash_json
from glmjax.host.corpus.prepared import PreparedFiles

_OVERWRITE = "with --overwrite (overwrite=True in Python)"


@dataclasses.dataclass(frozen=True)
class Job:
    """All that decides a corpus's bytes.

    Attributes:
        filter: What stands for the filter, or None if nothing does.
        sources: Each source's name and hash. The hash is None for one that can be read only once.
        masks: Whether the records are ids. Their `attention_mask` and `labels` then count, as once they did not.
    """

    options: InputOptions
    special_ids: Mapping[str, object] | None
    filter: object | None
    sources: list[tuple[str, str | None]]
    masks: bool = False

    @property
    def keys(self) -> list[str]:
        """Entry n is a hash of the options and of the first n sources."""
        options, entry = self.options, self.options.tokenizer_entry
        settings = [entry and entry["sha256"], self.special_ids, self.filter, dict(options.columns or {})]
        rules = [options.tokenizer.rules] if options.tokenizer and options.tokenizer.rules else []
        first = hash_json(
            [FORMAT.version, *settings, options.encoding, options.eod_id, *rules, *["masks"] * self.masks]
        )
        return list(itertools.accumulate(self.sources, lambda key, source: hash_json([key, *source]), initial=first))

    @property
    def trusted(self) -> int:
        """How many of the keys tell their work from any other."""
        parts = [self.filter, *(sha256 for _, sha256 in self.sources), None]
        return parts.index(None)

    def accept(
        self, folder: Path, old: Manifest, skips: bool, chunks: Callable[[], Generator[Chunk, None, None]], name: str
    ) -> None:
        """Raise unless the finished corpus in `folder` is whole, and is what this job would write.

        Where the hash cannot say but the input may be the same, the work is done again and compared.
        `name` is what the user calls the folder.
        """
        other = FileExistsError(
            f"{name} holds a corpus made from other files or options, or by other rules; "
            f"choose another folder, or replace it {_OVERWRITE}"
        )
        certain = self.trusted > len(self.sources) and old.job == self.keys[-1] and (skips or not old.dropped["bad"])
        if not (certain or self._may_have_made(old)):
            raise other
        try:
            files = PreparedFiles(folder, old)
            files.check_hashes()
        except (ValueError, FileNotFoundError) as error:
            raise type(error)(f"{error}, or here {_OVERWRITE}") from None
        if not certain:
            with contextlib.closing(chunks()) as again:
                if not _holds(files.arrays, again):
                    raise other
        if not files.has_sums():
            with contextlib.suppress(OSError):  # the folder may be read-only, and the corpus serves without them
                files.write_sums()

    def _may_have_made(self, old: Manifest) -> bool:
        made, entry = old.tokenizer, self.options.tokenizer_entry
        return (
            (made and made["sha256"]) == (entry and entry["sha256"])
            and hash_json(old.special_ids) == hash_json(self.special_ids)
            and len(old.sources) == len(self.sources)
            and all(
                then["name"] == name and sha256 in (None, then["sha256"])
                for then, (name, sha256) in zip(old.sources, self.sources, strict=True)
            )
        )


def _holds(arrays: Mapping[str, np.ndarray], chunks: Iterable[Chunk]) -> bool:
    """Say whether a corpus's arrays consist of these chunks. It stops at the first that differs."""
    document = token = 0
    for chunk in chunks:
        documents, tokens = slice(document, document + len(chunk.lines)), slice(token, token + len(chunk.tokens))
        stored_mask = arrays["mask"][tokens] if "mask" in arrays else 1
        if not (
            np.array_equal(arrays["bin"][tokens], chunk.tokens)
            and np.array_equal(arrays["starts"][1:][documents], token + chunk.lengths.cumsum())
            and np.array_equal(arrays["lines"][documents], chunk.lines)
            and np.all(stored_mask == (1 if chunk.loss_mask is None else chunk.loss_mask))
        ):
            return False
        document, token = documents.stop, tokens.stop
    return document == len(arrays["lines"])
