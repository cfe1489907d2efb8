"""Pretrained BERT and RoBERTa on these batches, beside transformers' collator."""

import json
from pathlib import Path

import numpy as np
import pytest

import glmjax
from glmjax import mlm
from glmjax.interop import to_torch

pytestmark = pytest.mark.slow
MODELS = {"bert": "google-bert/bert-base-uncased", "roberta": "FacebookAI/roberta-base"}
WIDTH, ROWS = 48, 48


def download(model, *files):
    import huggingface_hub

    try:
        return [Path(huggingface_hub.hf_hub_download(model, file)) for file in files]
    except OSError as error:
        pytest.skip(f"{model} cannot be downloaded: {error!s:.100}")


@pytest.fixture(scope="module")
def english():
    lines = Path(glmjax.sample_text()).read_text(encoding="utf-8").splitlines()
    return [text for line in lines if (text := json.loads(line)["text"]).isascii()]


def losses(model, inputs):
    """Return the loss of each label, running the costly last layer only there."""
    import torch

    scored, head = inputs["labels"] != -100, getattr(model, "cls", None) or model.lm_head
    with torch.no_grad():
        states = model.base_model(**{name: value for name, value in inputs.items() if name != "labels"})[0]
        return torch.nn.functional.cross_entropy(head(states[scored]), inputs["labels"][scored], reduction="none")


def with_the_same_blanks(tokenizer, texts, ours, mask_id):
    """Make rows with transformers' tokenizer. Only the chosen places and the random tokens come from `ours`."""
    first, second = tokenizer(texts, add_special_tokens=False)["input_ids"]
    joined = [*first, tokenizer.sep_token_id, *second]
    cuts = [joined[start : start + WIDTH - 2] for start in range(0, len(joined), WIDTH - 2)]
    framed = [{"input_ids": [tokenizer.cls_token_id, *cut, tokenizer.sep_token_id]} for cut in cuts]
    inputs = tokenizer.pad(framed, return_tensors="pt")
    text, chosen = inputs["input_ids"], ours["labels"] != -100
    corrupted = ours["input_ids"].masked_fill(ours["input_ids"] == mask_id, tokenizer.mask_token_id)
    return {**inputs, "input_ids": corrupted.where(chosen, text), "labels": text.where(chosen, -100)}


@pytest.mark.parametrize("name", MODELS)
def test_a_pretrained_model_has_the_same_loss_and_trains(name, english):
    file, *_ = download(MODELS[name], "tokenizer.json", "tokenizer_config.json", "config.json", "model.safetensors")
    import torch
    import transformers

    tokenizer = glmjax.load_tokenizer(file)
    corpus = glmjax.Corpus.from_lists(tokenizer.encode(english), tokenizer=tokenizer)
    config = mlm.preset(name, corpus=corpus, tokenizer=tokenizer, seq_length=WIDTH)
    assert config == mlm.preset(name, corpus=corpus, seq_length=WIDTH)
    model = transformers.AutoModelForMaskedLM.from_pretrained(file.parent).eval()
    for option in ("vocab_size", "max_position_embeddings"):
        assert getattr(config, option) == getattr(model.config, option)
    rows, key = glmjax.Loader(corpus, config, ROWS)[0]
    inputs = to_torch(glmjax.collate(config, rows, key), "hf")
    collator = transformers.DataCollatorForLanguageModeling(
        transformers.AutoTokenizer.from_pretrained(file.parent), seed=1
    )
    lists = [{"input_ids": row[:length].tolist()} for row, length in zip(rows.tokens, rows.lengths, strict=True)]
    ours, theirs = losses(model, inputs), losses(model, collator(lists))
    error = (ours.var() / len(ours) + theirs.var() / len(theirs)).sqrt()
    assert abs(ours.mean() - theirs.mean()) < 3 * error < 1

    # That error is large, so also compare label by label, with the same tokens hidden in transformers' own rows.
    texts = [english[0][:200], english[1][:100]]
    short = glmjax.Corpus.from_lists(tokenizer.encode(texts), tokenizer=tokenizer)
    from_0 = config.replace(first_position=0)  # wrong for RoBERTa, which must number its positions itself
    few = to_torch(glmjax.collate(from_0, *glmjax.Loader(short, from_0, 2, order="sequential")[0]), "hf")
    assert not few["attention_mask"].all()
    wanted = losses(model, with_the_same_blanks(collator.tokenizer, texts, few, config.mask_id))
    torch.testing.assert_close(losses(model, few), wanted, atol=1e-4, rtol=0)

    optimizer, history = torch.optim.SGD(model.base_model.encoder.layer[-2:].parameters(), 3e-3), []
    model.requires_grad_(False).base_model.encoder.layer[-2:].requires_grad_(True)
    for _ in range(3):
        optimizer.zero_grad()
        (loss := model(**few).loss).backward()
        optimizer.step()
        history.append(loss.item())
    assert history[0] == pytest.approx(wanted.mean().item(), abs=1e-4)
    assert history[0] > history[1] > history[2]


@pytest.mark.parametrize("model", ["google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base"])
def test_the_words_of_a_published_tokenizer(model):
    tokenizer = glmjax.load_tokenizer(*download(model, "tokenizer.json"))
    config = mlm.preset("bert", tokenizer=tokenizer, whole_word=True, segmenter="jieba")
    (ids,) = tokenizer.encode(["Unbelievably, 我们喜欢图书馆。"])
    starts = np.flatnonzero(mlm.segment(config, glmjax.Rows.from_lists([ids])).word_starts[0])
    words = [tokenizer.decode(part).replace(" ", "") for part in np.split(ids, starts[1:])]
    assert words == ["Unbelievably", ",", "我们", "喜欢", "图书馆", "。"]
