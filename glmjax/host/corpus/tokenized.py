"""Records that are tokenized already: their ids without padding, and which of them are scored."""

import re
import reprlib
from collections.abc import Mapping

import numpy as np

from glmjax.core import checks
from glmjax.host.corpus.columns import SCORING

_IGNORED = -100
_NUMBER_TYPES = (int, float, np.integer, np.floating, np.bool_)
_LISTS = (list, tuple)
_BRACKETS = ("[]", "()", "{}")
_NUMBERS = re.compile(r"\s*+(?:-?[0-9]{1,15}+(?:\.0*+)?+(?:\s*+,\s*+|\s++|\Z))*+", re.ASCII)
_LABELS = re.compile(r"\[|-100|\d[\s,]+\d")  # in a cell; a class is one word or number
_ONE_NUMBER = re.compile(r"\s*([-+\d.,]*|true|false)\s*", re.I)


def is_list(value: object) -> bool:
    """Say whether a value is a list, or an array or tensor of any library."""
    return isinstance(value, _LISTS) or getattr(value, "ndim", 0) > 0


def is_number(value: object) -> bool:
    """Say whether a value is one number or truth value at most, as a table or TFRecord holds a count or a class."""
    if isinstance(value, str):
        return _ONE_NUMBER.fullmatch(value) is not None
    return not isinstance(value, list | tuple | dict) and np.size(np.asarray(value)) <= 1


def spelled(cell: str) -> np.ndarray | None:
    """Return the integers in a cell such as "11 12", "[11, 12]" or "[True, False]", or None if it is other text."""
    cell = cell.strip()
    if cell[:1] + cell[-1:] in _BRACKETS:
        cell = cell[1:-1].replace("True", "1").replace("False", "0").replace("true", "1").replace("false", "0")
    if not _NUMBERS.fullmatch(cell):
        return None
    return np.array(cell.replace(",", " ").split(), float).astype(np.int64)


def _integers(field: str, value: object, high: int = checks.INT32_MAX, low: int = 0) -> np.ndarray:
    array = None
    if isinstance(value, str):
        array = spelled(value)
    elif isinstance(value, _LISTS):
        kinds = set(map(type, value))
        if kinds == {int} or (all(issubclass(k, _NUMBER_TYPES) for k in kinds) and (high == 1 or bool not in kinds)):
            array = np.asarray(value)
    elif is_list(value) and (held := np.asarray(value)).dtype.kind in ("iufb" if high == 1 else "iuf"):
        array = held
    if array is None or array.ndim != 1 or (array.dtype.kind == "f" and (array != array.round()).any()):
        raise ValueError(f"{field} must be a list of integers, got {reprlib.repr(value)}")
    if array.size and not low <= array.min() <= array.max() <= high:
        raise ValueError(f"{field} must lie between {low} and {high}, got {array.min()} to {array.max()}")
    return array.astype(np.int32)


def _are_ids(value: object) -> bool:
    if isinstance(value, str):
        return not is_number(value) and spelled(value) is not None
    return not (isinstance(value, list) and value and isinstance(value[0], dict))  # or else messages


def _is_class(labels: object) -> bool:
    if isinstance(labels, str):
        return _LABELS.search(labels) is None
    return is_number(labels) and _IGNORED not in np.asarray(labels).ravel().tolist()


def masks_in(value: Mapping[str, object]) -> dict[str, object]:
    """Return a record's labels and masks, without blank cells and labels that name a class."""
    masks = {name: value[name] for name in ("attention_mask", *SCORING) if name in value}
    masks = {name: mask for name, mask in masks.items() if not isinstance(mask, str) or mask.strip()}
    if "labels" in masks and _is_class(masks["labels"]):
        del masks["labels"]
    return masks


def ids_and_mask(cell: object, given: Mapping[str, object], prompt: object) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the ids in `cell`, after any prompt and without padding, and their loss mask by the masks `given`.

    As in TRL, `labels` decide what is scored, or else the intersection of the masks. `loss_mask` counts in any case.
    """
    ids, masks = _integers("the ids", cell), {}
    for name, mask in given.items():
        masks[name] = _integers(name, mask, low=_IGNORED) if name == "labels" else _integers(name, mask, 1)
        if len(masks[name]) != len(ids):
            advice = ". To do without them, pass --column labels=" * (name == "labels")
            raise ValueError(f"there are {len(ids)} ids, but {name} has {len(masks[name])} values{advice}")
    if (real := masks.pop("attention_mask", None)) is not None:
        ids, masks = ids[real > 0], {name: mask[real > 0] for name, mask in masks.items()}
    if (labels := masks.get("labels")) is not None:
        if ((labels != ids) & (labels != _IGNORED)).any():
            raise ValueError(
                "labels differ from the ids, as if shifted or made for masked ids. Save them unshifted, with -100 "
                "where an id is not scored, or do without them: --column labels="
            )
        masks = {"labels": labels != _IGNORED, "loss_mask": masks.get("loss_mask", np.ones_like(ids))}
    scored = np.logical_and.reduce(list(masks.values())).astype(np.int32) if masks else None
    # A prompt's text may stay beside ids whose masks already tell where it ends.
    if prompt is None or (masks.keys() - {"loss_mask"} and not _are_ids(prompt)):
        return ids, scored
    if len(before := _integers("prompt", prompt)):
        scored = np.concatenate([np.zeros_like(before), np.ones_like(ids) if scored is None else scored])
        ids = np.concatenate([before, ids])
    return ids, scored
