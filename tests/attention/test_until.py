"""Answers that share a context: every form of the mask keeps them apart, or refuses."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import Mask, attention, chat, study
from glmjax.cli.render import render
from glmjax.host.contexts import repeat_contexts
from glmjax.interop.square import Square
from tests.attention import batches

WIDTH = 24
GROUP = st.tuples(st.integers(0, 3), st.lists(st.integers(1, 3), min_size=1, max_size=3))
LAYOUTS = st.lists(st.lists(GROUP, max_size=2), min_size=2, max_size=2)


def shared(layout, two_way):
    """Lay out rows of (context, answers) lengths. Return the batch, and its square mask from first principles."""
    rows = [[(context * two_way, context * (not two_way) + sum(sizes)) for context, sizes in row] for row in layout]
    batch = jax.device_get(batches.build(rows, WIDTH))
    until, allowed = (
        np.tile(np.arange(1, WIDTH + 1), (len(layout), 1)),
        np.tile(np.eye(WIDTH, dtype=bool), (len(layout), 1, 1)),
    )
    for row, groups in enumerate(layout):
        at = 0
        for context, sizes in groups:
            keys = slice(at, at := at + context)
            until[row, keys], allowed[row, keys, keys] = at + sum(sizes), two_way | np.tri(context, dtype=bool)
            for size in sizes:
                own = slice(at, at := at + size)
                until[row, own], allowed[row, own, keys], allowed[row, own, own] = at, True, np.tri(size)
    return dataclasses.replace(batch, mask=dataclasses.replace(batch.mask, until=until.astype(np.int32))), allowed


@given(LAYOUTS, st.booleans())
def test_every_square_form_is_the_same(layout, two_way):
    batch, allowed = shared(layout, two_way)
    for square in (
        batch.mask.dense(),
        batch.mask.allows(np.arange(WIDTH)),
        Square(batch.mask, False).write(np.arange(2)),
    ):
        np.testing.assert_array_equal(square, allowed)


@given(LAYOUTS, st.booleans())
def test_repeated_contexts_give_each_scored_token_the_same_keys(layout, two_way):
    def seen(batch):
        allowed = batch.mask.allows(np.arange(batch.mask.keys))
        return [
            (batch.tokens[row, allowed[row, at]].tolist(), batch.targets[row, at])
            for row, at in np.argwhere(batch.weights)
        ]

    batch, _ = shared(layout, two_way)
    repeated = repeat_contexts(batch)
    assert repeated.mask.until is None and seen(repeated) == seen(batch)


@given(LAYOUTS, st.booleans(), st.sampled_from([1, 2, 5]))
def test_flex_attention_computes_the_tiles_that_it_must(layout, two_way, size):
    torch = pytest.importorskip("torch")
    batch, allowed = shared(layout, two_way)
    mask, index = attention.block_mask(batch, block_size=size), torch.arange(WIDTH)
    np.testing.assert_array_equal(mask.mask_mod(torch.arange(2)[:, None, None], 0, index[:, None], index), allowed)
    count = -(-WIDTH // size)
    tiles = np.pad(allowed, [(0, 0), *[(0, -WIDTH % size)] * 2]).reshape(2, count, size, count, size)
    some = mask.to_dense()[:, 0].numpy() > 0
    assert (some >= tiles.any((2, 4))).all() and (size > 1 or (some == allowed).all())
    for row, query in np.ndindex(2, count):
        full = mask.full_kv_indices[row, 0, query, : mask.full_kv_num_blocks[row, 0, query]].numpy()
        assert tiles.all((2, 4))[row, query, full].all()


@pytest.mark.parametrize(
    "form",
    [
        attention.segment_ids,
        attention.cu_seqlens,
        jax.jit(attention.segment_ids),
        lambda batch: attention.dot_product_args(batch, dense=False),
        lambda batch: attention.splash_attention(*np.zeros((3, 1, WIDTH, 1, 4)), batch, interpret=True),
    ],
)
def test_forms_that_cannot_express_it_refuse(form):
    batch, _ = shared([[(2, [2, 2])]], False)
    with pytest.raises(ValueError, match=r"cannot keep apart answers .* share_prompt=False"):
        form(batch)


def test_no_form_can_be_promised_and_the_fingerprint_covers_it():
    batch, _ = shared([[(2, [2, 2])], [(1, [3])]], False)
    with pytest.raises(ValueError, match="not plainly causal"):
        batch.mask.with_form("causal")
    assert batch[1].mask.until[0, :5].tolist() == [4, 4, 4, 4, 5]
    assert study.fingerprint(batch) != study.fingerprint(shared([[(2, [1, 3])], [(1, [3])]], False)[0])


@pytest.mark.parametrize("two_way", [False, True])
def test_the_leak_check_finds_an_answer_that_sees_another(two_way):
    batch, allowed = shared([[(3, [3, 2, 2]), (2, [2, 2])], [(1, [2, 3])]], two_way)

    def model(allowed):
        return lambda batch: (allowed * np.asarray(batch.tokens)[:, None] ** 2).sum(-1)

    assert not attention.find_leaks(model(allowed), batch)
    leaks = attention.find_leaks(model(Mask(batch.mask.start, batch.mask.stop, WIDTH).allows(np.arange(WIDTH))), batch)
    assert "of another answer: is mask.until ignored?" in str(leaks)
    assert [np.flatnonzero(row).tolist() for row in leaks.moved] == [[6, 7, 8, 9, 14, 15], [3, 4, 5]]


def test_show_names_the_answers_and_draws_them_apart():
    batch = glmjax.collate(chat.preset("preference", seq_length=6), chat.Chats.from_groups([[1, 2]], [[[3], [4]]]))
    lines = [" ".join(line.split()) for line in render(batch).splitlines()]
    assert "i id token target weight position answer seen until sees" in lines
    assert {"1 2 2 3 1 1 0 3 0:2", "3 2 2 4 1 1 1 5 0:4", "4 # . . # #", "answer_weights: 1.0 -1.0"} <= set(lines)
    assert str(batch.show()).count('<div style="height:6px">') == 2
