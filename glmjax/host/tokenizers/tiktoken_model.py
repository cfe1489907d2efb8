"""GLM-4's `tokenizer.model`, a list of byte strings by rank that tiktoken reads."""

import base64
import functools
import hashlib
import json
import re
from collections.abc import Mapping, Sequence

from glmjax.core import checks
from glmjax.host.tokenizers.base import Tokenizer, any_of
from glmjax.host.tokenizers.byte_pairs import GLM4_SPLIT, spelled

_LINE = re.compile(rb"[A-Za-z0-9+/]+={0,2} 0\r?\n")
_GLM4_RANKS = 151_329
_GLM4_TOKENS = (
    *("<|endoftext|>", "[MASK]", "[gMASK]", "[sMASK]", "<sop>", "<eop>"),
    *(f"<|{role}|>" for role in ("system", "user", "assistant", "observation")),
    *(f"<|{edge}_of_{medium}|>" for medium in ("image", "video") for edge in ("begin", "end")),
)
_MAX_ADDED = 2**16


def is_rank_file(data: bytes) -> bool:
    """Say whether a file begins as tiktoken's do."""
    return bool(_LINE.match(data))


def _ranks(data: bytes, name: str) -> dict[bytes, int]:
    ranks: dict[bytes, int] = {}
    for rank, line in enumerate(data.rstrip().splitlines()):
        written, _, number = line.partition(b" ")
        try:
            piece = base64.b64decode(written, validate=True)
        except ValueError:
            piece = b""
        if not piece or number.strip() != b"%d" % rank or ranks.setdefault(piece, rank) != rank:
            raise ValueError(f"{name}, line {rank + 1}: a new token in base64 and its rank, {rank}, were expected")
    if any(bytes([byte]) not in ranks for byte in range(256)):
        raise ValueError(f"{name} lacks some of the 256 bytes, so it is cut short; download it again")
    return ranks


def _added_tokens(settings: Mapping[str, object], count: int, name: str) -> dict[str, tuple[int, bool]]:
    """Return each added token's id, and whether it is special. The file itself holds none, and no split pattern."""
    listed = settings.get("added_tokens_decoder") or {}
    try:
        added = {each["content"]: (int(id_), bool(each.get("special"))) for id_, each in listed.items()}  # type: ignore[attr-defined]
    except (AttributeError, KeyError, TypeError, ValueError):
        added = {"": (-1, False)}
    if not all(text and isinstance(text, str) and 0 <= id_ - count < _MAX_ADDED for text, (id_, _) in added.items()):
        raise ValueError(f"added_tokens_decoder, beside {name}, must give tokens the ids from {count:,}; restore it")
    if not added and (count == _GLM4_RANKS or settings.get("tokenizer_class") == "ChatGLM4Tokenizer"):
        return {token: (id_, True) for id_, token in enumerate(_GLM4_TOKENS, count)}
    if "[gMASK]" not in added:
        raise ValueError(
            f"{name} is a tiktoken file, which does not say how to split text, and it is not known to be GLM-4's; "
            "give the model's tokenizer.json, or put GLM-4's tokenizer_config.json beside it"
        )
    return added


class TiktokenModel(Tokenizer):
    """The tokenizer whose ranks `data` holds, with GLM-4's split pattern and the added tokens of `settings`."""

    def __init__(self, data: bytes, name: str, settings: Mapping[str, object]) -> None:
        self.name, self.digest, self.settings, self._data = name, hashlib.sha256(data).hexdigest(), settings, data
        ranks = _ranks(data, name)
        self._added, self._count = _added_tokens(settings, len(ranks), name), len(ranks)
        self._plain = {token: id_ for token, (id_, special) in self._added.items() if not special}
        self.rules = f"added tokens {json.dumps(self._plain)}" if self._plain else ""
        self._finds_plain = re.compile(f"({any_of(self._plain).pattern})")
        self._model = checks.extra("tiktoken").Encoding(
            name, pat_str=GLM4_SPLIT, mergeable_ranks=ranks, special_tokens={}
        )
        added = {id_: token.encode() for token, (id_, _) in self._added.items()}
        later = range(len(ranks), max(added) + 1)
        self._bytes = [*ranks, *(added.get(id_, b"<%d>" % id_) for id_ in later)]

    def __reduce__(self) -> tuple:
        return TiktokenModel, (self._data, self.name, self.settings)

    @functools.cached_property
    def pieces(self) -> Sequence[str]:
        return [piece.decode(errors="replace") for piece in self._bytes]

    @functools.cached_property
    def spellings(self) -> Sequence[str]:
        """Spelled as in the same model's `tokenizer.json`, so that a corpus made with one accepts the other."""
        return [*map(spelled, self._bytes[: self._count]), *self.pieces[self._count :]]

    @functools.cached_property
    def opening_ids(self) -> list[int]:
        return [self._added[token][0] for token in ("[gMASK]", "<sop>") if token in self._added]

    def _special_tokens(self) -> dict[str, int]:
        return {token: id_ for token, (id_, special) in self._added.items() if special}

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return [*map(self._encode_one, texts)]

    def _encode_one(self, text: str) -> list[int]:
        ids: list[int] = []
        for at, part in enumerate(self._finds_plain.split(text) if self._plain else [text]):
            # `encode_ordinary` would panic, where this raises a ValueError, on a million spaces in a row.
            ids += [self._plain[part]] if at % 2 else self._model.encode(part, disallowed_special=())
        return ids

    def _decode(self, ids: list[int]) -> str:
        return b"".join(self._bytes[id_] for id_ in ids).decode(errors="replace")
