"""The reader that every recipe and `prepare` share, and random access to MindRecord."""

from glmjax.host.files.folders import Claim, data_files
from glmjax.host.files.inputs import Content, Input
from glmjax.host.files.mindrecord import MindRecord
from glmjax.host.files.mindrecord_paths import is_mindrecord, mindrecord_files
from glmjax.host.files.paths import Paths, as_paths
from glmjax.host.files.read import ReadOptions, read_records
from glmjax.host.files.records import BadRecord, BadRecords, Record, RepeatedError, skipping
from glmjax.host.files.sources import Source, choose_split, find_inputs, source_name, splits_of
from glmjax.host.files.transfer import is_url, local_copy, output_folder

__all__ = [
    "BadRecord",
    "BadRecords",
    "Claim",
    "Content",
    "Input",
    "MindRecord",
    "Paths",
    "ReadOptions",
    "Record",
    "RepeatedError",
    "Source",
    "as_paths",
    "choose_split",
    "data_files",
    "find_inputs",
    "is_mindrecord",
    "is_url",
    "local_copy",
    "mindrecord_files",
    "output_folder",
    "read_records",
    "skipping",
    "source_name",
    "splits_of",
]
