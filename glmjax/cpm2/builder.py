"""CPM-2 rows: text with soft prompts for the encoder, and `start S0 answer [S1]` for the decoder.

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

import jax.numpy as jnp
from jax import Array

from glmjax.core.batch import Batch, Seq2SeqBatch
from glmjax.core.mask import Mask
from glmjax.core.packed import Packed
from glmjax.core.pairs import Pairs
from glmjax.core.parts import Parts
from glmjax.cpm2.config import Config
from glmjax.cpm2.encoder import cut_parts, encoder_ids, with_encoder
from glmjax.device.examples import ExampleLayout, packed_extras
from glmjax.device.tables import iota


def build(config: Config, row: Parts | Pairs | Packed) -> Seq2SeqBatch:
    """Lay out one row, packed or not."""
    packed = _packed(config, row)
    examples, (encoder_width, width) = packed.examples, packed.widths
    present = examples.is_example()
    laid_out = present if isinstance(row, Packed) else jnp.ones(1, bool)
    texts, answers = packed.stored["text_lengths"], packed.stored["answer_lengths"]
    wanted = config.kept(examples.parts, examples.answer_lengths)
    parts = cut_parts(examples.parts.clip(0), texts)
    kept = config.kept(parts, answers)

    encoder = ExampleLayout(jnp.where(laid_out, kept.prompts + kept.text, 0), encoder_width)
    encoder_tokens = encoder_ids(config, examples.text, parts, texts, kept.text, encoder)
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
        tokens = encoder_ids(config, examples.answers, answers[:, None], answers, kept.answer, negative)
        extras |= {"negative_tokens": tokens, "negative_lengths": negative.length}

    ranks = config.layout.kind != "answer"
    batch = Batch(
        tokens=target(0),
        targets=jnp.full(width, config.pad_id, jnp.int32) if ranks else target(1),
        weights=decoder.weights(real & present.any() & config.scores, config.loss_per),
        positions=jnp.where(real, decoder.position, 0),
        mask=Mask.of_row(width, decoder.length, decoder.start),
        lengths=decoder.length,
        status=decoder.status(present, cut=wanted.cut, bad=bad),
        objective=jnp.int32(0),
        config=config,
        extras=extras | packed_extras(row),
        packed=isinstance(row, Packed),
        labelled=config.scores,
        for_generation=config.do_infer,
    )
    return with_encoder(config, batch, encoder_tokens, encoder, decoder)


def _packed(config: Config, row: Parts | Pairs | Packed) -> Packed:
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
