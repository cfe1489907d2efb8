"""Lays a batch out as plain text: a line for each token, and pictures of the masks."""

from collections.abc import Iterable, Iterator, Sequence

import jax
import numpy as np

from glmjax.cli.terminal import table
from glmjax.core.batch import TOKEN_EXTRAS, AnyBatch
from glmjax.core.mask import Mask
from glmjax.core.text import printable
from glmjax.host.tokenizers import Tokenizer
from glmjax.study.names import TokenNames
from glmjax.study.rows import MaskView, RowView, Side

_PICTURE = 36
"""The most queries or keys that a picture shows. Each key is two characters wide, so that a square looks square."""
_SEES = ("sees", "sees encoder")


def _picture(view: MaskView) -> Iterator[str]:
    """Draw a mask at evenly spaced queries and keys."""
    counts = view.queries, view.keys
    query, key = (np.linspace(0, count - 1, min(count, _PICTURE)).round().astype(int) for count in counts)
    sampled = ", evenly sampled" if max(counts) > _PICTURE else ""
    yield f"{view.title}: # where the query (down) sees the key (across){sampled}"
    margin = len(str(view.queries))
    yield " " * (margin + 1) + "".join(f"{number:<10}" for number in key[::5]).rstrip()
    for number, line in zip(query, view.sample(query, key), strict=True):
        yield f"{number:>{margin}} " + " ".join(np.where(line, "#", "."))


def _ranges(mask: Mask) -> list[str]:
    """Spell the keys that each query sees."""
    ranges = [f"{start}:{stop}" for start, stop in zip(mask.start, mask.stop, strict=True)]
    if mask.prompt is None:
        return ranges
    limits = (", text only" * (not mask.text_sees_prompt), ", prompts only" * (not mask.prompt_sees_text))
    return [keys + limits[prompt] for keys, prompt in zip(ranges, mask.prompt.tolist(), strict=True)]


def _table(side: Side, names: TokenNames, most: int | None) -> Iterator[str]:
    """List a side's tokens, one a line."""
    columns: dict[str, Iterable[object]] = {"i": range(len(side.tokens)), "id": side.tokens}
    columns["token"] = map(names.token, side.tokens)
    if side.targets and side.weights:
        pairs = zip(side.targets, side.weights, strict=True)  # an unscored 0 stands for no target, whatever it spells
        columns["target"] = (names.token(target) if target or weight else "-" for target, weight in pairs)
        columns["weight"] = (f"{each:.3g}" for each in side.weights)
    columns |= dict(zip(("position", "block"), side.positions, strict=False))
    if side.segments.max() > 1:
        columns["segment"] = side.segments
    if side.answers:
        columns["answer"] = (number if number >= 0 else "" for number in side.answers)
    if (until := side.masks[0].mask.until) is not None:
        columns["seen until"] = until[-len(side.segments) :]
    columns |= {title: _ranges(view.mask) for title, view in zip(_SEES, side.masks, strict=False)}
    left = [number for number, title in enumerate(columns) if title in ("token", "target", *_SEES)]
    header, *lines = table(list(columns), zip(*columns.values(), strict=False), left)
    if left_out := side.left_out(most):
        lines[left_out.start : left_out.stop] = [f"... {len(left_out)} tokens left out ..."]
    yield from (header, *lines)
    if padding := len(side.segments) - len(side.tokens):
        yield f"... and {padding} of padding"


def _heading(number: int, view: RowView) -> str:
    facts = (view.objective, *view.counts, view.status and f"status {view.status}")
    return f"row {number}: {', '.join(filter(None, facts))}"


def _details(view: RowView, names: TokenNames, most: int | None) -> Iterator[str]:
    for side in view.sides:
        yield from (f"{side.prefix}text: {printable(names.text(side.tokens))}", "", *_table(side, names, most))
        for mask in side.masks:
            yield from ("", *_picture(mask))
        if side is not view.sides[-1]:
            yield ""
    for name, value in view.row.extras.items():
        if name in TOKEN_EXTRAS:
            continue  # the table has them
        length = view.row.extras.get(f"{name.removesuffix('_tokens').removesuffix('s')}_lengths")
        text = " ".join(map(str, np.ravel(value))) if length is None else names.text(value[:length].tolist())
        yield f"{name}: {printable(text)}"


def render(
    batch: AnyBatch,
    tokenizer: Tokenizer | None = None,
    *,
    rows: Iterable[int] = (0,),
    origins: Sequence[Sequence[object]] | None = None,
    tokens: int | None = None,
) -> str:
    """Return some rows of a batch token by token, as text that is safe to print.

    Args:
        tokenizer: Without one, text is shown as ids.
        origins: `loader.origins(step)`. Every row of the batch is then listed first, with where it came from.
        tokens: Of a longer row, list only so many tokens, half from each end.

    >>> import glmjax
    >>> batch = glmjax.collate(glmjax.causal.Config(eod_id=9), glmjax.Rows.from_lists([[11, 9, 12, 13]]))
    >>> print(*render(batch).splitlines()[:2], sep="\\n")
    row 0: 3 tokens, 3 scored
    text: 11 [eod] 12
    """
    batch, rows = jax.device_get(batch), list(rows)
    names, lines = TokenNames(batch.config, tokenizer), []
    for number in rows:
        if not 0 <= number < len(batch):
            raise IndexError(f"there is no row {number}: the batch has the rows 0:{len(batch)}")
    for number, places in enumerate(origins or ()):
        lines.append(_heading(number, RowView(batch, number)))
        lines += [f"  from {printable(str(place))}" for place in places]
    for number in rows:
        view = RowView(batch, number)
        lines += ["", _heading(number, view), *(_details(view, names, tokens) if view.row.lengths else ())]
    return "\n".join(lines).lstrip("\n")
