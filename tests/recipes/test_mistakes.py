"""The usual mistakes in a recipe of one's own get an error that names them."""

import dataclasses
from unittest import mock

import jax.numpy as jnp
import pytest

import glmjax
from glmjax import causal
from glmjax.causal.builder import build
from glmjax.core.recipe import RECIPES
from glmjax.recipe import BaseConfig, Recipe

ROWS = glmjax.Rows.from_lists([[11, 12, 13, 14]])


@pytest.fixture(autouse=True)
def restored_recipes():
    with mock.patch.dict(RECIPES):
        yield


def config_that_builds(change):
    class Config(causal.Config):
        pass

    class Mine(Recipe):
        name, config_type = "mine", Config

        def build(self, row, stream):
            batch = build(self.config, row)
            return dataclasses.replace(batch, **change(batch, stream))

    return Config(eod_id=9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda batch, _: {"tokens": batch.tokens * 1.0}, "must give tokens .* got float32"),
        (lambda batch, _: {"positions": jnp.arange(2)}, r"must give positions the shape \[3\]"),
        (lambda batch, _: {"lengths": batch.lengths[None]}, r"must give lengths the shape \[\]"),
        (lambda batch, _: {"mask": batch.mask.dense()}, "whose mask is a Mask"),
        (lambda _, stream: {"status": stream.bits("coin")}, "set random = True"),
    ],
)
def test_a_wrong_row_is_refused(change, message):
    with pytest.raises(TypeError, match=message):
        glmjax.collate(config_that_builds(change), ROWS)


def test_a_missing_reader_is_named():
    with pytest.raises(TypeError, match="Mine needs a method reader"):
        glmjax.Loader(glmjax.Corpus.from_lists([[1, 2]]), config_that_builds(None), 1)


def test_a_recipe_needs_a_config_that_is_a_dataclass():
    class Config(BaseConfig):
        size: int = 4

    with pytest.raises(TypeError, match="add @dataclasses"):
        type("Mine", (Recipe,), {"name": "mine", "config_type": Config})
    with pytest.raises(TypeError, match="as config_type"):
        type("Mine", (Recipe,), {"name": "mine"})
