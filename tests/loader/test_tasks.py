"""The loader on tasks that were read from their files."""

import json

import numpy as np

import glmjax
from glmjax import Loader, cloze, cpm2, glm
from glmjax.interop import to_numpy
from tests.tasks.test_cloze import CONFIG, WORDS, publish


def assert_records_stay_together(examples, config):
    loader = Loader(examples, config, len(examples), split="2,1,1", epochs=1)
    parts = [[row[0] for row in loader.replace(part=part).origins(0) if row] for part in ("train", "valid", "test")]
    assert sorted(origin.document for part in parts for origin in part) == list(range(len(examples)))
    records = [{origin.where.partition(", pattern")[0] for origin in part} for part in parts]
    assert sum(map(len, records)) == len(set.union(*records)) < len(examples)


def test_a_split_keeps_an_examples_patterns_together(tmp_path):
    publish(tmp_path, "mnli")
    config = CONFIG.replace(task="mnli")
    assert_records_stay_together(cloze.load(tmp_path / "MNLI", config, WORDS), config)


def test_a_split_keeps_a_passages_questions_together(tmp_path):
    questions = [{"question": f"问{n}", "choice": ["一", "二"], "answer": "一"} for n in range(3)]
    (tmp_path / "c3.json").write_text(json.dumps([[[f"文{n}"], questions, f"{n}"] for n in range(12)]))
    config = cpm2.preset("c3", tokenizer=glmjax.load_tokenizer())
    assert_records_stay_together(cpm2.load(tmp_path / "c3.json", config), config)


def test_multi_task_steps_fit_the_same_model(tmp_path):
    for name in ("sst2", "agnews"):
        publish(tmp_path, name)
    corpus = glmjax.prepare(glmjax.sample_text(), tmp_path / "corpus")
    config = glm.preset("base", corpus=corpus, seq_length=96, multi_task_ratio=0.5)
    of_tasks = cloze.preset(like=config)
    loader = Loader(corpus, config, 6, tasks=(cloze.load_tasks(tmp_path, ["sst2", "agnews"], of_tasks), of_tasks))
    batches = {loader.config_at(step): glmjax.collate(loader.config_at(step), *loader[step]) for step in (0, 1)}
    text, tasks = batches[config], batches[of_tasks]
    for field in ("tokens", "targets", "weights", "positions"):
        assert getattr(text, field).shape == getattr(tasks, field).shape
    assert (np.asarray(tasks.tokens) == config.ids.MASK).sum(1).tolist() == [1] * 6
    assert to_numpy(tasks, "glm")["mode"] == "multi-task"
    sources = {row[0].source for step in range(4) for row in loader.origins(step)}
    assert sources == {None, "sst2", "agnews"}
    assert loader.replace(rank=1, world_size=3).resume(json.loads(json.dumps(loader.state(5)))) == 5
