"""CPM-2 rows: text woven with soft prompts for the encoder, and `start S0 answer [S1]` for the decoder.

Soft prompt i has the id -(i + 1). Padding holds `pad_id`, at position 0. A filler row keeps
whatever text it holds, weighs nothing, and has -1 in its numbers. The `extras` are:

    idx                 [B]     the example's number; not in ranking candidates
    qidx, cidx          [B]     ranking candidates: the query's and the document's numbers
    negative_tokens     [B, E]  ranking pairs: the encoder input of the worse text; see `split_pairs`
    negative_lengths    [B]     ranking pairs
    examples            [B, K]  packed rows: each example's place in the data, or -1. Here idx is [B, K] too.

`config.layout.kind` tells "answer", "pairs" and "candidates" apart. Only `config.scores` batches have weights.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core.batch import Seq2SeqBatch
from glmjax.core.mask import Mask
from glmjax.core.packed import Packed
from glmjax.core.pairs import Pairs
from glmjax.core.parts import Parts
from glmjax.cpm2.config import PROMPTS_PER_CHOICE, Config
from glmjax.device.examples import ExampleLayout, offsets, packed_extras
from glmjax.device.pieces import Pieces
from glmjax.device.tables import iota, take

# Soft prompts and the separator are read from indices below the text, so that one look-up places everything.
_PROMPTS, _SEPARATOR = -(2**30), -1


def build(config: Config, row: Any) -> Seq2SeqBatch:
    """Lay out one row, packed or not."""
    packed = _packed(config, row)
    examples, (encoder_width, width) = packed.examples, packed.widths
    present = examples.is_example()
    laid_out = present if isinstance(row, Packed) else jnp.ones(1, bool)
    texts, answers = packed.stored["text_lengths"], packed.stored["answer_lengths"]
    wanted = config.kept(examples.parts, examples.answer_lengths)
    parts = _first(examples.parts.clip(0), texts)
    kept = config.kept(parts, answers)

    encoder = ExampleLayout(jnp.where(laid_out, kept.prompts + kept.text, 0), encoder_width)
    encoder_tokens = _weave(config, examples.text, parts, texts, kept.text, encoder)
    decoder = ExampleLayout(jnp.where(laid_out, kept.decoder, 0), width)
    real = iota(width) < decoder.length
    answer = decoder.spread(kept.answer) if config.scores else 1

    def target(ahead: int) -> Array:
        index = decoder.position + ahead
        text = decoder.read(examples.answers, answers, ahead - 2) if config.scores else config.pad_id
        text = jnp.where(index < answer + 2, text, config.sentinel_ids[1])
        text = jnp.where(index == 0, config.start_id, jnp.where(index == 1, config.sentinel_ids[0], text))
        return jnp.where(real, text, config.pad_id).astype(jnp.int32)

    extras = {name: jnp.where(present, ids, -1) for name, ids in (examples.ids or {"idx": examples.index}).items()}
    if not isinstance(row, Packed):
        extras = {name: ids[0] for name, ids in extras.items()}
    bad = (examples.parts < 0).any(-1) | (examples.answer_lengths < 0) | (kept.text < wanted.text)
    bad |= (encoder.lengths.sum() > encoder_width) | (config.scores & (kept.answer < wanted.answer))
    if config.prompt_len is not None:
        bad |= (parts[:, config.choice_parts] > 0).sum(-1) > config.choice_count(parts)
    if config.layout.kind == "pairs":
        negative = ExampleLayout(kept.prompts + kept.answer, encoder_width)
        tokens = _weave(config, examples.answers, answers[:, None], answers, kept.answer, negative)
        extras |= {"negative_tokens": tokens, "negative_lengths": negative.length}

    ranks = config.layout.kind != "answer"
    return Seq2SeqBatch(
        tokens=target(0),
        targets=jnp.full(width, config.pad_id, jnp.int32) if ranks else target(1),
        weights=decoder.weights(real & present.any() & config.scores, config.loss_per),
        positions=jnp.where(real, decoder.position, 0),
        mask=Mask.of_row(width, decoder.length, decoder.start),
        lengths=decoder.length,
        status=decoder.status(packed, cut=wanted.cut, bad=bad, no_loss=jnp.zeros((), bool)),
        objective=jnp.int32(0),
        config=config,
        extras=extras | packed_extras(row),
        packed=isinstance(row, Packed),
        labelled=config.scores,
        for_generation=config.do_infer,
        **_encoder_fields(config, encoder_tokens, encoder, decoder),
    )


def _packed(config: Config, row: Any) -> Packed:
    """View any row as packed `Parts`, and refuse those that do not suit the task."""
    if isinstance(row, Packed):
        config.check_packing()
    rows = row.examples if isinstance(row, Packed) else row
    if isinstance(rows, Pairs):
        lengths = rows.prompt_lengths
        rows = Parts(rows.prompts, lengths, lengths[..., None], rows.answers, rows.answer_lengths, rows.index)
        rows = dataclasses.replace(rows, filler=(row.examples if isinstance(row, Packed) else row).filler)
    elif not isinstance(rows, Parts):
        raise TypeError(f"CPM-2 reads Parts or Pairs, but these rows pack {type(rows).__name__}")
    count = sum(most or 1 for most in config.layout.choices)
    if config.prompt_len is not None and rows.parts.shape[-1] != count:
        raise ValueError(
            f"with soft prompts, each example of {config.task} needs {count} parts, one for each text and each "
            f"possible choice, got {rows.parts.shape[-1]}; load the data with this config"
        )
    if isinstance(row, Packed):
        stored = {"text_lengths": row.stored.get("prompt_lengths")} | row.stored
        return dataclasses.replace(row, examples=rows, stored=stored)
    widths = config.widest(len(rows.text), len(rows.answers))
    if rows.sized:
        widths = len(rows.text), len(rows.answers) if config.scores else widths[1]
    return Packed.of_row(rows, config.max_enc_len or widths[0], config.max_dec_len or widths[1])


def _before(lengths: Array) -> Array:
    """Sum the `lengths` [K, Q] ahead of each within its example."""
    return jax.vmap(offsets)(lengths)


def _first(lengths: Array, count: Array) -> Array:
    """Shorten each example's `lengths` from the right, to `count` in all."""
    return (count[:, None] - _before(lengths)).clip(0, lengths)


def _weave(config: Config, text: Array, parts: Array, stored: Array, kept: Array, slots: ExampleLayout) -> Array:
    """Return the encoder's ids: `kept` tokens of each example's text, with the soft prompts among them."""
    if config.prompt_len is None:
        return jnp.where(iota(slots.width) < slots.length, slots.read(text, stored), config.pad_id)

    cuts, choices, sources = config.cut_points, config.choice_count(parts), offsets(stored)[:, None] + _before(parts)
    table: list[tuple[bool, Any, Any]] = []  # each piece: whether it is text, its length, its first index

    def prompts(first: Any, stop: Any) -> None:
        table.append((False, jnp.maximum(stop - first, 0), _PROMPTS + first))

    prompts(PROMPTS_PER_CHOICE * choices, cuts[1])
    columns = zip(parts.T, sources.T, strict=True)
    for segment, most in enumerate(config.layout.choices):
        for choice in range(most or 1):
            if most:
                prompts(PROMPTS_PER_CHOICE * choice, PROMPTS_PER_CHOICE * jnp.minimum(choices, choice + 1))
            table.append((True, *next(columns)))
        if config.separators[segment]:
            table.append((True, 1, _SEPARATOR))
        if cuts[segment + 1] < cuts[segment + 2]:
            prompts(cuts[segment + 1], cuts[segment + 2])

    is_text = np.array([[piece[0] for piece in table]])
    lengths, firsts = (
        jnp.stack([jnp.broadcast_to(piece[column], kept.shape) for piece in table], 1, dtype=jnp.int32)
        for column in (1, 2)
    )
    lengths = jnp.where(is_text, _first(lengths * is_text, kept), lengths) * (slots.lengths > 0)[:, None]
    index = Pieces.join(lengths.ravel(), slots.width).count_from(firsts.ravel())
    tokens = jnp.where(index == _SEPARATOR, config.separator_id, _PROMPTS - 1 - index)
    return jnp.where(iota(slots.width) < slots.length, jnp.where(index < 0, tokens, take(text, index)), config.pad_id)


def _encoder_fields(config: Config, tokens: Array, encoder: ExampleLayout, decoder: ExampleLayout) -> dict[str, Any]:
    stops = jnp.minimum(encoder.starts + encoder.lengths, encoder.width)
    mask = Mask.of_row(encoder.width, encoder.length, encoder.start, encoder.spread(stops))
    if config.mask_prompt2token or config.mask_token2prompt:
        sees = {"prompt_sees_text": not config.mask_prompt2token, "text_sees_prompt": not config.mask_token2prompt}
        mask = dataclasses.replace(mask, prompt=tokens < 0, **sees)  # type: ignore[arg-type]
    real = iota(decoder.width) < decoder.length
    cross = jnp.where(real, decoder.spread(encoder.starts), 0), jnp.where(real, decoder.spread(stops), 1)
    return {
        "encoder_tokens": tokens,
        "encoder_positions": jnp.where(iota(encoder.width) < encoder.length, encoder.position, 0),
        "encoder_mask": mask,
        "encoder_lengths": encoder.length,
        "cross_mask": Mask(*cross, encoder.width),
    }


@jax.jit
def split_pairs(batch: Seq2SeqBatch) -> Seq2SeqBatch:
    """Turn B ranking pairs into the 2B rows that a model scores: better 0, worse 0, better 1, and so on."""
    config = batch.config
    if not isinstance(config, Config) or "negative_tokens" not in batch.extras:
        raise ValueError(f"this batch holds no ranking pairs; its extras are {sorted(batch.extras)}")
    extras = dict(batch.extras)

    def encode(tokens: Array, length: Array, decoder_length: Array) -> dict[str, Any]:
        slots = ExampleLayout(length[None], len(tokens)), ExampleLayout(decoder_length[None], batch.tokens.shape[-1])
        return _encoder_fields(config, tokens, *slots)

    worse = jax.vmap(encode)(extras.pop("negative_tokens"), extras.pop("negative_lengths"), batch.lengths)
    better = dataclasses.replace(batch, extras=extras)
    return jax.tree.map(
        lambda *sides: jnp.stack(sides, 1).reshape(-1, *sides[0].shape[1:]),
        better,
        dataclasses.replace(better, **worse),
    )


def embed(tokens: Array, word_table: Array, prompt_table: Array) -> Array:
    """Look ids up in `word_table`, and soft prompts in `prompt_table`. An id past either table gives NaN.

    Indexing the word table with a soft prompt's negative id would wrap around to a word in silence.
    """
    if jnp.ndim(word_table) != 2 or jnp.shape(prompt_table)[1:] != jnp.shape(word_table)[1:]:
        raise ValueError(
            f"the tables must be [words, D] and [prompts, D], got {jnp.shape(word_table)} and {jnp.shape(prompt_table)}"
        )
    is_prompt = jnp.asarray(tokens) < 0
    by_token = jax.typeof(is_prompt).sharding
    # On explicit mesh axes a gather must be told its sharding.
    sharding = by_token.update(spec=(*by_token.spec, None)) if any(by_token.spec) else None

    def look_up(table: Array, ids: Array) -> Array:
        return jnp.asarray(table).at[ids].get(mode="fill", out_sharding=sharding)

    words = look_up(word_table, jnp.where(is_prompt, 0, tokens))
    if not len(prompt_table):
        return jnp.where(is_prompt[..., None], jnp.nan, words)
    return jnp.where(is_prompt[..., None], look_up(prompt_table, jnp.where(is_prompt, -1 - tokens, 0)), words)
