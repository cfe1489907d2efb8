"""Draws a batch for a notebook: coloured tokens with their targets and positions, and the masks.

Styles are inline and pictures are images, because notebooks strip style sheets and SVG elements
from output that they do not trust.
"""

import base64
import html
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.status import Status
from glmjax.core.text import printable
from glmjax.study.names import Names

_COLOURS = {"two-way": "#cfe3fb", "causal": "#e9e9e9", "scored": "#ffdfae"}
_SIDE = 200
"""The longer side of a mask's picture, in pixels."""


class Html:
    """Markup that a notebook draws. `str` gives its source."""

    def __init__(self, source: str) -> None:
        self._source = source

    def __str__(self) -> str:
        return self._source

    _repr_html_ = __str__


def draw(batch: Any, tokenizer: Any, rows: int, tokens: int) -> Html:
    """Draw a batch's first `rows` rows. Longer rows show `tokens` tokens, half from each end."""
    rows, tokens = checks.integer("rows", rows, 1), checks.integer("tokens", tokens, 2)
    if not batch.is_at_hand():
        raise ValueError("only a batch with one batch axis, held whole by this process and outside jit, can be drawn")
    if tokenizer is not None and not hasattr(tokenizer, "piece"):
        raise TypeError(f"tokenizer must come from glmjax.load_tokenizer, got {tokenizer!r:.80}")
    shown = jax.tree.map(lambda leaf: np.asarray(leaf)[:rows], batch)
    painter = _Painter(batch.config, tokenizer, tokens)
    legend = " ".join(_cell(name, colour) for name, colour in _COLOURS.items())
    title = f"<b>{_text(type(batch).__name__)}</b> {len(batch)} × {batch.tokens.shape[1]}, {len(shown)} shown"
    body = "".join(painter.row(number, jax.tree.map(itemgetter(number), shown)) for number in range(len(shown)))
    return Html(
        '<div style="font:13px/1.3 sans-serif;color:#111;background:#fff;padding:8px">'
        f"{title} &emsp;{legend}&emsp;Each cell: token, positions, → target.{body}</div>"
    )


def _text(text: str) -> str:
    """Escape markup, and spell out whatever a page would hide or obey."""
    return html.escape(printable(text)).replace("$", "<span>$</span>")  # a pair of $ would start MathJax


def _cell(content: str, colour: str) -> str:
    style = f"display:inline-block;vertical-align:top;margin:1px;padding:0 3px;text-align:center;background:{colour}"
    return f'<span style="{style}">{content}</span>'


class _Painter:
    """Draws single rows, which are batches without the batch axis."""

    def __init__(self, config: Any, tokenizer: Any, most: int) -> None:
        self.config, self.names, self.most = config, Names(config, tokenizer), most

    def token(self, id_: int) -> str:
        name = _text(self.names.token(id_))
        return f"<b>{name}</b>" if self.names.is_marker(id_) else name

    def row(self, number: int, row: Any) -> str:
        facts = [f"<b>row {number}</b>", f"{row.lengths} tokens", f"{np.count_nonzero(row.weights)} scored"]
        if len(objectives := self.config.objectives) > 1:
            facts.append(f"objective {_text(objectives[row.objective])}")
        if row.status:
            facts.append(f'<b style="color:#b00020">{Status(int(row.status)).name}</b>')
        lines = self.cells(row.tokens[: row.lengths], row.positions, row.mask, row.targets, row.weights)
        pictures = _picture("mask", row.mask, row.lengths)
        if hasattr(row, "encoder_tokens"):
            encoder = self.cells(row.encoder_tokens[: row.encoder_lengths], row.encoder_positions, row.encoder_mask)
            lines = f"<div>encoder</div>{encoder}<div>decoder</div>{lines}"
            pictures = _picture("encoder mask", row.encoder_mask, row.encoder_lengths) + pictures
            pictures += _picture("cross mask", row.cross_mask, row.lengths)
        return (
            f'<div style="margin-top:8px;border-top:1px solid #ccc">{", ".join(facts)}</div>'
            f'<div style="display:flex;flex-wrap:wrap;gap:8px">'
            f'<div style="flex:1 1 400px">{lines}</div><div>{pictures}</div></div>'
        )

    def cells(self, tokens: Any, positions: Any, mask: Any, targets: Any = None, weights: Any = None) -> str:
        """Draw one sequence, with each segment on a line of its own."""
        positions, left_out = np.atleast_2d(positions), max(len(tokens) - self.most, 0)
        gap = self.most // 2 if left_out else len(tokens)
        ahead = mask.stop > np.arange(mask.keys - len(mask.stop), mask.keys) + 1  # any keys of memory come first
        cells = []
        for at in (*range(gap), *range(gap + left_out, len(tokens))):
            if left_out and at == gap + left_out:
                cells.append(f"<div>… {left_out} tokens left out …</div>")
            elif at and mask.start[at] >= mask.stop[at - 1]:
                cells.append('<div style="height:6px"></div>')
            kind = "two-way" if ahead[max(at - 1, 0) : at + 1].any() else "causal"
            lines = [self.token(int(tokens[at])), f"<small>{','.join(map(str, positions[:, at]))}</small>"]
            if weights is not None and weights[at]:
                weight = "" if weights[at] == 1 else f"<small> ×{weights[at]:.2g}</small>"
                kind, lines = "scored", [*lines, f"→{self.token(int(targets[at]))}{weight}"]
            cells.append(_cell("<br>".join(lines), _COLOURS[kind]))
        return "".join(cells)


def _picture(name: str, mask: Any, length: int) -> str:
    """Draw one row's mask, queries down and keys across, padding grey. A long one is sampled."""
    queries, key = len(mask.start), np.arange(mask.keys)
    edges = np.unique(np.linspace(0, queries, _SIDE + 1).astype(int))
    strokes = []
    for query, height in zip(edges, np.diff(edges), strict=False):
        seen = (mask.start[query] <= key) & (key < mask.stop[query])
        if mask.prompt is not None and not (mask.prompt_sees_text if mask.prompt[query] else mask.text_sees_prompt):
            seen &= mask.prompt == mask.prompt[query]
        runs = np.flatnonzero(np.diff(seen, prepend=False, append=False)).reshape(-1, 2)
        strokes += [f"M{start} {query}H{stop}v{height}H{start}z" for start, stop in runs]
    width, height = (max(round(_SIDE * size / max(queries, mask.keys)), 16) for size in (mask.keys, queries))
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {mask.keys} {queries}" preserveAspectRatio="none" '
        f'width="{width}" height="{height}" shape-rendering="crispEdges">'
        f'<path fill="#f0f0f0" d="M0 {length}H{mask.keys}V{queries}H0z"/>'
        f'<path fill="#2b5d9b" d="{"".join(strokes)}"/></svg>'
    )
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    image = f'<img alt="{name}" src="{source}" style="border:1px solid #999">'
    return _cell(f"<small>{name}: query ↓ sees key →</small><br>{image}", "none")
