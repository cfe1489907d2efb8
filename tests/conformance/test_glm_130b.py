"""GLM-130B's rows against outputs recorded from THUDM/LargeScale.

The original pads each slot, whereas a batch has all its padding on the right. So each sample of the export is compared
with the recorded slot, and what the slot holds past the sample must be padding.
"""

import collections

import jax
import numpy as np
import pytest
from scipy import stats

import glmjax
from glmjax import Rows, Status
from glmjax.core.mapping import map_rows
from glmjax.device.arithmetic import fork
from glmjax.device.blanks import Segments, Spans
from glmjax.glm import glm130b
from glmjax.glm.glm130b.config import GMASK, MASK, TASK
from glmjax.glm.glm130b.layout import lay_out_row
from glmjax.glm.glm130b.sampler import Samples, sample_row
from glmjax.interop import to_numpy
from tests.reference import vectors

RISK = 1e-4
"""The chance that a right sampler fails one record of distributions."""


def grouped(records, key):
    groups = collections.defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return groups.items()


def ids_of(record):
    return tuple((f"{name.lower()}_id", id_) for name, id_ in record["ids"].items())


def padded(lists, width):
    return np.array([[*values, *[0] * (width - len(values))] for values in lists], np.int32)


def compare(record, batch, objective):
    """Check a batch of one row, and its export, against a record."""
    expected, name = record["expected"], record["id"]
    columns = {key: column[0] for key, column in to_numpy(batch, "glm-130b").items()}
    count, lengths = len(expected["separators"]), batch.extras["sample_lengths"][0]
    slot = record["options"]["seq_length"] // count
    assert columns["task_type"].tolist() == [objective], name
    assert columns["attention_mask"][0, :count].tolist() == np.minimum(expected["separators"], slot).tolist(), name
    real, length = (np.arange(slot) < lengths[:count, None]).ravel(), int(batch.lengths[0])
    for key in ("text", "target", "loss_mask", "position_id"):
        assert columns[key][..., :length].tolist() == np.array(expected[key])[..., real].tolist(), (name, key)
        assert not columns[key][..., length:].any(), (name, key)
    assert not any(np.array(expected[key])[~real].any() for key in ("text", "target", "loss_mask")), name
    if "dense_mask" in expected:
        visible = np.array([list(query) for query in expected["dense_mask"]]) == "1"
        allowed = batch.mask.allows(np.arange(batch.mask.keys))[0]
        assert (allowed[:length, :length] == visible[real][:, real]).all(), name
        assert not allowed[:length, length:].any() and not visible[real][:, ~real].any(), name


def recorded_draws(record):
    """Return the length and the spans, in Part B's order, of each sample."""
    if record["kind"] == "mask":
        return [(draw["length"], draw["spans"]) for draw in record["draws"]]
    length = len(record["tokens"]) // len(record["generation_lengths"])
    return [(length, [(length - suffix, length)]) for suffix in record["generation_lengths"]]


def as_samples(record, samples, capacity):
    draws = recorded_draws(record)
    starts = np.arange(len(draws)) * (len(record["tokens"]) // len(draws))
    spans = sorted(
        (first + start, stop - start, order)
        for first, (_, own) in zip(starts, draws, strict=True)
        for order, (start, stop) in enumerate(own)
    )
    start, length, order = padded(zip(*spans, strict=True), capacity)
    rooms = [record["options"]["seq_length"] // len(draws)] * len(draws)
    columns = starts, [size for size, _ in draws], [len(own) for _, own in draws], rooms
    starts, sizes, counts, rooms = padded(columns, samples)
    objective = np.int32(MASK if record["kind"] == "mask" else GMASK)
    return Samples(Segments(starts, sizes), Spans(start, length, counts, order), rooms, objective, np.int32(0))


def lay_out(config, row, stream, samples):
    return lay_out_row(config, row, row.lengths, samples)


@pytest.mark.parametrize("full_rows", [False, True])
def test_layout(full_rows):
    """Records share a config that is wide enough for all, since each sample brings its own room."""
    records = [record for record in vectors("glm-130b/layout") if record.get("fault") != 5]
    records = [record for record in records if not (full_rows and any(record["lost"]))]
    for (positions, ids), group in grouped(records, lambda record: (record["options"]["positions"], ids_of(record))):
        count = max(len(recorded_draws(record)) for record in group)
        width = -(-max(record["options"]["seq_length"] for record in group) // count) * count
        options = {"samples": count, "positions": positions, "full_rows": full_rows, "short_seq_prob": 0}
        config = glm130b.Config(seq_length=width, **options, **dict(ids))
        capacity = max(sum(len(spans) for _, spans in recorded_draws(record)) for record in group)
        samples = jax.tree.map(lambda *rows: np.stack(rows), *(as_samples(each, count, capacity) for each in group))
        rows = Rows.from_lists([record["tokens"] for record in group])
        batch = jax.device_get(map_rows(lay_out, config, rows, None, samples))
        for number, record in enumerate(group):
            compare(record, batch[number], MASK if record["kind"] == "mask" else GMASK)
            assert batch.status[number] & ~Status.NO_LOSS == Status.CUT * any(record["lost"]), record["id"]


def test_multitask():
    def key(record):
        options = record["options"]
        return options["seq_length"] // options["samples"], options["positions"], ids_of(record)

    for (slot, positions, ids), group in grouped(vectors("glm-130b/multitask"), key):
        count = max(record["options"]["samples"] for record in group)
        config = glm130b.Config(seq_length=slot * count, samples=count, positions=positions, **dict(ids))
        pairs = [pair for record in group for pair in record["pairs"]]
        loaded = glm130b.load_tasks(glmjax.Pairs.from_lists(*([p[side] for p in pairs] for side in pairs[0])), config)
        numbers = iter(range(1, len(pairs) + 1))
        members = padded([[next(numbers) for _ in record["pairs"]] for record in group], count) - 1
        batch = jax.device_get(glmjax.collate(config, glm130b.TaskRows.take(loaded.pairs, members), jax.random.key(0)))
        for number, record in enumerate(group):
            if record.get("fault") == 7:  # a cut answer goes on with its next token
                for first, pair, separator in zip(
                    range(0, slot * count, slot), record["pairs"], record["expected"]["separators"], strict=False
                ):
                    if len(pair["target"]) >= slot - separator:
                        record["expected"]["target"][first + slot - 1] = pair["target"][slot - separator - 1]
            compare(record, batch[number], TASK)
            cut = any(len(pair["text"]) + len(pair["target"]) + 2 > slot for pair in record["pairs"])
            assert batch.status[number] == Status.CUT * cut, record["id"]


def draw(config, row, stream):
    samples = sample_row(config, fork(stream, "row", row.index), row.lengths)
    return samples, lay_out_row(config, row, row.lengths, samples).extras


def observations(config, count):
    """Draw rows, and return the values of each histogram and how often each token of a whole sample is blanked."""
    size, found = config.text_length // config.samples, collections.defaultdict(list)
    edges, rows = np.zeros(size + 1, int), Rows.from_array(np.ones((1000, config.text_length), np.int32))
    for seed in range(-(-count // len(rows))):
        samples, extras = jax.device_get(map_rows(draw, config, rows, np.uint32([0, seed])))
        spans, generates = samples.spans, samples.objective == GMASK
        found["mode"] += np.where(generates, "gmask", "mask").tolist()
        found["generation_length"] += spans.length[generates][spans.length[generates] > 0].tolist()
        for row in np.flatnonzero(~generates):
            stops = spans.counts[row].cumsum()
            for sample, length in enumerate(samples.segments.length[row].tolist()):
                own = row, slice(stops[sample] - spans.counts[row, sample], stops[sample])
                starts, lengths = spans.start[own] - samples.segments.start[row, sample], spans.length[own]
                first, values = spans.order[own].argmin(), {"short_span_count": len(lengths)}
                if length == size:
                    edges[starts] += 1
                    edges[starts + lengths] -= 1
                    values = {
                        "span_count": len(lengths),
                        "masked_tokens": lengths.sum(),
                        "uncut_length": size + 2 * len(lengths),
                        "loss_tokens": extras["sample_lengths"][row, sample] - extras["separators"][row, sample],
                        "first_span_start": starts[first],
                        "first_span_length": lengths[first],
                        "first_span_rank": first,
                    }
                    found["pooled_span_length"] += lengths.tolist()
                for name, value in (values | {"sample_length": length}).items():
                    found[name].append(int(value))
    return found, edges.cumsum()[:-1]


def chance_of_difference(values, histogram):
    """Return the p-value of a two-sample chi-square test, after merging neighbouring thin bins."""
    ours = collections.Counter(map(str, values))
    bins = sorted({*ours, *histogram}, key=lambda name: (len(name), name))
    table = np.array([[ours[name], histogram.get(name, 0)] for name in bins]).reshape(-1, 2)
    least, merged = max(50, table.sum() // 50), [np.zeros(2)]
    for counts in table:
        merged = [*merged, counts] if merged[-1].sum() >= least else [*merged[:-1], merged[-1] + counts]
    if len(merged) > 1 and merged[-1].sum() < 50:
        merged = [*merged[:-2], merged[-2] + merged[-1]]
    return stats.chi2_contingency(merged).pvalue if len(merged) > 1 else float(bool(values) == bool(histogram))


@pytest.mark.parametrize("share", [0.2, pytest.param(2, marks=pytest.mark.slow)])
def test_distributions(share):
    for record in vectors("glm-130b/distributions"):
        config, whole = glm130b.Config(full_rows=False, **record["options"]), record["whole_samples"]
        found, blanked = observations(config, int(share * record["draws"]))
        histograms = record["histograms"] | whole["histograms"]
        chances = {name: chance_of_difference(found[name], histogram) for name, histogram in histograms.items()}
        count, recorded = len(found["span_count"]), np.array(whole["masked_by_position"])
        pooled = (blanked + recorded) / (count + whole["count"])
        error = np.sqrt(pooled * (1 - pooled) * (1 / count + 1 / whole["count"]))
        by_token = 2 * stats.norm.sf(abs(blanked / count - recorded / whole["count"]) / error)
        chances["masked_by_position"] = by_token.min() * len(by_token)
        assert {name: chance for name, chance in chances.items() if chance < RISK / len(chances)} == {}, record["id"]
