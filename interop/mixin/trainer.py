"""`LoaderMixin` itself: its checks, and the half that trains."""

import copy
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, get_last_checkpoint

from glmjax.core import checks
from glmjax.host.loader import Loader
from glmjax.interop.convention import Columns
from glmjax.interop.mixin import arguments, checkpoint
from glmjax.interop.mixin.evaluation import Evaluating, need_loader
from glmjax.interop.mixin.scoring import Scoring, is_sft

_HOOKS = (
    "get_resumed_dataloader",
    "get_batch_samples",
    "loss_is_scaled_for_ga",
    "_prepare_inputs",
    "_save_checkpoint",
    "_track_num_input_tokens",
)
"""What the mixin overrides of the trainer's inner workings. If one were renamed, its override would be skipped."""
_REASONS = {
    "data_collator": "the recipe builds the batches",
    "formatting_func": "the recipe's load has tokenized the examples",
    "compute_loss_func": "it would not see the loss weights, which an override of compute_loss finds in its inputs",
}


class LoaderMixin(Evaluating):
    """Lets `Trainer`, `Seq2SeqTrainer` or TRL's `SFTTrainer` take a `Loader` as `train_dataset` and `eval_dataset`.

    The loader's `batch_size` is the global batch, which the trainer's ranks and `gradient_accumulation_steps` divide.
    The loss is the mean by weight over that whole batch, so neither changes an update. The exceptions are dropout, and
    the balancing loss of a mixture of experts, which belongs to a micro-batch.

    A loader with stages is one pass, ended by `max_steps` or by its own `steps` or `epochs`. The trainer's logs count
    samples by its first `batch_size`.

    The trainer works on a copy of `args`. Of these:

    - `per_device_train_batch_size` follows from the loader. Any other value but the default is refused.
    - `per_device_eval_batch_size` is the most rows that a rank evaluates at a time.
    - `num_train_epochs` or `max_steps` ends the run. A loader's own `steps` stands for `max_steps`, and its `epochs=1`
      for each of the trainer's epochs.
    - `seed` seeds the model, and the loader's `seed` the data.
    - `label_smoothing_factor` is used, except by `SFTTrainer`. Liger's layers are, but not its fused loss.
    - Options for sampling, workers, packing, lengths and the choice of scored tokens are refused, unless they have
      their default value. `SFTConfig`'s default `max_length` cuts nothing.

    In an override of `compute_loss`, the inputs are `hf`'s columns with "loss_weights" and the count of "real_tokens".
    `num_items_in_batch` is the whole step's weight, and the ranks' results are averaged. Evaluation calls it too.
    Groups of answers need an override of `group_losses`.

    >>> import glmjax, tempfile, transformers
    >>> class MyTrainer(glmjax.interop.LoaderMixin, transformers.Trainer): ...
    >>> model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=32, n_embd=8, n_layer=1, n_head=1))
    >>> corpus = glmjax.Corpus.from_lists([range(10, 20)] * 8)
    >>> loader = glmjax.Loader(corpus, glmjax.causal.Config(eod_id=9, seq_length=10), batch_size=4)
    >>> with tempfile.TemporaryDirectory() as out:
    ...     args = transformers.TrainingArguments(out, gradient_accumulation_steps=2, use_cpu=True)
    ...     MyTrainer(model=model, args=args, train_dataset=loader).args.per_device_train_batch_size
    2
    """

    _micro_batch: int | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if transformers.Trainer in cls.__mro__[: cls.__mro__.index(LoaderMixin)]:
            raise TypeError(f"LoaderMixin must come first, as in class {cls.__name__}(LoaderMixin, Trainer)")
        for base in cls.__mro__[cls.__mro__.index(Scoring) + 1 :]:
            if "compute_loss" in vars(base) and base.__name__ not in ("Trainer", "SFTTrainer"):
                raise TypeError(
                    f"LoaderMixin would replace the compute_loss of {base.__name__}; use it with Trainer, "
                    f"Seq2SeqTrainer or SFTTrainer, and override compute_loss in {cls.__name__} itself"
                )

    def __init__(
        self,
        model: Any = None,
        args: transformers.TrainingArguments | None = None,
        *,
        train_dataset: Loader | None = None,
        eval_dataset: Loader | Mapping[str, Loader] | None = None,
        **options: Any,
    ) -> None:
        if missing := [name for name in _HOOKS if not hasattr(transformers.Trainer, name)]:
            raise ImportError(
                f"LoaderMixin needs Trainer.{missing[0]}, which transformers {transformers.__version__} lacks; "
                "install 5.27, with which it is tested"
            )
        for name, reason in _REASONS.items():
            if options.get(name) is not None:
                arguments.refuse(name, reason)
        loader = None if train_dataset is None else need_loader("train_dataset", train_dataset)
        if args is not None:
            arguments.check_arguments(args, loader)
        stand_in = None
        if is_sft(type(self)):
            if args is not None and args.label_smoothing_factor:
                arguments.refuse("SFTTrainer's label_smoothing_factor", "its fused head has no logits to smooth")
            stand_in = checks.extra("datasets").Dataset.from_dict({"input_ids": [[0]]})  # it accepts no other type
        options |= {"train_dataset": stand_in, "eval_dataset": eval_dataset}
        super().__init__(model=model, args=copy.copy(args), **options)
        self.train_dataset, self._sft_sums = loader, {}
        self._check_now()

    def _check_now(self) -> None:
        """Raise what would otherwise stop the run at its start, or at its first evaluation."""
        if not any(isinstance(module, transformers.PreTrainedModel) for module in self.model.modules()):
            raise TypeError(f"LoaderMixin needs one of transformers' language models, got {type(self.model).__name__}")
        if self.args.n_gpu > 1:
            raise ValueError("LoaderMixin needs a process for each GPU; use torchrun, or set CUDA_VISIBLE_DEVICES")
        if self.get_tp_size() * self.get_cp_size() * self.get_sp_size() > 1:
            raise ValueError(
                "LoaderMixin gives each rank its own rows; turn off tensor, context and sequence parallelism"
            )
        if self.train_dataset is not None:
            self.get_train_dataloader()
        if self.eval_dataset is not None:
            for data in self.eval_dataset.values() if isinstance(self.eval_dataset, dict) else [self.eval_dataset]:
                loader = self.get_eval_dataloader(data).loader
                if self.compute_metrics is not None:
                    self._predicting_feed(loader)

    def _prepare_dataset(self, dataset: object, *_: object, **__: object) -> object:
        """`SFTTrainer` tokenizes and packs here, which the loader has done."""
        return dataset

    def get_train_dataloader(self) -> Any:
        loader = need_loader("train_dataset", self.train_dataset)
        loader = arguments.training_loader(loader, self.args, self._micro_batch)
        self._train_feed = self._feed(loader)
        self._train_batch_size = self._micro_batch = loader.local_size
        return self._train_feed

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        dataloader.start = num_batches
        return dataloader

    def get_batch_samples(
        self, epoch_iterator: Iterator[Columns], num_batches: int, device: torch.device
    ) -> tuple[list[Columns], torch.Tensor]:
        """Return a step's micro-batches, and their weight on all ranks together."""
        batches = list(itertools.islice(epoch_iterator, num_batches))
        return batches, self._weight_on_all_ranks(batches)

    def _track_num_input_tokens(self, inputs: Columns) -> None:
        """The trainer finds the padding by a mask's sum, or else by its id. Packed rows suit neither."""
        super()._track_num_input_tokens(inputs | {"attention_mask": torch.tensor(inputs["real_tokens"])})

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **options: Any) -> Any:
        """Train as the trainer does, but refuse a checkpoint of other data before anything is loaded."""
        folder = get_last_checkpoint(self.args.output_dir) if resume_from_checkpoint is True else resume_from_checkpoint
        if folder:
            checkpoint.check_state(self.get_train_dataloader().loader, Path(folder))
        return super().train(resume_from_checkpoint, *args, **options)

    def _save_checkpoint(self, model: torch.nn.Module, trial: Any) -> None:
        if self.args.should_save:  # first, so that every complete checkpoint has it
            folder = Path(self._get_output_dir(trial), f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}")
            checkpoint.save_state(self._train_feed.loader, self.state.global_step, folder)
        super()._save_checkpoint(model, trial)
