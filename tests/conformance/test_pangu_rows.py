"""Replays PanGu's row vectors, in the forms that PanGu's and Megatron's trainers read."""

import collections
import itertools

import jax
import numpy as np

import glmjax
from glmjax import causal
from glmjax.interop import to_numpy
from tests.reference import vectors


def groups(cases):
    """Yield the special ids, the cases that share them and their rows, padded so that few shapes compile."""
    found = collections.defaultdict(list)
    for case in cases:
        found[case["eod_id"], case["pad_id"], len(case["input_ids"]) > 256].append(case)
    assert found
    for (eod_id, pad_id, _), alike in found.items():
        yield eod_id, pad_id, alike, glmjax.Rows.from_lists([case["input_ids"] for case in alike])


def visible(first):
    index = np.arange(len(first))
    return (np.array(first)[:, None] <= index) & (index <= index[:, None])


def test_pangu():
    for eod_id, pad_id, cases, rows in groups(vectors("pangu/rows")):
        batch = glmjax.collate(causal.Config(eod_id=eod_id, pad_id=pad_id), rows)
        segments, batch = np.asarray(batch.segments), jax.device_get(batch)
        for row, case in enumerate(cases):
            length, columns = len(case["position_id"]), to_numpy(batch[row], "pangu")
            mask = columns["attention_mask"][0, :length, :length]
            assert columns["input_ids"][0, : length + 1].tolist() == case["input_ids"], case["name"]
            assert columns["position_id"][0, :length].tolist() == case["position_id"], case["name"]
            assert (mask == visible(case["first_visible"])).all(), case["name"]
            if "attention_mask" in case:
                assert ["".join(map(str, query)) for query in mask.astype(int)] == case["attention_mask"], case["name"]
            assert (segments[row, :length] - 1).tolist() == case["segment_ids"], case["name"]
            assert batch.weights[row, :length].tolist() == case["loss_mask"]["right"], case["name"]


def test_other_loss_rules():
    for eod_id, pad_id, cases, rows in groups(vectors("pangu/rows")):
        rules = {
            "trainer": causal.Config(eod_id=eod_id, pad_id=pad_id, mask_pad_labels=False),
            "megatron_eod": causal.preset("megatron", eod_id=eod_id, eod_mask_loss=True),
        }
        for rule, config in rules.items():
            for weights, case in zip(np.asarray(glmjax.collate(config, rows).weights), cases, strict=True):
                assert weights[: len(case["position_id"])].tolist() == case["loss_mask"][rule], case["name"]


def test_megatron_switches():
    for eod_id, _, cases, rows in groups(
        case | {"pad_id": None} for case in vectors("pangu/rows") if "megatron" in case
    ):
        for positions, mask in itertools.product([False, True], repeat=2):
            switches = {"reset_position_ids": positions, "reset_attention_mask": mask}
            columns = to_numpy(glmjax.collate(causal.preset("megatron", eod_id=eod_id, **switches), rows), "megatron")
            for row, case in enumerate(cases):
                (expected,) = (each for each in case["megatron"] if switches.items() <= each.items())
                length = len(case["position_id"])
                assert columns["tokens"][row, :length].tolist() == case["input_ids"][:-1]
                assert columns["labels"][row, :length].tolist() == case["input_ids"][1:]
                assert columns["position_ids"][row, :length].tolist() == expected["position_ids"], case["name"]
                blocked = columns["attention_mask"][row, 0, :length, :length]
                assert (blocked != visible(expected["first_visible"])).all(), case["name"]
