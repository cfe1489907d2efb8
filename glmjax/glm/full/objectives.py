"""GLM's three objectives for full rows. Each proposes ranges over the whole row, in any order."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmjax.core.draws import Stream, below
from glmjax.device.bitset import BitSet
from glmjax.device.blanks import Segments
from glmjax.device.fusion import materialize
from glmjax.device.ordering import is_first
from glmjax.device.tables import iota, max_last_axis, offsets, running_sum, total
from glmjax.glm import ratios
from glmjax.glm.config import Config
from glmjax.glm.objectives import LONGEST_SENTENCE, gpt_kinds, gpt_starts, shorten_blanks
from glmjax.glm.text import InputRow


class Ranges(NamedTuple):
    """Ranges [start, stop) that do not overlap. Spare entries are empty.

    Attributes:
        fewer: Whether the table was too small for the objective's quota.
    """

    start: Array
    stop: Array
    fewer: Array


def _exponential(bits: Array, precision: int) -> Array:
    """Turn draws into integers in proportion to -log(u), with the logarithm straightened between powers of two."""
    bits |= 1
    zeros = lax.clz(bits)
    return ((zeros + 1 << precision) - (bits << zeros << 1 >> 32 - precision)).astype(jnp.int32)


def bert(config: Config, length: Array, bits: tuple[Array, Array], single: Array) -> Ranges:
    """Draw Poisson lengths until they cover `bert_ratio` of the text that their markers leave room for.

    The spans go on a circle as long as that text, with random gaps and at a random angle. So every token has the
    same chance, the first and last too. A span that passes the end goes on at the start, in the last entry.
    """
    size = len(bits[0])
    number = iota(size)
    budgets = (config.seq_length - config.span_cost * np.arange(1, size + 1, dtype=np.int32)).clip(1)
    quota = ratios.quota(config, "bert_ratio", length)
    quotas, texts = jnp.minimum(ratios.quota_table(config, "bert_ratio")[budgets], quota), jnp.minimum(budgets, length)
    lengths = materialize(jnp.minimum(ratios.pick_lengths(config, bits[0]) + 1, jnp.maximum(texts - 1, 1)))
    ahead = materialize(offsets(lengths))
    wanted = (number == 0) | (ahead < quotas) & ~single
    taken = wanted & (ahead + lengths + number < texts) & (number < size - 1)  # spans never touch
    count = materialize(total(taken))
    circle = jnp.minimum(config.seq_length - config.span_cost * count, length)

    # Exponential gaps, scaled to fill the slack, are the gaps between sorted uniform points. No sort is needed.
    gaps = materialize(_exponential(bits[1], 8) * taken)
    scale = materialize(np.uint32(2**32 - 1) // jnp.maximum(total(gaps), 1).astype(jnp.uint32))
    slack = materialize(circle - total(lengths * taken) - count)
    shift = below(offsets(gaps).astype(jnp.uint32) * scale, slack + 1)
    start = materialize(below(bits[1][-1], circle) + shift + ahead + number)
    start = materialize(jnp.where(start < circle, start, start - circle) * taken)
    stop = start + lengths * taken
    stop = jnp.where(number == size - 1, jnp.maximum(max_last_axis(stop) - circle, 0), jnp.minimum(stop, circle))
    return Ranges(start, materialize(stop), total(wanted) > jnp.maximum(count, 1))


def sentence(text: InputRow, maskable: BitSet, bits: tuple[Array, Array]) -> Ranges:
    """Draw sentences until they cover `gap_sentence_ratio` of the row. A document's end also ends a sentence."""
    config, bound = text.config, len(text.tokens)
    firsts = maskable - (maskable - text.sentence_ends).succeeding()
    lasts = maskable - (maskable.preceding() - text.sentence_ends)
    numbers = materialize(below(bits[0], firsts.size))
    start = firsts.select(numbers, bound)
    length = (lasts.select(numbers, bound) + 1 - start) * (firsts.size > 0)
    quota = jnp.maximum(ratios.quota(config, "gap_sentence_ratio", text.length), 1)
    too_long = (length > LONGEST_SENTENCE) | (firsts.size == 1)
    start, length = shorten_blanks(start, length, too_long, quota, bits[1])
    length = materialize(length * is_first(numbers, bound))  # a sentence that is drawn again counts once
    covered = running_sum(length)
    fewer = (covered[-1] < quota) & (total(length > 0) < firsts.size)
    return Ranges(start, materialize(start + length * (covered - length < quota)), fewer)


def gpt(text: InputRow, group: Stream, stream: Stream, segments: Segments, opens_crop: Array) -> tuple[Ranges, Array]:
    """Blank one long span in each segment that fits the row. Also return which of them are suffixes.

    The segments of a group blank the same share of their text, where the original blanks the same length.
    """
    config = text.config
    suffix, bits = gpt_kinds(text, stream, segments, opens_crop)
    markers = running_sum((config.span_cost - suffix) * (segments.length > 2))
    sizes = materialize(jnp.clip(config.seq_length - markers - segments.start, 0, segments.length))
    most = jnp.maximum(sizes - 2, 1)
    least = jnp.clip(ratios.quota(config, "gpt_min_ratio", sizes), 1, most)
    length = materialize((sizes > 2) * (least + below(materialize(group.bits("generation")), most - least + 1)))
    suffix &= length > 0
    start = materialize(gpt_starts(text, Segments(segments.start, sizes), opens_crop, length, suffix, bits))
    return Ranges(start, start + length, jnp.zeros((), bool)), suffix
