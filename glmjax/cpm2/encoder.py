"""The encoder's side of a CPM-2 row: text with soft prompts among it, and the masks that lead to it."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core.batch import BaseBatch, Seq2SeqBatch
from glmjax.core.mask import Mask
from glmjax.cpm2.config import PROMPTS_PER_CHOICE, Config
from glmjax.device.examples import ExampleLayout
from glmjax.device.pieces import Pieces
from glmjax.device.tables import iota, offsets, take

# Soft prompts and the separator are read from indices below the text, so that one look-up places everything.
_PROMPTS, _SEPARATOR = -(2**30), -1


def cut_parts(lengths: Array, count: Array) -> Array:
    """Shorten each example's parts, whose `lengths` are [K, P], from the right until they total `count`."""
    return (count[:, None] - jax.vmap(offsets)(lengths)).clip(0, lengths)


def encoder_ids(config: Config, text: Array, parts: Array, stored: Array, kept: Array, layout: ExampleLayout) -> Array:
    """Return the encoder's ids: `kept` tokens of each example's text, with the soft prompts among them."""
    if config.prompt_len is None:
        return jnp.where(iota(layout.width) < layout.length, layout.read(text, stored), config.pad_id)

    cuts, choices = config.cut_points, config.choice_count(parts)
    sources = offsets(stored)[:, None] + jax.vmap(offsets)(parts)
    table: list[tuple[bool, Array | int, Array | int]] = []  # whether a piece is text, its length, its first index

    def prompts(first: Array | int, stop: Array | int) -> None:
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
    lengths = jnp.where(is_text, cut_parts(lengths * is_text, kept), lengths) * (layout.lengths > 0)[:, None]
    index = Pieces.join(lengths.ravel(), layout.width).count_from(firsts.ravel())
    tokens = jnp.where(index == _SEPARATOR, config.separator_id, _PROMPTS - 1 - index)
    return jnp.where(iota(layout.width) < layout.length, jnp.where(index < 0, tokens, take(text, index)), config.pad_id)


def with_encoder(
    config: Config, batch: BaseBatch, tokens: Array, encoder: ExampleLayout, decoder: ExampleLayout
) -> Seq2SeqBatch:
    """Return one row with the decoder of `batch`, and an encoder that reads `tokens`."""
    stops = jnp.minimum(encoder.starts + encoder.lengths, encoder.width)
    mask = Mask.of_row(encoder.width, encoder.length, encoder.start, encoder.spread(stops)).with_form("two-way")
    if config.mask_prompt2token or config.mask_token2prompt:
        sees_text, sees_prompt = not config.mask_prompt2token, not config.mask_token2prompt
        mask = dataclasses.replace(mask, prompt=tokens < 0, prompt_sees_text=sees_text, text_sees_prompt=sees_prompt)
    real = iota(decoder.width) < decoder.length
    cross = jnp.where(real, decoder.spread(encoder.starts), 0), jnp.where(real, decoder.spread(stops), 1)
    return Seq2SeqBatch(
        **{field.name: getattr(batch, field.name) for field in dataclasses.fields(BaseBatch)},
        encoder_tokens=tokens,
        encoder_positions=jnp.where(iota(encoder.width) < encoder.length, encoder.position, 0),
        encoder_mask=mask,
        encoder_lengths=encoder.length,
        cross_mask=Mask(*cross, encoder.width).with_form("two-way"),
    )
