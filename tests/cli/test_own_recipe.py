"""A recipe outside the package gets the loader, the studies, the exports and every command."""

import dataclasses
import importlib.util
import json
import shutil
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import glmjax
from glmjax import study
from glmjax.attention import find_leaks
from glmjax.interop import to_numpy

SPAN = "--preset my_recipes:span --batch-size 4"


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    path = shutil.copy(Path(__file__).with_name("own_recipes.py"), tmp_path_factory.mktemp("user") / "my_recipes.py")
    spec = importlib.util.spec_from_file_location("my_recipes", path)
    sys.modules["my_recipes"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    yield module
    del sys.modules["my_recipes"]


@pytest.fixture(scope="module")
def loader(module, tmp_path_factory):
    corpus = glmjax.prepare(glmjax.sample_text(), tmp_path_factory.mktemp("corpus"))
    config = module.OneSpan.preset("span", corpus=corpus, tokenizer=glmjax.load_tokenizer())
    return glmjax.Loader(corpus, config, batch_size=4)


@pytest.fixture(scope="module")
def batch(loader):
    return glmjax.collate(loader.config, *loader[0])


def test_a_run_resumes_unless_its_config_changed(loader):
    state = json.loads(json.dumps(loader.state(7)))
    assert loader.replace(rank=1, world_size=2).resume(state) == 7
    with pytest.raises(ValueError, match="span_length"):
        loader.replace(config=loader.config.replace(span_length=2)).resume(state)


def test_a_survey_finds_the_spans(loader):
    totals = study.survey(loader, range(3), seeds=range(2)).objectives["default"]
    assert (totals.spans.tolist(), totals.span_length.tolist()) == ([12, 12], [4, 4])
    assert totals.mask_ratio.tolist() == [0.25, 0.25]


def test_hf_labels_stay_in_place(loader, batch):
    columns, text = to_numpy(batch, "hf"), loader[0][0].tokens
    hidden = columns["input_ids"] == loader.config.mask_id
    assert hidden.sum(1).tolist() == [4] * 4
    np.testing.assert_array_equal(columns["labels"], np.where(hidden, text, -100))
    np.testing.assert_array_equal(columns["attention_mask"], np.ones((4, 16)))


def test_the_leak_check_expects_labels_in_place(loader, batch):
    ids = jnp.arange(loader.config.end_id + 1)

    def model(batch):
        own = jnp.sin(batch.tokens[..., None] * 0.1 + ids * (1 + batch.positions[..., None]))
        return own + own.mean(1, keepdims=True)

    def loss(batch, shift=0):
        scores = jnp.take_along_axis(jax.nn.log_softmax(jnp.roll(model(batch), shift, 1)), batch.targets[..., None], 2)
        return -(scores[..., 0] * batch.weights).sum() / batch.weights.sum()

    assert not find_leaks(model, batch, loss=loss)
    assert "must not be shifted" in str(find_leaks(model, batch, loss=lambda batch: loss(batch, 1)))
    unmasked = dataclasses.replace(batch, tokens=batch.targets)  # as BERT leaves some of its chosen tokens
    assert not find_leaks(model, unmasked)
    shifted = dataclasses.replace(unmasked, targets=jnp.roll(batch.targets, -1, 1))
    assert "are the next token" in str(find_leaks(model, shifted))


def test_the_commands_read_a_corpus(run, loader, batch):
    run("prepare --out corpus --preset my_recipes:span", glmjax.sample_text())
    ids = {"mask_id": loader.config.mask_id, "end_id": loader.config.end_id}
    assert glmjax.Corpus.open("corpus").manifest.special_ids == ids
    assert "[mask]" * 4 in run(f"show corpus {SPAN}").out
    assert run(f"fingerprint corpus {SPAN} --steps 0").words == [["0", study.fingerprint(batch)]]
    assert run(f"check corpus {SPAN} --steps 0:3 --seeds 1").words[-2:] == [
        ["objective", "set", "rows", "loss", "mask", "ratio", "span", "length"],
        ["default", "-", "100.0%", "100.0%", "25.0%", "4.0"],
    ]
    run(f"export corpus {SPAN} --trainer hf --steps 0 --out batches")
    with np.load("batches/step-00000000.npz") as stored:
        np.testing.assert_array_equal(stored["labels"], to_numpy(batch, "hf")["labels"])


def test_prepare_hands_the_named_tokenizer_to_the_preset(run, write, module):
    tokenizers = pytest.importorskip("tokenizers")
    tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "tea": 1, "cup": 2}, "?")).save("tokenizer.json")
    write("text.jsonl", [{"text": "tea"}])
    run("prepare text.jsonl --out corpus --preset my_recipes:span --tokenizer tokenizer.json")
    assert glmjax.Corpus.open("corpus").manifest.special_ids == {"mask_id": 3, "end_id": 4}


def test_the_commands_read_a_file_of_examples(run, write, module):
    write("train.jsonl", [{"line": "7" * n} for n in range(1, 6)] + ["{"])
    options = "train.jsonl --preset my_recipes:sentences --column sentence=line --batch-size 2 --order sequential"
    assert "train.jsonl, line 6" in run(f"check {options}", status=1).out
    options += " --skip-bad"
    assert ["sentences", "1", "3", "5", "5", "5", "5"] in run(f"check {options}").words
    assert "text: [start]7\n" in run(f"show {options} --row 1").out
    run(f"fingerprint {options} --out record.jsonl")
    assert len(run(f"fingerprint {options} --verify record.jsonl").words) == 3
    assert "6 rows, 1 of them filler" in run(f"export {options} --trainer hf --out batches").err
    assert "no corpus" in run("prepare train.jsonl --out corpus --preset my_recipes:sentences", status=1).err


def test_the_module_may_lie_in_the_working_folder(run, write):
    shutil.copy(Path(__file__).with_name("own_recipes.py"), "nearby.py")
    write("train.jsonl", [{"sentence": "77"}])
    path = sys.path.copy()
    assert "text: [start]7\n" in run("show train.jsonl --preset nearby:sentences").out
    assert sys.path == path
    assert "Did you mean 'span'" in run("show train.jsonl --preset nearby:spam", status=1).err
    assert "defines no Recipe" in run("show train.jsonl --preset json:span", status=1).err
    assert "No module named 'absent'" in run("show train.jsonl --preset absent:span", status=1).err
