"""Cut examples are reported in one line, with their counts and the remedy."""

import re
import warnings

import numpy as np
import pytest

import glmjax
from glmjax import chatglm, cloze, cpm2, glm, study
from glmjax.host.cuts import CutWarning
from tests.tasks.helpers import write_lines

BUILTIN = glmjax.load_tokenizer()
LOADS = [
    (chatglm, chatglm.preset("v1", max_source_length=30, max_target_length=12)),
    (chatglm, chatglm.preset("v2", max_source_length=50, max_target_length=12)),
    (cloze, cloze.preset("sst2", seq_length=40)),
    (cpm2, cpm2.preset("lcsts", tokenizer=BUILTIN, max_enc_len=30, max_dec_len=12)),
]


@pytest.fixture
def path(tmp_path):
    texts = [{"content": "a" * size, "summary": "b" * (size % 15 + 1), "label": 1} for size in range(1, 41, 2)]
    records = [each | {"text": each["content"], "sentence": each["content"]} for each in texts]
    return write_lines(tmp_path / "a.jsonl", *records)


@pytest.mark.parametrize(("recipe", "config"), LOADS)
def test_load_counts_the_rows_that_are_flagged_and_its_remedy_works(recipe, config, path):
    with pytest.warns(CutWarning) as caught:
        examples = recipe.load(path, config)
        loader = glmjax.Loader(examples, config, len(examples), order="sequential")
    (message,) = (str(each.message) for each in caught)
    cut = study.survey(loader, range(1)).flags[glmjax.Status.CUT]
    assert 0 < cut < len(examples) and message.startswith(f"{cut} of {len(examples)} examples")
    longer = config.replace(**{name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", message)})
    with warnings.catch_warnings(action="error"):
        recipe.load(path, longer)


def test_a_loader_reports_rows_that_no_load_has_seen_and_python_shows_it_once():
    pairs = glmjax.Pairs.from_lists([[11] * size for size in range(1, 21)], [[21]] * 20)
    config = chatglm.preset("v1", max_source_length=10)
    with warnings.catch_warnings(record=True, action="default") as caught:
        glmjax.Loader(pairs, config, 4, pack=128).replace(seed=1)
    assert [str(each.message) for each in caught] == [
        "11 of 20 examples (55.0%) are cut, with 11 prompts too long; max_source_length=21 would keep them whole, "
        "and glmjax check shows their lengths"
    ]


def test_130b_counts_the_pairs_that_overflow_their_slot(path):
    config = glm.preset("130B", tokenizer=BUILTIN, seq_length=32, samples=1)
    with pytest.warns(CutWarning) as caught:
        examples = glm.glm130b.load_tasks(path, config)
    batch = glmjax.collate(config, examples.take(np.arange(20)), np.zeros(2, np.uint32))
    assert str(caught[0].message).startswith(f"{batch.has(glmjax.Status.CUT).sum()} of 20 examples")
