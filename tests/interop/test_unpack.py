"""Packed examples get rows of their own only on request."""

import pytest

from glmjax.interop import to_numpy, to_torch
from tests.interop.batches import assert_same, batch


def rows_of(columns):
    return len(next(iter(columns.values())))


@pytest.mark.parametrize(
    ("name", "trainer", "rows"),
    [
        ("v2 packed", "mindformers", 5),
        ("v2 packed", "mindformers-gpt", 5),
        ("v2 packed", "chatglm-hf", 5),
        ("v1 packed", "glm", 5),
        ("t5 packed", "cpm2", 4),
    ],
)
def test_a_trainer_without_a_packed_form_refuses_or_unpacks_on_request(name, trainer, rows):
    with pytest.raises(ValueError, match=r"several examples or documents in a row; .*unpack=True \(--unpack\)"):
        to_numpy(batch(name), trainer)
    columns = to_numpy(batch(name), trainer, unpack=True)
    assert rows_of(columns) == rows
    assert_same(to_torch(batch(name), trainer, unpack=True, copy=False), columns)


@pytest.mark.parametrize("trainer", ["mindformers", "chatglm-hf"])
def test_a_trainer_with_a_packed_form_keeps_the_rows_unless_asked(trainer):
    assert rows_of(to_numpy(batch("v1 packed"), trainer)) == 3
    unpacked, alone = to_numpy(batch("v1 packed"), trainer, unpack=True), to_numpy(batch("v1"), trainer)
    assert sorted(unpacked["labels"][:4].tolist()) == sorted(alone["labels"].tolist())
