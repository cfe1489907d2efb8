"""Prompts and whole references, for `predict_with_generate`."""

import dataclasses

import numpy as np
import torch

from glmjax.core.batch import AnyBatch, Batch, Seq2SeqBatch
from glmjax.core.rows import BaseRows
from glmjax.core.status import Status
from glmjax.host.loader import Loader
from glmjax.host.runs import global_loader
from glmjax.interop.convention import Columns
from glmjax.interop.mixin.feed import Export
from glmjax.interop.mixin.loss import IGNORED


def _answers(rows: BaseRows) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the answers and their lengths before any cut, if the rows hold them apart from the prompts."""
    lengths = rows.ragged_fields().get("answers")
    return None if lengths is None else (vars(rows)["answers"], vars(rows)[lengths])


def check_references(loader: Loader) -> None:
    """Refuse answers that were cut on loading, against which a metric would be wrong. Every rank checks them all."""
    loader = global_loader(loader)
    for step, (rows, _) in enumerate(loader):
        if (held := _answers(rows)) is None:
            return
        answers, lengths = held
        if lengths.max() > answers.shape[1]:
            origin = loader.origins(step)[lengths.argmax()][0]
            raise ValueError(
                f"predict_with_generate needs whole references, but the answer of {origin} was cut from "
                f"{lengths.max()} tokens to {answers.shape[1]} on loading; load the examples for evaluation with a "
                "config that allows longer answers"
            )


def generation_columns(loader: Loader, export: Export, index: int, batch: AnyBatch) -> Columns:
    """Return "prompts" for `generate`, their "references", and under "scored" the columns for a loss, if any."""
    rows = loader[index][0]
    if batch.labels_in_place or batch.packed:
        raise ValueError("predict_with_generate needs examples with a prompt and an answer, not text to pre-train on")
    prompts = dataclasses.replace(batch, for_generation=True)
    first, stop = _last_scored_run(batch)
    if isinstance(prompts, Batch) and batch.labelled:
        prompts = dataclasses.replace(prompts, lengths=np.minimum(first + 1, batch.lengths))
    if (held := _answers(rows)) is not None:
        real = np.flatnonzero(rows.is_example()).tolist() or [0]
        references = [held[0][row, : held[1][row]] for row in real]
    elif "references" in batch.extras:
        whole = zip(batch.extras["references"], batch.extras["reference_lengths"], strict=True)
        references = [row[:length] for row, length in whole]
    elif batch.has(Status.CUT).any():
        raise ValueError(
            "predict_with_generate needs whole references, but the config cuts an example; raise its limit"
        )
    else:
        references = [row[start:end] for row, start, end in zip(batch.targets, first, stop, strict=True)]
    tensors = [torch.tensor(reference, dtype=torch.int64) for reference in references]
    padded = torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=IGNORED)
    columns = export(prompts)
    to_generate = {name: columns[name] for name in ("input_ids", "attention_mask")}
    if isinstance(batch, Seq2SeqBatch):  # the model's own default need not be the token that it is trained to follow
        to_generate["decoder_start_token_id"] = int(batch.tokens[0, 0])
    return columns | {"prompts": to_generate, "references": padded, "scored": export(batch) if batch.labelled else None}


def _last_scored_run(batch: AnyBatch) -> tuple[np.ndarray, np.ndarray]:
    """Return where each row's last answer starts and stops among its targets."""
    scored, after = np.asarray(batch.weights) != 0, np.arange(1, batch.weights.shape[1] + 1, dtype=np.int32)
    stop = (scored * after).max(1)
    return ((~scored & (after < stop[:, None])) * after).max(1), stop
