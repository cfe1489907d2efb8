"""The text of `glmjax check`."""

from collections.abc import Iterator, Mapping

import numpy as np

from glmjax.cli.terminal import table
from glmjax.core.config import BaseConfig
from glmjax.core.facts import Lengths
from glmjax.core.status import Status
from glmjax.core.text import printable
from glmjax.host.corpus import Corpus
from glmjax.host.cuts import TOO_LONG, describe_left_out
from glmjax.host.examples import Examples
from glmjax.host.loader import Loader
from glmjax.study import Survey

_PERCENTILES = (50, 90, 95, 99)
_SUGGESTED = (90, 99, 100)
_BARS, _BAR_WIDTH = 8, 40
_FLAGS = {
    Status.CUT: "cut",
    Status.NO_LOSS: "nothing to learn",
    Status.FEWER_SPANS: "fewer spans than drawn",
    Status.BAD_LENGTH: "a bad length",
    Status.BAD_ID: "an id outside the vocabulary",
}


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / max(total, 1):.1%})"


def _histogram(name: str, lengths: Lengths) -> Iterator[str]:
    """Draw bars up to the 99th percentile, and one for the rest."""
    low, high = int(lengths.values.min()), int(lengths.values.max())
    width = (lengths.percentile(99) - low) // _BARS + 1
    counts = np.bincount(np.minimum((lengths.values - low) // width, _BARS)).tolist()
    edges = [*range(low, low + width * len(counts), width), high + 1]
    bars = [
        (f"{start}-{stop - 1}", f"{count:,}", "#" * -(-count * _BAR_WIDTH // max(counts)))
        for start, stop, count in zip(edges, edges[1:], counts, strict=False)
    ]
    yield from ("", *table(("tokens", name, ""), bars, left=(2,)))


def source(path: str, data: Corpus | Examples, parts: Mapping[str, Lengths], clean: bool) -> Iterator[str]:
    """Describe a source's size and lengths, and suggest limits."""
    size = f"documents, {len(data.tokens):,} tokens" if isinstance(data, Corpus) else "examples"
    yield f"{printable(path)}: {len(data):,} {size}{', no bad record' * clean}"
    if isinstance(data, Examples) and (left_out := describe_left_out(data.left_out)):
        yield f"  besides them, {left_out}"
    if not parts:
        return
    rows = []
    for name, each in parts.items():
        figures = [each.values.min(), *map(each.percentile, _PERCENTILES), each.values.max()]
        over = 0 if each.limit is None else int((each.values > each.limit).sum())
        cut = ("", "") if each.limit is None else (each.limit, _share(over, len(each.values)))
        rows.append((name, *figures, *cut))
    limited = ("limit", "cut") if any(each.limit is not None for each in parts.values()) else ("", "")
    yield from ("", *table(("tokens in", "min", *(f"p{p}" for p in _PERCENTILES), "max", *limited), rows))
    for name, each in parts.items():
        yield from _histogram(name, each)
    if adjustable := [each for each in parts.values() if each.option]:
        yield from ("", "Suggested lengths, each of which keeps that share whole")
        if isinstance(data, Examples) and (data.left_out or {}).get(TOO_LONG):
            yield "  (examples that were left out as too long are not counted, and need more)"
        for share in _SUGGESTED:
            settings = " ".join(f"--set {each.option}={each.suggest(share)}" for each in adjustable)
            yield f"  {share:>3}%: {settings}"


def _spread(by_seed: np.ndarray, form: str) -> str:
    """Give the mean over the seeds, and their range."""
    values = by_seed[~np.isnan(by_seed)]
    if not len(values):
        return "-"
    return format(values.mean(), form) + f" ({values.min():{form}}-{values.max():{form}})" * (len(by_seed) > 1)


def _objectives(found: Survey, config: BaseConfig) -> Iterator[str]:
    shares, rows = config.shares, []
    for name, each in found.objectives.items():
        share = f"{shares[name]:.1%}" if name in shares else "-"
        ratios = (_spread(values, ".1%") for values in (found.mix[name], found.loss_shares[name], each.mask_ratio))
        rows.append((name, share, *ratios, _spread(each.span_length, ".1f")))
    yield from ("", "Blanks: the mean over the seeds, and their range" if len(found.seeds) > 1 else "Blanks")
    yield from table(("objective", "set", "rows", "loss", "mask ratio", "span length"), rows, left=range(6))


def batches(found: Survey, loader: Loader, vary: str, complete: bool) -> Iterator[str]:
    """Describe the rows that were built. `complete` says that they hold each example once."""
    seeds = f"{found.seeds[0]}" + f" to {found.seeds[-1]}" * (len(found.seeds) > 1)
    sizes = dict.fromkeys(str(shape.batch_size) for shape, _ in loader.by_stage(found.steps))
    steps = f"steps {found.steps.start}:{found.steps.stop} of {' or '.join(sizes)} rows, {vary} {seeds}"
    yield f"{found.rows:,} rows built, from {'every example' if complete else steps}"
    yield f"  padding: {found.padding:.1%} of the places"
    yield f"  scored: {found.scored / max(found.tokens, 1):.1%} of the tokens"
    for flag, meaning in _FLAGS.items():
        if flag == Status.NO_LOSS and not (found.scored or found.flags[flag]):
            continue  # rows for inference have no loss, and are not flagged for it
        if found.flags[flag] or flag in Status.CUT | Status.NO_LOSS:
            yield f"  {meaning}: {_share(found.flags[flag], found.rows)} of the rows"
        for seed, step, row in found.places.get(flag, ()):
            origins = (loader if seed == getattr(loader, vary) else loader.replace(**{vary: seed})).origins(step)[row]
            where = "" if complete else f"--{vary.replace('_', '-')} {seed} --step {step} --row {row}: "
            more = f", and {len(origins) - 1} more" * (len(origins) > 1)
            yield f"    {where}{printable(str(origins[0]))}{more}"
    if any(objective.spans.any() for objective in found.objectives.values()):
        yield from _objectives(found, loader.config)
