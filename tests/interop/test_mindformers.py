"""MindFormers' GPT conventions. `mindspore_check` compares them with MindFormers' own code."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax.interop import to_numpy, to_torch
from tests.interop.batches import DOCUMENTS, PANGU, assert_same, batch

COLUMNS = ["input_ids", "labels", "loss_mask", "position_ids"]
_ = -100


def test_plain_rows_are_four_int32_columns_with_shifted_labels():
    columns = to_numpy(batch("v2"), "mindformers-gpt")
    assert list(columns) == COLUMNS and {(a.dtype.name, a.shape) for a in columns.values()} == {("int32", (4, 16))}
    assert [array[0, :7].tolist() for array in columns.values()] == [
        [100, 101, 11, 12, 21, 22, 2],
        [_, _, _, 21, 22, 2, _],
        [0, 0, 0, 1, 1, 1, 0],
        [0, 1, 2, 3, 4, 5, 6],
    ]


def test_ends_are_counted_through_each_micro_batch_and_padding_is_a_segment():
    def ends(**options):
        return to_numpy(batch("pangu"), "mindformers-packed", max_segments=4, **options)["actual_seq_len"].tolist()

    assert ends(micro_batch_size=1) == [[3, 6, 8, 8], [2, 4, 8, 8], [3, 8, 8, 8], [8, 8, 8, 8]]
    assert ends(micro_batch_size=2) == [[3, 6, 8, 8], [10, 12, 16, 16], [3, 8, 8, 8], [16, 16, 16, 16]]
    assert ends() == [[3, 6, 8, 8], [10, 12, 16, 16], [19, 24, 24, 24], [32, 32, 32, 32]]


@pytest.mark.parametrize("name", ["v2", "v2 packed", "pangu", "pangu packed"])
@pytest.mark.parametrize(
    ("trainer", "options", "last"),
    [("mindformers-packed", {}, "actual_seq_len"), ("mindformers-gpt", {"mask": "block"}, "attention_mask")],
)
def test_both_packed_forms_keep_the_rows_and_have_five_columns_on_every_route(name, trainer, options, last):
    columns = to_numpy(batch(name), trainer, **options)
    assert list(columns) == [*COLUMNS, last]
    assert {(a.dtype.name, len(a), a.flags.c_contiguous) for a in columns.values()} == {("int32", len(batch(name)), 1)}
    assert_same(to_torch(batch(name), trainer, copy=False, **options), columns)


@given(st.lists(st.lists(st.sampled_from([9, 11]), max_size=9), min_size=4, max_size=4), st.booleans())
def test_both_packed_forms_allow_what_the_batch_allows(texts, trim):
    rows = jax.device_get(glmjax.collate(PANGU, glmjax.Rows.from_lists(texts, 9)))
    ends = to_numpy(rows, "mindformers-packed", trim=trim)["actual_seq_len"]
    allowed = to_numpy(rows, "mindformers-gpt", trim=trim, mask="block")["attention_mask"][:, 0] == 0
    width = allowed.shape[1]
    segments = np.repeat(np.arange(ends.size), np.diff(ends.ravel(), prepend=0)).reshape(4, width)
    np.testing.assert_array_equal(np.tril(segments[:, :, None] == segments[:, None]), allowed)
    real = np.arange(width) < rows.lengths[:, None]
    np.testing.assert_array_equal(allowed[real], np.asarray(rows.mask.dense())[:, :width, :width][real])


def test_weights_go_into_the_loss_mask_on_request():
    columns = to_numpy(batch("v2 per example"), "mindformers-gpt", loss_weights=True)
    np.testing.assert_array_equal(columns["loss_mask"], batch("v2 per example").weights, strict=True)
    np.testing.assert_array_equal(columns["labels"], to_numpy(batch("v2"), "mindformers-gpt")["labels"])


def test_a_run_that_may_have_segments_is_refused_at_its_first_batch():
    for rows in (glmjax.collate(PANGU, DOCUMENTS[2:3]), dataclasses.replace(batch("v2"), packed=True)):
        assert rows.segments.max() == 1
        with pytest.raises(ValueError, match="export to 'mindformers-packed' or add mask='block'"):
            to_numpy(rows, "mindformers-gpt")


@pytest.mark.parametrize(
    ("name", "trainer", "options", "message"),
    [
        ("pangu", "packed", {"max_segments": 2}, "3 segments, padding included, with max_segments=2; raise"),
        ("pangu", "packed", {"micro_batch_size": 3}, "4 rows in micro-batches of 3"),
        ("pangu", "packed", {"micro_batch_size": 0}, "micro_batch_size"),
        ("pangu", "packed", {"mask": "block"}, "no square mask"),
        ("pangu", "packed", {"unpack": True}, "export to 'mindformers-gpt'"),
        ("v2", "gpt", {"max_segments": 4}, "unknown option"),
        ("v2", "gpt", {"packing": "square"}, "mask='block'"),
        ("v2 per example", "gpt", {}, "other than 0 and 1"),
        ("v2 eval", "gpt", {}, "prompts to generate from"),
        ("v1", "gpt", {}, "two rows of positions"),
        ("t5", "packed", {}, "encoder-decoder"),
    ],
)
def test_what_they_cannot_take_is_refused(name, trainer, options, message):
    with pytest.raises(ValueError, match=message):
        to_numpy(batch(name), f"mindformers-{trainer}", **options)
