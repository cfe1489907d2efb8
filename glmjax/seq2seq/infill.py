"""Text infilling: each run of chosen words becomes one MASK, and Part B answers the blanks from left to right.

    words   a [b c] d [e]
    row     a MASK d MASK | sop b c sop e

Blanks whose answers find no room in Part B are not made, so their words stay in the text.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from glmjax.core.batch import Batch
from glmjax.core.draws import Stream
from glmjax.core.packed import Packed
from glmjax.core.pairs import Pairs
from glmjax.core.status import Status
from glmjax.device.bitset import BitSet
from glmjax.device.examples import ExampleLayout, window
from glmjax.device.fusion import materialize
from glmjax.device.status import status_of
from glmjax.device.tables import flags, following, iota, offsets, take
from glmjax.glm.common_row import AnswerSlots, CommonRow, PartASlots, common_row
from glmjax.seq2seq.config import InfillConfig
from glmjax.seq2seq.layout import batch_of, generation_extras, stretch
from glmjax.seq2seq.rows import FramedPairs, Words
from glmjax.seq2seq.sampler import draw_words


class Blanked(NamedTuple):
    """One example.

    Attributes:
        text: [W], the ids of Part A, and from `src_seq_length` on those of Part B. Each MASK and sop is -1.
        text_length, answers_length: How many tokens Part A has without padding, and how many Part B has.
        status: Its flags.
    """

    text: Array
    text_length: Array
    answers_length: Array
    status: Array


def _blank(config: InfillConfig, text: Words, stream: Stream) -> Blanked:
    """Blank one text."""
    size, most, index = len(text.tokens), config.src_seq_length, iota(len(text.tokens))
    stored = jnp.clip(text.lengths, 0, size)
    stream = stream.fork("row", text.index)
    chosen = draw_words(config, text.starts, text.word_counts, stream) if text.chosen is None else text.chosen
    members = BitSet.where(chosen).below(stored)
    opens = members - members.succeeding()
    hidden, runs = members.running_count(size), opens.running_count(size)

    # A blank is not made if it lies past Part A or its answer past Part B, and then no later one is.
    room = config.part_b_length if config.training else 2 * size
    unfit = members & BitSet.where((index - hidden + runs >= most) | (hidden + runs > room))
    stop = materialize(jnp.where(unfit.size > 0, opens.last(jnp.minimum(unfit.members(1), size - 1))[0], stored))
    made, blanked = (materialize(each.below(stop).size) for each in (opens, members))
    text_length = materialize(jnp.minimum(stored - blanked + made, most))

    in_a = index - jnp.minimum(hidden, blanked) + jnp.minimum(runs, made)
    in_b = most + hidden + runs - 1 if config.training else config.width
    place = jnp.where(members.below(stop).as_bools(size), in_b, jnp.where(in_a < text_length, in_a, config.width))
    spread = jnp.full(config.width + 1, -1, jnp.int32).at[materialize(place)]  # the last entry takes what is left out
    status = status_of(
        filler=text.lengths == 0,
        bad_length=stored != (jnp.minimum(text.lengths, config.width) if config.training else text.lengths),
        no_loss=(made == 0) & config.training,
        cut=text.lengths - blanked + made > most,
    )
    status |= flags(((unfit.size > 0) & (stop - blanked + made < most), Status.FEWER_SPANS))
    laid = spread.set(text.tokens, mode="promise_in_bounds", wrap_negative_indices=False)
    return Blanked(laid[:-1], text_length, blanked + made, materialize(status))


def _fill(config: InfillConfig, example: Blanked) -> tuple[CommonRow, Array, Array, Array]:
    """Return an example's row, its separator, its length, and the index of each blank, padded with -1."""
    ids, most, index = config.ids, config.src_seq_length, iota(config.width)
    real = example.status & int(Status.FILLER) == 0
    separator = (example.text_length if config.mask_pad_token else most) * real.astype(jnp.int32)
    length = separator + (example.answers_length if config.training else real)
    text = jnp.where(index < example.text_length, example.text, ids.eos)
    masks, count = BitSet.where(text[:most] < 0), config.part_b_length // 2 if config.training else most
    blanks = materialize(jnp.where(iota(count) < masks.size, masks.members(count), -1))

    def in_row(values: Array) -> Array:
        return stretch(values, -separator if config.mask_pad_token else -most, config.width)

    answers = example.text[most:] if config.training else jnp.full(1, -1, jnp.int32)
    opens, size = BitSet.where(answers < 0), len(answers)
    step, blank = iota(size) - opens.running_last(size), take(blanks, opens.running_count(size) - 1)
    step, word = in_row(step), in_row(following(answers, -1))
    filled = common_row(
        ids,
        PartASlots(index < separator, jnp.where(text < 0, ids.MASK, text), index),
        AnswerSlots(
            (index >= separator) & (index < length),
            step,
            word,
            in_row(answers),
            step + (word >= 0),
            in_row(blank.clip(0)),
        ),
        config.block_position_encoding,
    )
    if not config.mask_pad_token:  # the original pads its targets as it does its text
        filled = filled._replace(targets=jnp.where(index < length, filled.targets, ids.eos))
    return filled, separator, length, blanks


def _marked(config: InfillConfig, row: Pairs | FramedPairs) -> Blanked:
    """Take a text whose blanks are marked already, by MASK."""
    length = jnp.clip(row.prompt_lengths, 0, min(len(row.prompts), config.src_seq_length))
    text, present = window(row.prompts, 0, config.width), row.is_example()
    bad = length != jnp.minimum(row.prompt_lengths, config.src_seq_length)
    bad |= (row.answer_lengths < 0) | (row.answer_lengths > len(row.answers))
    status = status_of(filler=~present, bad_length=bad & present, no_loss=False, cut=length < row.prompt_lengths)
    return Blanked(jnp.where(text == config.ids.MASK, -1, text), length * present, jnp.int32(0), status)


def _packed(config: InfillConfig, row: Packed, stream: Stream) -> Batch:
    """Lay each example out alone, with the blanks that it has alone, and then join the rows."""
    texts, stored, (width,) = row.examples, row.stored["lengths"], row.widths

    def alone(text: Words, first: Array) -> tuple[CommonRow, Array, Array, Array]:
        own = {name: stretch(getattr(texts, name), first, config.width) for name in texts.ragged_fields()}
        example = _blank(config, text.replace(**own), stream)
        return *_fill(config, example)[:3], example.status

    per_example = texts.replace(**dict.fromkeys(texts.ragged_fields()))
    rows, separators, lengths, status = jax.vmap(alone)(per_example, offsets(stored))
    layout = ExampleLayout(lengths, width)
    source = layout.spread(iota(len(stored)) * config.width) + layout.position

    def joined(values: Array, padding: int = 0) -> Array:
        return jnp.where(iota(width) < layout.length, take(materialize(values).ravel(), source), padding)

    positions = jnp.stack([joined(rows.positions[:, 0]), joined(rows.positions[:, 1])])
    filled = CommonRow(joined(rows.tokens, config.ids.eos), joined(rows.targets), positions)
    cut, bad, fewer = (status & int(flag) != 0 for flag in (Status.CUT, Status.BAD_LENGTH, Status.FEWER_SPANS))
    status = layout.status(lengths > 0, cut=cut, bad=bad, no_loss=(lengths == separators).all())
    return batch_of(
        config, row, layout, layout.spread(separators), filled, status | flags((fewer.any(), Status.FEWER_SPANS))
    )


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
        return _packed(config, row, stream)
    if isinstance(row, Words):
        most = config.width if config.training else None  # no training row holds more of a text
        text = row.replace(**{name: getattr(row, name)[:most] for name in row.ragged_fields()})
        example, reference = _blank(config, text, stream), (row.tokens, row.lengths)
    else:
        example, reference = _marked(config, row), (row.answers, row.answer_lengths)
    filled, separator, length, blanks = _fill(config, example)
    extras = None if config.training else generation_extras(config, row, blanks, *reference)
    return batch_of(config, row, ExampleLayout(length[None], config.width), separator, filled, example.status, extras)
