"""Cached decoding equals teacher forcing, for each recipe that makes prompts, under jit and sharding."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding

import glmjax
from examples import tiny_glm
from glmjax import Pairs, Rows, chat, chatglm, generate, glm
from glmjax.generate import Decoding

IDS = glm.SpecialIds.after(40)
MASK, EOP, EOS = IDS.MASK, IDS.eop, IDS.eos
WIDTH, STEPS, VOCAB = 16, 4, 48
CONFIG = generate.preset(special_ids=IDS, task_mask=True, seq_length=WIDTH, out_seq_length=STEPS, max_blanks=2)


@functools.cache
def weights():
    """Large weights, so that a wrong key or position moves the logits far."""
    return jax.jit(lambda: jax.tree.map(lambda w: 20 * w, tiny_glm.init(jax.random.key(0), VOCAB, 32, 8, 2)))()


@jax.jit
def forced_logits(params, batch, script):
    """Decode with a cache while the `script` [B, steps] says what is sampled. Return every step's logits."""
    state = Decoding.start(batch)
    cache = tiny_glm.cached_logits(params, tiny_glm.empty_cache(params, len(batch), state.slots), state.prompt)[1]

    def step(carry):
        state, cache, found = carry
        logits, cache = tiny_glm.cached_logits(params, cache, state.next)
        return state.advance(script[:, state.step]), cache, found.at[:, state.step].set(logits[:, 0])

    found = jnp.zeros((*script.shape, VOCAB))
    state, _, found = jax.lax.while_loop(lambda carry: ~carry[0].done.all(), step, (state, cache, found))
    return state, found


def assert_as_teacher_forcing(prompts, whole):
    """Sample what the training rows `whole` score, and compare the logits that predict it. Return the last state."""
    whole_logits, whole = np.asarray(jax.jit(tiny_glm.logits)(weights(), whole)), jax.device_get(whole)
    script = Rows.from_lists([row[scored > 0] for row, scored in zip(whole.targets, whole.weights, strict=True)], WIDTH)
    state, found = forced_logits(weights(), prompts, script.tokens)
    for row, length in enumerate(script.lengths):
        assert length > 0
        np.testing.assert_allclose(
            np.asarray(found)[row, :length], whole_logits[row][whole.weights[row] > 0], atol=2e-3
        )
    return state


def test_glm_decodes_as_it_was_trained():
    trained = glm.Config(special_ids=IDS, seq_length=WIDTH)
    texts = [[IDS.ENC, 1, 2, 3, 4, 5, 6, 7, 8, 9, EOS], [IDS.ENC, 11, 12, EOS], [IDS.ENC, 21, 22, 23, 24, EOS]]
    blanks = glm.Blanks.from_lists([[(2, 5), (7, 9)], [(1, 2)], [(1, 2), (4, 5)]])
    prompts = Pairs.from_lists([[1, MASK, 5, 6, MASK, 9], [MASK, 12], [MASK, 22, 23, MASK], [1]], length=WIDTH)
    whole = glm.lay_out(trained, Rows.from_lists(texts), blanks)
    state = assert_as_teacher_forcing(jax.device_get(glmjax.collate(CONFIG, prompts))[:3], whole)
    assert generate.fills(state) == [[[2, 3, 4], [7, 8]], [[11]], [[21], [24]]]
    assert generate.filled(state) == [text[1:-1] for text in texts] and not state.cut.any()


@pytest.mark.slow
def test_glm_130b_decodes_as_it_was_trained():
    ids = {"mask_id": MASK, "gmask_id": IDS.gMASK, "sop_id": IDS.sop, "eop_id": EOP, "eod_id": EOS}
    lengths = {"seq_length": WIDTH, "length_per_sample": 10, "samples": 1, "full_rows": False}
    trained = glm.preset("130B", **ids, **lengths, gpt_prob=0.5, single_span_prob=1, short_seq_prob=0)
    whole = jax.device_get(glmjax.collate(trained, Rows.from_lists([[*range(1, 10), EOS]] * 16), jax.random.key(0)))
    inner = ((whole.targets < 9) | (whole.targets == EOP) | (whole.weights == 0)).all(1)  # only those prompts get eos
    whole = whole[np.flatnonzero(inner | (whole.objective == 1))]
    assert set(whole.objective.tolist()) == {0, 1}
    parts_a = [row[:end].tolist() for row, end in zip(whole.tokens, whole.extras["separators"][:, 0], strict=True)]
    rows = Pairs.from_lists([[id_ for id_ in part if id_ != EOS] for part in parts_a])
    config = generate.preset(like=trained, seq_length=WIDTH, out_seq_length=12, max_blanks=1)
    assert_as_teacher_forcing(glmjax.collate(config, rows), whole)


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_chatglm_decodes_as_it_was_trained(version):
    ids = {"pad_id": 0, "gmask_id": IDS.gMASK, "sop_id": IDS.sop, "eos_id": EOP}
    config = chatglm.Config(version=version, **ids, max_source_length=8, max_target_length=8)
    rows = Pairs.from_lists([[1, 2, 3, 4], [5]], [[6], [7, 8, 9]], length=8)
    state = assert_as_teacher_forcing(glmjax.collate(config.replace(phase="eval"), rows), glmjax.collate(config, rows))
    assert generate.fills(state) == [[[6]], [[7, 8, 9]]]
    assert generate.filled(state) == [[1, 2, 3, 4, 6], [5, 7, 8, 9]]


@pytest.mark.slow
def test_a_chat_prompt_goes_on_causally():
    config = chat.preset("sft", tokenizer=glmjax.load_tokenizer(), seq_length=WIDTH, phase="eval")
    talks = [{"messages": [{"role": "user", "content": text}]} for text in ("a", "abc")]
    batch = glmjax.collate(config, chat.load(talks, config).take(np.arange(2)))
    with pytest.raises(TypeError, match="pass max_steps= and end_ids="):
        Decoding.start(batch, max_steps=4)
    state, first = Decoding.start(batch, max_steps=4, end_ids=[8]), batch.lengths[0].item() - 1
    state = generate.decode(lambda cache, feed: (jax.nn.one_hot(feed.positions, VOCAB), cache), None, state)
    assert first == 4 and generate.fills(state) == [[[4, 5, 6, 7]], [[6, 7]]]


def echo(cache, feed):
    """A model that writes its block position, and ends after as many tokens as its position says."""
    position, block = feed.positions[:, 0], feed.positions[:, 1]
    return 9.0 * jax.nn.one_hot(jnp.where(block > position, EOP, block), VOCAB), cache


PROMPTS = Pairs.from_lists([[MASK, 11, MASK], [11, 12, 13, 14, MASK, MASK], [11], []], length=WIDTH).replace(
    filler=np.arange(4) == 3
)
FILLED = [[1, 11, 1, 2, 3], [11, 12, 13, 14, 1, 2, 3, 4, 1, 2, 3, 4], [11, 1, 2], []]


@pytest.mark.parametrize("axes", [pytest.param(AxisType.Auto, marks=pytest.mark.slow), AxisType.Explicit])
def test_rows_finish_each_in_its_own_time_on_any_mesh(axes):
    mesh = jax.make_mesh((4,), ("data",), axis_types=(axes,))
    with jax.set_mesh(mesh):
        run = jax.jit(lambda rows: generate.decode(echo, None, Decoding.start(glmjax.collate(CONFIG, rows))))
        state = run(jax.device_put(PROMPTS, NamedSharding(mesh, jax.P("data"))))
    assert state.sampled.sharding.spec[0] == "data"
    assert generate.filled(state) == FILLED and generate.fills(state)[3] == []
    assert state.cut.tolist() == [False, True, False, False]


@pytest.mark.slow
def test_sampling_keeps_to_the_likeliest_ids():
    chances = np.log(np.array([0.4, 0.3, 0.2, 0.1], np.float32))
    state = Decoding.start(glmjax.collate(CONFIG, PROMPTS), max_steps=100)

    def shares(**options):
        model = lambda cache, feed: (jnp.broadcast_to(chances, (*feed.tokens.shape, 4)), cache)  # noqa: E731
        ids = [i for row in generate.fills(generate.decode(model, None, state, **options)) for f in row for i in f]
        return np.bincount(ids, minlength=4) / len(ids)

    np.testing.assert_allclose(shares(key=jax.random.key(0), top_k=3, top_p=0.75), [4 / 7, 3 / 7, 0, 0], atol=0.06)
    np.testing.assert_allclose(shares(key=jax.random.key(0), temperature=0.5), np.array([16, 9, 4, 1]) / 30, atol=0.06)
    with pytest.raises(ValueError, match="pass a key"):
        shares(top_k=2)
    with pytest.raises(ValueError, match="omit it and the key"):
        shares(key=jax.random.key(0), temperature=0)
    chances = np.array([0, 1, 1, 1], np.float32)  # ties are common in bfloat16
    assert shares(key=jax.random.key(0), top_k=1).tolist() == [0, 1, 0, 0]


def test_misuse_is_named():
    batch = glmjax.collate(CONFIG, PROMPTS)
    with pytest.raises(TypeError, match=r"batch of prompts.*phase='eval'.*seq2seq, data_split='dev'"):
        Decoding.start(glmjax.collate(CONFIG.replace(phase="train"), PROMPTS))
    with pytest.raises(TypeError, match=r"not a stack of shape \[1, 4, 16\]"):
        Decoding.start(jax.tree.map(lambda leaf: np.asarray(leaf)[None], batch))
    with pytest.raises(TypeError, match="one id for each of the 4 rows"):
        Decoding.start(batch).advance(np.zeros((4, 1), np.int32))
    with pytest.raises(TypeError, match="outside jit"):
        jax.eval_shape(lambda batch: generate.fills(Decoding.start(batch)), batch)
    with pytest.raises(ValueError, match="built-in"):
        generate.fills(Decoding.start(batch), glmjax.load_tokenizer())
    long = PROMPTS.replace(prompt_lengths=np.array([3, WIDTH, 1, 0], np.int32))
    with pytest.raises(ValueError, match="row 1 has status BAD_LENGTH"):
        generate.filled(Decoding.start(glmjax.collate(CONFIG, long)))
