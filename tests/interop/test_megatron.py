"""The `megatron-packed` export, by its values and in megatron-core's GPT model."""

import json

import pytest

import glmjax
from glmjax.interop import to_numpy
from tests.interop.batches import DOCUMENTS, PANGU, batch
from tests.interop.test_processes import python


def test_the_rows_become_one_whose_padding_is_sequences_of_its_own():
    columns = {name: array.tolist() for name, array in to_numpy(batch("pangu")[:2], "megatron-packed").items()}
    assert columns == {
        "tokens": [[11, 12, 9, 13, 14, 9, 15, 16, 21, 9, 22, 9, 6, 6, 6, 6]],
        "labels": [[12, 9, 13, 14, 9, 15, 16, 17, 9, 22, 9, 6, 6, 6, 6, 6]],
        "loss_mask": [[1] * 11 + [0] * 5],
        "position_ids": [[0, 1, 2, 0, 1, 2, 0, 1, 0, 1, 0, 1, 0, 1, 2, 3]],
        "cu_seqlens": [[0, 3, 6, 8, 10, 12, 16]],
        "max_seqlen": [4],
    }


@pytest.mark.parametrize(
    ("changes", "options"),
    [({"reset_position_ids": False}, {}), ({}, {"packing": "rows"}), ({}, {"unpack": True})],
)
def test_what_boundaries_cannot_say_is_sent_to_the_square_mask(changes, options):
    with pytest.raises(ValueError, match=r"megatron-packed trainer cannot express .*export to 'megatron'"):
        to_numpy(glmjax.collate(PANGU.replace(**changes), DOCUMENTS), "megatron-packed", **options)


@pytest.mark.slow
def test_megatrons_model_keeps_the_examples_apart():
    gaps = json.loads(python("tests.interop.megatron_process", TORCHDYNAMO_DISABLE="1"))
    assert max(gaps["packed"] + gaps["trimmed"]) < 1e-5
    assert min(gaps["square"]) > 0.5
