"""Cut examples are reported in one line, with their counts and the remedy."""

import re
import warnings

import pytest

import glmjax
from glmjax import chatglm, cloze, cpm2, study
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
    (message,) = (str(each.message) for each in caught)
    loader = glmjax.Loader(examples, config, len(examples), order="sequential")
    cut = study.survey(loader, range(1)).flags[glmjax.Status.CUT]
    assert 0 < cut < len(examples) and message.startswith(f"{cut} of {len(examples)} examples")
    longer = config.replace(**{name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", message)})
    with warnings.catch_warnings(action="error"):
        recipe.load(path, longer)
