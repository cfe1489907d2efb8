"""The original's model and forward step give the same loss on our batches as on those of its own data sets."""

import functools
import json
import random
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

import glmjax
from benchmarks import peers
from benchmarks.seq2seq_original import FOLDER, collated, original_dataset
from glmjax import glm, seq2seq
from glmjax.interop import to_torch
from tests.interop import original_glm

pytestmark = pytest.mark.slow  # it installs the original
TOKENIZER = glmjax.load_tokenizer()
IDS = glm.SpecialIds.after(5002).replace(sep=5000, unk=5001)
QUESTIONS = [{"question": "What fell?", "answers": [{"text": text, "answer_start": 0}]} for text in ("hail", "ice")]
FILES = {
    "source": "It is n't -LRB- yet -RRB- “dry” .<S_SEP> More rain is due , and then some more .\nSun .\n",
    "target": "Wet . <S_SEP> Very wet indeed .\nDry\n",
    "json": json.dumps([{"paragraphs": [{"context": "In the long cold night, hail, ice.", "qas": QUESTIONS}]}]),
    "txt": "a b c d e f\ng _UNK h i\n",
}


@pytest.fixture
def folder(tmp_path):
    for suffix, text in FILES.items():
        for split in ("train", "test"):
            (tmp_path / f"{split}.{suffix}").write_text(text, encoding="utf-8")
    return tmp_path


@functools.cache
def forward_step():
    absent = dict.fromkeys(
        ("finetune_glm", "tasks.eval_utils", "tasks.seq2seq.dataset", "tasks.seq2seq.evaluate"), MagicMock()
    )
    absent |= original_glm._MEGATRON | {"pretrain_glm": SimpleNamespace(get_batch=original_glm._get_batch)}
    return peers.load("modelscope", f"{FOLDER}/tasks/seq2seq/finetune.py", absent).seq2seq_forward_step


def loss(config, data):
    torch.manual_seed(0)
    model = original_glm.model(SimpleNamespace(vocab_size=IDS.size, seq_length=config.width))
    for weight in model.parameters():  # large enough for a wrong mask to show
        torch.nn.init.normal_(weight, 0, 0.5)
    return forward_step()(data, model, SimpleNamespace(label_smoothing=0.1), None, [])[0].item()


def encode(text):
    """Like BERT's tokenizer, for which the original's infilling is written, this reads two spaces as one."""
    return TOKENIZER.encode([text.replace("  ", " ")])[0]


def both(name, folder, file, **options):
    config = seq2seq.preset(name, special_ids=IDS, src_seq_length=64, tgt_seq_length=16, **options)
    theirs = collated(original_dataset(config, name, folder, encode), [0, 1])
    return config, seq2seq.load(folder / file, config).take([0, 1]), theirs


def assert_same(config, batch, theirs):
    ours = to_torch(batch, "glm-seq2seq", trim=False)
    assert list(ours) == ["text", "target", "loss_mask", "position_id", "attention_mask"]
    for name, column in ours.items():
        torch.testing.assert_close(column, theirs[name], msg=name)
    assert loss(config, to_torch(batch, "glm-seq2seq")) == pytest.approx(loss(config, theirs), rel=1e-5)


@pytest.mark.parametrize(("name", "file"), [("cnn_dm", "train.source"), ("squad_generation", "train.json")])
def test_tasks(folder, name, file):
    config, rows, theirs = both(name, folder, file, task_mask=True)
    assert_same(config, glmjax.collate(config, rows), theirs)


def test_rows_to_generate_from(folder):
    config, rows, theirs = both("cnn_dm", folder, "test.source", split="test")
    ours = to_torch(glmjax.collate(config, rows), "glm-seq2seq")
    assert ours.pop("uid") == theirs.pop("uid")
    torch.testing.assert_close(ours, theirs)


def test_hidden_padding_is_the_originals_mask_pad_token(folder):
    config, rows, theirs = both("cnn_dm", folder, "train.source")
    visible, key = loss(config, theirs), torch.arange(config.width)
    in_a = key < torch.tensor(rows.prompt_lengths)[:, None, None, None]
    theirs["attention_mask"] = (in_a | ((key >= config.src_seq_length) & (key <= key[:, None]))).long()
    ours = loss(config, to_torch(glmjax.collate(config.replace(mask_pad_token=True), rows), "glm-seq2seq"))
    assert ours == pytest.approx(loss(config, theirs), rel=1e-5)
    assert ours != pytest.approx(visible, rel=1e-4)


def test_infilling(folder):
    config, _, theirs = both("blank", folder, "train.txt")
    texts, draws = [line.split() for line in FILES["txt"].splitlines()], random.Random(0)
    chosen = [draws.sample(range(len(text)), len(text) // 2) for text in texts]
    words = [[[32, IDS.unk if word == "_UNK" else ord(word)] for word in text] for text in texts]
    batch = glmjax.collate(config, seq2seq.Words.from_lists(words, chosen=chosen), np.zeros(2, np.uint32))
    assert_same(config, batch, theirs)
