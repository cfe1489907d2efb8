"""`LoaderMixin` with TRL's `SFTTrainer`, and a real fine-tune."""

import pytest
import tokenizers
import torch
import transformers
import trl

import glmjax
from glmjax import causal
from glmjax.interop import LoaderMixin
from tests.interop.mixin import TOKENS, alone, arguments, assert_close, by_hand, examples, logged, tiny, weights


class MySFTTrainer(LoaderMixin, trl.SFTTrainer): ...


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    monkeypatch.setenv("CI", "1")


def sft(folder, loader, model=None, **options):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<pad>": 0, "<s>": 1, "</s>": 2}, "<pad>"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", eos_token="</s>")
    args = arguments(folder, trl.SFTConfig, **options)
    return MySFTTrainer(model or tiny(), args, train_dataset=loader, eval_dataset=loader, processing_class=tokenizer)


@pytest.mark.parametrize("loss_type", ["nll", "dft"])
def test_the_fused_head_takes_weights_and_its_metrics_count_real_tokens(tmp_path, loss_type):
    def loss(model, number):
        losses = alone(model, number)
        return (losses * (-losses).exp().detach() if loss_type == "dft" else losses).mean()

    loader, reference = examples(pack=16), tiny()
    trainer = sft(tmp_path, loader, num_train_epochs=1, gradient_accumulation_steps=2, loss_type=loss_type)
    trainer.train()
    assert_close(logged(trainer), by_hand(reference, loader, 1, loss))
    assert_close(weights(trainer.model), weights(reference))
    assert logged(trainer, "num_tokens")[-1] == TOKENS
    expected, packed, unpacked = (
        sum(loss(reference, n).item() for n in range(9)) / 9,
        trainer.evaluate(),
        trainer.evaluate(examples()),
    )
    assert_close([packed["eval_loss"], unpacked["eval_loss"], trainer.predict(loader).metrics["test_loss"]], expected)
    assert 0 < packed["eval_entropy"] == pytest.approx(unpacked["eval_entropy"])


@pytest.mark.parametrize(
    "options", [{"packing": True}, {"max_length": 64}, {"assistant_only_loss": True}, {"label_smoothing_factor": 0.1}]
)
def test_what_the_recipe_decides_is_refused(tmp_path, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}.* does not apply"):
        sft(tmp_path, examples(), **options)


@pytest.mark.slow
def test_smollm2_learns_packed_conversations(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(name), transformers.AutoModelForCausalLM
    model, rows, masks = model.from_pretrained(name, dtype=torch.float32), [], []
    for word in ("cat", "river", "old green door", "moon", "long road", "tea"):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": f"Tag {word}"}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        rows.append([*prompt, *tokenizer.encode(f"#{word}#"), tokenizer.eos_token_id])
        masks.append([index >= len(prompt) for index in range(len(rows[-1]))])
    config = causal.Config(eod_id=0, seq_length=64)
    loader = glmjax.Loader(glmjax.Rows.from_lists(rows, loss_masks=masks), config, batch_size=4, pack=64)
    with torch.no_grad():
        labels = [torch.tensor([row]).where(torch.tensor([mask]), -100) for row, mask in zip(rows, masks, strict=True)]
        sums = [
            model(torch.tensor([row]), labels=own, num_items_in_batch=1).loss
            for row, own in zip(rows, labels, strict=True)
        ]
    args = arguments(tmp_path, trl.SFTConfig, optim="adamw_torch", learning_rate=1e-4)
    trainer = MySFTTrainer(model=model, args=args, train_dataset=loader, eval_dataset=loader)
    trainer.train()
    before = sum(sums).item() / sum(map(sum, masks))
    assert len(logged(trainer)) == 3 and logged(trainer)[0] == pytest.approx(before, rel=1e-4)
    assert trainer.evaluate()["eval_loss"] < before / 2
