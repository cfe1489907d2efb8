"""The `hf` export in pretrained models and in transformers' `Trainer`."""

import functools

import numpy as np
import pytest
import torch
import transformers
from torch.nn import functional

from glmjax.interop import TorchBatches, to_torch
from tests.interop.batches import V2, batch, pairs_loader

MODELS = {
    "gpt2": (transformers.AutoModelForCausalLM, "openai-community/gpt2"),
    "t5": (transformers.AutoModelForSeq2SeqLM, "google-t5/t5-small"),
}


@functools.lru_cache(maxsize=1)
def pretrained(name, attention):
    kind, repository = MODELS[name]
    return kind.from_pretrained(repository, attn_implementation=attention).eval().requires_grad_(False)


def summed_loss(model, rows):
    columns = to_torch(rows, "hf", unpack=rows.packed and model.config.is_encoder_decoder)
    return model(**columns).loss.item() * (columns["labels"] != -100).sum().item()


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize(("model", "name"), [("gpt2", "v2"), ("t5", "t5")])
def test_a_rows_loss_is_the_same_alone_padded_and_packed(model, name, attention):
    network, rows = pretrained(model, attention), batch(name)
    alone = [summed_loss(network, rows[row]) for row in range(len(rows))]
    columns = to_torch(rows, "hf")
    assert not columns["attention_mask"].all()
    logits, labels = network(**columns).logits, columns["labels"]
    labels = labels.roll(-1, 1) if model == "gpt2" else labels
    np.testing.assert_allclose(functional.cross_entropy(logits.mT, labels, reduction="none").sum(1), alone, rtol=1e-4)
    assert summed_loss(network, batch(f"{name} packed")) == pytest.approx(sum(alone), rel=1e-4)


def tiny_gpt2(positions):
    torch.manual_seed(0)
    sizes = {"vocab_size": 128, "n_positions": positions, "n_embd": 32, "n_layer": 1, "n_head": 2}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=1, eos_token_id=2))


def test_generation_from_a_padded_batch_equals_generation_alone():
    model, rows = tiny_gpt2(16).eval(), batch("v2 eval")
    options = {"max_new_tokens": 2, "pad_token_id": 0, "output_logits": True, "return_dict_in_generate": True}
    together, alone = (model.generate(**to_torch(part, "hf"), **options).logits[-1] for part in (rows, rows[2]))
    torch.testing.assert_close(together[2], alone[0])


@pytest.mark.parametrize("pack", [None, 24])
def test_a_trainer_learns_from_the_export(tmp_path, pack):
    batches = TorchBatches(pairs_loader(V2, pack=pack, steps=30), "hf")
    arguments = transformers.TrainingArguments(
        tmp_path,
        max_steps=len(batches),
        per_device_train_batch_size=1,
        accelerator_config={"dispatch_batches": False},
        learning_rate=1e-2,
        logging_steps=5,
        save_strategy="no",
        use_cpu=True,
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(tiny_gpt2(24), arguments, lambda items: items[0], batches)
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert len(losses) == 6 and losses[-1] < 0.7 * losses[0]
