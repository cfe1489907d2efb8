"""Lays a batch out as plain text: a line for each token, and pictures of the masks."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from glmjax.cli.terminal import table
from glmjax.core.status import Status
from glmjax.core.text import printable
from glmjax.study.names import Names

_PICTURE = 36
"""The most queries or keys that a picture shows. Each key is two characters wide, so that a square looks square."""


def _picture(title: str, mask: Any, queries: int, keys: int) -> Iterator[str]:
    """Draw the mask of evenly spaced queries and keys, which needs no square array of the row's length."""
    query, key = (np.linspace(0, count - 1, min(count, _PICTURE)).round().astype(int) for count in (queries, keys))
    sample = jax.tree.map(itemgetter(query), mask)
    start, stop = (key.searchsorted(bound).astype(np.int32) for bound in (sample.start, sample.stop))
    seen = np.asarray(dataclasses.replace(sample, start=start, stop=stop, keys=len(key)).dense())
    sampled = ", evenly sampled" if max(queries, keys) > _PICTURE else ""
    yield f"{title}: # where the query (down) sees the key (across){sampled}"
    margin = len(str(queries))
    yield " " * (margin + 1) + "".join(f"{number:<10}" for number in key[::5]).rstrip()
    for number, line in zip(query, seen, strict=True):
        yield f"{number:>{margin}} " + " ".join(np.where(line, "#", "."))


def _ranges(mask: Any) -> list[str]:
    """Spell the keys that each query sees."""
    ranges = [f"{start}:{stop}" for start, stop in zip(mask.start, mask.stop, strict=True)]
    if mask.prompt is None:
        return ranges
    limits = (", text only" * (not mask.text_sees_prompt), ", prompts only" * (not mask.prompt_sees_text))
    return [keys + limits[prompt] for keys, prompt in zip(ranges, mask.prompt.tolist(), strict=True)]


def _tokens(names: Names, row: Any, side: str, most: int | None) -> Iterator[str]:
    """List the tokens of the encoder, if `side` is "encoder_", or else of the decoder."""
    tokens, positions, mask, length = (getattr(row, side + f) for f in ("tokens", "positions", "mask", "lengths"))
    columns = {"i": range(length), "id": tokens, "token": [names.token(id_) for id_ in tokens[:length].tolist()]}
    if not side:
        columns["target"] = [names.token(id_) for id_ in row.targets[:length].tolist()]
        columns["weight"] = [f"{weight:.3g}" for weight in row.weights[:length]]
    columns |= dict(zip(("position", "block"), np.atleast_2d(positions), strict=False))
    if (segments := getattr(row, f"{side}segments")).max() > 1:
        columns["segment"] = np.asarray(segments)
    masks = {"sees": mask} | ({"sees encoder": row.cross_mask} if not side and hasattr(row, "cross_mask") else {})
    columns |= {title: _ranges(each) for title, each in masks.items()}
    left = [number for number, title in enumerate(columns) if title in ("token", "target", *masks)]
    header, *lines = table(list(columns), zip(*columns.values(), strict=False), left)
    if most is not None and length > most:
        lines[most // 2 : length - (most + 1) // 2] = [f"... {length - most} tokens left out ..."]
    yield from (f"{side.replace('_', ' ')}text: {printable(names.text(tokens[:length].tolist()))}", "", header, *lines)
    if padding := len(tokens) - length:
        yield f"... and {padding} of padding"
    yield ""
    yield from _picture(f"{side.replace('_', ' ')}mask", mask, length, length + mask.keys - len(tokens))


def _facts(number: int, row: Any) -> str:
    facts = [f"{row.encoder_lengths} encoder tokens"] if hasattr(row, "encoder_tokens") else []
    facts += [f"{row.lengths} tokens", f"{np.count_nonzero(row.weights)} scored"]
    if len(objectives := row.config.objectives) > 1:
        facts.insert(0, objectives[row.objective])
    if row.status:
        facts.append(f"status {Status(int(row.status)).name}")
    return f"row {number}: {', '.join(facts)}"


def _details(names: Names, row: Any, most: int | None) -> Iterator[str]:
    if hasattr(row, "encoder_tokens"):
        yield from (*_tokens(names, row, "encoder_", most), "")
    yield from _tokens(names, row, "", most)
    if hasattr(row, "cross_mask"):
        yield from ("", *_picture("cross mask", row.cross_mask, row.lengths, row.encoder_lengths))
    for name, value in row.extras.items():
        length = row.extras.get(f"{name.removesuffix('_tokens').removesuffix('s')}_lengths")
        text = " ".join(map(str, np.ravel(value))) if length is None else names.text(value[:length].tolist())
        yield f"{name}: {printable(text)}"


def render(
    batch: Any,
    tokenizer: Any = None,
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
    """
    batch, rows = jax.device_get(batch), list(rows)
    names, lines = Names(batch.config, tokenizer), []
    for number in rows:
        if not 0 <= number < len(batch):
            raise IndexError(f"there is no row {number}: the batch has the rows 0:{len(batch)}")
    for number, places in enumerate(origins or ()):
        lines.append(_facts(number, jax.tree.map(itemgetter(number), batch)))
        lines += [f"  from {printable(str(place))}" for place in places]
    for number in rows:
        row = jax.tree.map(itemgetter(number), batch)
        lines += ["", _facts(number, row), *(_details(names, row, tokens) if row.lengths else ())]
    return "\n".join(lines).lstrip("\n")
