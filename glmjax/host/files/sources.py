"""Expands what a user holds into inputs."""

import io
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, Sized
from pathlib import Path
from typing import TypeVar

import numpy as np

from glmjax.host.files.datasets import is_column, is_dataset_dict, is_table, table_input
from glmjax.host.files.folders import Claim, FileSearch, data_among
from glmjax.host.files.inputs import FileInput, Input
from glmjax.host.files.iterables import Collected, Streamed
from glmjax.host.files.paths import entries_of, is_glob
from glmjax.host.files.remote import RemotePath, as_path
from glmjax.host.files.splits import VALIDATION, likeliest, named_splits, saved_splits, several_splits
from glmjax.host.files.strings import AS_RECORDS, are_texts, looks_like_path

Source = str | os.PathLike[str] | Input | Iterable[object]
"""A file, folder, glob or URL, a dataset or data frame, a list of these, or an iterable of records or texts."""
_Path = str | os.PathLike | RemotePath
_Split = TypeVar("_Split")
_LOOKED_AT = 32


def source_name(source: object) -> str:
    """Name a source for a message, without printing its records.

    >>> source_name("train.jsonl"), source_name([{"text": "It rained."}])
    ('train.jsonl', '<list>')
    """
    if isinstance(source, _Path | Input):
        return str(as_path(source) if isinstance(source, str) else source)
    if isinstance(source, list | tuple) and source and not are_records(source):
        return ", ".join(map(source_name, source[:3])) + ", ..." * (len(source) > 3)
    return f"<{type(source).__name__}>"


def splits_of(source: Source) -> dict[str, Source]:
    """Return the source of each split of a `DatasetDict`, its saved folder or a TFDS folder; otherwise nothing."""
    if isinstance(source, Mapping) and is_dataset_dict(source):
        return {str(split): dataset for split, dataset in source.items()}
    if not (isinstance(source, _Path) and (folder := as_path(source)).is_dir()):
        return {}
    splits = saved_splits(folder, entries_of(folder))
    return {name: split.paths for name, split in splits.items() if name}


def choose_split(source: Source, split: str, published: Mapping[str, str] | None = None) -> Source:
    """Return one split of a source that has splits, and any other source whole.

    Args:
        published: The name of each split's file, if a folder may have others than the splits' own.
    """

    def chosen(splits: Mapping[str, _Split]) -> _Split:
        for name in (split, *VALIDATION) if split in VALIDATION else (split,):
            if name in splits:
                return splits[name]
        raise FileNotFoundError(f"{source_name(source)} has no file for the split {split!r}, only {', '.join(splits)}")

    if saved := splits_of(source):
        return chosen(saved)
    if not (isinstance(source, _Path) and (folder := as_path(source)).is_dir()):
        return source
    if files := {name: [folder / file] for name, file in (published or {}).items() if (folder / file).exists()}:
        return chosen(files)
    return data_among(chosen(named)) if (named := named_splits(entries_of(folder).values())) else source


def _is_source(item: object) -> bool:
    return isinstance(item, os.PathLike | RemotePath | Input) or is_table(item) or is_dataset_dict(item)


def are_records(items: Sequence[object]) -> bool:
    """Say, from the first and the last few, whether these are records or texts, rather than further sources."""
    sample = [*items[:_LOOKED_AT], *items[max(_LOOKED_AT, len(items) - _LOOKED_AT) :]]
    if any(map(_is_source, sample)):
        return False
    strings = [item for item in sample if isinstance(item, str)]
    return are_texts(strings) or (len(strings) < len(sample) and not any(map(looks_like_path, strings)))


def _iterable(source: object) -> Iterable[object]:
    if isinstance(source, Mapping):
        raise TypeError("a dict is no source; pass a list of records, or datasets.Dataset.from_dict of its columns")
    if isinstance(source, io.IOBase):
        raise TypeError("an open file is no source; pass its path, which also tells its format")
    if isinstance(source, Iterable) and not isinstance(source, bytes | bytearray):
        return source
    if isinstance(source, Sized) and hasattr(source, "__getitem__") and not isinstance(source, Iterable):
        return map(source.__getitem__, range(len(source)))  # torch's datasets need not end with an IndexError
    raise TypeError(f"a source is a path, a dataset, or an iterable of records or texts, got {source!r:.80}")


def _expand_iterable(source: Iterable[object], name: str, search: FileSearch) -> Iterator[Input]:
    items = iter(source)
    if not (head := list(itertools.islice(items, _LOOKED_AT))):
        raise ValueError(f"the {type(source).__name__} is empty: it holds no file and no record")
    if are_records(source if isinstance(source, list | tuple) else head):
        if isinstance(source, Set):
            raise TypeError("a set's order differs from run to run; pass sorted(texts)")
        # Another iterable may wrap an iterator, as a progress bar does, and so not begin anew.
        yield Collected(source, name) if isinstance(source, Sequence | np.ndarray) else Streamed(head, items, name)
        return
    for item in itertools.chain(head, items):
        try:
            yield from _expand(item, search)
        except FileNotFoundError as error:
            if isinstance(item, str) and not looks_like_path(item) and not is_glob(Path(item)):
                raise FileNotFoundError(f"{error}. A few words are taken for a path; {AS_RECORDS}") from None
            raise


def _expand(source: object, search: FileSearch) -> Iterator[Input]:
    if isinstance(source, Input):
        yield source
    elif isinstance(source, _Path):
        yield from map(FileInput, search.files(as_path(source)))
    elif isinstance(source, Mapping) and is_dataset_dict(source):
        if len(splits := splits_of(source)) > 1:
            raise several_splits(source_name(source), splits, f"dataset[{likeliest(splits)!r}]")
        yield from _expand(list(splits.values()), search)
    elif is_table(source):
        yield table_input(source, source_name(source))
    elif isinstance(source, Iterable) and is_column(source):
        yield Collected(source, source_name(source))
    else:
        yield from _expand_iterable(_iterable(source), source_name(source), search)


def find_inputs(source: Source, claim: Claim | None = None) -> list[Input]:
    """Return the inputs of a source in reading order, each file once.

    What a folder holds besides data is named in one warning, or refused if it may be data. To read a source more
    than once, call this first and pass on its result: that warns once, and loses nothing of an iterator.

    Args:
        claim: Lets the caller take or leave out paths of kinds that only it knows.

    >>> find_inputs(["It rained.", "It stopped."])
    [<list>]
    """
    search = FileSearch(claim)
    inputs = list(_expand(source, search))
    search.report()
    if not inputs:
        raise ValueError(f"{source_name(source)} holds no data file")
    return inputs
