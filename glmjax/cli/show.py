"""`glmjax show`: a batch, token by token."""

from typing import Annotated

from typer import Option

from glmjax.cli.options import RunOptions, parse_steps, with_run_options
from glmjax.cli.run import Run
from glmjax.cli.terminal import note


@with_run_options
def show(
    options: RunOptions,
    step: Annotated[int, Option(metavar="N", help="The step whose batch to rebuild.")] = 0,
    rows: Annotated[str, Option("--rows", "--row", metavar="A:B", help="The rows to spell out: N, A:B or all.")] = "0",
    tokens: Annotated[int | None, Option(metavar="N", min=2, help="List at most so many tokens of a row.")] = None,
) -> None:
    """Print a step's batch: where its rows came from, their tokens and masks."""
    wanted = None if rows == "all" else parse_steps(rows, "--rows")
    from glmjax.cli.render import render

    run = Run(options)
    size = run.loader.batch_size_at(max(step, 0))
    wanted = wanted or range(size)
    if wanted.stop > size:
        raise ValueError(f"--rows {rows} lies outside a batch of {size}; give the run's --batch-size")
    batch = run.batch(step)
    if run.tokenizer is None:
        note("note: give --tokenizer to see text in place of ids")
    print(f"{options.preset}, seed {options.seed}, step {step}, batch size {len(batch)}\n")
    print(render(batch, run.tokenizer, rows=wanted, origins=run.loader.origins(step), tokens=tokens))
