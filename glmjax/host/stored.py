"""Rows that a MindSpore trainer's preprocessing stored as MindRecord, as examples for the loader."""

from collections.abc import Mapping

from glmjax.core.config import BaseConfig
from glmjax.core.recipe import recipe_of
from glmjax.host.examples import Examples
from glmjax.host.files import BadRecords, MindRecord, Paths


def open_table(source: Paths, data_start_index: int, nested: bool) -> MindRecord:
    """Open MindRecord files that must hold a row."""
    table = MindRecord(source, data_start_index, nested=nested)
    if not len(table):
        raise ValueError(f"{source} holds no rows")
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
        config: A `causal` config, or the `chatglm` config that the rows were made with.
        data_start_index: How many files to leave out at the start.
        columns: The files' own names for "input_ids" and, in ChatGLM's rows, "labels".
        skip_bad: Whether to skip and count the ChatGLM rows that do not fit `config`. Damage is always an error.
    """
    return recipe_of(config).load_mindrecord(source, data_start_index, columns=columns, skip_bad=skip_bad)
