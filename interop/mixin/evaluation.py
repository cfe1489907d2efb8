"""The half of `LoaderMixin` that evaluates and predicts."""

from collections.abc import Mapping
from typing import Any

import torch
from transformers.trainer_utils import EvalLoopOutput

from glmjax.host.loader import Loader
from glmjax.interop.convention import Columns
from glmjax.interop.mixin import arguments, generation
from glmjax.interop.mixin.feed import Feed
from glmjax.interop.mixin.scoring import Scoring

Prediction = tuple[torch.Tensor | None, torch.Tensor | None, torch.Tensor | None]


class Evaluating(Scoring):
    """Runs the trainer's own loop on a `Feed`, with a loss weighted over the whole pass, and without filler."""

    _gen_kwargs: dict[str, Any]  # Seq2SeqTrainer's own

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        if isinstance(eval_dataset, str) and isinstance(self.eval_dataset, Mapping):
            eval_dataset = self.eval_dataset[eval_dataset]
        return self.get_test_dataloader(self.eval_dataset if eval_dataset is None else eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        return self._feed(arguments.evaluation_loader(need_loader("the data to evaluate", test_dataset), self.args))

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> EvalLoopOutput:
        if not (self.args.prediction_loss_only if prediction_loss_only is None else prediction_loss_only):
            dataloader = self._predicting_feed(dataloader.loader)
        self._loss_and_weight = torch.zeros(2, dtype=torch.float64)
        self.gather_function = self._gather_real_rows
        self.accelerator.gradient_state._add_dataloader(dataloader)  # batch_eval_metrics asks it for the last batch
        try:
            output = super().evaluation_loop(
                dataloader, description, prediction_loss_only, ignore_keys, metric_key_prefix
            )
        finally:
            self.accelerator.gradient_state._remove_dataloader(dataloader)
        loss, weight = self._sum_over_ranks(self._loss_and_weight).tolist()
        if weight and output.metrics is not None:
            output.metrics[f"{metric_key_prefix}_loss"] = loss / weight
        return output

    def prediction_step(
        self,
        model: torch.nn.Module,
        inputs: Columns,
        prediction_loss_only: bool,
        ignore_keys: Any = None,
        **generating: Any,
    ) -> Prediction:
        if "answers" in inputs and not prediction_loss_only:
            raise ValueError("groups of answers have a loss but no predictions; use evaluate, without compute_metrics")
        inputs = self._prepare_inputs(inputs)
        self._real_rows = len(inputs["input_ids"]) if inputs["real_tokens"] else 0
        scored = inputs.get("scored", inputs)
        losses, logits, labels = (None,) * 3 if scored is None else self._score(model, scored, prediction_loss_only)
        if "prompts" not in inputs:
            return losses, logits, labels
        generating = generating or self._gen_kwargs
        prompts = {name: value for name, value in inputs["prompts"].items() if name not in generating}
        generated = super().prediction_step(model, prompts, False, **generating)[1]
        if generated is not None and not self.model.config.is_encoder_decoder:
            generated = generated[:, prompts["input_ids"].shape[1] :]
        return losses, generated, inputs["references"]

    def _score(self, model: torch.nn.Module, inputs: Columns, loss_only: bool) -> Prediction:
        """Add to the pass's loss. It comes from `compute_loss`, as in training, so that an override counts."""
        weight, weights, losses = self._weight_on_all_ranks([inputs]), inputs["loss_weights"], None
        with torch.no_grad(), self.compute_loss_context_manager():
            result = self.compute_loss(model, dict(inputs), return_outputs=not loss_only, num_items_in_batch=weight)
            if not loss_only and "loss" in self.args.include_for_metrics:
                tokens = self._token_losses(model, inputs, need_logits=True).losses
                losses = ((tokens * weights).sum(1) / weights.sum(1)).nan_to_num()
        if weight:
            loss = result if loss_only else result[0]
            self._loss_and_weight += weight.item() * torch.tensor([loss.item(), 1], dtype=torch.float64)
        return (None, None, None) if loss_only else (losses, result[1]["logits"], inputs["labels"])

    def _predicting_feed(self, loader: Loader) -> Feed:
        feed = self._feed(arguments.one_example_a_row(loader))
        if getattr(self.args, "predict_with_generate", False):
            generation.check_references(feed.loader)
            feed.columns = generation.generation_columns
        return feed

    def _gather_real_rows(self, value: Any) -> Any:
        """Join the ranks' rows, of which each may have another number. The loop repeats the losses; this cuts them."""
        if isinstance(value, Mapping):
            return {name: self._gather_real_rows(each) for name, each in value.items()}
        if isinstance(value, tuple | list):
            return tuple(map(self._gather_real_rows, value))
        counts = self.accelerator.gather(torch.tensor([self._real_rows], device=self.args.device)).tolist()
        padded = value.new_zeros((max(*counts, 1), *value.shape[1:]))
        padded[: self._real_rows] = value[: self._real_rows]
        parts = self.accelerator.gather(padded).chunk(len(counts))
        return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])


def need_loader(name: str, data: object) -> Loader:
    """Return `data` if it is a loader."""
    if not isinstance(data, Loader):
        raise TypeError(f"with LoaderMixin, {name} must be a glmjax.Loader, got {data!r:.80}")
    return data
