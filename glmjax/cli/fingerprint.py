"""`glmjax fingerprint`: a hash for each step, and run records."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from glmjax.cli.options import RunOptions, parse_steps, with_run_options
from glmjax.cli.run import Run
from glmjax.cli.terminal import note

_DEFAULT_STEPS = 10


@with_run_options
def fingerprint(
    options: RunOptions,
    steps: Annotated[
        str | None,
        Option(metavar="A:B", help=f"Steps A to B-1. By default the first {_DEFAULT_STEPS}, or the record's."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write a run record.")] = None,
    verify: Annotated[Path | None, Option(metavar="FILE", help="Compare with a run record; exit 1 if unequal.")] = None,
) -> None:
    """Print a hash for each step; write or verify a run record."""
    wanted = None if steps is None else parse_steps(steps)
    if out and verify:
        raise ValueError("give --out to write a record or --verify to check one, not both")
    from glmjax import study
    from glmjax.host.runs import check_steps
    from glmjax.study.batches import replay

    loader = Run(options).loader
    if verify:
        if difference := study.verify(loader, verify, wanted, report=print):
            note(difference)
            raise Exit(1)
        note(f"every batch is as recorded in {verify}")
        return
    wanted = wanted or range(min(_DEFAULT_STEPS, len(loader)))
    if out:
        study.record(loader, wanted, out, report=print)
        return
    check_steps(loader, wanted)
    for step, batch in replay(loader, wanted):
        print(step, study.fingerprint(batch))
