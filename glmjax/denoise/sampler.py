"""Draws a row's denoiser and its blanks."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmjax.core.draws import Stream, below, pick
from glmjax.denoise.config import Config
from glmjax.device.bitset import BitSet
from glmjax.device.blanks import Segments, Spans
from glmjax.device.fusion import materialize
from glmjax.device.ordering import sort
from glmjax.device.tables import iota, previous, running_sum, take

_TAKEN, _FREE = -1, -2


class Noise(NamedTuple):
    """A row's blanks.

    Attributes:
        segments: The whole row, or its documents under decoder-only fill-in-the-middle.
        suffix_first: [C], the segments that fill-in-the-middle lays out as SPM.
        fewer: Whether some blanks had to be left out.
    """

    segments: Segments
    spans: Spans
    suffix_first: Array
    fewer: Array

    @classmethod
    def whole(cls, length: Array, start: Array, size: Array, count: Array) -> "Noise":
        """Describe `count` spans in a row that is one segment."""
        live = iota(len(start)) < count
        spans = Spans(materialize(start * live), materialize(size * live), count[None])
        return cls(Segments.whole(length), spans, jnp.zeros(1, bool), jnp.zeros((), bool))


def of_denoiser(values: list[int], objective: Array) -> Array:
    """Return the row's entry of a static table with one for each denoiser."""
    table = np.array(values, np.uint32).astype(np.int32)
    return jnp.asarray(table[0]) if (table == table[0]).all() else take(jnp.asarray(table), objective)


def subset(picks: Array, count: Array, size: Array, bound: int) -> Array:
    """Choose `count` of the numbers below `size` by Floyd's algorithm, with all its steps at once.

    Step j takes `picks[j]`, which is uniform up to `size - count + j`, or that limit if the pick is taken. A pick
    is taken if it was picked before, or is the limit of an earlier step whose own pick was taken. Those chains
    of steps are followed by doubling.

    Returns:
        The numbers in order, then `bound`, which is at least `size`, in the spare entries.
    """
    step = iota(len(picks))
    picks, first_limit = materialize(jnp.where(step < count, picks, bound)), size - count
    picked_at = jnp.full(bound + 1, len(picks), jnp.int32).at[picks].min(step, mode="promise_in_bounds")
    earlier = picks - first_limit
    state = jnp.where(
        take(picked_at, picks) < step, _TAKEN, jnp.where((earlier >= 0) & (earlier < step), earlier, _FREE)
    )
    for _ in range((len(picks) - 1).bit_length()):
        state = materialize(state)
        state = jnp.where(state < 0, state, take(state, state))
    return sort(jnp.where((state == _TAKEN) & (step < count), first_limit + step, picks), bound + 1)


def _stops(bits: Array, parts: Array, total: Array, bound: int) -> Array:
    """Cut `total` tokens into `parts` pieces, with every way equally likely, and return where each stops."""
    cuts = subset(below(bits, total - parts + iota(len(bits)) + 1), parts - 1, total - 1, bound)
    return materialize(jnp.minimum(cuts + 1, total))


def corrupt_spans(config: Config, stream: Stream, length: Array, noise: Array, count: Array) -> Noise:
    """Corrupt as T5 does: `count` pieces of text alternate with `count` spans that total `noise` tokens."""
    bits = map(materialize, stream.pair("cuts", iota(config.most_spans)))
    most = max(int(each.noise(config.row_length)[0]) for each in config.denoisers if each.kind == "spans")
    kept, blanked = map(_stops, bits, (count, count), (length - noise, noise), (config.row_length, most))
    return Noise.whole(length, kept + previous(blanked), blanked - previous(blanked), count)


def cut_suffix(stream: Stream, length: Array, longest: Array) -> Noise:
    """A prefix LM blanks from 1 to `longest` tokens at the end."""
    size = jnp.minimum(below(materialize(stream.bits("suffix")), longest) + 1, longest)[None]
    return Noise.whole(length, length - size, size, jnp.minimum(length, 1))


def _documents(config: Config, tokens: Array, length: Array) -> tuple[Segments, Array]:
    """Cut a row after each eos, and say which segments end in one. The last segment takes all the remaining text."""
    most = 2 * config.infills + 4
    ends = BitSet.where(tokens == config.eos_id).below(length)
    closed = iota(most + 1) < jnp.minimum(ends.rank(length), most)
    stop = materialize(jnp.where(closed, ends.members(most + 1) + 1, length))
    return Segments(previous(stop), stop - previous(stop)), closed


def fill_middles(config: Config, stream: Stream, tokens: Array, length: Array, objective: Array) -> Noise:
    """Blank what lies between two uniform points: in the row for an encoder, or else in some of its documents."""

    def tosses(bits: Array, option: str) -> Array:
        limits = [round(getattr(each, option) * 2**30) for each in config.denoisers]
        return (bits >> 2).astype(jnp.int32) < of_denoiser(limits, objective)

    segments, closed = Segments.whole(length), jnp.zeros(1, bool)
    if not config.encoder_decoder:
        segments, closed = _documents(config, tokens, length)
    number, size = iota(len(closed)), materialize(segments.length - closed)
    coin, order = map(materialize, stream.pair("infill", number))
    wanted = chosen = size > 0
    if not config.encoder_decoder:
        wanted &= tosses(coin, "fim_rate") | (number == len(number) - 1)
        mode = of_denoiser([len(config.mode_ids(each)) for each in config.denoisers], objective)
        chosen = wanted & (number < len(number) - 1) & (3 * running_sum(wanted) <= config.seq_length - mode - length)
    a, b = (materialize(below(bits, size + 1)) for bits in stream.pair("middle", number))
    start, middle = segments.start + jnp.minimum(a, b), jnp.abs(a - b)
    return Noise(
        Segments(segments.start, jnp.where(chosen, size, segments.length)),  # the layout closes the chosen itself
        Spans.one_each(chosen.astype(jnp.int32), start, middle, len(number)),
        chosen & tosses(order, "fim_spm_rate"),
        (wanted & ~chosen).any(),
    )


def _select(which: Array, *choices: Array) -> Array:
    size = max(choice.size for choice in choices)
    padded = [jnp.pad(choice, (0, size - len(choice))) if choice.ndim else choice for choice in choices]
    return materialize(lax.select_n(which, *padded))


def sample_row(config: Config, tokens: Array, length: Array, stream: Stream) -> tuple[Array, Noise]:
    """Draw a row's objective and blanks. Only the kinds that the config has are compiled."""
    objective = materialize(pick(stream.bits("objective"), [each.share for each in config.denoisers]))
    # The published formulas round floats, so the host tabulates their results.
    tables = np.array([each.noise(np.arange(len(tokens) + 1)) for each in config.denoisers], np.int32)
    noise, count = (take(jnp.asarray(tables[:, n].ravel()), objective * (len(tokens) + 1) + length) for n in (0, 1))
    samplers = {
        "spans": lambda: corrupt_spans(config, stream, length, noise, count),
        "prefix": lambda: cut_suffix(stream, length, noise),
        "fim": lambda: fill_middles(config, stream, tokens, length, objective),
    }
    kinds = list(filter(config.has_kind, samplers))
    which = of_denoiser([kinds.index(each.kind) for each in config.denoisers], objective)
    return objective, jax.tree.map(lambda *each: _select(which, *each), *(samplers[kind]() for kind in kinds))
