"""`LoaderMixin` on the chat recipe: fine-tuning, generating, and DPO, which is compared with TRL's."""

import functools
import json

import jax
import pytest
import tokenizers
import torch
import transformers
from torch.nn import functional

import glmjax
from glmjax import chat
from glmjax.interop import TorchBatches
from tests.interop.dpo import BETA, MyDPO, dpo_trainer, pair_loss, pairs, reference_for
from tests.interop.mixin import MySeq2SeqTrainer, MyTrainer, arguments, assert_close, by_hand, logged, tiny, weights

WORDS = ["<pad>", "<s>", "<|end|>", "<|user|>", "<|assistant|>", *"abcdefgh"]
TEMPLATE = (
    "{% for each in messages %}{{ '<|' + each.role + '|>' + each.content + '<|end|>' }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
TEXTS = [("ab", "cd", "e"), ("abcde", "f", "gh"), ("h", "gab", "bbba"), ("cc", "d", "ad"), ("fed", "hh", "c")]


def says(role, text):
    return [{"role": role, "content": text}]


@pytest.fixture(scope="module")
def letters():
    """A transformers tokenizer with an id for each letter."""
    vocabulary = {word: at for at, word in enumerate([*WORDS, *"ijklmnopqrstuvwxyz"])}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    core.decoder = tokenizers.decoders.Fuse()
    core.add_special_tokens(WORDS[:5])
    ends = {"pad_token": "<pad>", "eos_token": "<|end|>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=TEMPLATE, **ends)


def ids(letters, *messages, **options):
    return letters.apply_chat_template([*messages], return_dict=False, **options)


def test_fine_tuning_from_a_file_and_generating_against_whole_replies(tmp_path, letters):
    talks = [says("user", prompt) + says("assistant", reply) for prompt, reply, _ in TEXTS]
    (path := tmp_path / "train.json").write_text(json.dumps([{"messages": talk} for talk in talks]))
    tokenizer = glmjax.load_tokenizer(letters)
    config = chat.preset("sft", tokenizer=tokenizer, seq_length=16, loss_per="example")
    loader = glmjax.Loader(chat.load(path, config, tokenizer), config, batch_size=2, pack=16)
    trainer = MyTrainer(model=tiny(), args=arguments(tmp_path, num_train_epochs=1), train_dataset=loader)
    trainer.train()

    def loss(model, number):
        tokens, first = torch.tensor(ids(letters, *talks[number])), len(TEXTS[number][0]) + 3
        return functional.cross_entropy(model(tokens[None]).logits[0, first - 1 : -1], tokens[first:])

    assert_close(logged(trainer), by_hand(plain := tiny(), loader, 1, loss))
    assert_close(weights(trainer.model), weights(plain))

    config, model = chat.preset("sft", tokenizer=tokenizer, seq_length=8, phase="eval"), tiny(eos_token_id=None)
    args = arguments(tmp_path, transformers.Seq2SeqTrainingArguments, predict_with_generate=True)
    prompts = glmjax.Loader(chat.load(path, config, tokenizer), config, batch_size=4)
    output = MySeq2SeqTrainer(model, args).predict(prompts, max_new_tokens=2)
    asked = [torch.tensor([ids(letters, talk[0], add_generation_prompt=True)]) for talk in talks]
    assert output.predictions[:, :2].tolist() == [model.generate(x, max_new_tokens=2)[0, -2:].tolist() for x in asked]
    assert [tokenizer.decode(labels[labels >= 0]) for labels in output.label_ids] == [text[1] for text in TEXTS]


@pytest.mark.parametrize(
    ("kind", "options", "pack", "form"),
    [
        ("llama", {}, 16, ("square", False)),
        pytest.param("llama", {}, None, ("square", False), marks=pytest.mark.slow),
        pytest.param("mistral", {"sliding_window": 3}, 16, ("rows", False), marks=pytest.mark.slow),
        pytest.param("mpt", {"max_seq_len": 32}, 16, ("flat", True), marks=pytest.mark.slow),  # it reads no positions
    ],
)
def test_dpo_is_the_mean_over_a_steps_pairs_in_a_form_that_suits_the_model(tmp_path, kind, options, pack, form):
    loader, plain = pairs(pack), tiny(kind, **options)
    loss = functools.partial(pair_loss, reference_for(plain))
    trainer = dpo_trainer(tmp_path, tiny(kind, **options), loader, gradient_accumulation_steps=2)
    chosen = trainer._convention(jax.device_get(glmjax.collate(loader.config, *loader[0])))
    assert (chosen.packing, chosen.unpack) == form
    trainer.train()
    assert_close(logged(trainer), by_hand(plain, loader, 1, loss))
    assert_close(weights(trainer.model), weights(plain))
    assert_close(trainer.evaluate(loader)["eval_loss"], sum(loss(plain, number).item() for number in range(9)) / 9)


@pytest.mark.slow
def test_groups_need_a_loss_for_each_and_have_no_predictions(tmp_path):
    class Mean(MyDPO):
        def group_losses(self, inputs, logits):
            return logits.mean()

    with pytest.raises(ValueError, match="would learn the rejected ones too; override group_losses"):
        MyTrainer(tiny(), arguments(tmp_path), train_dataset=pairs()).train()
    with pytest.raises(ValueError, match=r"one loss for each group, \[\d\], got \[\]"):
        Mean(tiny(), arguments(tmp_path), train_dataset=pairs()).train()
    with pytest.raises(ValueError, match="a loss but no predictions"):
        MyDPO(tiny(), arguments(tmp_path)).predict(pairs())


@pytest.mark.slow
def test_the_dpo_loss_and_update_equal_trls(tmp_path, letters, monkeypatch):
    trl, datasets = pytest.importorskip("trl"), pytest.importorskip("datasets")
    monkeypatch.setenv("CI", "1")  # no telemetry
    records = [
        {"prompt": says("user", prompt), "chosen": says("assistant", good), "rejected": says("assistant", bad)}
        for prompt, good, bad in TEXTS
    ]
    options = {"per_device_train_batch_size": len(records), "num_train_epochs": 1}
    theirs = trl.DPOTrainer(
        model := tiny(),
        reference_for(model),
        arguments(tmp_path, trl.DPOConfig, beta=BETA, **options),
        train_dataset=datasets.Dataset.from_list(records),
        processing_class=letters,
    )
    theirs.train()
    config = chat.preset("preference", tokenizer=letters, seq_length=16)
    loader = glmjax.Loader(chat.load(records, config, letters), config, batch_size=4, pack=32, epochs=1)
    ours = dpo_trainer(tmp_path, tiny(), loader)
    for packing in ("flat", "square"):
        (data,) = TorchBatches(loader, "hf", packing=packing)
        assert_close([ours.group_losses(data, ours.model(**data).logits).mean().item()], logged(theirs))
    ours.train()
    assert_close(logged(ours), logged(theirs))
    assert_close(weights(ours.model), weights(theirs.model))
