"""Finds a form of packed rows in which a model keeps the examples apart, by running it on a few tokens."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from transformers import PreTrainedModel

from glmjax.core.batch import AnyBatch, Batch
from glmjax.core.mask import Mask
from glmjax.interop.answers import has_answers
from glmjax.interop.convention import Trainer, settings_of
from glmjax.interop.export import to_torch
from glmjax.interop.flat import needs_square
from glmjax.interop.mixin.loss import model_inputs
from glmjax.interop.square import is_two_way
from glmjax.interop.trainers import TRAINERS

_LENGTH, _TRIALS = 8, 4
"""The tokens of each example in the probe, and how many neighbours it tries."""


def choose_convention(model: PreTrainedModel, accelerator: Accelerator, batch: AnyBatch) -> Trainer:
    """Return `hf` in the cheapest form that suits the model and batches like this one. All ranks must call it."""
    dtype = model.dtype if model.dtype in (torch.float16, torch.bfloat16) else torch.float32
    trainer = TRAINERS["hf"].replace(loss_weights=True, mask_dtype=dtype)
    if has_answers(batch):
        return _for_groups(model, accelerator, trainer, batch)
    shares_rows = batch.packed or settings_of(batch).attention_reset_id is not None
    if not (shares_rows and isinstance(batch, Batch)) or batch.labels_in_place or batch.for_generation:
        return trainer.replace(unpack=batch.packed)  # which gives each example a row
    findings = []
    for packing in _packings(model, batch):
        candidate = trainer.replace(packing=packing)
        finding = _probe(model, candidate, batch, accelerator.device)
        if not accelerator.gather(torch.tensor([int(finding is not None)], device=accelerator.device)).any():
            return candidate
        findings.append(f"as {packing!r}, {finding or 'it fails on another rank'}")
    raise ValueError(
        f"{type(model).__name__} cannot keep packed examples apart ({'; '.join(findings)}). "
        "Give the loader no pack=, and a config that does not reset attention within a row"
    )


def _for_groups(model: PreTrainedModel, accelerator: Accelerator, trainer: Trainer, batch: AnyBatch) -> Trainer:
    """Share the prompt where a square mask can, and else repeat it. Any model takes one answer a row."""
    assert isinstance(batch, Batch)
    like, device = dataclasses.replace(batch, extras={}, packed=True), accelerator.device
    for packing in sorted(_packings(model, like), key=lambda packing: packing != "square"):
        candidate = trainer.replace(packing=packing)
        fails = _probe(model, candidate, like, device) is not None
        if packing == "square" and not fails:
            text = model.config.get_text_config()
            by_place = getattr(text, "window_size", None)  # GPT-Neo's window, which is longer than the probe
            fails = bool(by_place) or not _reads_positions(model, candidate, like, device)
        if not accelerator.gather(torch.tensor([int(fails)], device=device)).any():
            return candidate
    return trainer.replace(unpack=True)


def _reads_positions(model: PreTrainedModel, trainer: Trainer, like: Batch, device: torch.device) -> bool:
    """Say whether an answer's logits follow its positions and not its place in the row, as ALiBi's do.

    The same answer follows a prompt twice. The copies must be far closer than when the second is numbered by place.
    """
    ids = np.linspace(0, model.config.get_text_config().vocab_size, 2 * _LENGTH + 2, dtype=np.int32)[1:-1]
    batch = _two_rows(like, np.concatenate([ids, ids[_LENGTH:]]))
    index: Any = batch.mask.stop - 1
    until: Any = np.where(index // _LENGTH == 1, 2, 3) * _LENGTH
    positions: Any = np.stack([index[0] - _LENGTH * (index[0] >= 2 * _LENGTH), index[0]])
    batch = dataclasses.replace(batch, positions=positions, mask=Mask(index * 0, index + 1, 3 * _LENGTH, until=until))
    with _undisturbed(model, device):
        logits = model(**model_inputs(to_torch(batch, trainer, device=device)))["logits"][:, -2 * _LENGTH :]
    by_position, by_place = logits.float().unflatten(1, (2, _LENGTH)).diff(dim=1).flatten(1).norm(dim=1)
    return bool(by_position < by_place / 4)


def _packings(model: PreTrainedModel, batch: Batch) -> list[str]:
    """Only flash attention skips what lies between examples. The others' cost grows with the square of a row."""
    if is_two_way(batch.mask):
        return ["square"]
    text = model.config.get_text_config()
    # A square mask would replace a window, which is longer than the probe, and reaches no other kind of layer.
    other_layers = set(getattr(text, "layer_types", None) or ()) - {"full_attention"}
    flash = "flash" in (text._attn_implementation or "")
    square = [] if flash or other_layers or getattr(text, "sliding_window", None) else ["square"]
    if not needs_square(batch):
        return ["flat"] if flash else ["rows", "flat", *square]
    if not square:
        raise ValueError(
            "attention that restarts where positions do not needs a square mask, which flash attention refuses and "
            "which would replace a sliding window; give reset_position_ids and reset_attention_mask the same value"
        )
    return square


def _probe(model: PreTrainedModel, trainer: Trainer, like: Batch, device: torch.device) -> str | None:
    """Say what goes wrong, if anything, with two rows that hold the examples [A, N, A], for several neighbours N.

    The very first A precedes every N, so it shows how much rounding moves logits, as when experts get other tokens.
    The last A may move no more than that. Each N ends as A does, which shows how much context matters at all.
    """
    vocabulary, count = model.config.get_text_config().vocab_size, (_TRIALS + 1) * _LENGTH
    own, *neighbours = np.linspace(0, vocabulary, count + 2, dtype=np.int32)[1:-1].reshape(_LENGTH, -1).T
    batches = [_two_rows(like, np.concatenate([own, other[:-1], own[-1:], own])) for other in neighbours]
    trials = [model_inputs(to_torch(batch, trainer, device=device)) for batch in batches]
    try:
        with _undisturbed(model, device):
            logits = torch.stack([model(**inputs)["logits"].flatten(0, 1)[-6 * _LENGTH :] for inputs in trials])
    except (ImportError, IndexError, RuntimeError, TypeError, ValueError) as error:  # models refuse in their own ways
        return f"it raises {error!r:.300}"
    first, neighbour, *_, last = logits.float().unflatten(1, (6, _LENGTH)).unbind(1)
    rounding, leak = (each.diff(dim=0).norm(dim=-1).amax(1) for each in (first, last))
    if leak.min() > 10 * rounding.max() + 1e-6 * first.norm(dim=-1).max():
        return "an example's logits depend on its neighbour"
    if (last - first).norm(dim=-1).median() > (neighbour - first)[:, -1].norm(dim=-1).median() / 4:
        return "an example's logits depend on its place in the row"
    return None


def _two_rows(like: Batch, row: np.ndarray) -> Batch:
    """Return a batch that has `row` twice, as causal examples of `_LENGTH` tokens."""
    tokens = np.stack([row, row])
    index = np.indices(tokens.shape, np.int32)[1]
    fields: dict[str, Any] = {
        "tokens": tokens,
        "targets": tokens,
        "weights": np.ones(tokens.shape, np.float32),
        "positions": index % _LENGTH,
        "mask": Mask(index - index % _LENGTH, index + 1, len(row)),
        "lengths": np.full(2, len(row), np.int32),
    }
    return dataclasses.replace(like[np.zeros(2, int)], **fields)


@contextlib.contextmanager
def _undisturbed(model: torch.nn.Module, device: torch.device) -> Iterator[None]:
    """Run without dropout or gradients, and then restore each module's mode and the random generators."""
    modes = {module: module.training for module in model.modules()}
    try:
        with torch.no_grad(), torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            model.eval()
            yield
    finally:
        for module, training in modes.items():  # parents come first, and `train` reaches all that is below
            module.train(training)
