"""A row's result depends on its tokens, its index and the key, and on nothing else."""

import functools

import chex
import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import glmjax
from glmjax import Status, glm
from tests.glm.texts import IDS, KEY, LENGTH, MIXTURE, SPANS, STOP, digest, random_rows

ROWS = random_rows(0)
GROUPED = glm.Config(special_ids=IDS, seq_length=LENGTH, bert_prob=0, group_size=4)
COLLECTIVES = ("all-reduce", "all-gather", "all-to-all", "collective-permute")
PINNED = {
    "spans": (SPANS, "a56ef5aaa486a5d8"),
    "mixture": (MIXTURE, "f4a04093603cbad6"),
    "grouped": (GROUPED, "61546988b1e172a0"),
}
"""Released seeds are frozen: a change here is a break for the changelog. They hold on every back end."""


@functools.cache
def whole(config):
    return jax.device_get(glmjax.collate(config, ROWS, KEY))


@pytest.mark.parametrize("name", PINNED)
@pytest.mark.pinned
def test_fingerprints(name):
    config, pinned = PINNED[name]
    assert digest(whole(config)) == pinned


@pytest.mark.pinned
def test_rows_with_room_for_their_spans_and_with_real_sentences_are_those_of_the_first_release():
    others = {SPANS: [16, 24, 44, 50, 51, 53, 59, 60], MIXTURE: [19, 23, 35, 49, 51, 53, 61]}
    found = [digest(whole(config)[np.setdiff1d(np.arange(64), rows)]) for config, rows in others.items()]
    assert found == ["5c909d6fbfa8292d", "be85e20f82440baa"]


class Variants(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True, with_device=True, without_device=True)
    def test_eager_and_jitted_calls_agree(self):
        chex.assert_trees_all_equal(self.variant(collate_spans)(ROWS, KEY), whole(SPANS))


def collate_spans(rows, key):
    return glmjax.collate(SPANS, rows, key)


def test_scan_with_a_traced_first_row_compiles_once():
    @jax.jit
    @chex.assert_max_traces(1)
    def steps(tokens, lengths):
        def step(first_row, part):
            return first_row + 16, glmjax.collate(SPANS, glmjax.Rows.from_array(*part, first_row=first_row), KEY)

        return jax.lax.scan(step, 0, (tokens.reshape(4, 16, -1), lengths.reshape(4, 16)))[1]

    other = random_rows(1)
    steps(other.tokens, other.lengths)
    batches = jax.tree.map(np.concatenate, steps(ROWS.tokens, ROWS.lengths))
    chex.assert_trees_all_equal(batches, whole(SPANS))


@pytest.mark.slow
def test_batch_size_padding_x64_and_the_random_flags_change_nothing():
    narrow = np.flatnonzero(ROWS.lengths <= 70)[:8]
    rows = ROWS[narrow]
    junk = np.where(np.arange(70) < rows.lengths[:, None], rows.tokens[:, :70], np.resize([IDS.eos, STOP], 70))
    rows = glmjax.Rows(junk.astype(np.int32), rows.lengths, rows.index, rows.loss_mask[:, :70])
    with jax.enable_x64(True), jax.threefry_partitionable(False), jax.numpy_rank_promotion("raise"):
        batch = glmjax.collate(MIXTURE, rows, jax.random.key(7))
    chex.assert_trees_all_equal(batch, whole(MIXTURE)[narrow], strict=True)


def test_a_wider_batch_adds_only_padding():
    wide, width = glmjax.collate(SPANS.replace(width=256), ROWS, KEY), SPANS.room.tokens
    for name in ("tokens", "targets", "weights", "positions"):
        np.testing.assert_array_equal(getattr(wide, name)[..., :width], getattr(whole(SPANS), name))


def sharded(devices, kind):
    mesh = jax.make_mesh((devices,), ("rows",), axis_types=(kind,), devices=jax.devices("cpu")[:devices])
    return mesh, jax.device_put(ROWS, NamedSharding(mesh, PartitionSpec("rows")))


@pytest.mark.parametrize(
    ("config", "devices", "kind"),
    [
        (MIXTURE, 8, AxisType.Auto),
        (SPANS, 2, AxisType.Explicit),
        (GROUPED, 8, AxisType.Explicit),
        (GROUPED, 2, AxisType.Auto),
    ],
    ids=["mixture-8-auto", "spans-2-explicit", "grouped-8-explicit", "grouped-2-auto"],
)
def test_sharding_changes_nothing_and_needs_no_collective(config, devices, kind):
    _, rows = sharded(devices, kind)
    compiled = jax.jit(glmjax.collate).lower(config, rows, KEY).compile()
    batch = compiled(config, rows, KEY)
    assert not [name for name in COLLECTIVES if name in compiled.as_text()]
    assert batch.tokens.addressable_shards[0].data.shape[0] == len(ROWS) // devices
    chex.assert_trees_all_equal(jax.device_get(batch), whole(config))


@pytest.mark.slow
def test_shard_map():
    mesh, rows = sharded(8, AxisType.Auto)
    by_row = PartitionSpec("rows")
    step = jax.shard_map(collate_spans, mesh=mesh, in_specs=(by_row, PartitionSpec()), out_specs=by_row)
    chex.assert_trees_all_equal(jax.device_get(jax.jit(step)(rows, KEY)), whole(SPANS))


def test_vmap_over_keys():
    batches = jax.vmap(functools.partial(glmjax.collate, GROUPED, ROWS))(np.stack([KEY + 1, KEY]))
    first, second = (jax.tree.map(lambda leaf, seed=seed: leaf[seed], batches) for seed in range(2))
    assert digest(first) != digest(second) == digest(whole(GROUPED))


def test_split_groups_are_refused_or_flagged():
    with pytest.raises(ValueError, match=r"whole groups.*\[2, 3, 4, 5\]"):
        glmjax.collate(GROUPED, ROWS[2:6], KEY)
    with pytest.raises(ValueError, match="group_size=4 does not divide the 6 rows"):
        jax.jit(glmjax.collate)(GROUPED, ROWS[:6], KEY)
    batch = jax.jit(glmjax.collate)(GROUPED, ROWS[np.r_[2:6, 8:12]], KEY)
    assert batch.has(Status.SPLIT_GROUP).tolist() == [True] * 4 + [False] * 4 and not batch.weights[:4].any()
    chex.assert_trees_all_equal(batch[4:], whole(GROUPED)[8:12])


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_collator_lowers_for_accelerators_without_callbacks(platform):
    step = jax.jit(lambda *arrays: jax.tree.leaves(glmjax.collate(MIXTURE, glmjax.Rows(*arrays), KEY)))
    exported = jax.export.export(step, platforms=[platform])(*jax.tree.leaves(ROWS))
    assert exported.platforms == (platform,) and "custom_call" not in exported.mlir_module()
