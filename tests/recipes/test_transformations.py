"""The recipes that draw nothing give the same batch under every transformation of JAX."""

import dataclasses
import functools

import chex
import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import glmjax
from glmjax import Pairs, Rows, attention, causal, chat, chatglm, cloze, cpm2, generate, scoring, seq2seq, xl
from glmjax.host.templates.template import BLANK

TEXTS = [[11, 12, 9, 13], [14], [15, 16, 9], [17, 18, 19, 20, 21]]
PAIRS = Pairs.from_lists(TEXTS, TEXTS[::-1], 8, cue_length=1)
PLAIN_PAIRS = Pairs.from_lists(TEXTS, TEXTS[::-1], 8)
PARTS = cpm2.Parts.from_lists([[text, [], text[:1]] for text in TEXTS], TEXTS[::-1])
TALKS = chatglm.Conversations.from_lists([[(text, False), (text, True)] for text in TEXTS], 10)
GROUPS = chat.Chats.from_groups(TEXTS, [TEXTS[:2]] * 4)
TABLE = np.arange(30000, dtype=np.float32)[:, None]
XL = xl.Config(eos_id=3, seq_length=4, mem_length=3)


def packed(config, examples, length):
    return config, glmjax.pack(config, examples, length, rows=4)


def cloze_rows():
    return dataclasses.replace(PARTS, roles=np.tile(np.int32([0, BLANK, 0]), (4, 1)), closed=np.arange(4) > 1)


CASES = {
    "chatglm": lambda: (chatglm.preset("v1", max_source_length=5, max_target_length=6, phase="eval"), PAIRS),
    "chatglm packed": lambda: packed(chatglm.preset("v2", loss_per="example"), PAIRS, 20),
    "conversations": lambda: (chatglm.preset("v4", seq_length=12), TALKS),
    "chat": lambda: packed(chat.Config(seq_length=4), chat.Chats.from_lists(TEXTS), 8),
    "chat groups": lambda: packed(chat.preset("preference", loss_per="example"), GROUPS, 20),
    "chat eval": lambda: (chat.Config(seq_length=4, phase="eval"), chat.Chats.from_groups(TEXTS, [[[7]]] * 4)),
    "causal": lambda: (causal.preset("pangu"), Rows.from_lists(TEXTS)),
    "causal packed": lambda: packed(causal.preset("pangu"), Rows.from_lists(TEXTS), 8),
    "cpm2 packed": lambda: packed(cpm2.preset("lcsts", prompt_len=2, mask_prompt2token=True), PAIRS, 16),
    "cpm2 ranking": lambda: (cpm2.preset("sogoulog"), PAIRS),
    "cloze": lambda: (cloze.preset("yelp-polarity", tokenizer=glmjax.load_tokenizer(), seq_length=16), cloze_rows()),
    "choices": lambda: (
        cloze.choices.preset(seq_length=16),
        cloze.choices.Questions.from_lists(TEXTS, [TEXTS[:2]] * 4, [0, 1, 0, 1]),
    ),
    "generate": lambda: (generate.preset("glm", seq_length=16, out_seq_length=4), Pairs.from_lists(TEXTS, length=8)),
    "seq2seq packed": lambda: packed(seq2seq.preset("custom", src_seq_length=8, tgt_seq_length=4), PLAIN_PAIRS, 24),
    "scoring": lambda: (scoring.preset("text", seq_length=16), Rows.from_lists(TEXTS)),
    "scoring last words": lambda: (scoring.preset("lambada", seq_length=16), PLAIN_PAIRS),
    "xl": lambda: (XL, glmjax.Loader(glmjax.Corpus.from_lists(TEXTS * 4), XL, 4, part="all")[1][0]),
}


SLOW = ("chat", "choices", "generate", "seq2seq", "scoring")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name.split()[0] in SLOW)) for name in CASES]
)
def test_scan_x64_and_sharding_change_nothing_and_it_lowers_for_accelerators(name):
    config, rows = CASES[name]()

    def step(rows):
        batch = glmjax.collate(config, rows)
        batch = cpm2.split_pairs(batch) if "ranking" in name else batch
        embedded = cpm2.embed(batch.encoder_tokens, TABLE, -TABLE) if "cpm2" in name else None
        return batch, batch.segments, attention.dot_product_args(batch), embedded

    expected = jax.device_get(jax.jit(step)(rows))
    same = functools.partial(chex.assert_trees_all_equal, expected, strict=True)
    assert (expected[0].lengths > 0).any() and not (expected[0].status & glmjax.Status.BAD_LENGTH).any()

    with jax.enable_x64(), jax.numpy_rank_promotion("raise"):
        halves = jax.tree.map(lambda leaf: leaf.reshape(2, 2, *leaf.shape[1:]), rows)
        scanned = jax.jit(lambda halves: jax.lax.scan(lambda _, half: (None, step(half)), None, halves)[1])(halves)
    same(jax.tree.map(np.concatenate, jax.device_get(scanned)))

    mesh = jax.make_mesh((2,), ("data",), (AxisType.Explicit,), devices=jax.devices()[:2])
    sharded = jax.device_put(rows, NamedSharding(mesh, P("data")))
    for function in (step, jax.shard_map(step, mesh=mesh, in_specs=P("data"), out_specs=P("data"))):
        compiled = jax.jit(function).lower(sharded).compile()
        assert not any(collective in compiled.as_text() for collective in ("all-reduce", "all-gather", "all-to-all"))
        same(jax.device_get(compiled(sharded)))

    leaves, structure = jax.tree.flatten(rows)
    flat = jax.jit(lambda leaves: jax.tree.leaves(step(structure.unflatten(leaves))))
    assert "custom_call" not in jax.export.export(flat, platforms=["cuda", "tpu"])(leaves).mlir_module()
