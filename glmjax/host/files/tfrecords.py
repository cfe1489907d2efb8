"""TFRecord files of `tf.train.Example`s, through the tfrecord library and without TensorFlow."""

import itertools
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from glmjax.core import checks
from glmjax.host.files.fields import Fields
from glmjax.host.files.paths import ByteStream
from glmjax.host.files.records import BadRecords, Record, RecordTuple
from glmjax.host.files.text import MAX_RECORD

if TYPE_CHECKING:
    from tfrecord.example_pb2 import Feature

_Value = str | list[str] | np.ndarray
_MASKED = ("masked_lm_positions", "masked_lm_ids")


def _payloads(path: str, stream: ByteStream, checksum: Callable[[bytes], bytes]) -> Iterator[Record]:
    """Yield each record's bytes, or None if they fail their checksum.

    The library's own iterator skips the checksums, and allocates whatever a damaged length says.
    """
    for number in itertools.count(1):
        if not (header := stream.read(12)):
            return
        record, size = Record(path, number, None, "record"), int.from_bytes(header[:8], "little")
        if checksum(header[:8]) != header[8:]:
            raise record.error("the file is cut or damaged here, or is no TFRecord file")
        if size > MAX_RECORD:
            raise record.error(f"a record may hold {MAX_RECORD:,} bytes at most")
        payload, stored = stream.read(size), stream.read(4)
        if len(stored) < 4:
            raise record.error("the file is cut inside this record; copy it again")
        yield record._replace(value=payload) if checksum(payload) == stored else record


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


def _example(features: Mapping[str, "Feature"], names: list[str]) -> dict[str, _Value]:
    """Return these features, with ids unmasked and unpadded."""
    value = {name: _value(features[name]) for name in names}
    if isinstance(ids := value.get("input_ids"), np.ndarray) and all(name in features for name in _MASKED):
        _unmask(features, ids)
    if padding := next((name for name in ("input_mask", "attention_mask") if name in features), None):
        real = np.asarray(_value(features[padding])) != 0
        for name, array in value.items():
            if isinstance(array, np.ndarray) and array.shape == real.shape:
                value[name] = array[real]
    return value


def read_tfrecord(path: str, stream: ByteStream, bad: BadRecords, fields: Fields) -> Generator[RecordTuple, None, None]:
    """Yield each example's wanted features as a dict."""
    library, protobuf = checks.extra("tfrecord"), checks.extra("google.protobuf.message", "tfrecord")
    for record in _payloads(path, stream, library.TFRecordWriter.masked_crc):
        try:
            if record.value is None:
                raise ValueError("it is damaged: it does not match its checksum")
            features = library.example_pb2.Example.FromString(record.value).features.feature
            value = _example(features, list(fields.find(sorted(features)).values() or sorted(features)))
        except (ValueError, protobuf.DecodeError) as error:
            bad.add(record.error(str(error)))
        else:
            yield record._replace(value=value)
