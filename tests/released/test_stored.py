"""What the first release stored still opens: run records, an export and a corpus. `store` wrote the files."""

import json
import shutil

import numpy as np
import pytest

import glmjax
from glmjax import interop, study
from glmjax.cli import main
from tests.released.runs import FOLDER, RUNS

STORED = FOLDER / "stored"
RECORDED = ("glm base", "chatglm v2 packed", "cpm2 c3 prompts", "cloze sst2", "denoise t5")
TEXT = "The mill stands by the river, and it has been there for as long as any of them can tell.\n你好。\n"


def record_of(name):
    return STORED / f"{name.replace(' ', '_')}.jsonl"


def export(scratch, out):
    return interop.write_batches(RUNS["chatglm v1"](scratch), "mindformers", out, steps=range(1), mask_dtype="bool")


def prepare(scratch, out):
    (scratch / "text.txt").write_text(TEXT, encoding="utf-8")
    with pytest.raises(SystemExit) as stop:
        main(["prepare", str(scratch / "text.txt"), "--out", str(out), "--preset", "glm-base"])
    assert stop.value.code == 0


def store(scratch):
    for name in RECORDED:
        study.record(RUNS[name](scratch), range(2), record_of(name))
    export(scratch, STORED / "export")
    prepare(scratch, STORED / "corpus")


@pytest.mark.parametrize("name", RECORDED)
def test_a_run_record_verifies(name, tmp_path):
    assert study.verify(RUNS[name](tmp_path), record_of(name)) is None
    assert study.verify(RUNS[name](tmp_path).replace(seed=4), record_of(name)) is not None


def test_an_export_is_written_as_it_was(tmp_path):
    then = json.loads((STORED / "export" / "manifest.json").read_text())
    now = json.loads(json.dumps(export(tmp_path, tmp_path / "export")))
    assert RUNS["chatglm v1"](tmp_path).resume(then["run"]) == 0
    for key in then.keys() - {"written_by", "run", "trainer"}:
        assert now[key] == then[key]
    assert now["trainer"].items() >= then["trainer"].items()
    name = then["batches"][0]["file"]
    with np.load(STORED / "export" / name) as old, np.load(tmp_path / "export" / name) as new:
        for column in then["columns"]:
            np.testing.assert_array_equal(new[column], old[column], strict=True)


def test_a_corpus_opens_and_the_same_command_keeps_it(tmp_path):
    folder = shutil.copytree(STORED / "corpus", tmp_path / "corpus")
    prepare(tmp_path, folder)  # it would refuse a corpus that it took for another job's
    corpus, tokenizer = glmjax.Corpus.open(folder), glmjax.load_tokenizer()
    corpus.verify()
    assert [tokenizer.decode(document) for document in corpus] == TEXT.splitlines()
    assert (folder / "manifest.json").read_bytes() == (STORED / "corpus" / "manifest.json").read_bytes()
