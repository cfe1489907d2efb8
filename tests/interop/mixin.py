"""Tiny models, loaders and trainers for the tests of `LoaderMixin`, and the same training written out by hand."""

import numpy as np
import torch
import transformers
from torch.nn import functional

import glmjax
from glmjax.interop import LoaderMixin
from tests.interop.batches import V2

PER_EXAMPLE = V2.replace(loss_per="example")
PROMPTS = [[10 + n] * (1 + n % 4) for n in range(9)]
ANSWERS = [list(range(30 + n, 31 + n + n % 3)) for n in range(9)]
TOKENS = sum(len(prompt) + len(answer) + 3 for prompt, answer in zip(PROMPTS, ANSWERS, strict=True))
RATE = 0.5
SIZES = {"vocab_size": 128, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2}


class MyTrainer(LoaderMixin, transformers.Trainer): ...


class MySeq2SeqTrainer(LoaderMixin, transformers.Seq2SeqTrainer): ...


def tiny(kind="llama", auto=transformers.AutoModelForCausalLM, **options):
    torch.manual_seed(0)
    ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "initializer_range": 0.2}
    return auto.from_config(transformers.AutoConfig.for_model(kind, **SIZES | HEADS | ids | options))


def examples(config=PER_EXAMPLE, batch_size=4, **options):
    """Nine examples. Unpacked, an epoch's last step has one; packed into 16 they take five rows, so it has one row."""
    return glmjax.Loader(glmjax.Pairs.from_lists(PROMPTS, ANSWERS), config, batch_size, **options)


def arguments(folder, kind=transformers.TrainingArguments, **options):
    plain = {"optim": "sgd", "learning_rate": RATE, "lr_scheduler_type": "constant", "max_grad_norm": 0, "bf16": False}
    quiet = {"use_cpu": True, "disable_tqdm": True, "save_strategy": "no", "logging_steps": 1}
    return kind(str(folder), **plain | quiet | options)


def alone(model, number, smoothing=0.0):
    """Return the loss of each scored token of one example, run without any other."""
    tokens = torch.tensor([V2.gmask_id, V2.sop_id, *PROMPTS[number], *ANSWERS[number], V2.eos_id])
    logits, first = model(tokens[None, :-1]).logits[0], len(PROMPTS[number]) + 1
    return functional.cross_entropy(logits, tokens[1:], reduction="none", label_smoothing=smoothing)[first:]


def by_hand(model, loader, epochs, loss=lambda model, number: alone(model, number).mean()):
    """Train with plain SGD on the mean over each step's examples, and return each step's loss."""
    optimizer, losses = torch.optim.SGD(model.parameters(), RATE), []
    for epoch in range(epochs):
        own = loader.replace(epochs=1, pass_number=epoch)
        for step in range(len(own)):
            mean = torch.stack([loss(model, origin.document) for row in own.origins(step) for origin in row]).mean()
            optimizer.zero_grad()
            mean.backward()
            optimizer.step()
            losses.append(mean.item())
    return losses


def logged(trainer, name="loss"):
    return [entry[name] for entry in trainer.state.log_history if name in entry]


def weights(model):
    return np.concatenate([each.detach().numpy().ravel() for each in model.parameters()])


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)
