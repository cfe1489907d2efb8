"""What compiles anew and what does not, and that no option is ever read from another config."""

import copy
import dataclasses
import functools
import operator
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import glmjax
from glmjax import chatglm, cpm2, denoise, glm, mlm
from glmjax.recipe import BaseConfig, Recipe, chance

ROWS = glmjax.Rows.from_lists([range(10, 50)] * 4)
KEY = np.array([0, 7], np.uint32)
BUILT = []


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dropping(BaseConfig):
    rate: float = 0.5
    unused: float = 0.5
    split: str = "1,1"
    layers: int = 2

    @property
    def traceable(self):
        return {"rate": (0, 1), "unused": (0, 1)}

    def loader_options(self):
        return ("split",)

    def __post_init__(self):
        object.__setattr__(self, "depth", 2 * self.layers)

    @functools.cached_property
    def parts(self):
        return self.split.split(",")


class DroppingRecipe(Recipe[Dropping]):
    name, config_type, random = "dropping", Dropping, True

    def build(self, row, stream):
        BUILT.append(self.config.static.rate)
        index, zero = jnp.arange(len(row.tokens)), jnp.int32(0)
        weights = chance(stream.fork("row", row.index).bits("drop", index), self.config.rate).astype(jnp.float32)
        arrays = {"tokens": row.tokens, "targets": row.tokens, "weights": weights, "positions": index}
        mask = glmjax.Mask.of_row(len(index), row.lengths)
        return glmjax.Batch(**arrays, mask=mask, lengths=row.lengths, status=zero, objective=zero, config=self.config)


def test_a_config_keeps_its_own_methods():
    @dataclasses.dataclass(frozen=True, kw_only=True, slots=True)
    class Slotted(BaseConfig):
        size: int = 1
        split: str = "1,1"

        def loader_options(self):
            return ("split",)

    assert Slotted() == copy.copy(Slotted()) != Slotted(size=2) and repr(Slotted()).endswith("(size=1, split='1,1')")
    assert Slotted(split="2").for_step == Slotted().for_step != Slotted(size=2).for_step
    config = Dropping(layers=3)
    assert config.parts == ["1", "1"] and config.for_batch.depth == 6
    with pytest.raises(ValueError, match="has no split"):
        _ = config.for_step.parts
    for each in (config, config.for_step, config.for_batch):
        for twin in (pickle.loads(pickle.dumps(each)), copy.deepcopy(each)):
            assert twin == each == config == twin != Dropping() and hash(twin) == hash(each) and twin.depth == 6


def test_a_schedule_compiles_once():
    BUILT.clear()
    rates = (0, 0.25, np.float64(0.5), jnp.float32(0.75), 1)
    batches = [glmjax.collate(Dropping(rate=0.125), ROWS, KEY, rate=rate) for rate in rates]
    assert BUILT == [0.125] and [round(batch.weights.mean().item() * 4) for batch in batches] == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(batches[2].weights, glmjax.collate(Dropping(), ROWS, KEY).weights)
    assert repr(batches[0].config) == "Dropping(rate=?, unused=?, split=?, layers=2)"
    assert batches[0].config.as_dict() == {"layers": 2}
    with pytest.raises(ValueError, match="has no rate"):
        _ = batches[0].config.rate
    with pytest.raises(ValueError, match="traced unused has no effect"):
        glmjax.collate(Dropping(), ROWS, KEY, unused=0.1)


def test_options_of_the_loader_do_not_retrace_collate():
    BUILT.clear()
    configs = [Dropping(rate=0.3), Dropping(rate=0.3, split="3,1")]
    assert len(set(configs)) == 2
    for config in configs:
        assert jax.device_get(glmjax.collate(config, ROWS, KEY)).config is config
        assert glmjax.collate(config, ROWS, KEY, rate=0.1).config.layers == config.layers
    assert BUILT == [0.3, 0.3]


def test_batches_of_different_ratios_share_a_model():
    traces = []

    @jax.jit
    def model(batch):
        traces.append(batch.config.layers)
        return batch

    configs = [Dropping(), Dropping(rate=0.3, split="3,1")]
    batches = [glmjax.collate(config, ROWS, KEY) for config in configs]
    batches.append(glmjax.collate(configs[1], ROWS, KEY, rate=0.1))
    results = [model(batch) for batch in batches]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *batches[:2])
    assert traces == [2] and stacked.tokens.shape == (2, 4, 40) and batches[0].config is configs[0]
    assert stacked.config == results[0].config == configs[0] and stacked.config != Dropping(layers=4)
    for batch in (*results, stacked, pickle.loads(pickle.dumps(stacked)), copy.deepcopy(stacked)):
        for option in ("rate", "split"):
            with pytest.raises(ValueError, match=f"has no {option}, because one compiled program"):
                getattr(batch.config, option)
    assert model(glmjax.collate(Dropping(layers=4), ROWS, KEY)).config.layers == 4


LOADER = {"split": "3,1", "non_sentence_start": 0.5, "loader_scatter": 2, "multi_task_ratio": 0.1}


def structure(config):
    """Return what `jit` compares of a batch of this config."""
    return jax.tree.structure(dataclasses.replace(glmjax.collate(Dropping(), ROWS, KEY), config=config))


@pytest.mark.parametrize(
    ("config", "loader", "ratios", "other", "kept"),
    [
        (
            glm.Config(bert_prob=0.5),
            LOADER | {"sample_one_document": True},
            {"bert_ratio": 0.1, "average_block_length": 4, "width": 640},
            {"block_mask_prob": 0.1},  # it adds an id
            "room.tokens room.decoder shares objectives mixed vocab_size seq_length num_positions ids",
        ),
        (glm.preset("130B"), {"split": "3,1"}, {"mask_ratio": 0.1}, {"gpt_prob": 0.1}, "shares vocab_size seq_length"),
        (denoise.preset("ul2"), {}, {}, {"pad_id": 2}, "objectives shares row_length decoder_width denoisers"),
        (
            denoise.preset("fim"),
            {},
            {"denoisers": denoise.Denoiser(kind="fim", fim_rate=0.3)},
            {"loss_per": "token"},
            "vocab_size row_length decoder_width",
        ),
        (mlm.Config(), {"vocabulary": "other"}, {"mlm_probability": 0.4}, {"pad_id": 2}, "vocab_size special_ids"),
        (chatglm.preset("v2"), {"overlong": "drop", "keep_cue": False}, {}, {"loss_per": "example"}, "width"),
        (cpm2.preset("lcqmc"), {"ratio": 0.5, "num": 8}, {}, {"data_split": "dev"}, "layout phase"),
    ],
)
def test_each_recipe_withholds_the_right_options(config, loader, ratios, other, kept):
    assert jax.tree.structure(config.replace(**loader)) == jax.tree.structure(config)
    assert structure(config.replace(**loader | ratios)) == structure(config) != structure(config.replace(**other))
    assert config.for_step.replace(**ratios) == config.replace(**ratios).for_step
    read = operator.attrgetter(*kept.split())
    assert (
        read(config.for_batch) == read(config.for_step) == read(config)
        and config.for_batch == config.for_step == config
    )


def test_traced_denoisers_keep_names_of_their_own():
    config = denoise.preset("ul2")
    batch = jax.eval_shape(lambda density: glmjax.collate(config, ROWS, KEY, noise_density=density), 0.1)
    assert batch.config.objectives[:4] == ("R spans 0", "R spans 1", "S prefix", "X spans 3")
    assert batch.config.shares == dict(zip(batch.config.objectives, config.shares.values(), strict=True))
    assert structure(batch.config) != structure(config)


def test_options_of_the_loader_do_not_retrace_a_step_that_takes_the_config():
    traces = []

    @jax.jit
    def step(config):
        traces.append(config.rate)
        return glmjax.collate(config, ROWS, KEY)

    configs = [Dropping(), Dropping(split="3,1"), Dropping(rate=0.3)]
    batches = [step(config) for config in configs]
    assert traces == [0.5, 0.3] and batches[1].config.rate == 0.5 and batches[1].config == configs[1]
    assert jax.device_get(configs[1]) is configs[1]
    with pytest.raises(ValueError, match="has no split"):
        jax.jit(lambda config: len(config.split))(configs[0])
