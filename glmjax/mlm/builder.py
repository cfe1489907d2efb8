"""Chooses a row's tokens to predict, and corrupts them as BERT does (Devlin et al. 2019).

    text      [CLS]  the  un      ##able  cat  sat  [SEP]
    tokens    [CLS]  the  [MASK]  pie     cat  sat  [SEP]
    weights     0     0     1       1      0    1     0

Here "un" became the mask token, "##able" a random token, and "sat" stayed. `targets` is the text.

Every token has one draw. A word is chosen if the draw of its first token is small enough, so each token has the same
chance whatever the length of its word. Without `whole_word`, every token is a word. If no draw of a row is small
enough, its smallest counts, so that a row with text always has something to learn.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core.batch import Batch
from glmjax.core.draws import AnyArray, Stream, below, threshold
from glmjax.core.mask import Mask
from glmjax.core.rows import Rows
from glmjax.core.status import Status
from glmjax.core.traced import derived
from glmjax.device.arithmetic import draws, fork, short_threshold
from glmjax.device.bitset import BitSet
from glmjax.device.fusion import materialize
from glmjax.device.status import text_length
from glmjax.device.tables import flags, iota, previous, take
from glmjax.mlm.config import Config
from glmjax.mlm.pieces import continues_word, edge_codes
from glmjax.mlm.rows import WordRows

_LARGEST = np.uint32(2**32 - 1)
_GOLDEN = np.uint32(0x9E3779B1)
"""2**32 over the golden ratio. Multiplying by it spreads any range of draws evenly over all 32 bits."""


def _special_runs(config: Config) -> list[tuple[int, int]]:
    """Return the first id and the size of each run of consecutive special ids."""
    ids = np.array(config.special_ids)
    return [(int(run[0]), len(run)) for run in np.split(ids, np.flatnonzero(np.diff(ids) > 1) + 1)]


def _is_text(config: Config, row: Rows, length: Array) -> Array:
    """Say which tokens may be chosen."""
    text = iota(len(row.tokens)) < length
    for first, size in _special_runs(config):
        text &= (row.tokens - first).astype(jnp.uint32) >= np.uint32(size)
    return text if row.loss_mask is None else text & row.loss_mask


def _random_text(config: Config, bits: Array) -> Array:
    """Draw evenly from the ids that are not special."""
    ids = below(bits * _GOLDEN, config.vocab_size - len(config.special_ids))
    for first, size in _special_runs(config):
        ids = jnp.where(ids >= first, ids + size, ids)
    return ids


def _continues_word(config: Config, row: Rows) -> Array:
    """Say which tokens belong to the same word as the token before them."""
    if isinstance(row, WordRows):
        return jnp.logical_not(row.word_starts)
    if config.segmenter is not None:
        raise TypeError("with a segmenter, rows must carry their words; pass them through mlm.segment(config, rows)")
    if config.piece_edges is None:
        raise ValueError("whole_word needs the words: give mlm.preset a tokenizer=, or use mlm.with_words on the rows")
    return continues_word(take(jnp.asarray(edge_codes(config.piece_edges)), row.tokens), previous)


def _largest_chosen(probability: float | Array) -> AnyArray:
    """Return the largest draw that chooses a token."""
    if isinstance(probability, Array):
        return (threshold(probability) << 1) - 1
    return np.uint32(max(round(probability * 2**32) - 1, 0))


def _choose(config: Config, row: Rows, text: Array, bits: Array) -> Array:
    """Say which tokens are to be predicted."""
    if isinstance(row, WordRows) and not config.whole_word:
        raise ValueError("these rows carry word boundaries, which only a config with whole_word=True reads")
    starts = text & ~(_continues_word(config, row) & previous(text)) if config.whole_word else text
    smallest = jnp.where(starts, bits, _LARGEST).min()
    limit = jnp.maximum(smallest, derived(config, "mlm_probability", _largest_chosen))
    if config.whole_word:
        bits = take(bits, BitSet.where(starts).running_last(len(bits)))
    return text & (bits <= limit)


def _corrupt(config: Config, tokens: Array, bits: Array) -> Array:
    """Return what each token becomes if it is chosen. The low half of its draw decides, as the high half chose it."""
    action, masked = bits & 0xFFFF, short_threshold(config.mask_replace_prob)
    replaced = short_threshold(config.mask_replace_prob, config.random_replace_prob)
    return jnp.where(action < masked, config.mask_id, jnp.where(action < replaced, _random_text(config, bits), tokens))


def build(config: Config, row: Rows, stream: Stream) -> Batch:
    """Draw and lay out one row."""
    given, width = text_length(row, config.seq_length, "seq_length"), len(row.tokens)
    index = iota(width)
    # Rows that a tokenizer has padded often come without their lengths.
    length = materialize(jnp.where((index < given) & (row.tokens != config.pad_id), index + 1, 0).max())
    text, bits = _is_text(config, row, length), draws(fork(stream, "row", row.index), "mask", width)
    chosen, targets = _choose(config, row, text, bits), jnp.where(index < length, row.tokens, config.pad_id)
    return Batch(
        tokens=jnp.where(chosen, _corrupt(config, targets, bits), targets),
        targets=targets,
        weights=chosen.astype(jnp.float32),
        positions=index + config.first_position,
        mask=Mask.of_row(width, length, prefix_end=length),
        lengths=length,
        status=flags(
            (given != row.lengths, Status.BAD_LENGTH),
            (row.lengths == 0, Status.FILLER),
            ((row.lengths != 0) & ~text.any(), Status.NO_LOSS),
        ),
        objective=jnp.int32(0),
        config=config,
        labels_in_place=True,
    )
