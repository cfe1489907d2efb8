"""Reconciles `TrainingArguments` with a loader: each one that concerns the data is used or refused."""

import dataclasses
from typing import NoReturn

from transformers import TrainingArguments

from glmjax.host.corpus import Corpus
from glmjax.host.loader import Loader, Mixture

_THREAD = "a thread builds the batches ahead, in order, and needs no workers"
_ORDER = "the loader orders the examples, by its order= and seed="
_PACK = "the loader packs, by its pack="
_LENGTH = "the recipe's config limits the lengths"
_SCORED = "the recipe decides which tokens are scored"
_TOKENIZED = "the loader's examples are tokenized already, by the recipe's load"
_REASONS = {
    "auto_find_batch_size": "the loader's batch_size is fixed; raise gradient_accumulation_steps to save memory",
    "average_tokens_across_devices": "the loss is always the weighted mean over all ranks",
    "data_seed": _ORDER,
    "dataloader_drop_last": "filler completes the last batch, and weighs nothing",
    "dataloader_in_order": _THREAD,
    "dataloader_multiprocessing_context": _THREAD,
    "dataloader_num_workers": _THREAD,
    "dataloader_persistent_workers": _THREAD,
    "dataloader_prefetch_factor": _THREAD,
    "eval_use_gather_object": "predictions are gathered as tensors, without filler",
    "ignore_data_skip": "skipping costs nothing. For other data, load the checkpoint's weights and start a new run",
    "label_names": _SCORED,
    "length_column_name": _ORDER,
    "train_sampling_strategy": _ORDER,
    # SFTConfig
    "assistant_only_loss": _SCORED,
    "chat_template_path": _TOKENIZED,
    "completion_only_loss": _SCORED,
    "dataset_kwargs": _TOKENIZED,
    "dataset_num_proc": _TOKENIZED,
    "dataset_text_field": _TOKENIZED,
    "eos_token": _TOKENIZED,
    "eval_packing": _PACK,
    "max_length": _LENGTH,
    "packing": _PACK,
    "packing_strategy": _PACK,
    "pad_to_multiple_of": _PACK,
    "padding_free": _PACK,
    "shuffle_dataset": _ORDER,
    "truncation_mode": _LENGTH,
}


def refuse(setting: str, reason: str) -> NoReturn:
    """Raise the error for a setting that a loader cannot honour."""
    raise ValueError(f"{setting} does not apply to a glmjax.Loader: {reason}. Omit it")


def _is_set(args: TrainingArguments, name: str) -> bool:
    """A value that equals the default cannot be told from one that was left out."""
    return any(field.name == name and getattr(args, name) != field.default for field in dataclasses.fields(args))


def check_arguments(args: TrainingArguments, loader: Loader | None) -> None:
    """Refuse the arguments that ask for something else than the loader does."""
    agreeing = {
        "data_seed": None if loader is None else loader.seed,
        "dataset_kwargs": {"skip_prepare_dataset": True},
        "label_names": ["labels"],
        "max_length": None,
        "pad_to_multiple_of": None,
    }
    for name, reason in _REASONS.items():
        if _is_set(args, name) and (name, getattr(args, name)) not in agreeing.items():
            refuse(f"{name}={getattr(args, name)!r}", reason)
    for name in ("split_batches", "dispatch_batches"):
        if getattr(args.accelerator_config, name):
            refuse(f"accelerator_config's {name}=True", "each rank reads its own rows")


def _on_ranks(loader: Loader, args: TrainingArguments, accumulation: int, **options: object) -> Loader:
    if loader.world_size > 1 and (loader.rank, loader.world_size) != (args.process_index, args.world_size):
        raise ValueError(
            f"the loader is rank {loader.rank} of {loader.world_size}, but the trainer is rank {args.process_index} "
            f"of {args.world_size}; omit the loader's rank and world_size"
        )
    return loader.replace(rank=args.process_index, world_size=args.world_size, accumulation=accumulation, **options)


def training_loader(loader: Loader, args: TrainingArguments, written: int | None) -> Loader:
    """Return this rank's loader of the first epoch. Write its micro-batch, and any `steps` it has, into `args`.

    `written` is the micro-batch that an earlier call wrote, which is no wish of the user's.
    """
    accumulation = args.gradient_accumulation_steps
    if loader.accumulation not in (1, accumulation):
        raise ValueError(
            f"the loader has accumulation={loader.accumulation}, but gradient_accumulation_steps is {accumulation}; "
            "set only the latter"
        )
    if loader.evaluation or loader.pass_number:
        raise ValueError(
            "train_dataset must be a loader for training, without pass_number, so that each epoch is a new one; "
            "check its part= and its config's phase"
        )
    if not loader.steps:
        raise ValueError("train_dataset has no steps to train on; raise its steps=")
    _agree_on_length(loader, args)
    end = {"steps": args.max_steps} if loader.epoch_rows is None else {"epochs": 1, "steps": None}
    if args.max_steps > 0 and loader.sampled and loader.arguments["order"] != "random":
        loader = loader.replace(order="sampled")  # a run of steps keeps its rows, though the trainer counts epochs
    own = _on_ranks(loader, args, accumulation, **end)
    wanted = args.per_device_train_batch_size
    if _is_set(args, "per_device_train_batch_size") and wanted not in (own.local_size, written):
        raise ValueError(
            f"per_device_train_batch_size is {wanted}, but the loader's batch_size="
            f"{own.batch_size} is the global batch, and gives {own.local_size} rows to each of {own.world_size} ranks "
            f"× gradient_accumulation_steps={accumulation}; omit it, and raise the latter for smaller micro-batches"
        )
    args.per_device_train_batch_size = own.local_size
    return own


def _agree_on_length(loader: Loader, args: TrainingArguments) -> None:
    """The trainer's arguments end the run. An end that the loader was given must be the same one."""
    epochs, has_steps = loader.arguments["epochs"], args.max_steps > 0
    if loader.arguments["steps"] is not None or (epochs and loader.epoch_rows is None):
        if args.max_steps != loader.steps and (has_steps or _is_set(args, "num_train_epochs")):
            theirs = f"max_steps={args.max_steps}" if has_steps else f"num_train_epochs={args.num_train_epochs}"
            raise ValueError(f"the loader ends after {loader.steps} steps, but the trainer has {theirs}; omit one")
        args.max_steps = loader.steps
    elif epochs not in (None, 1) and (has_steps or args.num_train_epochs != epochs):
        raise ValueError(f"the loader has epochs={epochs}, but the trainer counts them; give num_train_epochs instead")
    elif loader.epoch_rows is None and not has_steps:
        raise ValueError("a weighted Mixture or a run with tasks or stages has no epoch; give max_steps")


def evaluation_loader(loader: Loader, args: TrainingArguments) -> Loader:
    """Return this rank's loader of one pass in order, at most `per_device_eval_batch_size` rows at a time."""
    if loader.epoch_rows is None and loader.endless:
        raise ValueError("a weighted Mixture or a run with tasks or stages has no epoch to evaluate; give it steps=")
    options = {"order": loader.arguments["order"] or "sequential"}
    if loader.epoch_rows is not None:
        options["epochs"] = loader.arguments["epochs"] or 1
    share = max(loader.batch_size // args.world_size, 1)
    rows = next(rows for rows in range(min(share, args.per_device_eval_batch_size), 0, -1) if share % rows == 0)
    return _on_ranks(loader, args, share // rows, **options)


def one_example_a_row(loader: Loader) -> Loader:
    """Return the loader unpacked, so that its examples keep their order. A corpus has other rows then, so it stays."""
    first = loader.source.sources[0] if isinstance(loader.source, Mixture) else loader.source
    return loader if loader.arguments["pack"] is None or isinstance(first, Corpus) else loader.replace(pack=None)
