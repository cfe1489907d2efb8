"""Rows that a MindSpore trainer's preprocessing stored as MindRecord, as examples for the loader."""

from collections.abc import Mapping

from glmjax.core.config import BaseConfig
from glmjax.core.recipe import recipe_of
from glmjax.host.examples import Examples
from glmjax.host.files import BadRecords, MindRecord, Paths, ReadOptions, source_name

_IMPLIED = {"encoding": "utf-8", "format": "mindrecord"}


def open_table(source: Paths, data_start_index: int, reading: ReadOptions, *, nested: bool) -> MindRecord:
    """Open MindRecord files that must hold a row, and refuse the options of `reading` that are for text files."""
    for name, value in reading.items():
        if name not in ("columns", "skip_bad") and value not in (None, _IMPLIED.get(name)):
            raise TypeError(f"{name}={value!r} does not apply to MindRecord rows, which take only columns and skip_bad")
    table = MindRecord(source, data_start_index, nested=nested)
    if not len(table):
        raise ValueError(f"{source_name(source)} holds no rows")
    return table


def load_mindrecord(
    source: Paths,
    config: BaseConfig,
    *,
    data_start_index: int = 0,
    columns: Mapping[str, str] | None = None,
    skip_bad: bool | BadRecords = False,
) -> Examples:
    """Open stored PanGu rows, or finished ChatGLM rows, for `Loader`. MindSpore is not needed.

    Args:
        source: A folder, a list of files, or a file, which stands for all the shards written with it.
            A causal config reads a folder's files by the number after "mindrecord", and then by name.
        config: A `causal` config, or the `chatglm` config that the rows were made with.
        data_start_index: How many files to leave out at the start.
        columns: The files' own names for "input_ids" and, in ChatGLM's rows, "labels".
        skip_bad: Whether to skip and count the ChatGLM rows that do not fit `config`. Damage is always an error.

    >>> from glmjax import Loader, causal
    >>> config = causal.preset("pangu")
    >>> rows = load_mindrecord("data/pangu", config)  # doctest: +SKIP
    >>> Loader(rows, config, batch_size=8)[0][0].tokens.shape  # doctest: +SKIP
    (8, 1025)
    """
    return recipe_of(config).load_mindrecord(source, data_start_index, columns=columns, skip_bad=skip_bad)
