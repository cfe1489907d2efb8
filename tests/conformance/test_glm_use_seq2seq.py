"""Replays the original's sequence-to-sequence and infilling rows."""

import jax
import numpy as np
import pytest

import glmjax
from glmjax import Pairs, Status, generate, glm, seq2seq
from glmjax.interop import to_numpy
from tests import reference

pytestmark = pytest.mark.slow  # nearly every record has options of its own

KEY = np.zeros(2, np.uint32)


def config_of(kind, record, **options):
    return kind(special_ids=glm.SpecialIds(**record["ids"]), **{"mask_pad_token": False} | record["options"] | options)


def task_rows(record, split):
    words, source = record.get("words", {}), record["source"]
    asked, answered = words.get("question"), words.get("answer")
    fixed, parts = {
        "summary": lambda: ({" Content:": words["content"]}, [source]),
        "squad": lambda: ({".": words["period"]}, [record["question"], source]),
        "cmrc": lambda: ({}, [asked + record["question"] + answered, source]),
        "custom": lambda: ({}, [source]),
        "question": lambda: ({" Question:": asked, " Answer:": answered}, [source, record["answer"]]),
    }[record["kind"]]()
    config = config_of(seq2seq.Config, record, task=record["kind"], words=fixed, data_split=split)
    if len(parts) == 1:
        return config, Pairs.from_lists(parts, [record["target"]])
    return config, seq2seq.from_parts(config, [parts], [record["target"]])


def assert_row(batch, expected):
    """Compare with the original's row. Where that hides the padding of Part A, ours has none."""
    found = {name: column[0] for name, column in to_numpy(batch, "glm-seq2seq", trim=False).items()}
    keep = np.arange(len(expected["text"]))
    if "dense_mask" not in expected:
        assert found["attention_mask"] == expected["separator"]
    else:
        dense = np.array([list(map(int, line)) for line in expected["dense_mask"]])
        if batch.for_generation:
            np.testing.assert_array_equal(found["attention_mask"][0], dense)
        else:
            keep = np.flatnonzero(dense[0] | expected["loss_mask"])
            assert batch.lengths[0] == len(keep)
            np.testing.assert_array_equal(batch.mask.dense()[0, : len(keep), : len(keep)], dense[keep][:, keep])
    for name in expected.keys() - {"separator", "dense_mask"}:
        np.testing.assert_array_equal(found[name][..., : len(keep)], np.array(expected[name])[..., keep], name)


def decoded(batch, scripts):
    """Decode with each row's scripted tokens. Return the last state, and by row the steps after the first sop."""
    state, steps, scripts = generate.Decoding.start(batch), [], list(map(iter, scripts))
    while not np.all(np.asarray(state.done)):
        feed = jax.device_get(state.next)
        steps.append(np.c_[feed.tokens, feed.positions[..., 0], feed.visible.sum(-1)])
        state = state.advance(np.array([next(script, 0) for script in scripts]))
    return state, np.array(steps[1:]).reshape(-1, len(scripts), 4).swapaxes(0, 1).tolist()


def test_tasks():
    for record in reference.vectors("glm-use/seq2seq"):
        if record.get("fault") == 6:
            with pytest.raises(ValueError, match="src_seq_length"):
                task_rows(record, "train")
            continue
        train, test = (glmjax.collate(*task_rows(record, split)) for split in ("train", "test"))
        text, blank = np.asarray(train.tokens[0]).tolist(), int(test.extras["blanks"][0, 0])
        assert train.positions[0, 0, train.lengths[0] - 1] == blank
        if record.get("fault") == 4:
            assert text[blank - len(record["words"]["question"]) : blank] == record["words"]["question"]
        elif record.get("fault") == 5:
            assert text == record["expected"]["train"]["text"]
            assert blank != record["expected"]["test"]["position_id"][0][-1]
            assert text[blank] == record["ids"]["MASK"]
        else:
            assert_row(train, record["expected"]["train"])
            assert_row(test, record["expected"]["test"])
            with jax.disable_jit():  # it spares three compiles a record
                _, steps = decoded(test, [[*record["target"], record["ids"]["eop"]]])
            assert steps == [record["expected"]["steps"]], record["id"]


def test_infilling():
    for record in reference.vectors("glm-use/infill", "train"):
        config, words, ids = config_of(seq2seq.InfillConfig, record), record["words"], record["ids"]
        batch = glmjax.collate(config, seq2seq.Words.from_lists([words], chosen=[record["chosen"]]), KEY)
        if "fault" not in record:
            assert_row(batch, record["expected"])
            continue
        row = jax.tree.map(lambda leaf: np.asarray(leaf)[0], batch)
        answers = iter(row.targets[row.weights > 0].tolist())
        text = row.tokens[: config.src_seq_length].tolist()
        filled = [i for id_ in text for i in (iter(answers.__next__, ids["eop"]) if id_ == ids["MASK"] else [id_])]
        filled, whole = [id_ for id_ in filled if id_ != ids["eos"]], [id_ for word in words for id_ in word]
        assert filled == whole[: len(filled) if row.status & Status.CUT else None]
        assert not list(answers)
        ends_early = bool(record["expected"]["loss_mask"][-1])
        assert bool(row.status & Status.FEWER_SPANS) == ends_early
        assert ends_early or row.weights.any() == bool(record["chosen"])


def test_the_decoding_of_infilling():
    records = reference.vectors("glm-use/infill", "decode")
    count = max(len(record["sources"]) for record in records)
    for record in records:
        config, expected = config_of(seq2seq.InfillConfig, record, data_split="test"), record["expected"]
        sources, spare = record["sources"], count - len(record["sources"])  # one shape compiles once
        rows = Pairs.from_lists(sources + [[]] * spare).replace(filler=np.arange(count) >= len(sources))
        batch = glmjax.collate(config, rows, KEY)
        scripts = [[id_ for fill in fills for id_ in (*fill, config.ids.eop)] for fills in record["fills"]]
        state, steps = decoded(batch, scripts + [[]] * spare)
        assert generate.filled(state)[: len(sources)] == (expected or {"filled": sources})["filled"], record["id"]
        if expected is not None:
            columns = to_numpy(batch, "glm-seq2seq")
            found = [columns[name].tolist() for name in ("text", "position_id", "attention_mask")]
            assert found == [expected[name] for name in ("text", "position_id", "separator")], record["id"]
            assert steps[: len(sources)] == expected["steps"], record["id"]
