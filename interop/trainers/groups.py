"""Any trainer's columns for groups of answers, followed by the columns that say which answer is which."""

import dataclasses

import numpy as np

from glmjax.core.batch import AnyBatch, Batch
from glmjax.core.draws import AnyArray
from glmjax.core.flat import boundaries
from glmjax.host.contexts import repeat_contexts
from glmjax.interop.answers import TABLES, Sequences, batch_numbers, batch_tables
from glmjax.interop.arrays import real_tokens
from glmjax.interop.convention import Columns, Int32Column, Trainer, settings_of
from glmjax.interop.trainers import causal, glm, glm_choices, hf
from glmjax.interop.unpack import unpack


def columns(trainer: Trainer, batch: AnyBatch) -> Columns:
    """Only `hf`'s square mask keeps a shared prompt. Everywhere else each answer is a segment with its own copy."""
    assert isinstance(batch, Batch)
    if glm_choices.reads_choices(trainer):
        return trainer.columns(trainer, batch)
    if batch.positions.ndim == 3 and trainer.columns in (glm.columns, hf.columns):
        trainer.refuse("GLM's choices", "export them to 'glm-choices', which keeps shared rows with packing='square'")
    batch = dataclasses.replace(batch, packed=True)  # even one group a row is several sequences
    if trainer.columns is hf.columns:
        return _hf(trainer, batch) | batch_tables(batch)
    if trainer.unpack:
        trainer.refuse("a group of answers in several rows", "leave unpack=False, or export to 'hf'")
    batch = _repeated(trainer, batch)
    own = dict(trainer.columns(trainer, batch))
    if not trainer.own_loss:
        trainer.refuse(
            "groups of answers in its stock loss, which would learn the rejected ones too",
            "use the preset 'sft', or score them with chat.log_probs and pass own_loss=True (--own-loss)",
        )
    if trainer.columns is causal.megatron_packed:
        return own | {"answers": _numbers_like(own["tokens"], batch)} | batch_tables(batch)
    answers = batch.extras["answers"][:, : trainer.width(batch.lengths, batch.tokens)]
    return own | {"answers": answers} | {name: batch.extras[name] for name in TABLES}


def is_flat(trainer: Trainer) -> bool:
    """Say whether a trainer is `hf` in its default form. Its columns of groups are new arrays, and need no copy."""
    return trainer.columns is hf.columns and trainer.packing == "flat" and trainer.trim and not trainer.unpack


def _hf(trainer: Trainer, batch: Batch) -> Columns:
    """There are no `labels`, from which a model would compute a loss that teaches the rejected answers too."""
    if is_flat(trainer):
        return _flat(trainer, batch)
    if trainer.packing != "square" or trainer.unpack:
        batch = _repeated(trainer, batch)
    own = hf.columns(trainer if trainer.loss_weights else trainer.replace(loss_weights=True), batch)
    if trainer.unpack:  # the numbers move as weights do, which are padded with 0
        answers: AnyArray = batch_numbers(batch) + 1
        answers = unpack(dataclasses.replace(batch, weights=answers), trainer.trim).weights - 1
    else:
        answers = _numbers_like(own["input_ids"], batch)
    kept = {name: column for name, column in own.items() if name not in ("labels", "num_items_in_batch")}
    return kept | {"use_cache": False, "answers": answers}


def _flat(trainer: Trainer, batch: Batch) -> Columns:
    """The default form, copied straight from the shared rows, which is several times faster than repeating them."""
    sequences = Sequences(batch)
    lengths, weights = sequences.sizes.sum(1), sequences.join(batch.weights)
    tokens = sequences.join(batch.tokens).astype(trainer.integers, copy=False)
    labels = np.full_like(tokens, trainer.ignore)
    np.copyto(labels[:, :-1], tokens[:, 1:], where=weights[:, :-1] != 0)  # a target is the next token of its answer
    return {
        "input_ids": tokens,
        "position_ids": sequences.positions(trainer.integers),
        "shift_labels": labels,
        **hf.boundary_columns(boundaries(lengths), int(lengths.max())),
        "seq_idx": Int32Column(np.arange(len(lengths), dtype=np.int32).repeat(lengths)[None]),
        "use_cache": False,
        "loss_weights": weights,
        "answers": sequences.answers(trainer.integers),
    }


def _repeated(trainer: Trainer, batch: Batch) -> Batch:
    """Give each answer its prompt. Untrimmed, groups of up to k answers make rows k times as wide, at least 2."""
    most = max(int(batch.extras["answer_orders"].max()) + 1, 2)
    width = 1 if trainer.trim else most * batch.tokens.shape[1]
    return repeat_contexts(batch, settings_of(batch).pad_id or 0, multiple=width)


def _numbers_like(tokens: np.ndarray, batch: Batch) -> np.ndarray:
    """Lay the tokens' answers out as a trainer did the `tokens`: in rows, or joined with or without the padding."""
    numbers = batch_numbers(batch)
    if len(tokens) == len(batch):
        return numbers[:, : tokens.shape[1]]
    if tokens.size == numbers.size or not batch.lengths.any():
        return numbers.reshape(1, -1)[:, : tokens.size]
    return numbers[real_tokens(batch.lengths, numbers.shape[1])][None]
