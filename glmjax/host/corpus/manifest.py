"""The manifest, which makes a folder a corpus.

This is version 1 of the format. Numbers are little-endian. PREFIX is `tokens`, or `tokens-2` and so on where that name
was taken, as it is while a corpus is overwritten.

    manifest.json    Written last
    PREFIX.bin       All ids, as uint16 if the tokenizer has at most 65,024, or else as int32
    PREFIX.idx       Megatron's index, with one sequence for each document
    PREFIX.starts    int64: each document's first token, then the count of tokens
    PREFIX.lines     int64: each document's line or record number in its source
    PREFIX.mask      uint8 for each token, 1 if it is scored; absent if all are
    PREFIX.sums      Optional: the SHA-256 of the JSON of `sha256`, then a uint32 for each KiB of bin, starts, lines
                     and mask. A KiB, filled with zeros, is 128 uint64s. Each is multiplied by one of the SHAKE-128 of
                     "glmjax", made odd. The checksum is the sum's upper 32 bits, inverted
    unfinished.json  The progress of a run; gone when it ends

The manifest's fields:

    format, version                   "glmjax-corpus" and 1
    prefix, dtype, documents, tokens  The arrays' name, type and sizes
    sha256                            Each file's hash, by suffix
    tokenizer                         name, sha256, size, family, sentence_ends, and optionally named and pieces_hash;
                                      or null
    special_ids                       Those of the preset that `prepare` was given, or null. A run ignores them
    sources                           In order: name, sha256 or null, the count of documents, and the unit of `lines`
    dropped                           The counts of filtered, empty and bad documents
    job                               A hash of the input and the options
    checksum                          The SHA-256 of the other fields, as `json.dumps(fields, sort_keys=True)` has them
"""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from glmjax.core.vocabulary import Vocabulary, VocabularyEntry
from glmjax.host.atomic import naming_errors
from glmjax.host.corpus.arrays import damaged
from glmjax.host.formats import FileFormat

NAME = "manifest.json"
UNFINISHED = "unfinished.json"
FORMAT = FileFormat("glmjax-corpus", 1, "the manifest of a glmjax corpus")
ARRAYS = ("bin", "starts", "lines", "mask")
"""The suffixes of the files that grow with the documents. The `idx` and `sums` files follow from them."""
APPENDED_IDS = 512
"""How many special ids past the tokenizer's own a corpus may hold."""


class TokenizerEntry(VocabularyEntry):
    """What a manifest records of the tokenizer."""

    name: str
    sha256: str


def hash_json(value: object) -> str:
    """Hash a value as JSON, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path) -> str:
    """Hash a file's bytes."""
    with naming_errors(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def vocabulary_of(entry: TokenizerEntry | None) -> Vocabulary | None:
    """Read a manifest's entry for its tokenizer."""
    return Vocabulary.from_entry(entry) if entry else None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Manifest:
    """All that is known of a corpus besides its arrays. It holds no time and no folder's name."""

    prefix: str
    dtype: str
    documents: int
    tokens: int
    sha256: dict[str, str]
    job: str
    sources: list[dict[str, Any]]
    dropped: dict[str, int]
    special_ids: Mapping[str, object] | None
    tokenizer: TokenizerEntry | None

    @property
    def digest(self) -> str:
        """A hash of the tokens, the documents' boundaries and the loss mask."""
        return hash_json([self.sha256.get(suffix) for suffix in ("bin", "starts", "mask")])

    def to_json(self) -> str:
        """Return the file's text, with a line for each field."""
        fields = FORMAT.header() | dataclasses.asdict(self)
        fields["checksum"] = hash_json(fields)
        return "{\n" + ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in fields.items()) + "\n}\n"

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """Read and check the manifest of a corpus."""
        path = folder / NAME
        try:
            with naming_errors(path):
                fields = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise damaged(path, f"it is not JSON ({error})") from error
        FORMAT.check(path, fields)
        names = [field.name for field in dataclasses.fields(cls)]
        if fields.pop("checksum", None) != hash_json(fields) or not fields.keys() >= set(names):
            raise damaged(path, "its fields do not match its checksum")
        if Path(fields["prefix"]).name != fields["prefix"]:
            raise damaged(path, f"its prefix {fields['prefix']!r} lies outside the folder")
        return cls(**{name: fields[name] for name in names})
