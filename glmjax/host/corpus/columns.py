"""Which of a record's columns make a document, and which others may not be passed over."""

import re
from collections.abc import Mapping

from glmjax.host.files.fields import FieldRules, fold

OPTIONAL = ("prompt", "loss_mask", "labels", "completion_mask", "assistant_masks", "attention_mask")
SCORING = ("loss_mask", "labels", "completion_mask", "assistant_masks")
"""The fields that say which ids are scored."""
TEXT_COLUMNS = ("text", "content")
_WITH_TEXT = {"text", "prompt", "loss_mask"}
UNUSED = "unused "
_ID_COLUMN = re.compile(r"(\b|_|input|token)(ids|tokens)\Z")
_ANSWERS = "answer answers response completion output outputs target targets summary reply solution chosen rejected"
_PROMPTS = "question instruction query input inputs history messages conversations"
_TEXT_HALVES = frozenset(f"{_ANSWERS} {_PROMPTS}".split())
_ID_HALVES = frozenset(["targets", "decoder_input_ids", *(f"{name}_ids" for name in [*_ANSWERS.split(), "prompt"])])
_BESIDE_IDS = {"labels": ("label_ids", "label"), "loss_mask": ("loss_masks", "label_mask", "assistant_mask")}
"""Other libraries' names for these fields. Beside text they would hold classes, which need not be read."""


class DocumentFields(FieldRules):
    """A document's fields. Beside those that the user can name, a record's value may have these:

    - "input_ids", from a column that is named as one of ids is. It takes the place of "text", or lies beside it
      where masks may refer to it.
    - "tokens" in its place, if that column was not named by the user: it often holds a count.
    - "unused NAME", for a column that may hold the other half of a prompt and its answer.
    """

    def __init__(self, columns: Mapping[str, str] | None) -> None:
        super().__init__({"text": (*TEXT_COLUMNS, "input_ids", "tokens")} | {field: (field,) for field in OPTIONAL})
        self["attention_mask"] = ("attention_mask", "input_mask")
        self._named = set(columns) if isinstance(columns, Mapping) else set()

    def settle(self, found: dict[str, str], keys: list[str]) -> dict[str, str]:
        column, named = fold(found["text"]), "text" in self._named
        holds_ids = _ID_COLUMN.search(column) is not None
        if holds_ids:
            found["tokens" if column == "tokens" and not named else "input_ids"] = found.pop("text")
            for field, names in _BESIDE_IDS.items():
                if field not in self._named and (key := next((key for key in keys if fold(key) in names), None)):
                    found.setdefault(field, key)
        elif ids := next((key for key in keys if fold(key) == "input_ids"), None):
            if named or found.keys().isdisjoint(SCORING):  # the text is read, and the masks are those of the ids
                found = {field: key for field, key in found.items() if field in self._named | _WITH_TEXT}
            else:
                found["input_ids"] = ids
        if self._named.isdisjoint(("text", "prompt")):
            halves = _ID_HALVES if holds_ids else _TEXT_HALVES
            found |= {UNUSED + key: key for key in keys if fold(key) in halves and key not in found.values()}
        return found
