"""What the training and the evaluating half of `LoaderMixin` share: the feed, and the weighted loss."""

import sys
from typing import TYPE_CHECKING, Any

import torch
from transformers.utils import ModelOutput

from glmjax.core.batch import AnyBatch
from glmjax.host.loader import Loader
from glmjax.interop.answers import has_answers
from glmjax.interop.convention import Columns, Trainer
from glmjax.interop.mixin import groups, loss
from glmjax.interop.mixin.feed import Feed
from glmjax.interop.mixin.isolation import choose_convention

if TYPE_CHECKING:
    from transformers import Trainer as Base
else:
    Base = object


def is_sft(trainer: type) -> bool:
    """Say whether a class derives from TRL's `SFTTrainer`, without importing TRL."""
    module = sys.modules.get("trl.trainer.sft_trainer")
    return module is not None and issubclass(trainer, module.SFTTrainer)


class Scoring(Base):
    """Computes the loss in the trainer's place."""

    loss_is_scaled_for_ga = True
    model: Any
    args: Any
    _sft_sums: dict[str, torch.Tensor]
    # SFTTrainer's own
    aux_loss_enabled: bool
    router_aux_loss_coef: float
    _metrics: dict[str, dict[str, list[float]]]
    _total_train_tokens: int

    def compute_loss(
        self, model: torch.nn.Module, inputs: Columns, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Return this micro-batch's part of the step's loss. `num_items_in_batch` is the whole step's weight."""
        losses, weights, outputs = self._losses(model, inputs, need_logits=return_outputs)
        if num_items_in_batch is None:
            total, share = weights.sum(), 1.0
        else:  # the ranks' gradients are averaged
            total = num_items_in_batch / self.args.world_size
            share = 1 / self.args.gradient_accumulation_steps if self.model.training else 1.0
        value = (losses * weights).sum() / torch.where(total > 0, total, 1)
        owner = self if is_sft(type(self)) else self.model.config.get_text_config()
        balancing = loss.balancing_loss(outputs, getattr(owner, "router_aux_loss_coef", None))
        value = value + torch.as_tensor(balancing).to(value.device) * (share if inputs["real_tokens"] else 0)
        return (value, outputs) if return_outputs else value

    def group_losses(self, inputs: Columns, logits: torch.Tensor) -> torch.Tensor:
        """Override this to train on groups of answers: return a loss for each group, such as DPO's for each pair.

        `inputs` are `hf`'s columns, which `chat.log_probs` and a reference model take as they are, and `logits` are
        the model's. A step's loss is the mean over its groups, on all ranks and in all micro-batches.
        """
        raise ValueError(groups.NO_LOSS)

    def _losses(self, model: torch.nn.Module, inputs: Columns, need_logits: bool) -> tuple[Any, Any, ModelOutput]:
        """Return the losses of the tokens, or as one row those of the groups; their weights; and the outputs."""
        if "answers" not in inputs:
            tokens, outputs = self._token_losses(model, inputs, need_logits)
            return tokens, inputs["loss_weights"], outputs
        outputs = model(**loss.model_inputs(inputs), return_dict=True)
        logits = outputs["logits"][:, -inputs["input_ids"].shape[1] :]
        losses = groups.checked(self.group_losses(inputs, logits), inputs)[None]
        return losses, torch.ones_like(losses), outputs

    def _token_losses(self, model: torch.nn.Module, inputs: Columns, need_logits: bool) -> loss.TokenLosses:
        if not is_sft(type(self)):
            return loss.from_logits(model, inputs, self.args.label_smoothing_factor)
        options: dict[str, Any] = {"output_router_logits": True} if self.aux_loss_enabled else {}
        inputs = inputs | {"use_cache": False}
        if need_logits:
            tokens, outputs = loss.from_logits(model, inputs, 0.0, **options)
        else:
            tokens, outputs = loss.from_fused_head(model, inputs, **options)
            self._record_for_sft(outputs, inputs["real_tokens"])
        if self.args.loss_type == "dft":  # each token counts by its probability
            tokens = tokens * (-tokens).exp().detach()
        return loss.TokenLosses(tokens, outputs)

    def _record_for_sft(self, outputs: Any, real_tokens: int) -> None:
        """Keep the metrics that `SFTTrainer.log` reports, and then clears, as means over all tokens since then."""
        mode = "train" if self.model.training else "eval"
        metrics, own = self._metrics[mode], (outputs.label_mask, outputs.entropy, outputs.is_top1)
        sums = self._sum_over_ranks(
            torch.tensor([*(each.sum().item() for each in own), real_tokens], dtype=torch.float64)
        )
        self._total_train_tokens += int(sums[-1]) if self.model.training else 0
        self._sft_sums[mode] = sums + self._sft_sums[mode] if metrics else sums
        scored, entropy, right, _ = self._sft_sums[mode].tolist()
        metrics["entropy"], metrics["mean_token_accuracy"] = [entropy / max(scored, 1)], [right / max(scored, 1)]
        metrics["num_tokens"] = [self._total_train_tokens]
        if self.aux_loss_enabled:
            metrics["aux_loss"].append(self.accelerator.gather(outputs.aux_loss.detach()).mean().item())

    def _weight_on_all_ranks(self, batches: list[Columns]) -> torch.Tensor:
        """Return the `num_items_in_batch` of these micro-batches and of the other ranks'."""
        own = torch.stack([groups.step_weight(batch) for batch in batches])
        return self._sum_over_ranks(own.sum(0, keepdim=True))[0].float().to(self.args.device)

    def _sum_over_ranks(self, values: torch.Tensor) -> torch.Tensor:
        """Add up float64 values from the CPU. They travel as their bits, since not every device has the type."""
        gathered = self.accelerator.gather(values.view(torch.int32)[None].to(self.args.device))
        return gathered.cpu().view(torch.float64).sum(0)

    def _prepare_inputs(self, inputs: Columns) -> Columns:
        """Keep the weights in float32. Under DeepSpeed the trainer casts every float to the model's type."""
        prepared = super()._prepare_inputs(inputs)
        for name in inputs.keys() & {"loss_weights", "answer_weights"}:
            prepared[name] = inputs[name].to(self.args.device)
        return prepared

    def _feed(self, loader: Loader) -> Feed:
        return Feed(loader, self._convention, self.args.dataloader_pin_memory)

    def _convention(self, batch: AnyBatch) -> Trainer:
        if has_answers(batch):
            if type(self).group_losses is Scoring.group_losses:
                raise ValueError(groups.NO_LOSS)
            if is_sft(type(self)) or self.args.label_smoothing_factor:
                raise ValueError("group_losses gives the whole loss; use Trainer, without label_smoothing_factor")
        return choose_convention(self.model, self.accelerator, batch)
