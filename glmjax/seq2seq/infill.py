"""Text infilling: each run of chosen words becomes one MASK, and Part B answers the blanks from left to right.

    words   a [b c] d [e]
    row     a MASK d MASK | sop b c sop e

A blank whose answer finds no room, in Part B or in a packed row, is not made. Its words stay in the text.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from glmjax.core.batch import Batch
from glmjax.core.draws import Stream
from glmjax.core.packed import Packed
from glmjax.core.pairs import Pairs
from glmjax.core.rows import BaseRows
from glmjax.core.status import Status
from glmjax.device.bitset import BitSet
from glmjax.device.examples import ExampleLayout, window
from glmjax.device.fusion import materialize
from glmjax.device.tables import flags, following, iota, offsets, take, total
from glmjax.glm.common_row import AnswerSlots, PartASlots, common_row
from glmjax.seq2seq.config import InfillConfig
from glmjax.seq2seq.layout import batch_of, generation_extras
from glmjax.seq2seq.rows import FramedPairs, Words
from glmjax.seq2seq.sampler import draw_words


class Blanked(NamedTuple):
    """A row of K examples, of which an unpacked row has one.

    Attributes:
        ids: [W], the row's tokens. Each MASK and sop is -1.
        text_lengths, separators: [K], how many tokens each Part A has without its padding, and with it.
    """

    ids: Array
    text_lengths: Array
    separators: Array
    layout: ExampleLayout
    status: Array


def _separators(config: InfillConfig, text_lengths: Array, present: Array) -> Array:
    return jnp.where(present, text_lengths if config.mask_pad_token else config.src_seq_length, 0)


def _blank(config: InfillConfig, row: Packed, stream: Stream) -> Blanked:
    """Blank all texts of a row at once. Tokens are counted through the row, so each text takes off the earlier ones."""
    words, stored, (width,), most = row.examples, row.stored["lengths"], row.widths, config.src_seq_length
    texts, present = ExampleLayout(stored, size := len(words.tokens)), stored > 0
    first, end, index = texts.starts, texts.starts + stored, iota(size)
    if words.chosen is None:
        chosen = draw_words(config, texts, words.starts, words.word_counts, stream.fork("row", row.index))
    else:
        chosen = BitSet.where(words.chosen)
    members = chosen.below(texts.length)
    opens = members - (members.succeeding() - BitSet.of(jnp.where(present, first, size), size))
    hidden, runs = members.running_count(size), opens.running_count(size)
    hidden_before, runs_before = members.rank(first), opens.rank(first)
    in_a, in_b = index - hidden + runs, hidden + runs - 1
    a_before, b_before = first - hidden_before + runs_before, hidden_before + runs_before

    # A blank fits if its last token does. If one does not, no later one of its text does.
    room = config.part_b_length if config.training else 2 * size
    fits = BitSet.where((in_a < texts.spread(a_before + most)) & (in_b < texts.spread(b_before + room)))
    fitting = fits & (members - (members - opens).preceding())
    drawn, made = opens.rank(end) - runs_before, fitting.rank(end) - fitting.rank(first)

    def measure(made: Array) -> tuple[Array, Array, Array]:
        """Return where each text's first blank that is not made begins, and its lengths in Part A and Part B."""
        stop = materialize(jnp.where(made < drawn, opens.select(runs_before + made, size), end))
        blanked = members.rank(stop) - hidden_before
        return stop, materialize(jnp.minimum(stored - blanked + made, most)), materialize(blanked + made)

    stop, text_lengths, answers = measure(made)
    if len(stored) > 1 or width < config.width:  # each blank that a full row gives up frees 2 tokens or more
        allowed = total(made) - jnp.maximum(total(text_lengths + answers) - width + 1, 0) // 2
        made = materialize(jnp.clip(allowed - offsets(made), 0, made))
        stop, text_lengths, answers = measure(made)
    separators = _separators(config, text_lengths, present)
    layout = ExampleLayout(separators + (answers if config.training else present), width)

    early, removed = index < texts.spread(stop), answers - 2 * made
    late = index + texts.spread(layout.starts - first - removed)
    in_a = jnp.where(early, in_a + texts.spread(layout.starts - a_before), late)
    in_a = jnp.where(in_a < texts.spread(layout.starts + text_lengths), in_a, width)
    in_b += texts.spread(layout.starts + separators - b_before)
    place = jnp.where(early & members.as_bools(size), in_b if config.training else width, in_a)
    places = jnp.full(width + 1, -1, jnp.int32).at[materialize(jnp.minimum(place, width))]  # the last takes the rest
    ids = places.set(words.tokens, mode="promise_in_bounds", wrap_negative_indices=False)[:-1]

    needed = jnp.minimum(words.lengths, config.width) if config.training else words.lengths
    cut, no_loss = words.lengths - removed > most, (total(made) == 0) & config.training
    status = layout.status(words.lengths != 0, cut=cut, bad=stored != needed, no_loss=no_loss)
    fewer = ((made < drawn) & (stop - first - removed < most)).any()
    return Blanked(ids, text_lengths, separators, layout, status | flags((fewer, Status.FEWER_SPANS)))


def _marked(config: InfillConfig, row: Pairs | FramedPairs) -> Blanked:
    """Take a text whose blanks are marked already, by MASK."""
    length = jnp.clip(row.prompt_lengths, 0, min(len(row.prompts), config.src_seq_length))[None]
    text, present = window(row.prompts, 0, config.width), row.is_example()[None]
    bad = length != jnp.minimum(row.prompt_lengths, config.src_seq_length)
    bad |= (row.answer_lengths < 0) | (row.answer_lengths > len(row.answers))
    separators = _separators(config, length, present)
    layout = ExampleLayout(separators + present, config.width)
    ids = jnp.where((text == config.ids.MASK) | (iota(config.width) >= length), -1, text)
    status = layout.status(present, cut=length < row.prompt_lengths, bad=bad)
    return Blanked(ids, length * present, separators, layout, status)


def _batch(config: InfillConfig, row: BaseRows, blanked: Blanked, *reference: Array) -> Batch:
    """Add the markers, targets and positions. A row to generate from needs its whole text, and that text's length."""
    ids, text, layout, width = config.ids, blanked.ids, blanked.layout, blanked.layout.width
    separator, real = layout.spread(blanked.separators), iota(width) < layout.length
    in_text, in_answer = layout.position < layout.spread(blanked.text_lengths), real & (layout.position >= separator)
    masks, sops = BitSet.where((text < 0) & in_text), BitSet.where((text < 0) & in_answer)
    most = min(-(-width // 3), config.part_b_length // 2 * len(layout.lengths))  # a blank takes MASK, sop and a token
    most = most if config.training else config.src_seq_length
    blanks = materialize(jnp.where(iota(most) < masks.size, masks.members(most), -1))
    blank = take(blanks, sops.running_count(width) - 1) - layout.start  # the n-th sop answers the n-th MASK
    step, word = iota(width) - sops.running_last(width), following(text, -1)
    last = (word < 0) | (layout.position == layout.spread(layout.lengths - 1))
    part_a = jnp.where(in_text, jnp.where(text < 0, ids.MASK, text), ids.eos)
    filled = common_row(
        ids,
        PartASlots(real & ~in_answer, part_a, layout.position),
        AnswerSlots(in_answer, step, word, text, step + ~last, blank.clip(0)),
        config.block_position_encoding,
    )
    if not config.mask_pad_token:  # the original pads its targets as it does its text
        filled = filled._replace(targets=jnp.where(real, filled.targets, ids.eos))
    extras = None if config.training else generation_extras(config, row, blanks, *reference)
    return batch_of(config, row, layout, separator, filled, blanked.status, extras)


def check_rows(config: InfillConfig, examples: object) -> None:
    """Refuse rows that infilling does not read."""
    marked = isinstance(examples, Pairs | FramedPairs) and getattr(examples, "blank", None) is None
    if not (isinstance(examples, Words) or (marked and not config.training)):
        raise TypeError(
            f"infilling reads Words, or with data_split='test' Pairs whose prompts hold MASK, "
            f"got {type(examples).__name__} with data_split={config.data_split!r}"
        )


def build(config: InfillConfig, row: Words | Pairs | FramedPairs | Packed, stream: Stream) -> Batch:
    """Lay out one row, packed or not."""
    check_rows(config, row.examples if isinstance(row, Packed) else row)
    if isinstance(row, Packed):
        config.check_packing()
        return _batch(config, row, _blank(config, row, stream))
    if not isinstance(row, Words):
        return _batch(config, row, _marked(config, row), row.answers, row.answer_lengths)
    most = config.width if config.training else None  # no training row holds more of a text
    text = row.replace(**{name: getattr(row, name)[:most] for name in row.ragged_fields()})
    return _batch(config, row, _blank(config, Packed.of_row(text, config.width), stream), row.tokens, row.lengths)
