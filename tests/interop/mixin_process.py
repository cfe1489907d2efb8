"""One of two ranks, which ends by being killed. Run as `python -m tests.interop.mixin_process FOLDER`."""

import os
import signal
import sys
from pathlib import Path

import torch
import transformers

from tests.interop.dpo import dpo_results
from tests.interop.mixin import MySeq2SeqTrainer, arguments, examples, logged, tiny, weights


def trainer_in(folder, pack=16, **options):
    options |= {"num_train_epochs": 2, "include_num_input_tokens_seen": "non_padding"}
    args = arguments(folder, transformers.Seq2SeqTrainingArguments, **options)
    return MySeq2SeqTrainer(tiny(eos_token_id=None), args, train_dataset=examples(pack=pack))


def saving_trainer(folder, **options):
    """Momentum and a falling rate make the result depend on all that a checkpoint holds."""
    more = {"optim": "adamw_torch", "adam_epsilon": 1e-3, "learning_rate": 0.01, "lr_scheduler_type": "linear"}
    return trainer_in(folder, save_strategy="steps", save_steps=1, **more | options)


def outcome(trainer, checkpoint=None):
    trainer.train(checkpoint)
    return [weights(trainer.model), logged(trainer), logged(trainer, "num_input_tokens_seen")]


def results(folder, accumulation):
    """Return what must not depend on the number of ranks. In the last step of each epoch, one has only filler."""
    found = []
    for pack in (16, None):
        trainer = trainer_in(folder, pack, gradient_accumulation_steps=accumulation)
        found += [*outcome(trainer), trainer.evaluate(examples(pack=pack))["eval_loss"]]
    trainer.preprocess_logits_for_metrics = lambda logits, labels: logits.sum(-1) * (labels.roll(-1, 1) >= 0)
    for generate in (False, True):
        trainer.args.predict_with_generate = generate
        predictions, labels, metrics = trainer.predict(examples(pack=16), max_new_tokens=2)
        found += [predictions[:, :2] if generate else predictions * (predictions != -100), labels, metrics["test_loss"]]
        trainer.preprocess_logits_for_metrics = None
    return found + dpo_results(folder, accumulation)


class KillInStep4(transformers.TrainerCallback):
    def on_pre_optimizer_step(self, args, state, control, **_):
        if state.global_step == 3:
            torch.distributed.barrier()
            os.kill(os.getpid(), signal.SIGKILL)


def main(folder):
    rank = int(os.environ["RANK"])
    torch.distributed.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)
    found = {
        "results": results(folder, 2),
        "resumed": outcome(saving_trainer(folder / "two"), str(folder / "one" / "checkpoint-1")),
    }
    try:
        MySeq2SeqTrainer(tiny("mamba"), trainer_in(folder).args, train_dataset=examples(pack=16)).train()
    except ValueError as error:
        found["refusal"] = str(error)
    torch.save(found, folder / f"{rank}.pt")
    killed = saving_trainer(folder / "killed")
    killed.add_callback(KillInStep4)
    killed.train()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
