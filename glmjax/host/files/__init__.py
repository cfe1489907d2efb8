"""The reader that every recipe and `prepare` share, and random access to MindRecord."""

from glmjax.host.files.mindrecord import MindRecord, mindrecord_files
from glmjax.host.files.paths import Paths, as_paths, data_files, is_mindrecord
from glmjax.host.files.read import ReadOptions, read_records
from glmjax.host.files.records import BadRecord, BadRecords, Record, skipping

__all__ = [
    "BadRecord",
    "BadRecords",
    "MindRecord",
    "Paths",
    "ReadOptions",
    "Record",
    "as_paths",
    "data_files",
    "is_mindrecord",
    "mindrecord_files",
    "read_records",
    "skipping",
]
