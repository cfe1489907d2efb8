"""Folders that hold a data set by splits: as Hugging Face or TFDS saves them, or by their files' names."""

import collections
import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from glmjax.host.atomic import naming_errors
from glmjax.host.files.remote import AnyPath

_TFDS_SHARD = re.compile(r"\w+-(?P<split>[\w-]+)\.(tfrecord|parquet|array_record|riegeli)-\d+-of-(?P<count>\d+)")
_CACHED_SHARD = re.compile(r"(?!cache-).+?-(?P<split>[A-Za-z][\w.]*)(-\d+-of-(?P<count>\d+))?\.arrow")
VALIDATION = ("dev", "valid", "validation", "val")
_SPLIT = f"(train|test|{'|'.join(VALIDATION)})"
_NAMED = re.compile(rf"(?:.*?\.)??{_SPLIT}(?:[-_]?[0-9]+(?:-of-[0-9]+.*)?)?(?:\..*)?", re.I)
_WITHIN = re.compile(rf"(?<![a-z]){_SPLIT}(?![a-z])", re.I)
_SHARD = re.compile(r"-of-[0-9]+[^.]*|[0-9]+")
METADATA = re.compile(
    r"(state|dataset_dict|features|metadata)\.json|.*\.(labels\.txt|(image|video|audio)\.json|subwords|tokens)"
    r"|cache-\w+\.arrow|.*_index\.json"
)
"""What else these libraries keep there. The caches are results of `map` and `shuffle`."""


class Split(NamedTuple):
    """The files or the folder of one split, and a path or glob that names them."""

    paths: list[AnyPath]
    pattern: AnyPath


def _listed(file: AnyPath, key: str) -> list[object] | None:
    """Return the list that a JSON file has under `key`, if it is such a file."""
    try:
        with naming_errors(file):
            stored = json.loads(file.read_bytes())
    except (ValueError, RecursionError):
        raise ValueError(f"{file} is cut or damaged; copy it again") from None
    return found if isinstance(stored, dict) and isinstance(found := stored.get(key), list) else None


def _members(folder: AnyPath, entries: dict[str, AnyPath], names: Iterable[object], index: str) -> list[AnyPath]:
    members = []
    for name in names:
        if not (isinstance(name, str) and name in entries):
            raise FileNotFoundError(f"{folder / index} lists {name!r}, which is missing; copy the whole folder again")
        members.append(entries[name])
    return members


def _sharded(folder: AnyPath, entries: dict[str, AnyPath]) -> dict[str, Split]:
    shards = collections.defaultdict(list)
    for name in sorted(entries):
        if match := _TFDS_SHARD.fullmatch(name) or _CACHED_SHARD.fullmatch(name):
            shards[match["split"]].append(match)
    splits = {}
    for split, found in shards.items():
        pattern = folder / re.sub(r"\d+-of-(?=\d+(\.arrow)?\Z)", "*-of-", found[0][0])
        if len(found) != (count := int(found[0]["count"] or 1)):
            raise ValueError(
                f"{folder} has {len(found)} files of the split {split!r}, which was written as {count}; "
                f"copy the whole folder again, or read these by the glob {pattern}"
            )
        splits[split] = Split([entries[match[0]] for match in found], pattern)
    return splits


def saved_splits(folder: AnyPath, entries: dict[str, AnyPath]) -> dict[str, Split]:
    """Return the splits of a folder with these entries, or nothing for a plain one. A lone `Dataset`'s is named ""."""
    if (index := "dataset_dict.json") in entries and (names := _listed(entries[index], "splits")):
        return {path.name: Split([path], path) for path in _members(folder, entries, names, index)}
    if "dataset_info.json" not in entries:
        return {}
    if (index := "state.json") in entries and (files := _listed(entries[index], "_data_files")) is not None:
        names = [file.get("filename") if isinstance(file, dict) else file for file in files]
        return {"": Split(_members(folder, entries, names, index), folder)}
    return _sharded(folder, entries)


def named_splits(paths: Iterable[AnyPath]) -> dict[str, list[AnyPath]]:
    """Group those of a folder's entries whose names tell a split, such as train.jsonl or test-0-of-2.parquet.

    Failing such names, longer ones do that differ only in the split and in numbers, as c4-train and c4-validation do.

    >>> from pathlib import Path
    >>> list(named_splits(map(Path, ["train_sft.json", "test_sft.json", "dev_notes.txt"])))
    ['train', 'test']
    """
    splits = collections.defaultdict(list)
    alike: dict[str, dict[str, list[AnyPath]]] = collections.defaultdict(dict)
    for path in paths:
        if path.name.startswith("."):
            continue
        if match := _NAMED.fullmatch(path.name):
            splits[match[1].lower()].append(path)
        elif match := _WITHIN.search(path.name):
            rest = _SHARD.sub("", _WITHIN.sub("*", path.name, count=1))
            alike[rest].setdefault(match[1].lower(), []).append(path)
    for group in [] if splits else alike.values():
        if "train" in group and len(group) > 1:
            for split, files in group.items():
                splits[split] += files
    return dict(splits)


def several_splits(name: object, splits: Iterable[str], remedy: str) -> ValueError:
    """Return the error for a source whose test data would be mixed into its training data."""
    return ValueError(f"{name} holds the splits {', '.join(splits)}, which must not be mixed; name one, as in {remedy}")


def likeliest(splits: Iterable[str]) -> str:
    """Return the split to suggest."""
    return min(splits, key=lambda split: not split.startswith("train"))
