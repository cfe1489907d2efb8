"""The options that commands share, and the parsing of their values."""

import dataclasses
import functools
import inspect
import json
import re
import types
import typing
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Preset = Annotated[
    str,
    Option(
        metavar="NAME", help="A preset's name, or MODULE:NAME for a recipe of your own. A wrong name lists them all."
    ),
]
Tokenizer = Annotated[
    Path | None, Option(metavar="FILE", help="A model's folder, tokenizer.json, .model or vocab.txt.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Override an option of the preset. Repeatable.")
]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="FIELD=NAME", help="Read a field, such as text or prompt, from this column."),
]
Encoding = Annotated[str, Option(metavar="NAME", help="The encoding of text files, such as gb18030.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="Skip and count bad records.")]
Dtype = Annotated[str | None, Option(metavar="TYPE", help="The type of a flat .bin file's ids: uint16.")]


@dataclasses.dataclass(frozen=True)
class RunOptions:
    """What every command that builds batches takes. `Run(options)` opens the data that it names."""

    source: Annotated[str, Argument(metavar="SOURCE", help="A corpus or data file, or a folder, glob or URL.")]
    preset: Preset
    tokenizer: Tokenizer = None
    settings: Settings = None
    batch_size: Annotated[int, Option(metavar="N", help="Rows in a step, over all ranks.")] = 8
    seed: Annotated[int, Option(metavar="N", help="Seeds the data order and the blanks.")] = 0
    blank_seed: Annotated[int | None, Option(metavar="N", help="Seeds the blanks apart from the order.")] = None
    part: Annotated[str | None, Option(metavar="NAME", help="train (the default), valid, test or all.")] = None
    split: Annotated[str | None, Option(metavar="A,B,C", help="The parts' shares; by default the preset's.")] = None
    order: Annotated[str | None, Option(metavar="NAME", help="shuffle, sequential, random, lanes or sampled.")] = None
    epochs: Annotated[int | None, Option(metavar="N", help="End the run after so many passes.")] = None
    pack: Annotated[str | None, Option(metavar="LENGTH", help="Pack whole examples; or ENCODER,DECODER.")] = None
    mix: Annotated[list[str] | None, Option(metavar="SOURCE", help="Mix in another source. Repeatable.")] = None
    weights: Annotated[str | None, Option(metavar="A,B,...", help="The shares of SOURCE and each --mix.")] = None
    temperature: Annotated[float | None, Option(metavar="T", help="Or weigh them by size to this power.")] = None
    stages: Annotated[
        list[str] | None,
        Option(
            "--stage",
            metavar="STEP:NAME=VALUE",
            help="From a step on, change weights, batch_size, pack or an option of the preset. Repeatable.",
        ),
    ] = None
    tasks: Annotated[str | None, Option(metavar="A,B,...", help="The cloze tasks for GLM's multi_task_ratio.")] = None
    task_folder: Annotated[Path | None, Option(metavar="DIR", help="The folder with those tasks' folders.")] = None
    columns: Columns = None
    encoding: Encoding = "utf-8"
    skip_bad: SkipBad = False
    eod_id: Annotated[int | None, Option(metavar="ID", help="The id that closes each stored document.")] = None
    dtype: Dtype = None
    data_start_index: Annotated[int, Option(metavar="N", help="Leave out the first N MindRecord files.")] = 0


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the fields of `RunOptions` to a command's options. They reach it as its first argument."""
    shared = inspect.signature(RunOptions).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        command(RunOptions(**{name: values.pop(name) for name in shared}), **values)

    source, preset, *others = shared.values()
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (source, preset, *own, *others)]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    return run


def parse_source(text: str) -> str | Path:
    """Return a URL as it is, and anything else as a `Path`, which is never taken for a text."""
    from glmjax.host.files import is_url

    return text if is_url(text) else Path(text)


def parse_pairs(option: str, texts: Iterable[str] | None) -> dict[str, str]:
    """Read the `NAME=VALUE` arguments of a repeatable option."""
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not (equals and name):
            raise ValueError(f"{option} takes NAME=VALUE, got {text!r}")
        if pairs.setdefault(name, value) != value:
            raise ValueError(f"{option} gives {name} twice, as {pairs[name]!r} and {value!r}")
    return pairs


def parse_stages(texts: Iterable[str] | None) -> dict[int, dict[str, str]]:
    """Read the arguments of `--stage` as the changes of each step, in order."""
    by_step: dict[int, list[str]] = {}
    for text in texts or ():
        if not (match := re.fullmatch(r"0*([1-9][0-9]{0,17}):([^=]+)(=.*)", text, re.DOTALL)):
            raise ValueError(f"--stage takes STEP:NAME=VALUE with a step above 0, as in 1000:weights=1,3; got {text!r}")
        by_step.setdefault(int(match[1]), []).append(match[2].replace("-", "_") + match[3])
    return {step: parse_pairs(f"--stage {step}", by_step[step]) for step in sorted(by_step)}


def parse_value(text: str, wanted: object = None) -> Any:
    """Read a `--set` value as JSON, as `5,6` for a list, or as text. The option's type `wanted` decides which."""
    kinds = typing.get_args(wanted) if isinstance(wanted, types.UnionType) else (wanted,)
    words = {"true": True, "false": False, "none": None, "null": None}
    if str in kinds and not text.startswith("{") and not (types.NoneType in kinds and text.lower() in ("none", "null")):
        return text
    if text.lower() in words:
        return words[text.lower()]
    listed = any(typing.get_origin(kind) is tuple for kind in kinds) and not text.startswith("[")
    form = f"[{text.strip('()').removesuffix(',')}]" if listed else text
    try:
        # JSON wants a digit before the point, which people and the originals' scripts leave out.
        value = json.loads(form if '"' in form else re.sub(r"(?<![0-9])\.(?=[0-9])", "0.", form))
    except (ValueError, RecursionError):
        return text  # the config's own check then says what the option takes
    return tuple(value) if isinstance(value, list) else value


def parse_steps(text: str, option: str = "--steps") -> range:
    """Read `A:B`, `:B` or `N`."""
    if match := re.fullmatch(r"([0-9]{0,18}):([0-9]{1,18})", text):
        numbers = range(int(match[1] or 0), int(match[2]))
    elif re.fullmatch(r"[0-9]{1,18}", text):
        numbers = range(int(text), int(text) + 1)
    else:
        raise ValueError(f"{option} takes one number, or A:B such as 0:100, got {text!r}")
    if not numbers:
        raise ValueError(f"{option} {text} is empty: A:B runs from A to B-1")
    return numbers
