"""DPO through `LoaderMixin` on nine pairs, and the same loss from rows of one answer each."""

import copy

import torch
import transformers
from torch.nn import functional

import glmjax
from glmjax import chat
from glmjax.interop import LoaderMixin
from tests.interop.mixin import ANSWERS, PROMPTS, arguments, logged, tiny, weights

BETA = 0.3
PAIRS = [(answer, [60 + number, 70][: 1 + number % 2]) for number, answer in enumerate(ANSWERS)]


class MyDPO(LoaderMixin, transformers.Trainer):
    def group_losses(self, inputs, logits):
        with torch.no_grad():
            before = chat.log_probs(inputs, self.reference(**inputs).logits)
        gains = chat.log_probs(inputs, logits) - before
        return -functional.logsigmoid(BETA * chat.group_sums(inputs, inputs["answer_weights"] * gains))


def pairs(pack=16):
    """In the last step of an epoch, some micro-batches are filler alone."""
    return glmjax.Loader(chat.Chats.from_groups(PROMPTS, PAIRS), chat.preset("preference", seq_length=16), 4, pack=pack)


def reference_for(model):
    """A copy with another head, so that the first loss is not log 2."""
    reference = copy.deepcopy(model).eval().requires_grad_(False)
    reference.get_output_embeddings().weight.mul_(0.5)
    return reference


def dpo_trainer(folder, model, loader, **options):
    trainer = MyDPO(model, arguments(folder, num_train_epochs=1, **options), train_dataset=loader)
    trainer.reference = reference_for(model)
    return trainer


def pair_loss(reference, model, number):
    def log_prob(model, answer):
        logits = model(torch.tensor([PROMPTS[number] + answer]), use_cache=False).logits[0]
        return logits[len(PROMPTS[number]) - 1 :].log_softmax(-1)[range(len(answer)), answer].sum()

    chosen, rejected = (log_prob(model, answer) - log_prob(reference, answer) for answer in PAIRS[number])
    return -functional.logsigmoid(BETA * (chosen - rejected))


def dpo_results(folder, accumulation):
    """Return what must not depend on the number of ranks."""
    trainer = dpo_trainer(folder, tiny(), pairs(), gradient_accumulation_steps=accumulation)
    trainer.train()
    return [weights(trainer.model), logged(trainer), trainer.evaluate(pairs())["eval_loss"]]
