"""`collate` with traced ratios gives the batches of the static configs, or flags or refuses the values."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

import glmjax
from glmjax import Status, denoise, glm, mlm
from glmjax.core.recipe import recipe_of
from glmjax.interop import to_numpy
from glmjax.study import fingerprint
from tests.glm.texts import IDS, KEY, STOP, random_rows

ROWS = random_rows(0, 32, 40)
SPANS = glm.Config(special_ids=IDS, seq_length=40, width=80, bert_ratio=0.4, average_block_length=2)
T5 = denoise.preset("t5", noise_density=0.5, mean_noise_span_length=2, seq_length=41, text_length=40, target_length=40)
MLM = mlm.Config(seq_length=40, mlm_probability=1 / 7)
traced = jax.jit(glmjax.collate)


def assert_same(batch, wanted):
    """Compare all but the extras, whose tables a config sizes."""
    arrays = (jax.tree.leaves(dataclasses.replace(each, extras={})) for each in (batch, wanted))
    for found, expected in zip(*arrays, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def assert_flagged(batch):
    assert batch.has(Status.BAD_RATIO).all() and batch.has(Status.NO_LOSS).all() and not batch.weights.any()


def test_glm_under_traced_ratios_and_shares():
    """The config has one objective, and the traced shares make it a mixture."""
    ratios = {"bert_ratio": 0.35, "average_block_length": 4.5, "bert_prob": 0.6, "gpt_min_ratio": 0.3}
    batch, static = traced(SPANS, ROWS, KEY, **ratios), glmjax.collate(SPANS.replace(**ratios), ROWS, KEY)
    assert_same(batch, static)
    assert set(batch.objective.tolist()) == {0, 2} and batch.weights.max() > 1
    np.testing.assert_equal(to_numpy(batch, "glm"), to_numpy(static, "glm"))
    np.testing.assert_equal(*(recipe_of(each.config).spans(each) for each in (batch, static)))

    alone = traced(SPANS, ROWS, KEY, **ratios | {"bert_prob": 1.0})
    assert not alone.objective.any() and np.unique(alone.weights).tolist() == [0, 1]
    assert to_numpy(alone, "glm")["mode"] == "bert" and to_numpy(alone, "glm")["loss_mask"].max() == 1
    for bad in ({"bert_ratio": 0.41}, {"bert_ratio": np.nan}, {"average_block_length": 1.9}, {"bert_prob": -0.1}):
        assert_flagged(traced(SPANS, ROWS, KEY, **ratios | bad))


def test_t5_under_traced_ratios():
    ratios = {"noise_density": 0.15, "mean_noise_span_length": 3.0}
    static = T5.replace(denoisers="t5")
    assert_same(batch := traced(T5, ROWS, KEY, **ratios), glmjax.collate(static, ROWS, KEY))
    assert batch.config.objectives == ("spans",) and "[sentinel 0]" in str(batch.show())
    for bad in ({"noise_density": 0.6}, {"noise_density": 0.5, "mean_noise_span_length": 1.0}):
        assert_flagged(traced(T5, ROWS, KEY, **ratios | bad))


def test_a_sweep_of_mlm_is_one_vmap():
    @jax.jit
    @functools.partial(jax.vmap, in_axes=(0, None))
    @functools.partial(jax.vmap, in_axes=(None, 0))
    def sweep(key, ratio):
        return glmjax.collate(MLM, ROWS, key, mlm_probability=ratio, random_replace_prob=ratio / 2)

    with jax.enable_x64(), jax.numpy_rank_promotion("raise"):
        batches = sweep(np.stack([KEY + 1, KEY]), np.array([0.3, 1 / 7, 0.5, np.inf]))
    cell = lambda column: jax.tree.map(lambda leaf: np.asarray(leaf)[1, column], batches)  # noqa: E731
    static = glmjax.collate(MLM.replace(mlm_probability=0.3, random_replace_prob=0.15), ROWS, KEY)
    assert fingerprint(cell(0)) == fingerprint(static)
    np.testing.assert_array_equal(cell(1).weights, glmjax.collate(MLM, ROWS, KEY).weights)
    assert_flagged(cell(2))  # 0.8 of the chosen tokens are masked, so 0.25 cannot be random
    assert_flagged(cell(3))


def test_traced_ratios_follow_the_sharding():
    mesh = jax.make_mesh((2,), ("data",), axis_types=(jax.sharding.AxisType.Explicit,), devices=jax.devices()[:2])
    batch = glmjax.collate(
        MLM, jax.device_put(ROWS, jax.NamedSharding(mesh, jax.P("data"))), KEY, mlm_probability=1 / 7
    )
    assert batch.tokens.sharding.spec[0] == "data" and fingerprint(batch) == fingerprint(glmjax.collate(MLM, ROWS, KEY))


@pytest.mark.parametrize(
    ("config", "ratios", "message"),
    [
        (SPANS, {"bert_ration": 0.1}, "Did you mean 'bert_ratio'"),
        (SPANS, {"seq_length": 8}, "cannot take seq_length .* traces bert_ratio"),
        (glm.preset("130B"), {"gpt_ratio": 0.5}, "gpt_ratio"),
        (SPANS, {"bert_ratio": 0.5}, "bert_ratio=0.5 does not fit .* 0 to 0.4.* largest ratios"),
        (SPANS, {"bert_ratio": float("nan")}, "bert_ratio=nan does not fit"),
        (SPANS, {"bert_ratio": [0.1, 0.2]}, "one number.*jax.vmap"),
        (SPANS, {"bert_ratio": "0.1"}, "must be a number"),
        (SPANS, {"bert_ratio": True}, "must be a number"),
        (SPANS, {"gap_sentence_prob": 0.5}, "total more than 1"),
        (SPANS, {"bert_prob": 0.5, "gap_sentence_prob": 0.5}, "no room .* gap_sentence_prob above 0"),
        (SPANS.replace(masked_lm=True), {"bert_prob": 0.5}, "left to gpt"),
        (SPANS.replace(bert_prob=0), {"bert_prob": 0.5}, "bert_prob above 0"),
        (SPANS.replace(bert_prob=0), {"bert_ratio": 0.1}, "no effect, since no row has span blanks"),
        (denoise.preset("t5"), {"noise_density": 0.1}, "568 tokens no longer fits .* text_length=511"),
        (denoise.preset("t5"), {"noise_density": 0.2}, "largest density"),
        (denoise.preset("prefix_lm"), {"noise_density": 0.6}, "above 0.5"),
        (denoise.preset("ul2"), {"shares": [1, 2]}, "one number or 7"),
        (denoise.preset("ul2"), {"shares": [0] * 7}, "no denoiser has a share"),
        (denoise.preset("ul2"), {"shares": {"t5": 1}}, "one for each of .*R spans"),
        (MLM, {"mask_replace_prob": 0.95}, "total more than 1"),
    ],
)
def test_known_values_are_refused(config, ratios, message):
    with pytest.raises((TypeError, ValueError), match=message):
        glmjax.collate(config, ROWS, KEY, **ratios)


SIZING = {"bert_ratio": 1 / 3, "gap_sentence_ratio": 0.3, "short_seq_prob": 0.5, "context_mask_ratio": 0.1}
EVERYTHING = glm.preset(
    "large_chinese", special_ids=IDS, sentence_ends=[STOP], seq_length=40, single_span_prob=0.1, **SIZING
)


EXACT = {"convert_element_type", "select_n", "min", "max", "reduce_max", "round", "eq", "ne", "lt", "le", "gt", "ge"}
EXACT |= {"slice", "squeeze", "broadcast_in_dim", "gather"}
EXACT |= {"sub", "mul", "add"}  # they take off a whole part, scale by a power of two, and total the shares for a flag


def float_steps(jaxpr):
    for step in jaxpr.eqns:
        inner = list(jaxprs_in_params(step.params))
        yield from (name for each in inner for name in float_steps(each))
        if not inner and any(each.aval.dtype.kind == "f" for each in step.invars):
            yield step.primitive.name


def second_token(config, row, stream):
    return glm.Blanks.from_arrays([1], [1])


@pytest.mark.parametrize(
    "config",
    [
        glm.with_objectives(EVERYTHING, {second_token: 0.2}),
        pytest.param(glm.preset("130B", seq_length=40, samples=2, short_seq_prob=0), marks=pytest.mark.slow),
        pytest.param(denoise.Config(denoisers=["ul2", "fim"], encoder_decoder=False), marks=pytest.mark.slow),
        MLM,
    ],
)
def test_traced_draws_suit_every_back_end(config):
    own = {name: np.array(config.own_value(name), np.float32) for name in config.traceable}
    program = traced.trace(config, ROWS, KEY, **own)
    assert {"mul"} <= set(float_steps(program.jaxpr.jaxpr)) <= EXACT
    assert "custom_call" not in program.lower(lowering_platforms=("cuda", "tpu")).as_text()


@pytest.mark.slow
@pytest.mark.parametrize("full_rows", [False, True])
def test_every_glm_option(full_rows):
    config = EVERYTHING.replace(full_rows=full_rows, width=None if full_rows else 80)
    own = {name: getattr(config, name) for name in config.traceable}
    assert fingerprint(traced(config, ROWS, KEY, **own)) == fingerprint(glmjax.collate(config, ROWS, KEY))
    if not full_rows:  # the draws of full rows depend on the size of their table
        others = {name: round(value * 0.7, 2) for name, value in own.items()} | {"average_block_length": 9.0}
        static = glmjax.collate(config.replace(**others), ROWS, KEY)
        assert fingerprint(traced(config, ROWS, KEY, **others)) == fingerprint(static)


@pytest.mark.slow
def test_every_denoising_option():
    def mixture(densities, mean, rates, shares):
        kinds = [
            denoise.Denoiser(noise_density=densities[0], mean_noise_span_length=mean, mode="R"),
            denoise.Denoiser(kind="prefix", noise_density=densities[1]),
            denoise.Denoiser(kind="fim", fim_rate=rates[0], fim_spm_rate=rates[1]),
        ]
        denoisers = [each.replace(share=share) for each, share in zip(kinds, shares, strict=True)]
        return denoise.Config(denoisers=denoisers, encoder_decoder=False, seq_length=64, text_length=40, eos_id=IDS.eos)

    config = mixture((0.5, 0.5), 2, (0.5, 0.5), (1, 1, 1))
    ratios = {"noise_density": [0.35, 0.25, 0.1], "mean_noise_span_length": 2.5, "fim_rate": 0.9, "fim_spm_rate": 0.2}
    static = glmjax.collate(mixture((0.35, 0.25), 2.5, (0.9, 0.2), (3, 1, 2)), ROWS, KEY)
    assert_same(traced(config, ROWS, KEY, **ratios, shares=[3, 1, 2]), static)
    alone = glmjax.collate(config, ROWS, KEY, **ratios, shares=dict(zip(config.objectives, (0, 1, 0), strict=True)))
    assert (alone.objective == 1).all() and np.unique(alone.weights).tolist() == [0, 1]


@pytest.mark.slow
def test_spans_overshoot_the_ratio_by_half_their_mean_length():
    """This is the rule in docs/glm.md, and its remedy for a study of span length."""
    length = 128
    config = glm.Config(special_ids=IDS, seq_length=length, average_block_length=1)
    rows = glmjax.Rows.from_lists([[IDS.ENC, *range(10, 9 + length)]] * 4096)

    def blanked(ratio, mean):
        return np.asarray(glm.sample(config, rows, KEY, bert_ratio=ratio, average_block_length=mean).spans.length).sum(
            1
        )

    for mean in (1, 3, 8):
        tokens, quota = blanked(0.15, mean), int(0.15 * length)
        assert tokens.min() == quota and tokens.mean() == pytest.approx(quota + mean / 2, abs=0.2)
        assert blanked(0.15 - (mean - 1) / (2 * length), mean).mean() == pytest.approx(0.15 * length, abs=0.5)
    assert round(tokens.mean() / length, 2) == 0.18


@pytest.mark.slow
def test_glm_130b_under_traced_ratios():
    config = glm.preset("130B", seq_length=40, samples=2, short_seq_prob=0, mask_ratio=0.4)
    ratios = {"mask_ratio": 0.2, "gpt_prob": 0.4, "min_gmask_ratio": 0.35, "single_span_prob": 0.3}
    static = glmjax.collate(config.replace(**ratios), ROWS, KEY)
    assert fingerprint(traced(config, ROWS, KEY, **ratios)) == fingerprint(static)


@pytest.mark.slow
@pytest.mark.pinned
@pytest.mark.parametrize(
    ("recipe", "name", "ratios", "fingerprint"),
    [
        (glm, "base", {"bert_ratio": 0.123, "average_block_length": 4.7}, "313a3f7a0346f614"),
        (denoise, "t5", {"noise_density": 0.15, "mean_noise_span_length": 4.7}, "a5ae20cfc35d3777"),
    ],
)
def test_traced_draws_are_pinned_for_every_back_end(recipe, name, ratios, fingerprint):
    config, corpus = recipe.preset(name, seq_length=64), glmjax.Corpus.from_lists([range(1000, 1900)])
    batch = glmjax.collate(config, *glmjax.Loader(corpus, config, 8, part="all")[0], **ratios)
    batch.check()
    assert glmjax.study.fingerprint(batch) == fingerprint
