"""Turning CPM-2's ranking pairs into rows that a model can score."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from glmjax.core.batch import Seq2SeqBatch
from glmjax.cpm2.config import Config
from glmjax.cpm2.encoder import with_encoder
from glmjax.device.examples import ExampleLayout


@jax.jit
def split_pairs(batch: Seq2SeqBatch) -> Seq2SeqBatch:
    """Turn B ranking pairs into the 2B rows that a model scores: better 0, worse 0, better 1, and so on.

    >>> import glmjax
    >>> pairs = glmjax.Pairs.from_lists([[11, 12]], [[21, 22, 23]], 4)
    >>> rows = split_pairs(glmjax.collate(glmjax.cpm2.preset("sogoulog"), pairs))
    >>> rows.encoder_tokens[:, :2].tolist(), rows.encoder_lengths.tolist()
    ([[11, 12], [21, 22]], [2, 3])
    """
    config = batch.config
    if not isinstance(config, Config) or "negative_tokens" not in batch.extras:
        raise ValueError(f"this batch holds no ranking pairs; its extras are {sorted(batch.extras)}")

    def encode(row: Seq2SeqBatch, tokens: Array, length: Array) -> Seq2SeqBatch:
        encoder, decoder = ExampleLayout(length[None], len(tokens)), ExampleLayout(row.lengths[None], len(row.tokens))
        return with_encoder(config, row, tokens, encoder, decoder)

    extras = dict(batch.extras)
    tokens, lengths = extras.pop("negative_tokens"), extras.pop("negative_lengths")
    better = dataclasses.replace(batch, extras=extras)
    worse = jax.vmap(encode)(better, tokens, lengths)
    # By leaves, since a mask that the caller has changed no longer states its form, while the new one does.
    leaves, structure = jax.tree.flatten(better)
    pairs = zip(leaves, jax.tree.leaves(worse), strict=True)
    return jax.tree.unflatten(structure, [jnp.stack(sides, 1).reshape(-1, *sides[0].shape[1:]) for sides in pairs])
