"""The rows of a task: Part A with one blank, then its answer. Rows to generate from end in sop.

    mask_pad_token=True     ENC a MASK eos | sop x | pad pad pad
    mask_pad_token=False    ENC a MASK eos pad | sop x | eop pad

The second is the original's row to the last token: its positions count on through both paddings.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from glmjax.core.batch import Batch
from glmjax.core.packed import Packed
from glmjax.core.pairs import Pairs
from glmjax.device.examples import ExampleLayout, window
from glmjax.device.tables import iota, offsets, previous, take
from glmjax.glm.common_row import AnswerSlots, PartASlots, common_row
from glmjax.seq2seq.config import Config
from glmjax.seq2seq.framing import TaskFrame
from glmjax.seq2seq.layout import batch_of, generation_extras
from glmjax.seq2seq.rows import FramedPairs


class Surround(NamedTuple):
    """The ids that a row puts before and after a prompt, and how many of the prompt's tokens fit between them.

    Attributes:
        blank: The blank's index in `head + tail`.
    """

    head: list[int]
    tail: list[int]
    room: int
    blank: int = 0
    keeps_end: bool = False

    @classmethod
    def of(cls, config: Config, examples: object) -> "Surround":
        """Return the task's pattern for `Pairs`, and nothing for examples that are framed already."""
        if isinstance(examples, FramedPairs) and examples.blank is not None:
            return cls([], [], config.src_seq_length)
        if not isinstance(examples, Pairs) or examples.cue_lengths is not None:
            raise TypeError(f"the task {config.task!r} reads Pairs without a cue, or what its load or from_parts gives")
        frame = TaskFrame(config)
        if len(frame.slots) > 1:
            raise TypeError(
                f"Pairs hold one prompt, but {config.task!r} has {frame.task.parts}; use from_parts or load"
            )
        sides = frame.pieces[: frame.source], frame.pieces[frame.source :]
        head, tail = ([id_ for piece in side for id_ in piece] for side in sides)
        blank = sum(map(len, frame.pieces[: frame.blank]))
        return cls(head, tail, config.src_seq_length - len(head + tail), blank, frame.task.keep == "end")


def _read(layout: ExampleLayout, values: Array, first: Array | int) -> Array:
    """Give each token the entry of `values` at its position plus its example's `first`."""
    if len(layout.lengths) > 1 and len(values):
        bound = len(values) + layout.width
        shift = first if isinstance(first, int) else layout.spread(first.clip(-bound, bound), bound)
        return take(values, layout.position + shift)
    if isinstance(first, int):  # one example is copied, which is far faster than looking it up
        return window(values, first, layout.width)
    padded = jnp.pad(values, layout.width)
    return lax.dynamic_slice(padded, [first[0] + layout.width], [layout.width], allow_negative_indices=False)


def _part_a(config: Config, around: Surround, packed: Packed, layout: ExampleLayout, kept: Array) -> Array:
    """Return each token's id, if it lies in a Part A or its padding."""
    stored, head, index = packed.stored["prompt_lengths"], len(around.head), layout.position
    first = offsets(stored) + (stored - kept) * around.keeps_end - head
    text = _read(layout, packed.examples.prompts, first if around.keeps_end or len(kept) > 1 else -head)
    stop = layout.spread(kept, around.room) + head
    if around.head:
        text = jnp.where(index < head, _read(layout, jnp.array(around.head, jnp.int32), 0), text)
    if around.tail:
        text = jnp.where(index < stop, text, _read(layout, jnp.array(around.tail, jnp.int32), -kept - head))
    return jnp.where(index < stop + len(around.tail), text, config.ids.eos)


def build(config: Config, row: Pairs | FramedPairs | Packed) -> Batch:
    """Lay out one row, packed or not."""
    if isinstance(row, Packed):
        config.check_packing()
    packed: Packed = Packed.of_row(row, config.width)
    pairs, around, ids = packed.examples, Surround.of(config, packed.examples), config.ids
    prompts, answers, present = packed.stored["prompt_lengths"], packed.stored["answer_lengths"], pairs.is_example()
    kept, slots = jnp.minimum(prompts, around.room), config.width - config.src_seq_length
    separators = kept + len(around.head + around.tail) if config.mask_pad_token else config.src_seq_length
    layout = ExampleLayout(jnp.where(present, separators + jnp.minimum(answers + 1, slots), 0), packed.widths[0])
    framed = not around.head
    blanks = pairs.blank if framed else around.blank + kept * (around.blank >= len(around.head))

    separator = separators if isinstance(separators, int) else layout.spread(separators, config.width)
    index, length, real = layout.position, layout.spread(answers, len(pairs.answers)), layout.length > 0
    step = index - separator
    word = _read(layout, pairs.answers, -separators if isinstance(separators, int) else offsets(answers) - separators)
    word, before = (  # XLA shifts what it has read far faster than what it has to compute
        jnp.where(at < length, text, jnp.where(at == length, ids.eop, ids.eos))
        for at, text in ((step, word), (step - 1, previous(word)))
    )
    in_answer = (step >= 0) & (iota(layout.width) < layout.length if config.mask_pad_token else real)
    filled = common_row(
        ids,
        PartASlots((step < 0) & real, _part_a(config, around, packed, layout, kept), index),
        AnswerSlots(in_answer, step, word, before, length, layout.spread(blanks, config.width)),
        config.block_position_encoding,
    )

    cut = (kept < pairs.prompt_lengths) | (False if pairs.removed is None else pairs.removed > 0)
    needed = pairs.prompt_lengths if framed or around.keeps_end else jnp.minimum(pairs.prompt_lengths, around.room)
    bad = (kept < needed if framed else prompts < needed) | (pairs.prompt_lengths < 0) | (pairs.answer_lengths < 0)
    if config.training:
        cut, bad = cut | (pairs.answer_lengths >= slots), bad | (answers < jnp.minimum(pairs.answer_lengths, slots))
        return batch_of(config, row, layout, separator, filled, layout.status(present, cut=cut, bad=bad))
    status = layout.status(present, cut=cut, bad=bad | (answers < pairs.answer_lengths))
    extras = generation_extras(config, row, blanks, pairs.answers, answers[0])
    return batch_of(config, row, layout, separator, filled, status, extras)
