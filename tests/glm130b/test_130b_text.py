"""GLM-130B's text rows. Each token of the input is its own index plus 1, so a batch shows where its text came from."""

import functools

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import glmjax
from glmjax import Rows, Status, glm
from glmjax.attention import find_leaks
from glmjax.glm.glm130b.config import GMASK, MASK
from glmjax.interop import to_numpy, to_torch
from glmjax.study import fingerprint

CONFIG = glm.preset("130B", seq_length=512, short_seq_prob=0.2, single_span_prob=0.1, gpt_prob=0.3, full_rows=True)
KEY, WHOLE = np.uint32([0, 7]), 900
LENGTHS = np.r_[np.full(WHOLE, 511), 0:20, 20:512:6][:1000]


def collate(config, lengths=LENGTHS, loss_mask=None):
    tokens = np.tile(np.arange(1, config.text_length + 1), (len(lengths), 1))
    loss_mask = None if loss_mask is None else loss_mask(tokens)
    return jax.device_get(glmjax.collate(config, Rows.from_array(tokens, lengths, loss_mask=loss_mask), KEY))


@pytest.fixture(scope="module")
def batch():
    return collate(CONFIG)


def filled_in(batch, row):
    """Put each span back in the blank at its position. Yield each sample's text and its blanked tokens."""
    config, lengths = batch.config, batch.extras["sample_lengths"][row]
    for stop, length, separator in zip(lengths.cumsum(), lengths, batch.extras["separators"][row], strict=True):
        own = slice(stop - length, stop)
        tokens, targets = batch.tokens[row, own], batch.targets[row, own]
        positions = np.atleast_2d(batch.positions[row])[0, own]
        if not length:
            continue
        assert (positions[:separator] == np.arange(separator)).all() and tokens[separator] == config.sop_id
        text, opens = [[token] for token in tokens[:separator].tolist()], np.flatnonzero(tokens == config.sop_id)
        blanked = []
        for first, end in zip(opens, [*opens[1:], length], strict=True):
            assert (tokens[first + 1 : end] == targets[first : end - 1]).all()
            if batch.objective[row] == MASK:
                assert text[positions[first]] == [config.mask_id] and targets[end - 1] == config.eop_id
                text[positions[first]] = span = targets[first : end - 1].tolist()
            else:
                assert text[-1] == [config.gmask_id]
                text[-1] = span = targets[first:end].tolist()
            assert span
            blanked += span
        yield [token for piece in text for token in piece], blanked


def check_lossless(batch, lengths):
    """Check that samples are whole stretches of their row. Return each row's samples."""
    rows = [list(filled_in(batch, row)) for row in range(len(batch))]
    for samples, length, taken in zip(rows, lengths, batch.extras["input_lengths"], strict=True):
        assert all(text == list(range(text[0], text[-1] + 1)) for text, _ in samples)
        joined = [token for text, _ in samples for token in text]
        assert joined == sorted(set(joined)) and len(joined) == taken and max(joined, default=0) <= length
    assert batch.positions.max() < batch.config.num_positions
    return rows


def test_rows_are_full_and_lose_nothing(batch):
    rows = check_lossless(batch, LENGTHS)
    assert batch.tokens.shape == batch.positions.shape == (len(LENGTHS), 512)
    assert (batch.lengths[:WHOLE] == 512).all() and not batch.has(Status.CUT).any()
    assert batch.status[WHOLE] == Status.FILLER and not batch.weights[WHOLE].any()
    assert not batch.status[:WHOLE].any()
    assert (batch.extras["input_lengths"] == LENGTHS)[batch.lengths < 500].all()

    masked = [samples for samples, kind in zip(rows[:WHOLE], batch.objective, strict=False) if kind == MASK]
    assert len(masked) / WHOLE == pytest.approx(0.7, abs=0.05)
    assert np.mean([len(samples) == 5 for samples in masked]) == pytest.approx(1 - 0.8**4, abs=0.06)
    quotas = np.array([len(blanked) - int(0.15 * len(text)) for samples in masked for text, blanked in samples[:4]])
    assert np.mean(quotas >= 0) == pytest.approx(0.9, abs=0.03) and quotas.max() < 14


def test_no_part_of_a_row_goes_unread_or_unblanked(batch):
    masked = batch[np.flatnonzero(batch.objective[:WHOLE] == MASK)]
    read = np.bincount(masked.targets.ravel())[1:512] / len(masked)
    blanked = np.bincount(masked.targets[masked.weights > 0])[1:512] / len(masked)
    assert read.min() > 0.6 and (blanked / read)[:448].reshape(7, 64).mean(1).min() > 0.12
    assert (blanked / read)[-32:].mean() == pytest.approx(0.15, abs=0.04)


def test_rows_weigh_equally(batch):
    assert batch.weights.sum(1, dtype=float)[LENGTHS > 0] == pytest.approx(512, rel=1e-5)


def test_the_mask_leaks_nothing(batch):
    some = batch[np.r_[0:4, WHOLE + 40]]
    allowed = some.mask.allows(np.arange(512))
    assert not find_leaks(lambda batch: np.einsum("bqk,bk->bq", allowed, np.sin(np.asarray(batch.tokens))), some)
    assert find_leaks(lambda batch: np.sin(np.asarray(batch.tokens)).cumsum(1), some)


def test_the_export_gives_each_samples_separator_and_length(batch):
    some = batch[np.r_[0:12, WHOLE : WHOLE + 50 : 7]]
    columns = to_numpy(some, "glm-130b")
    assert list(columns) == ["text", "target", "loss_mask", "position_id", "attention_mask", "task_type"]
    assert {column.dtype for column in columns.values()} == {np.dtype("int64")}
    assert (columns["loss_mask"] == (some.weights > 0)).all() and set(columns["task_type"][:, 0]) == {MASK, GMASK}
    for row, (separators, lengths) in enumerate(columns["attention_mask"]):
        starts = (lengths.cumsum() - lengths).repeat(lengths)
        stops = np.maximum(np.arange(1, 513), starts + separators.repeat(lengths))
        real = slice(some.lengths[row])
        assert (starts[real] == some.mask.start[row, real]).all() and (stops == some.mask.stop[row]).all()
    with pytest.raises(ValueError, match="cannot express"):
        to_numpy(some, "glm")


def test_the_export_refuses_another_recipe():
    with pytest.raises(ValueError, match="another recipe's batch"):
        to_numpy(glmjax.collate(glmjax.causal.Config(eod_id=9), Rows.from_lists([[1, 2, 3]])), "glm-130b")


@pytest.mark.pinned
def test_the_pinned_batch(batch):
    assert fingerprint(batch) == "c24db0124c91baf7"


@pytest.mark.slow
@pytest.mark.pinned
def test_the_pinned_batch_with_the_originals_cut():
    batch = collate(glm.preset("130B", full_rows=False), np.full(64, 2000))
    assert (batch.has(Status.CUT) == (batch.objective == MASK)).all()
    assert set(batch.lengths[batch.objective == GMASK]) == {2001}
    assert fingerprint(batch) == "053290c111aed8cb"


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"seq_length": 12, "gpt_prob": 0.5, "aggregate_gpt_sample": True, "min_gmask_ratio": 0},
        {"seq_length": 96, "samples": 1, "mask_ratio": 1, "short_seq_prob": 1, "gpt_prob": 0, "positions": "2d"},
        {"seq_length": 96, "samples": 16, "mask_ratio": 0, "average_block_length": 30, "short_seq_prob": 0},
        {"seq_length": 256, "gpt_prob": 1, "aggregate_gpt_sample": True, "positions": "2d"},
        {"seq_length": 4096, "mask_ratio": 0.75, "average_block_length": 0.01, "gpt_prob": 0},
    ],
)
def test_other_options_give_full_rows_too(options):
    config = glm.preset("130B", **options)
    lengths = np.r_[np.full(100, config.text_length), 1:12]
    batch = collate(config, lengths)
    check_lossless(batch, lengths)
    assert (batch.lengths[:100] == config.seq_length).all() and (batch.weights.sum(1) > 0).all()
    assert not (batch.status & ~Status.FEWER_SPANS).any()
    if "mask_ratio" in options:
        assert batch.has(Status.FEWER_SPANS)[batch.objective == MASK].mean() > 0.5
    elif not options:
        assert not batch.status[:100].any()


@pytest.mark.slow
def test_a_loss_mask_only_takes_weights_away(batch):
    masked = collate(CONFIG, loss_mask=lambda tokens: tokens % 3 > 0)
    assert (masked.tokens == batch.tokens).all() and (masked.targets == batch.targets).all()
    learnt = (batch.targets % 3 > 0) | (batch.targets == CONFIG.eop_id)
    assert ((masked.weights > 0) == ((batch.weights > 0) & learnt)).all()
    assert masked.weights.sum(1, dtype=float)[:WHOLE] == pytest.approx(512, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["full", "cut", "tasks"])
def test_a_batch_is_the_same_however_it_is_built(kind):
    config = CONFIG.replace(seq_length=256, full_rows=kind != "cut")
    rows = Rows.from_array(np.arange(8 * config.text_length).reshape(8, -1))
    if kind == "tasks":
        rows = glm.glm130b.TaskRows.from_lists([range(3 * n) for n in range(32)], [range(n) for n in range(32)], 4)
    step = functools.partial(glmjax.collate, config, key=KEY)
    wanted, stacked = step(rows), jax.tree.map(lambda leaf: leaf.reshape(2, 4, *leaf.shape[1:]), rows)
    with jax.enable_x64(), jax.numpy_rank_promotion("raise"):
        scanned = jax.device_get(jax.lax.scan(lambda _, part: (None, step(part)), None, stacked)[1])
    built = [jax.tree.map(np.concatenate, scanned)]
    mesh = jax.make_mesh((4,), ("data",), (AxisType.Explicit,))
    sharded = jax.device_put(rows, NamedSharding(mesh, PartitionSpec("data")))
    for function in (
        step,
        jax.shard_map(step, mesh=mesh, in_specs=PartitionSpec("data"), out_specs=PartitionSpec("data")),
    ):
        compiled = jax.jit(function).lower(sharded).compile()
        assert not any(collective in compiled.as_text() for collective in ("all-reduce", "all-gather", "all-to-all"))
        built.append(compiled(sharded))
    assert {fingerprint(batch) for batch in built} == {fingerprint(wanted)}

    leaves, structure = jax.tree.flatten(rows)
    flat = jax.jit(lambda leaves: jax.tree.leaves(step(structure.unflatten(leaves))))
    assert "custom_call" not in jax.export.export(flat, platforms=["cuda", "tpu"])(leaves).mlir_module()
    on_device, on_host = to_torch(wanted, "glm-130b", copy=False), to_numpy(wanted, "glm-130b")
    assert all(np.array_equal(on_device[name], column) for name, column in on_host.items())
