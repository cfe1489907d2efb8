"""A record's cells: which are empty, and those that hold JSON as text."""

import json
import math
import reprlib


def is_empty(cell: object) -> bool:
    """Say whether a cell stands for nothing, as null, NaN, white space and an empty list do."""
    if isinstance(cell, str):
        return not cell or cell.isspace()
    if isinstance(cell, list | tuple | dict):
        return not cell
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def as_text(name: str, cell: object) -> str:
    """Return a cell as text, and a number as the file spells it."""
    if isinstance(cell, str):
        return cell
    if type(cell) is int or (isinstance(cell, float) and math.isfinite(cell)):
        return str(cell)
    raise ValueError(f"{name} must be text, got {reprlib.repr(cell)}")


def from_json(name: str, cell: object, what: str = "a list") -> object:
    """Return a cell that holds a list or an object, which a table has as JSON. An error calls it `what`."""
    if not isinstance(cell, str):
        return cell
    try:
        value = json.loads(cell)
        if "\\ud" in cell or "\\uD" in cell:
            json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise ValueError(f"{name} holds half of a character (a lone surrogate)") from None
    except (ValueError, RecursionError):
        raise ValueError(f"{name} must be {what}, in JSON with double quotes, got {cell!r:.60}") from None
    return value


def without_nulls(value: object) -> object:
    """Remove the null keys at every depth. Arrow gives each object of a column the keys of them all."""
    if isinstance(value, dict):
        return {key: without_nulls(part) for key, part in value.items() if part is not None}
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        return [without_nulls(part) for part in value]
    return value
