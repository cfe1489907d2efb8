"""What compiles anew and what does not, and that no option is ever read from another config."""

import copy
import dataclasses
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import glmjax
from glmjax import denoise, glm, mlm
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

    def model_options(self):
        return ("layers",)


class DroppingRecipe(Recipe[Dropping]):
    name, config_type, random = "dropping", Dropping, True

    def build(self, row, stream):
        BUILT.append(self.config.static.rate)
        index, zero = jnp.arange(len(row.tokens)), jnp.int32(0)
        weights = chance(stream.fork("row", row.index).bits("drop", index), self.config.rate).astype(jnp.float32)
        arrays = {"tokens": row.tokens, "targets": row.tokens, "weights": weights, "positions": index}
        mask = glmjax.Mask.of_row(len(index), row.lengths)
        return glmjax.Batch(**arrays, mask=mask, lengths=row.lengths, status=zero, objective=zero, config=self.config)


def test_configs_with_slots_stay_apart():
    @dataclasses.dataclass(frozen=True, kw_only=True, slots=True)
    class Slotted(BaseConfig):
        size: int = 1

    assert Slotted() == copy.copy(Slotted()) != Slotted(size=2)


def test_a_schedule_compiles_once():
    BUILT.clear()
    rates = (0, 0.25, np.float64(0.5), jnp.float32(0.75), 1)
    batches = [glmjax.collate(Dropping(rate=0.125), ROWS, KEY, rate=rate) for rate in rates]
    assert BUILT == [0.125] and [round(batch.weights.mean().item() * 4) for batch in batches] == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(batches[2].weights, glmjax.collate(Dropping(), ROWS, KEY).weights)
    assert repr(batches[0].config) == "Dropping()" and batches[0].config.as_dict() == {"layers": 2}
    with pytest.raises(ValueError, match="has no rate"):
        _ = batches[0].config.rate
    with pytest.raises(ValueError, match="traced unused has no effect"):
        glmjax.collate(Dropping(), ROWS, KEY, unused=0.1)


def test_options_of_the_loader_and_the_model_do_not_retrace_collate():
    BUILT.clear()
    configs = [Dropping(rate=0.3), Dropping(rate=0.3, split="3,1"), Dropping(rate=0.3, layers=4)]
    assert len(set(configs)) == 3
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
    for batch in (*results, stacked, pickle.loads(pickle.dumps(stacked)), copy.deepcopy(stacked)):
        for option in ("rate", "split"):
            with pytest.raises(ValueError, match=f"has no {option}, because one compiled program"):
                getattr(batch.config, option)
    assert model(glmjax.collate(Dropping(layers=4), ROWS, KEY)).config.layers == 4


LOADER = {"split": "3,1", "non_sentence_start": 0.5, "loader_scatter": 2, "multi_task_ratio": 0.1}


@pytest.mark.parametrize(
    ("config", "unbuilt", "ratios", "other"),
    [
        (
            glm.Config(),
            LOADER | {"sample_one_document": True, "max_position_embeddings": 600},
            {"bert_ratio": 0.1, "average_block_length": 4, "bert_prob": 0.5, "width": 640},
            {"block_mask_prob": 0.1},  # it adds an id
        ),
        (denoise.Config(), {"vocabulary": "other"}, {"denoisers": denoise.Denoiser(noise_density=0.3)}, {"pad_id": 2}),
        (
            mlm.Config(),
            {"vocabulary": "other", "max_position_embeddings": 600},
            {"mlm_probability": 0.4},
            {"pad_id": 2},
        ),
    ],
)
def test_each_recipe_withholds_the_right_options(config, unbuilt, ratios, other):
    assert config.replace(**unbuilt).for_build == config.for_build != config.replace(**ratios).for_build
    assert config.replace(**ratios).for_batch == config.for_batch != config.replace(**other).for_batch
    assert config.for_batch.id_bound == config.id_bound and pickle.loads(pickle.dumps(config)) == config
    assert config.for_step.replace(**ratios) == config.replace(**ratios).for_step


def test_options_of_the_loader_do_not_retrace_a_step_that_takes_the_config():
    traces = []

    @jax.jit
    def step(config):
        traces.append(config.rate)
        return glmjax.collate(config, ROWS, KEY)

    configs = [Dropping(), Dropping(split="3,1"), Dropping(rate=0.3)]
    batches = [step(config) for config in configs]
    assert traces == [0.5, 0.3] and batches[1].config.rate == 0.5 and not batches[1].config.has("split")
    assert jax.device_get(configs[1]) is configs[1]
    with pytest.raises(ValueError, match="has no split"):
        jax.jit(lambda config: len(config.split))(configs[0])
