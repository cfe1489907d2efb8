"""TFRecord files of `tf.train.Example`s, through the tfrecord library and without TensorFlow."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from glmjax.core import checks
from glmjax.host.files.fields import Fields
from glmjax.host.files.paths import ByteStream
from glmjax.host.files.records import BadRecord, BadRecords, RecordTuple
from glmjax.host.files.streams import masked_crc
from glmjax.host.files.text import MAX_RECORD

if TYPE_CHECKING:
    from tfrecord.example_pb2 import Feature

_Value = str | list[str] | np.ndarray
_MASKED = ("masked_lm_positions", "masked_lm_ids")
_PADDING = ("input_mask", "attention_mask")


def _payloads(path: str, stream: ByteStream) -> Iterator[bytes | None]:
    """Yield each record's bytes, or None if they fail their checksum.

    The library's own iterator skips the checksums, and allocates whatever a damaged length says.
    """
    crc = checks.extra("crc32c", "tfrecord").crc32c
    for number in itertools.count(1):
        if not (header := stream.read(12)):
            return
        size = int.from_bytes(header[:8], "little")
        if masked_crc(crc(header[:8])) != header[8:]:
            raise BadRecord(path, number, "the file is cut or damaged here, or is no TFRecord file", "record")
        if size > MAX_RECORD:
            raise BadRecord(path, number, f"a record may hold {MAX_RECORD:,} bytes at most", "record")
        payload, stored = stream.read(size), stream.read(4)
        if len(stored) < 4:
            raise BadRecord(path, number, "the file is cut inside this record; copy it again", "record")
        yield payload if masked_crc(crc(payload)) == stored else None


def _value(feature: "Feature") -> _Value:
    """Return a feature as text, a list of texts, or an array."""
    if texts := [text.decode() for text in feature.bytes_list.value]:
        return texts[0] if len(texts) == 1 else texts
    if floats := feature.float_list.value:
        values = np.array(floats)
        return values.astype(np.int64) if np.isin(values, (0, 1)).all() else values  # masks are often floats
    return np.array(feature.int64_list.value, np.int64)


def _unmask(features: Mapping[str, "Feature"], ids: np.ndarray) -> None:
    """Put back what BERT's preprocessing masked, since blanks are drawn afresh for each batch."""
    places, originals = (np.array(features[name].int64_list.value, np.int64) for name in _MASKED)
    if len(places) != len(originals) or ((places < 0) | (places >= len(ids))).any():
        raise ValueError("masked_lm_positions and masked_lm_ids do not fit input_ids")
    real = (places > 0) | (originals > 0)  # both lists are padded with zeros
    ids[places[real]] = originals[real]


def _unpad(features: Mapping[str, "Feature"], value: dict[str, _Value]) -> None:
    """Take the padding out of every feature that has a value for each token, so that they stay aligned."""
    real = np.asarray(_value(features[next(name for name in _PADDING if name in features)])) != 0
    for name, cell in value.items():
        if not isinstance(cell, str) and (len(cell),) == real.shape and not name.startswith("masked_lm_"):
            value[name] = cell[real] if isinstance(cell, np.ndarray) else list(itertools.compress(cell, real))


def read_tfrecord(path: str, stream: ByteStream, bad: BadRecords, fields: Fields) -> Iterator[RecordTuple]:
    """Yield each example's wanted features as a dict, with ids unmasked.

    They are unpadded too, unless the caller has the field "attention_mask", and so does that itself.
    """
    library, protobuf = checks.extra("tfrecord"), checks.extra("google.protobuf.message", "tfrecord")
    wanted = functools.lru_cache(64)(lambda names: list(fields.find(sorted(names)).values() or sorted(names)))
    for number, payload in enumerate(_payloads(path, stream), 1):
        try:
            if payload is None:
                raise ValueError("it is damaged: it does not match its checksum")
            features = library.example_pb2.Example.FromString(payload).features.feature
            names = frozenset(features)
            value = {name: _value(features[name]) for name in wanted(names)}
            if isinstance(ids := value.get("input_ids"), np.ndarray) and names.issuperset(_MASKED):
                _unmask(features, ids)
            if "attention_mask" not in fields.names and not names.isdisjoint(_PADDING):
                _unpad(features, value)
        except (ValueError, protobuf.DecodeError) as error:
            bad.add(BadRecord(path, number, str(error), "record"))
        else:
            yield path, number, value, "record"
