"""ChatGLM fine-tuning rows: pairs in every version, and the conversations of versions 3 and 4.

    version 1   prompt gMASK sop answer end     positions [2, W]; two-way attention before sop
    later       gMASK sop prompt answer end     positions [W]; causal
    multi-turn  gMASK sop messages end          the same

Padding holds `pad_id`, and positions run on through it as the original's do. The `extras` are:

    context_lengths     [B]     unpacked pairs: the tokens before the answer, gMASK and sop included
    references          [B, T]  evaluation: the answer with gMASK and sop, padded on the right. Loaded examples
                                make it as wide as their longest answer needs
    reference_lengths   [B]     evaluation
    examples            [B, K]  packed rows: each example's number, or -1
"""

import dataclasses

import jax.numpy as jnp
from jax import Array

from glmjax.chatglm.config import MARKERS, Config
from glmjax.chatglm.conversations import Conversations
from glmjax.core.batch import Batch
from glmjax.core.mask import Mask
from glmjax.core.packed import Packed
from glmjax.core.pairs import Pairs
from glmjax.device.examples import ExampleLayout, packed_extras, two_rows, window
from glmjax.device.tables import following, iota, offsets, take


def build(config: Config, row: Pairs | Conversations | Packed) -> Batch:
    """Lay out one row of pairs or conversations, packed or not."""
    if isinstance(row, Packed):
        config.check_packing()
    examples = row.examples if isinstance(row, Packed) else row
    if isinstance(examples, Pairs):
        config.check_pairs()
        batch = _pairs(config, Packed.of_row(row, config.width))
    elif isinstance(examples, Conversations):
        batch = _conversations(config, Packed.of_row(row, config.conversation_width))
    else:
        raise TypeError(f"ChatGLM reads Pairs or Conversations, but these rows pack {type(examples).__name__}")
    return dataclasses.replace(batch, packed=True, extras=packed_extras(row)) if isinstance(row, Packed) else batch


def _marked(config: Config, text: Array, index: Array, gmask: Array | int, stop: Array) -> Array:
    """Put gMASK and sop into `text` where `index` reaches `gmask`, and padding from `stop` on."""
    text = jnp.where(index == gmask, config.gmask_id, jnp.where(index == gmask + 1, config.sop_id, text))
    return jnp.where(index < stop, text, config.pad_id)


def _take(text: Array, index: Array) -> Array:
    """Look up in a `text` that may have width 0, as the answers of prompts to generate from do."""
    return take(text, index) if len(text) else jnp.zeros_like(index)


def _lost_turns(examples: Pairs | Conversations) -> Array | bool:
    return False if examples.removed is None else jnp.asarray(examples.removed) > 0


def _pairs(config: Config, packed: Packed) -> Batch:
    pairs, (width,) = packed.examples, packed.widths
    prompts, answers = packed.stored["prompt_lengths"], packed.stored["answer_lengths"]
    wanted = config.kept(pairs.prompt_lengths, pairs.answer_lengths)
    kept = wanted._replace(prompt=jnp.minimum(wanted.prompt, prompts), answer=jnp.minimum(wanted.answer, answers))
    present = pairs.is_example()
    layout = ExampleLayout(jnp.where(present, kept.total, 0), width)
    prompt, length = layout.spread(kept.prompt), layout.spread(layout.lengths)
    context = prompt + MARKERS
    index, lead = layout.position, 0 if config.version == 1 else MARKERS
    if pairs.cue_lengths is None:
        asked = layout.read(pairs.prompts, prompts, -lead)
    else:
        in_cue = index - lead >= layout.spread(kept.prompt - pairs.cue_lengths)
        skipped = jnp.where(in_cue, layout.spread(prompts - kept.prompt), 0)
        asked = _take(pairs.prompts, index + skipped + layout.spread(offsets(prompts) - lead))
    answered = _take(pairs.answers, index + layout.spread(offsets(answers) - kept.prompt - MARKERS))
    text = jnp.where(index < context, asked, answered)
    text = jnp.where(index == context + layout.spread(kept.answer), config.eos_id, text)
    tokens = _marked(config, text, index, prompt if config.version == 1 else 0, length)

    scored = (index >= context - 1) & (index < length - 1)
    if config.phase == "train" and not config.ignore_pad_token_for_loss:
        scored |= present[0] & (index >= length - layout.spread(kept.end))
    positions = index
    prefix_end: Array | int = 0
    if config.version == 1:
        positions = two_rows(jnp.minimum(index, prompt), jnp.maximum(index - prompt, 0))
        prefix_end = jnp.minimum(layout.start + prompt + 1, layout.length)

    extras = {"context_lengths": jnp.where(present, kept.prompt + MARKERS, 0)[0]}
    answer = pairs.answer_lengths.clip(0, config.limits["answer_lengths"])
    if config.phase == "eval":
        room = config.max_target_length
        if pairs.whole_answers:
            answer, room = pairs.answer_lengths.clip(0), max(room, len(pairs.answers) + MARKERS)
        extras |= _reference(config, pairs.answers, jnp.minimum(answer, answers)[0], present[0], room)
    negative = (pairs.prompt_lengths < 0) | (pairs.answer_lengths < 0)
    return Batch(
        tokens=tokens,
        targets=jnp.where(index + 1 < length, following(tokens), config.pad_id),
        weights=layout.weights(scored, config.loss_per),
        positions=positions,
        mask=Mask.of_row(width, layout.length, layout.start, prefix_end),
        lengths=layout.length,
        status=layout.status(  # never NO_LOSS: the limits always leave an answer token or the end token
            present,
            cut=(kept.prompt < pairs.prompt_lengths) | (answer < pairs.answer_lengths) | _lost_turns(pairs),
            bad=negative | (wanted.prompt > prompts) | (answer > answers),
        ),
        objective=jnp.int32(0),
        config=config,
        extras=extras,
        labelled=config.phase == "train",
        for_generation=config.phase != "train",
    )


def _reference(config: Config, answer: Array, length: Array, present: Array, width: int) -> dict[str, Array]:
    """Wrap an answer as a prompt is wrapped, for scoring what the model generates."""
    index, stop = iota(width), jnp.where(present, length + MARKERS, 0)
    lead, gmask = (0, length) if config.version == 1 else (MARKERS, 0)
    return {
        "references": _marked(config, window(answer, -lead, len(index)), index, gmask, stop),
        "reference_lengths": stop,
    }


def _conversations(config: Config, packed: Packed) -> Batch:
    if config.version < 3 or config.phase != "train" or not config.ignore_pad_token_for_loss:
        raise ValueError(
            "conversations need version 3 or 4, phase='train' and ignore_pad_token_for_loss=True, got "
            f"version={config.version}, phase={config.phase!r} and {config.ignore_pad_token_for_loss}; use Pairs"
        )
    talks, stored, (width,) = packed.examples, packed.stored["lengths"], packed.widths
    bad = (talks.lengths < 0) | (stored < jnp.minimum(talks.lengths, config.limits["lengths"]))
    lengths = config.conversation_lengths(talks.lengths)
    whole = stored + MARKERS + 1
    layout = ExampleLayout(jnp.where(talks.is_example(), jnp.minimum(lengths, whole), 0), width)
    index, length, end = layout.position, layout.spread(layout.lengths), layout.spread(whole - 1)

    def read(ahead: int, stop: Array) -> Array:
        text = jnp.where(index + ahead == end, config.eos_id, layout.read(talks.tokens, stored, ahead - MARKERS))
        return _marked(config, text, index + ahead, 0, stop)

    # A cut row's last token still has a successor. GLM-4 learns it and version 3 does not.
    last = jnp.minimum(end, length if config.version == 4 else length - 1)
    scored = layout.read(talks.replies, stored, -MARKERS) & (index >= MARKERS) & (index < last)
    return Batch(
        tokens=read(0, length),
        targets=read(1, jnp.minimum(end, length) + (length > 0)),
        weights=layout.weights(scored, config.loss_per),
        positions=index,
        mask=Mask.of_row(width, layout.length, layout.start),
        lengths=layout.length,
        status=layout.status(
            talks.is_example(), cut=(lengths < whole) | _lost_turns(talks), bad=bad, no_loss=~scored.any()
        ),
        objective=jnp.int32(0),
        config=config,
    )
