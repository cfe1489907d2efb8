"""The default tokenizer, which needs no file: UTF-8 bytes, and one id for each common Chinese character."""

import functools
import hashlib
from collections.abc import Mapping, Sequence

import numpy as np

from glmjax.core.flat import boundaries
from glmjax.host.tokenizers.base import ArrayTokenizer, byte_piece

# No UTF-8 holds these bytes, so their ids are free.
_TURN_TOKENS = {"<|endoftext|>": 251, "<|system|>": 252, "<|user|>": 253, "<|assistant|>": 254, "<|observation|>": 255}
_TURN_NAMES = {id_: name for name, id_ in _TURN_TOKENS.items()}
_TRIAL_TEMPLATE = """\
{% if tools %}{{ "<|system|>\\n" + tools | tojson }}{% endif %}
{% for message in messages %}
    {{- "<|" + message.role | replace("tool", "observation") + "|>\\n" -}}
    {% if message.name and message.role != "tool" %}{{ message.name + ": " }}{% endif %}
    {% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
    {{- message.content -}}
    {% for call in message.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}
{% endfor %}
{% if add_generation_prompt %}{{ "<|assistant|>\\n" }}{% endif %}"""


def _characters() -> str:
    """List GB 2312's punctuation, full-width forms and 3,755 common hanzi. Stored corpora depend on this order."""
    cells = (bytes([0xA0 + row, 0xA0 + cell]) for row in (1, 3, *range(16, 56)) for cell in range(1, 95))
    # The codec maps the dash and the middle dot to look-alikes of the characters that people type.
    return "".join(cell.decode("gb2312", "ignore") for cell in cells) + "—·"


class Builtin(ArrayTokenizer):
    """Lossless for any text. Meant for trials and tests: English takes one id a letter."""

    name = "built-in"
    settings: Mapping[str, object] = {"chat_template": _TRIAL_TEMPLATE}

    def __init__(self) -> None:
        self._characters = _characters()
        self.digest = hashlib.sha256(f"bytes+{self._characters}".encode()).hexdigest()
        self._ids = np.zeros(0x10000, np.int32)
        self._ids[[ord(character) for character in self._characters]] = 256 + np.arange(len(self._characters))

    def __reduce__(self) -> tuple:
        return Builtin, ()

    @functools.cached_property
    def pieces(self) -> Sequence[str]:
        return [*map(byte_piece, range(256)), *self._characters]

    def piece(self, id_: int) -> str:
        return _TURN_NAMES.get(id_) or super().piece(id_)

    @property
    def specials(self) -> Mapping[str, int]:
        return _TURN_TOKENS

    def encode_joined(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        text = "".join(texts)
        points = np.frombuffer(text.encode("utf-32-le"), "<u4")
        whole = self._ids.take(points, mode="clip")  # 0 for a character that is spelled in bytes
        known = whole > 0
        sizes = 1 + (points > 0x7F).view(np.uint8) + (points > 0x7FF) + (points > 0xFFFF)
        spelled = np.frombuffer(text.encode(), np.uint8)[np.repeat(~known, sizes)]
        counts = np.where(known, 1, sizes)
        ids = np.repeat(whole, counts)
        ids[ids == 0] = spelled
        ends = boundaries(counts)[boundaries([*map(len, texts)])]
        return ids, np.diff(ends)

    def _decode(self, ids: list[int]) -> str:
        parts = (bytes([id_]) if id_ < 256 - len(_TURN_TOKENS) else self.piece(id_).encode() for id_ in ids)
        return b"".join(parts).decode(errors="replace")
