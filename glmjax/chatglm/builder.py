"""ChatGLM fine-tuning rows: pairs in every version, and the conversations of versions 3 and 4.

    version 1   prompt gMASK sop answer end     positions [2, W]; two-way attention before sop
    later       gMASK sop prompt answer end     positions [W]; causal
    multi-turn  gMASK sop messages end          the same

Padding holds `pad_id`, and positions run on through it as the original's do. The `extras` are:

    context_lengths     [B]     unpacked pairs: the tokens before the answer, gMASK and sop included
    references          [B, T]  evaluation: the answer with gMASK and sop, padded on the right
    reference_lengths   [B]     evaluation
    examples            [B, K]  packed rows: each example's number, or -1
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from glmjax.chatglm.config import MARKERS, Config
from glmjax.chatglm.conversations import Conversations
from glmjax.core.batch import Batch
from glmjax.core.mask import Mask
from glmjax.core.packed import Packed
from glmjax.core.pairs import Pairs
from glmjax.device.examples import ExampleLayout, offsets, packed_extras, two_rows, window
from glmjax.device.tables import following, iota, take


def build(config: Config, row: Any) -> Batch:
    """Lay out one row of pairs or conversations, packed or not."""
    examples = row
    if isinstance(row, Packed):
        config.check_packing()
        examples = row.examples
    if isinstance(examples, Pairs):
        fields = _pairs(config, Packed.of_row(row, config.width))
    elif isinstance(examples, Conversations):
        fields = _conversations(config, Packed.of_row(row, config.conversation_width))
    else:
        raise TypeError(f"ChatGLM reads Pairs or Conversations, but these rows pack {type(examples).__name__}")
    if isinstance(row, Packed):
        fields["extras"] = packed_extras(row)
    training = config.phase == "train"
    fields |= {"packed": isinstance(row, Packed), "labelled": training, "for_generation": not training}
    return Batch(**fields, objective=jnp.int32(0), config=config)


def _marked(config: Config, text: Array, index: Array, gmask: Array | int, stop: Array) -> Array:
    """Put gMASK and sop into `text` where `index` reaches `gmask`, and padding from `stop` on."""
    text = jnp.where(index == gmask, config.gmask_id, jnp.where(index == gmask + 1, config.sop_id, text))
    return jnp.where(index < stop, text, config.pad_id)


def _take(text: Array, index: Array) -> Array:
    """Prompts to generate from may come with answers of width 0."""
    return take(text, index) if len(text) else jnp.zeros_like(index)


def _pairs(config: Config, packed: Packed) -> dict[str, Any]:
    pairs, (width,) = packed.examples, packed.widths
    prompts, answers = packed.stored["prompt_lengths"], packed.stored["answer_lengths"]
    wanted = config.kept(pairs.prompt_lengths, pairs.answer_lengths)
    kept = wanted._replace(prompt=jnp.minimum(wanted.prompt, prompts), answer=jnp.minimum(wanted.answer, answers))
    present = pairs.is_example()
    slots = ExampleLayout(jnp.where(present, kept.total, 0), width)
    prompt, length = slots.spread(kept.prompt), slots.spread(slots.lengths)
    context = prompt + MARKERS
    index, lead = slots.position, 0 if config.version == 1 else MARKERS
    if pairs.cue_lengths is None:
        asked = slots.read(pairs.prompts, prompts, -lead)
    else:
        in_cue = index - lead >= slots.spread(kept.prompt - pairs.cue_lengths)
        skipped = jnp.where(in_cue, slots.spread(prompts - kept.prompt), 0)
        asked = _take(pairs.prompts, index + skipped + slots.spread(offsets(prompts) - lead))
    answered = _take(pairs.answers, index + slots.spread(offsets(answers) - kept.prompt - MARKERS))
    text = jnp.where(index < context, asked, answered)
    text = jnp.where(index == context + slots.spread(kept.answer), config.eos_id, text)
    tokens = _marked(config, text, index, prompt if config.version == 1 else 0, length)

    scored = (index >= context - 1) & (index < length - 1)
    if config.phase == "train" and not config.ignore_pad_token_for_loss:
        scored |= present[0] & (index >= length - slots.spread(kept.end))
    positions, prefix_end = index, jnp.int32(0)
    if config.version == 1:
        positions = two_rows(jnp.minimum(index, prompt), jnp.maximum(index - prompt, 0))
        prefix_end = jnp.minimum(slots.start + prompt + 1, slots.length)

    extras = {"context_lengths": jnp.where(present, kept.prompt + MARKERS, 0)[0]}
    answer = pairs.answer_lengths.clip(0, config.limits["answer_lengths"])
    if config.phase == "eval":
        extras |= _reference(config, pairs.answers, jnp.minimum(answer, answers)[0], present[0])
    negative = (pairs.prompt_lengths < 0) | (pairs.answer_lengths < 0)
    return {
        "tokens": tokens,
        "targets": jnp.where(index + 1 < length, following(tokens), config.pad_id),
        "weights": slots.weights(scored, config.loss_per),
        "positions": positions,
        "mask": Mask.of_row(width, slots.length, slots.start, prefix_end),
        "lengths": slots.length,
        "status": slots.status(
            packed,
            cut=(kept.prompt < pairs.prompt_lengths) | (answer < pairs.answer_lengths),
            bad=negative | (wanted.prompt > prompts) | (answer > answers),
            no_loss=jnp.bool_(False),  # the limits always leave an answer token or the end token
        ),
        "extras": extras,
    }


def _reference(config: Config, answer: Array, length: Array, present: Array) -> dict[str, Array]:
    """Wrap an answer as a prompt is wrapped, for scoring what the model generates."""
    index, stop = iota(config.max_target_length), jnp.where(present, length + MARKERS, 0)
    lead, gmask = (0, length) if config.version == 1 else (MARKERS, 0)
    return {
        "references": _marked(config, window(answer, -lead, len(index)), index, gmask, stop),
        "reference_lengths": stop,
    }


def _conversations(config: Config, packed: Packed) -> dict[str, Any]:
    if config.version < 3 or config.phase != "train" or not config.ignore_pad_token_for_loss:
        raise ValueError(
            "conversations need version 3 or 4, phase='train' and ignore_pad_token_for_loss=True, got "
            f"version={config.version}, phase={config.phase!r} and {config.ignore_pad_token_for_loss}; use Pairs"
        )
    talks, stored, (width,) = packed.examples, packed.stored["lengths"], packed.widths
    bad = (talks.lengths < 0) | (stored < jnp.minimum(talks.lengths, config.limits["lengths"]))
    lengths = config.conversation_lengths(talks.lengths)
    whole = stored + MARKERS + 1
    slots = ExampleLayout(jnp.where(talks.is_example(), jnp.minimum(lengths, whole), 0), width)
    index, length, end = slots.position, slots.spread(slots.lengths), slots.spread(whole - 1)

    def read(ahead: int, stop: Array) -> Array:
        text = jnp.where(index + ahead == end, config.eos_id, slots.read(talks.tokens, stored, ahead - MARKERS))
        return _marked(config, text, index + ahead, 0, stop)

    # A cut row's last token still has a successor. GLM-4 learns it and version 3 does not.
    last = jnp.minimum(end, length if config.version == 4 else length - 1)
    scored = slots.read(talks.replies, stored, -MARKERS) & (index >= MARKERS) & (index < last)
    return {
        "tokens": read(0, length),
        "targets": read(1, jnp.minimum(end, length) + (length > 0)),
        "weights": slots.weights(scored, config.loss_per),
        "positions": index,
        "mask": Mask.of_row(width, slots.length, slots.start),
        "lengths": slots.length,
        "status": slots.status(packed, cut=lengths < whole, bad=bad, no_loss=~scored.any()),
    }
