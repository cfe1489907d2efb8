"""`glmjax check`: what a source would give a run, before the run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from glmjax.cli.options import RunOptions, parse_steps, with_run_options
from glmjax.cli.run import Run
from glmjax.core.text import printable

if TYPE_CHECKING:
    from glmjax import Corpus, Loader
    from glmjax.core.facts import Lengths
    from glmjax.host.examples import Examples
    from glmjax.host.files import BadRecords

_LISTED = 100
_SAMPLED_ROWS, _SEEDS = 1024, 4
_ROWS_AT_ONCE, _TOKENS_AT_ONCE = 256, 2**18


def _list_bad(bad: "BadRecords") -> None:
    print(f"Bad records: {bad.count:,}")
    for cause in bad.causes():
        print(f"  {printable(str(cause))}")
    if others := bad.count - sum(cause.count for cause in bad.causes()):
        print(f"  and {others:,} more")


def _lengths(run: Run, source: "Corpus | Examples") -> dict[str, "Lengths"]:
    """Return the lengths of each part of a source's items, before any cut."""
    import numpy as np

    from glmjax import Corpus
    from glmjax.core.facts import Lengths

    if isinstance(source, Corpus):
        return {"documents": Lengths(np.diff(source.starts))}
    return run.recipe(run.config).lengths(source)


def _plan(run: Run, wanted: range | None) -> tuple["Loader", range, bool]:
    """Return the loader and steps to survey, and whether they hold each example once."""
    from glmjax import Corpus

    loader = run.loader
    if wanted:
        return loader, wanted, False
    if run.options.mix or any(isinstance(source, Corpus) for source in run.sources.values()):
        return loader, range(min(-(-_SAMPLED_ROWS // loader.batch_size), len(loader))), False
    # Every example is built once, so neither the order nor the batch size matters.
    size = min(max(_TOKENS_AT_ONCE // run.batch(0).tokens.shape[1], 1), _ROWS_AT_ONCE)
    loader = loader.replace(order="sequential", epochs=1, batch_size=size)
    return loader, range(len(loader)), True


@with_run_options
def check(
    options: RunOptions,
    steps: Annotated[
        str | None, Option(metavar="A:B", help=f"By default every example, or {_SAMPLED_ROWS} rows of a corpus.")
    ] = None,
    seeds: Annotated[
        int | None,
        Option(
            metavar="N", min=1, max=4096, help=f"How many seeds, from --blank-seed or else --seed; {_SEEDS} for blanks."
        ),
    ] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the histograms to a .png, .svg or .pdf.")] = None,
) -> None:
    """Report bad lines, lengths, cuts, padding and the real mix of objectives."""
    wanted = None if steps is None else parse_steps(steps)
    from glmjax import study
    from glmjax.cli import report
    from glmjax.core import checks
    from glmjax.host.files import BadRecords, source_name
    from glmjax.host.loader.ids import verify_ids
    from glmjax.study import plots

    if plot:
        checks.choice("--plot file type", plot.suffix.lower(), (".png", ".svg", ".pdf"))
        checks.extra("matplotlib")
    bad = BadRecords(keep=_LISTED)
    run = Run(options, bad)
    try:
        sources = run.sources
    finally:
        if bad.count:  # also when nothing good is left, which is an error of its own
            _list_bad(bad)
    parts: dict[str, Lengths] = {}
    for number, (path, source) in enumerate(sources.items()):
        source.verify()
        verify_ids(source, run.config)
        own = _lengths(run, source)
        parts |= {f"{name} of source {number}" if options.mix else name: own[name] for name in own}
        print(*report.source(source_name(path), source, own, clean=not bad.count), "", sep="\n")

    loader, wanted, complete = _plan(run, wanted)
    vary = "seed" if options.blank_seed is None and not (loader.evaluation and run.recipe.random) else "blank_seed"
    first, count = getattr(loader, vary), seeds or (_SEEDS if run.recipe.random and not loader.evaluation else 1)
    found = study.survey(loader, wanted, range(first, first + count), vary=vary)
    print(*report.batches(found, loader, vary, complete), sep="\n")
    if plot:
        plot.parent.mkdir(parents=True, exist_ok=True)
        plots.figure(parts, found).savefig(plot)
    if bad.count and not options.skip_bad:
        raise ValueError(
            f"{bad.count:,} bad record{'s' * (bad.count > 1)}; mend them, or leave them out with --skip-bad"
        )
