"""Reads sources and targets from two files that are aligned by line, as the original does."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator

from glmjax.host.files import BadRecord, BadRecords, ReadOptions, Record, Source
from glmjax.host.files.paths import entries_of
from glmjax.host.files.remote import AnyPath, as_path
from glmjax.host.files.splits import VALIDATION
from glmjax.host.files.streams import opened
from glmjax.host.files.text import TextFile
from glmjax.seq2seq.config import InfillConfig, SharedConfig

_ALIGNED = re.compile(r"(?P<stem>.*)\.(?P<side>source|target)(?P<packing>\.(gz|zst|xz|bz2))?")


def _lines(file: AnyPath, encoding: str) -> Iterator[str | BadRecord]:
    """Yield every line, blank ones too, or the error of a line that is not text."""
    with opened(file) as stream, contextlib.closing(TextFile(str(file), stream, encoding)) as text:
        for number, line in enumerate(text.lines(), 1):
            yield BadRecord(text.path, number, cause) if (cause := text.fault(line)) else line.lstrip("\ufeff").strip()


def _aligned(sources: AnyPath, targets: AnyPath | None, encoding: str, bad: BadRecords) -> Iterator[Record]:
    """Yield a record for each line of `sources`. Files of unequal length are refused, since all may be misaligned."""
    answers = () if targets is None else _lines(targets, encoding)
    for number, (source, target) in enumerate(itertools.zip_longest(_lines(sources, encoding), answers), 1):
        if not (source or target):
            continue
        if targets is not None and None in (source, target):
            short, long = (sources, targets) if source is None else (targets, sources)
            raise ValueError(f"{short} ends before line {number} of {long}; each example must be one line of both")
        if errors := [each for each in (source, target) if isinstance(each, BadRecord)]:
            bad.add(errors[0])
        else:
            yield Record(str(sources), number, {"source": source, "target": target})


def _source_file(folder: AnyPath, entries: dict[str, AnyPath], split: str) -> AnyPath | None:
    """Return the split's .source file, or None if the folder has none for any split."""
    found = [match for name in entries if (match := _ALIGNED.fullmatch(name)) and match["side"] == "source"]
    own = [match[0] for match in found if match["stem"] in (VALIDATION if split == "dev" else (split,))]
    if found and len(own) != 1:
        names = ", ".join(match[0] for match in found)
        raise FileNotFoundError(f"{folder} needs one .source file for the split {split!r}, but has {names}; name one")
    return entries[own[0]] if own else None


def _with_partner(file: AnyPath, training: bool) -> tuple[AnyPath, AnyPath | None] | None:
    """Return the .source and .target files of which `file` is one. Rows to generate from need no targets."""
    if not (match := _ALIGNED.fullmatch(file.name)):
        return None
    sources, targets = (
        file.parent / f"{match['stem']}.{side}{match['packing'] or ''}" for side in ("source", "target")
    )
    for needed in (file, sources, *[targets] * training):
        if not needed.exists():
            raise FileNotFoundError(f"there is no file {needed}; {sources.name} and {targets.name} go together")
    return sources, targets if targets.exists() else None


def published_records(
    path: Source, config: SharedConfig, bad: BadRecords, reading: ReadOptions
) -> Iterator[Record] | None:
    """Return records with a "source" and a "target", or None if `path` names no such files."""
    if not isinstance(path, str | os.PathLike):
        return None
    place, encoding, split = as_path(path), reading.get("encoding", "utf-8"), config.data_split
    entries = entries_of(place) if place.is_dir() else {}
    if isinstance(config, InfillConfig) and split == "test" and {"blank", "test.txt"} <= entries.keys():
        marked = place / "blank" / f"test.maskratio{config.blank_maskratio}.blank"
        if not marked.exists():
            raise FileNotFoundError(f"there is no file {marked}; set a blank_maskratio that the folder has")
        records = _aligned(marked, entries["test.txt"], encoding, bad)
    elif files := _with_partner(_source_file(place, entries, split) or place, config.training):
        if isinstance(config, InfillConfig) and split != "test":
            raise ValueError(f"{files[0]} has targets beside it, but infilling draws its own; give it plain texts")
        records = _aligned(*files, encoding, bad)
    else:
        return None
    if idle := [name for name, value in reading.items() if name not in ("encoding", "skip_bad") and value]:
        raise ValueError(f"{idle[0]} does not apply to {place}, whose files hold plain text; leave it out")
    return records
