"""`glmjax export`: batches as files, in a trainer's convention."""

from typing import Annotated

from typer import Option

from glmjax.cli.options import RunOptions, parse_steps, with_run_options
from glmjax.cli.run import Run
from glmjax.cli.terminal import note

TRAINER_NAMES = (
    *("glm", "glm-130b", "mindformers", "chatglm-hf", "mindformers-gpt", "mindformers-packed"),
    *("pangu", "megatron", "megatron-packed", "cpm2", "hf"),
    *("glm-generate", "glm-hub", "glm-130b-generate", "glm-seq2seq", "glm-perplexity", "glm-accuracy"),
    *("glm-choices", "glm-choices-fast", "glm-choices-single"),
)
"""Those of `interop.TRAINERS`, which the help cannot import without JAX."""


@with_run_options
def export(
    options: RunOptions,
    trainer: Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(TRAINER_NAMES)}.")],
    out: Annotated[str, Option(metavar="DIR", help="A new or empty folder, or its URL.")],
    steps: Annotated[str | None, Option(metavar="A:B", help="Steps A to B-1. By default all, or one epoch.")] = None,
    format: Annotated[str, Option(metavar="NAME", help="npz, or mindrecord where MindSpore is installed.")] = "npz",
    rank: Annotated[int, Option(metavar="N", help="Write this rank's rows of each step.")] = 0,
    world_size: Annotated[int, Option(metavar="N", help="How many ranks share a step.")] = 1,
    mask: Annotated[str | None, Option(metavar="FORM", help="attend, block, additive or none.")] = None,
    mask_dtype: Annotated[str | None, Option(metavar="NAME", help="Such as bool or float16.")] = None,
    flag_filler: Annotated[bool, Option("--flag-filler", help="Add a column that marks filler rows.")] = False,
    loss_weights: Annotated[bool, Option("--loss-weights", help="For hf and MindFormers' GPT, keep weights.")] = False,
    own_loss: Annotated[bool, Option("--own-loss", help="Export groups of answers, for a loss of your own.")] = False,
    unpack: Annotated[bool, Option("--unpack", help="Give each packed example a row of its own.")] = False,
    packing: Annotated[str | None, Option(metavar="FORM", help="For hf and megatron: flat, rows or square.")] = None,
    sliding_window: Annotated[
        int | None, Option(metavar="N", help="For hf with --packing square: the model's window, in positions.")
    ] = None,
    max_segments: Annotated[
        int | None, Option(metavar="N", help="For mindformers-packed: the most segments a row, by default 128.")
    ] = None,
    micro_batch_size: Annotated[
        int | None, Option(metavar="N", help="For mindformers-packed: the rows that the model runs at once.")
    ] = None,
    segment_length: Annotated[
        int | None, Option(metavar="N", help="For glm-choices: split each choice into pieces of this length.")
    ] = None,
) -> None:
    """Write batches as .npz or MindRecord files, with a manifest."""
    wanted = None if steps is None else parse_steps(steps)
    from rich.console import Console
    from rich.progress import track

    from glmjax.host.files.remote import as_path
    from glmjax.host.runs import check_steps
    from glmjax.interop.files import check_request, write_batches

    flags = {"flag_filler": flag_filler, "loss_weights": loss_weights, "own_loss": own_loss, "unpack": unpack}
    values = {"mask": mask, "mask_dtype": mask_dtype, "packing": packing}
    sizes = {"sliding_window": sliding_window, "max_segments": max_segments, "micro_batch_size": micro_batch_size}
    given = {**flags, **values, **sizes, "segment_length": segment_length}
    overrides = {name: value for name, value in given.items() if value is not None and value is not False}
    check_request(trainer, out, format, overrides)
    loader = Run(options).loader.replace(rank=rank, world_size=world_size)
    if wanted is None:
        loader = loader.replace(epochs=1) if loader.endless else loader
        wanted = range(len(loader))
    check_steps(loader, wanted)
    console = Console(stderr=True)
    shown = track(wanted, "exporting", console=console, transient=True, disable=not console.is_terminal)
    manifest = write_batches(loader, trainer, out, steps=shown, format=format, **overrides)
    rows, filler = ([batch[name] for batch in manifest["batches"]] for name in ("rows", "filler"))
    varying = f"; a batch has {min(rows):,} to {max(rows):,}" * (min(rows) < max(rows))
    note(
        f"wrote {len(wanted):,} batches to {as_path(out)}: {sum(rows):,} rows, {sum(filler):,} of them filler{varying}"
    )
    note(f"columns: {', '.join(manifest['columns'] + manifest['other_columns'])}")
