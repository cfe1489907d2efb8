"""The names that Hugging Face's features give to a column's integer labels."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from glmjax.core import checks
from glmjax.host.files import Input, Record
from glmjax.host.files.arrow import explaining_damage
from glmjax.host.files.fields import Fields
from glmjax.host.files.inputs import FileInput
from glmjax.host.files.paths import named_format
from glmjax.host.files.streams import binary_format_of, opened, seekable
from glmjax.host.templates.template import Pick

if TYPE_CHECKING:
    from pyarrow import Schema


def _schema(part: Input) -> "Schema | None":
    """Return the schema of a dataset, a table, or a Parquet or Arrow file."""
    if not isinstance(part, FileInput):
        features = getattr(getattr(part, "dataset", None), "features", None)
        return features.arrow_schema if features else getattr(getattr(part, "table", None), "schema", None)
    if not part.rereadable or named_format(part.location) not in ("parquet", "arrow"):
        return None
    with opened(part.location) as stream, explaining_damage(part.name, "Parquet or Arrow"):
        kind = binary_format_of(start := stream.peek(64))
        if kind == "arrow" and not start.startswith(b"ARROW1"):
            return checks.extra("pyarrow.ipc").open_stream(stream).schema
        if kind not in ("parquet", "arrow"):
            return None
        with seekable(stream) as whole:
            if kind == "arrow":
                return checks.extra("pyarrow.ipc").open_file(whole).schema
            return checks.extra("pyarrow.parquet").read_schema(whole)


def _class_names(schema: "Schema") -> dict[str, list[str]]:
    """Return the names of the labels 0, 1, ... of each column that has such."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        labels = {name: each for name, each in features.items() if isinstance(each, dict)}
        return {
            name: list(map(str, each["names"])) for name, each in labels.items() if each.get("_type") == "ClassLabel"
        }
    except (ValueError, KeyError, TypeError, AttributeError):  # not written by Hugging Face's library
        return {}


def label_names(part: Input, fields: Fields, verbalizers: Mapping[str, Pick]) -> dict[str, dict[int, str]]:
    """Return an input's name for each label, for the fields whose verbalizer knows all these names."""
    if not verbalizers or (schema := _schema(part)) is None:
        return {}
    found = fields.find(schema.names) if fields.fit(schema.names) else {}
    names = {field: _class_names(schema).get(found.get(field, ""), []) for field in verbalizers}
    known = [field for field, pick in verbalizers.items() if names[field] and None not in map(pick.key, names[field])]
    return {field: dict(enumerate(names[field])) for field in known}


def with_names(record: Record, names: Mapping[str, Mapping[int, str]]) -> Record:
    """Return a record with names in place of its integer labels."""
    for field, by_number in names.items():
        if type(label := record.value.get(field)) is int:
            record.value[field] = by_number.get(label, label)
    return record
