"""Packed rows in transformers' decoders give what each example gives alone, under every kind of attention."""

import dataclasses
import functools
import itertools
import tracemalloc

import jax
import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import glmjax
from glmjax.interop import to_numpy, to_torch
from tests.interop.batches import DOCUMENTS, PANGU, assert_same, batch
from tests.interop.tiny_models import WINDOW, tiny, use_reference_kernels

FLASH = "flash_attention_2"
MODELS = ("glm4", "glm4_moe", "glm_moe_dsa", "llama", "qwen3", "mistral", "gemma3_text")
FORMS = {"flat": {}, "untrimmed": {"trim": False}, "rows": {"packing": "rows"}, "unpacked": {"unpack": True}}
FULL = glmjax.Rows.from_lists([range(11, 20), range(21, 30)])
"""Rows of 8 tokens and 8 targets."""


@pytest.fixture(autouse=True)
def reference_kernels(monkeypatch):
    use_reference_kernels(monkeypatch)


def alone(model, rows):
    """Run each segment on its own. Return the logits of all real tokens, and the batch's loss."""
    own, segments = to_torch(rows), torch.tensor(np.asarray(rows.segments))
    pieces = [(row, segments[row] == n) for row in range(len(rows)) for n in range(1, segments[row].max() + 1)]
    logits = torch.cat([model(own.tokens[row][at][None].long()).logits[0] for row, at in pieces])
    targets, weights = own.targets[segments > 0].long(), own.weights[segments > 0]
    return logits, functional.cross_entropy(logits, targets, reduction="none") @ weights / weights.sum()


@functools.cache
def expected(kind, name):
    return alone(tiny(kind), batch(name))


@pytest.mark.parametrize(
    ("kind", "attention"),
    [
        pytest.param(kind, attention, marks=[pytest.mark.slow] * (kind != "glm4"))
        for kind, attention in itertools.product(MODELS, ("eager", "sdpa", FLASH))
        if (kind, attention) != ("glm_moe_dsa", FLASH)  # GLM-5 has no flash attention
    ],
)
def test_packed_examples_give_what_they_give_alone(kind, attention):
    for name, (form, options) in itertools.product(("v2 packed", "pangu"), FORMS.items()):
        rows, (logits, loss) = batch(name), expected(kind, name)
        assert (rows.mask.stop - rows.mask.start).max() > WINDOW or name == "pangu"
        columns = to_torch(rows, "hf", **options)
        if (kind, form) == ("glm_moe_dsa", "rows"):
            with pytest.raises(RuntimeError, match="boundaries"):
                tiny(kind, attention)(**columns)
            continue
        outputs = tiny(kind, attention)(**columns)
        if form == "unpacked":
            real = columns["attention_mask"] == 1
        else:
            real = torch.tensor(np.asarray(rows.segments > 0)) if options else torch.ones(len(logits), dtype=bool)
        torch.testing.assert_close(outputs.logits.flatten(0, 1)[real.flatten()], logits, atol=2e-5, rtol=0)
        torch.testing.assert_close(outputs.loss, loss)


@pytest.mark.parametrize("change", [{"use_cache": True}, {"position_ids": None}])
def test_the_comparison_notices_a_leak(change):
    logits = tiny("glm4")(**to_torch(batch("v2 packed"), "hf") | change).logits[0]
    assert (logits - expected("glm4", "v2 packed")[0]).abs().max() > 0.5


def test_the_columns_are_those_of_transformers_own_collator():

    rows = to_numpy(batch("v2 packed"), "hf", unpack=True)
    examples = [
        {"input_ids": ids[real == 1].tolist(), "labels": labels[real == 1].tolist()}
        for ids, real, labels in zip(rows["input_ids"], rows["attention_mask"], rows["labels"], strict=True)
    ]
    theirs = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True, return_seq_idx=True)(examples)
    ours = to_torch(batch("v2 packed"), "hf")
    assert ours.pop("use_cache") is False and type(ours["max_length_q"]) is int
    assert_same(dict(sorted(ours.items())), dict(sorted(theirs.items())))


@given(st.lists(st.lists(st.sampled_from([9, 11, 12]), max_size=9), min_size=3, max_size=3), st.booleans())
def test_boundaries_and_weights_follow_the_segments(texts, trim):
    rows = jax.device_get(glmjax.collate(PANGU, glmjax.Rows.from_lists(texts, 9)))
    columns = to_numpy(rows, "hf", trim=trim, loss_weights=True)
    assert_same(to_torch(jax.device_put(rows), "hf", trim=trim, loss_weights=True, copy=False), columns)
    segments = np.asarray(rows.segments)
    kept = segments > 0 if trim else segments >= 0
    kept[0, 0] |= not kept.any()
    runs = [len(list(run)) for row, at in zip(segments, kept, strict=True) for _, run in itertools.groupby(row[at])]
    lengths = np.diff(columns["cu_seq_lens_q"], prepend=0)
    assert lengths[lengths > 0].tolist() == runs and (trim or len(lengths) % 16 == 0)
    assert columns["max_length_q"] == (max(runs) if trim else 8)
    assert columns["position_ids"].tolist() == [[n for run in runs for n in range(run)]]
    assert columns["seq_idx"].tolist() == [[number for number, run in enumerate(runs) for _ in range(run)]]
    assert columns["input_ids"].tolist() == [rows.tokens[kept].tolist()]
    assert columns["loss_weights"].tolist() == [rows.weights[kept].tolist()]
    assert columns["shift_labels"].tolist() == [np.where(rows.weights, rows.targets, -100)[kept].tolist()]
    assert columns["labels"].tolist() == [[-100, *columns["shift_labels"][0, :-1]]]


@pytest.mark.parametrize(("name", "attention"), [("pangu", "sdpa"), ("v2 packed", FLASH)])
def test_filler_alone_has_no_loss(name, attention):
    columns = to_torch(batch(name)[-1:], "hf")
    assert columns["input_ids"].shape == (1, 1)
    assert tiny("glm4", attention)(**columns).loss == 0


@pytest.mark.parametrize("kind", ["gpt2", "gpt_neo", "mpt"])
def test_a_row_as_long_as_the_model_keeps_its_width_and_its_last_target(kind):
    plain = glmjax.collate(PANGU.replace(reset_position_ids=False, reset_attention_mask=False), FULL)
    for rows, options in ((plain, {}), (batch("pangu"), {"packing": "square"})):
        columns = to_torch(rows, "hf", **options)
        assert columns["input_ids"].shape[1] == 8
        torch.testing.assert_close(tiny(kind)(**columns).loss, alone(tiny(kind), rows)[1])


@pytest.mark.parametrize("count", [1, 2])
def test_positions_that_restart_alone_do_not_cut_the_row(count):
    rows = glmjax.collate(PANGU.replace(reset_attention_mask=False), DOCUMENTS[np.zeros(count, int)])
    wanted = tiny("glm4")(**to_torch(rows, "hf") | {"attention_mask": torch.full((count, 1, 8, 8), -1e9).triu(1)})
    for attention in ("eager", "sdpa", FLASH):
        torch.testing.assert_close(tiny("glm4", attention)(**to_torch(rows, "hf")).logits, wanted.logits)


def test_attention_that_restarts_alone_gets_the_square_mask():
    rows = glmjax.collate(PANGU.replace(reset_position_ids=False), DOCUMENTS)
    assert to_numpy(rows[2], "hf")["attention_mask"].ndim == 4  # this row has no boundary
    with pytest.raises(ValueError, match=r"restart at different tokens.*export to 'megatron'"):
        to_numpy(rows[2], "megatron-packed")
    packed = glmjax.collate(rows.config, glmjax.pack(rows.config, glmjax.Rows.from_lists([[11, 9], [12, 13, 9]]), 8))
    assert to_numpy(packed, "hf")["cu_seq_lens_q"].tolist() == [0, 3, 5]
    columns = to_numpy(rows, "hf")
    np.testing.assert_array_equal(columns["attention_mask"][:, 0] == 0, rows.mask.dense())
    np.testing.assert_array_equal(columns["position_ids"], rows.positions)


def test_a_two_way_prefix_gets_the_square_mask_even_after_a_causal_example():
    rows = jax.device_get(batch("pangu")[:1])
    mask = glmjax.Mask(rows.mask.start, np.array([[1, 2, 3, 5, 5, 6, 7, 8]], np.int32), 8)
    columns = to_numpy(dataclasses.replace(rows, mask=mask), "hf")
    np.testing.assert_array_equal(columns["attention_mask"][:, 0] == 0, mask.dense())


def test_memory_is_linear_in_the_length():
    rows = jax.device_get(glmjax.collate(PANGU, glmjax.Rows.from_array(np.arange(8193)[None] % 500)))
    tracemalloc.start()
    to_numpy(rows, "hf")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 8192
