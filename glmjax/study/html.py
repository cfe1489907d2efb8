"""Draws a batch for a notebook: coloured tokens with their targets and positions, and the masks.

Styles are inline and pictures are images, because notebooks strip style sheets and SVG elements
from output that they do not trust.
"""

import base64
import html

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.batch import BaseBatch
from glmjax.core.text import printable
from glmjax.host.tokenizers import Tokenizer
from glmjax.study.names import TokenNames
from glmjax.study.rows import MaskView, RowView, Side

_COLOURS = {"two-way": "#cfe3fb", "causal": "#e9e9e9", "scored": "#ffdfae"}
_PIXELS = 200
"""The longer side of a mask's picture."""


class Html:
    """Markup that a notebook draws. `str` gives its source."""

    def __init__(self, source: str) -> None:
        self._source = source

    def __str__(self) -> str:
        return self._source

    _repr_html_ = __str__


def draw(batch: BaseBatch, tokenizer: Tokenizer | None, rows: int, tokens: int) -> Html:
    """Draw a batch's first `rows` rows. Longer rows show `tokens` tokens, half from each end."""
    rows, tokens = checks.integer("rows", rows, 1), checks.integer("tokens", tokens, 2)
    names, shown = TokenNames(batch.config, tokenizer), jax.tree.map(lambda leaf: np.asarray(leaf)[:rows], batch)
    legend = " ".join(_cell(name, colour) for name, colour in _COLOURS.items())
    title = f"<b>{_text(type(batch).__name__)}</b> {len(batch)} × {batch.tokens.shape[1]}, {len(shown)} shown"
    body = "".join(_row(number, RowView(shown, number), names, tokens) for number in range(len(shown)))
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


def _token(names: TokenNames, id_: int) -> str:
    name = _text(names.token(id_))
    return f"<b>{name}</b>" if names.is_marker(id_) else name


def _row(number: int, view: RowView, names: TokenNames, most: int) -> str:
    facts = [f"<b>row {number}</b>", *view.counts]
    if view.objective:
        facts.append(f"objective {_text(view.objective)}")
    if view.status:
        facts.append(f'<b style="color:#b00020">{view.status}</b>')
    *encoder, lines = (_cells(side, names, most) for side in view.sides)
    if encoder:
        lines = f"<div>encoder</div>{encoder[0]}<div>decoder</div>{lines}"
    pictures = "".join(_picture(mask) for side in view.sides for mask in side.masks)
    return (
        f'<div style="margin-top:8px;border-top:1px solid #ccc">{", ".join(facts)}</div>'
        f'<div style="display:flex;flex-wrap:wrap;gap:8px">'
        f'<div style="flex:1 1 400px">{lines}</div><div>{pictures}</div></div>'
    )


def _cells(side: Side, names: TokenNames, most: int) -> str:
    """Draw a side's tokens, with each segment and each answer on a line of its own."""
    mask, left_out, cells = side.masks[0].mask, side.left_out(most), []
    ahead = mask.stop > np.arange(mask.keys - len(mask.stop), mask.keys) + 1  # any keys of memory come first
    for at, id_ in enumerate(side.tokens):
        if at in left_out:
            continue
        if at - 1 in left_out:
            cells.append(f"<div>… {len(left_out)} tokens left out …</div>")
        elif at and any(each[at] != each[at - 1] for each in (side.segments, side.answers) if each is not None):
            cells.append('<div style="height:6px"></div>')
        kind = "two-way" if ahead[max(at - 1, 0) : at + 1].any() else "causal"
        lines = [_token(names, id_), f"<small>{','.join(map(str, side.positions[:, at]))}</small>"]
        if side.targets and side.weights and side.weights[at]:
            weight = "" if side.weights[at] == 1 else f"<small> ×{side.weights[at]:.2g}</small>"
            kind, lines = "scored", [*lines, f"→{_token(names, side.targets[at])}{weight}"]
        cells.append(_cell("<br>".join(lines), _COLOURS[kind]))
    return "".join(cells)


def _picture(view: MaskView) -> str:
    """Draw a mask, queries down and keys across, padding grey. The queries of a long one are sampled."""
    queries, keys = len(view.mask.start), view.mask.keys
    edges, key, strokes = np.unique(np.linspace(0, queries, _PIXELS + 1).astype(int)), np.arange(keys), []
    for query, height in zip(edges, np.diff(edges), strict=False):
        runs = np.flatnonzero(np.diff(view.sample(query, key), prepend=False, append=False)).reshape(-1, 2)
        strokes += [f"M{start} {query}H{stop}v{height}H{start}z" for start, stop in runs]
    width, height = (max(round(_PIXELS * size / max(queries, keys)), 16) for size in (keys, queries))
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {keys} {queries}" preserveAspectRatio="none" '
        f'width="{width}" height="{height}" shape-rendering="crispEdges">'
        f'<path fill="#f0f0f0" d="M0 {view.queries}H{keys}V{queries}H0z"/>'
        f'<path fill="#2b5d9b" d="{"".join(strokes)}"/></svg>'
    )
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    image = f'<img alt="{view.title}" src="{source}" style="border:1px solid #999">'
    return _cell(f"<small>{view.title}: query ↓ sees key →</small><br>{image}", "none")
