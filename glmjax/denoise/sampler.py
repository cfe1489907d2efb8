"""Draws a row's denoiser and its blanks."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmjax.core.draws import Stream, below
from glmjax.core.rows import Rows
from glmjax.denoise.config import FIM_IDS, Config
from glmjax.denoise.ratios import fim_limit, of_denoiser, pick_denoiser, row_noise
from glmjax.denoise.rows import CrowdedRows
from glmjax.device.bitset import BitSet
from glmjax.device.blanks import Segments, Spans
from glmjax.device.fusion import materialize
from glmjax.device.ordering import sort
from glmjax.device.tables import iota, offsets, previous, running_sum, take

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
    kept, blanked = map(_stops, bits, (count, count), (length - noise, noise), (config.row_length, config.most_noise))
    return Noise.whole(length, kept + previous(blanked), blanked - previous(blanked), count)


def cut_suffix(stream: Stream, length: Array, longest: Array) -> Noise:
    """A prefix LM blanks from 1 to `longest` tokens at the end."""
    size = jnp.minimum(below(materialize(stream.bits("suffix")), longest) + 1, longest)[None]
    return Noise.whole(length, length - size, size, jnp.minimum(length, 1))


class _Candidates(NamedTuple):
    """A row's segments, and which of them may be rearranged.

    Attributes:
        size: [C], the tokens that may be rearranged; 0 where a segment stands for documents that stay as they are.
        runs: Into how many runs the documents were divided. Only those of one run may be rearranged.
    """

    segments: Segments
    size: Array
    runs: Array


def _documents(config: Config, row: Rows, length: Array, bits: Array) -> _Candidates:
    """Cut a row after each eos.

    If the table is too short for that, divide the documents into equal runs and draw one. The text before
    that run is then one segment, and so is the text after it.
    """
    most = config.listed_documents(isinstance(row, CrowdedRows))
    ends = BitSet.where(row.tokens == config.eos_id).below(length)
    closed, count = ends.rank(length), ends.rank(jnp.maximum(length - 1, 0)) + 1
    runs = materialize(jnp.where(count > most, lax.div(count + most - 2, most - 1), 1))
    listed = materialize(lax.div(count + runs - 1, runs))
    first = materialize(below(bits, runs) * listed)
    skipped, number = jnp.maximum(first - 1, 0), iota(most + 1)
    document = number + skipped
    in_run, has_eos = (first <= document) & (document < first + listed), document < jnp.minimum(closed, first + listed)
    stop = materialize(jnp.where(has_eos, _without_first(ends, skipped).members(most + 1) + 1, length))
    segments = Segments(previous(stop), stop - previous(stop))
    return _Candidates(segments, materialize((segments.length - has_eos) * in_run), runs)


def _without_first(members: BitSet, count: Array) -> BitSet:
    """Remove the first `count` members. Bisection finds, in every word at once, how many of its low bits go."""
    words = members.words
    surplus = materialize(count - offsets(materialize(lax.population_count(words).astype(jnp.int32))))
    width = jnp.zeros_like(words)
    for step in (16, 8, 4, 2, 1):
        low = lax.population_count(words & ((1 << (width + step)) - 1)).astype(jnp.int32)
        width = jnp.where(low <= surplus, width + step, width)
    whole = lax.population_count(words).astype(jnp.int32) <= surplus
    return BitSet(materialize(jnp.where(whole, 0, words >> width << width)))


def _some(wanted: Array, room: Array, bits: Array) -> Array:
    """Keep at most `room` of the `wanted`, each with the same chance: count them in a circle from a drawn one."""
    place = running_sum(wanted)
    turned = place - 1 - materialize(below(bits, place[-1]))
    return wanted & (jnp.where(turned < 0, turned + place[-1], turned) < room)


def fill_middles(config: Config, stream: Stream, row: Rows, length: Array, objective: Array) -> Noise:
    """Blank what lies between two uniform points: in the row for an encoder, or else in some of its documents."""
    run_bits, room_bits = map(materialize, stream.pair("crowding"))
    segments, size, runs = Segments.whole(length), length[None], jnp.int32(1)
    if not config.encoder_decoder:
        segments, size, runs = _documents(config, row, length, run_bits)
    number = iota(len(size))
    coin, order = map(materialize, stream.pair("infill", number))
    wanted = chosen = size > 0
    sides = materialize(2**30 // runs)  # a coin with fewer sides wins more often, so the run makes up for the others
    rate = 0 if config.encoder_decoder else fim_limit(config, "fim_rate", objective)
    if not config.encoder_decoder:
        wanted &= below(coin, sides) < rate
        mode = of_denoiser([len(config.mode_ids(each)) for each in config.denoisers], objective)
        chosen = _some(wanted, materialize((config.seq_length - mode - length) // len(FIM_IDS)), room_bits)
    a, b = (materialize(below(bits, size + 1)) for bits in stream.pair("middle", number))
    start, middle = segments.start + jnp.minimum(a, b), jnp.abs(a - b)
    return Noise(
        Segments(segments.start, jnp.where(chosen, size, segments.length)),  # the layout closes the chosen itself
        Spans.one_each(chosen.astype(jnp.int32), start, middle, len(number)),
        chosen & ((order >> 2).astype(jnp.int32) < fim_limit(config, "fim_spm_rate", objective)),
        (wanted & ~chosen).any() | (sides < rate),
    )


def _select(which: Array, *choices: Array) -> Array:
    size = max(choice.size for choice in choices)
    padded = [jnp.pad(choice, (0, size - len(choice))) if choice.ndim else choice for choice in choices]
    return materialize(lax.select_n(which, *padded))


def sample_row(config: Config, row: Rows, length: Array, stream: Stream) -> tuple[Array, Noise]:
    """Draw a row's objective and blanks. Only the kinds that the config has are compiled."""
    objective = materialize(pick_denoiser(config, stream.bits("objective")))
    noise, count = row_noise(config, objective, length, len(row.tokens))
    samplers = {
        "spans": lambda: corrupt_spans(config, stream, length, noise, count),
        "prefix": lambda: cut_suffix(stream, length, noise),
        "fim": lambda: fill_middles(config, stream, row, length, objective),
    }
    kinds = list(filter(config.has_kind, samplers))
    which = of_denoiser([kinds.index(each.kind) for each in config.denoisers], objective)
    return objective, jax.tree.map(lambda *each: _select(which, *each), *(samplers[kind]() for kind in kinds))
