"""Packed prefix batches laid out in plain Python, apart from any recipe."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from glmjax import Batch, Mask, Seq2SeqBatch, causal

VOCAB = 50


def build(layout, width, seed=0):
    """Lay out rows that are lists of (prefix, rest) lengths. The rest is scored."""
    shape = (len(layout), width)
    tokens, targets, positions = (np.zeros(shape, np.int32) for _ in range(3))
    weights = np.zeros(shape, np.float32)
    start = np.tile(np.arange(width, dtype=np.int32), (len(layout), 1))
    stop, lengths = start + 1, np.zeros(len(layout), np.int32)
    random = np.random.default_rng(seed)
    for row, examples in enumerate(layout):
        for prefix, rest in examples:
            first, end = lengths[row], lengths[row] + prefix + rest
            text = random.integers(1, VOCAB, prefix + rest + 1)
            tokens[row, first:end], targets[row, first:end] = text[:-1], text[1:]
            positions[row, first:end] = np.arange(prefix + rest)
            weights[row, first + prefix : end] = 1
            start[row, first:end] = first
            stop[row, first : first + prefix] = first + prefix
            lengths[row] = end
    batch = Batch(
        tokens=tokens,
        targets=targets,
        weights=weights,
        positions=positions,
        mask=Mask(start, stop, width),
        lengths=lengths,
        status=0 * lengths,
        objective=0 * lengths,
        config=causal.Config(eod_id=2**30),
    )
    return jax.tree.map(jnp.asarray, batch)


def build_seq2seq(layout, encoder_width, width, **flags):
    """Lay out rows that are lists of (source, target) lengths. With flags, sources open with a soft prompt."""
    encoder = build([[(source, 0) for source, _ in row] for row in layout], encoder_width, seed=1)
    decoder = build([[(0, target) for _, target in row] for row in layout], width)
    start, stop = np.zeros((len(layout), width), np.int32), np.ones((len(layout), width), np.int32)
    for row, examples in enumerate(layout):
        key = query = 0
        for source, target in examples:
            start[row, query : query + target], stop[row, query : query + target] = key, key + source
            key, query = key + source, query + target
    prompt = (encoder.positions < 3) & (encoder.segments > 0) if flags else None
    return Seq2SeqBatch(
        **vars(decoder),
        encoder_tokens=encoder.tokens,
        encoder_positions=encoder.positions,
        encoder_mask=dataclasses.replace(encoder.mask, prompt=prompt, **flags),
        encoder_lengths=encoder.lengths,
        cross_mask=Mask(jnp.asarray(start), jnp.asarray(stop), encoder_width),
    )


def dense(batch, part="decoder"):
    """Return one of a batch's masks as NumPy, and which of its queries are real."""
    mask = getattr(batch, {"decoder": "mask", "encoder": "encoder_mask", "cross": "cross_mask"}[part])
    return np.array(mask.dense()), np.asarray(batch.encoder_segments if part == "encoder" else batch.segments) > 0


def inputs(allowed, heads=2, key_heads=2, dim=16):
    """Return random queries, keys and values [B, W, heads, dim] for a dense mask."""
    rows, queries, keys = allowed.shape
    random = np.random.default_rng(0)
    shapes = [(rows, queries, heads, dim), *[(rows, keys, key_heads, dim)] * 2]
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def attend(query, key, value, allowed):
    """Dense attention: the reference for every kernel."""
    return jax.nn.dot_product_attention(query, key, value, mask=allowed[:, None])
