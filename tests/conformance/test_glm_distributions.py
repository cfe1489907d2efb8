"""GLM's sampler against the original's histograms, at fixed seeds and the original's group size."""

import jax
import numpy as np
import pytest
from scipy import stats

import glmjax
from glmjax import Status, glm
from glmjax.core.draws import Stream
from glmjax.glm.sampler import crop_length
from tests.reference import vectors

DRAWS = 8000
FALSE_ALARM = 1e-3
"""The chance that a right sampler fails a case, over all the tests of that case."""


def two_sample(values, histogram):
    """Return the chi-square p-value of `values` against a histogram, with thin bins merged.

    One bin would pass any sample. So a constant must be matched exactly, and too few draws are refused.
    """
    keys, counts = np.unique(values, return_counts=True)
    mine = dict(zip(map(str, keys), counts, strict=True))
    if len(histogram) == 1:
        return float(mine.keys() == histogram.keys())
    names = sorted({*mine, *histogram}, key=lambda name: (len(name), name))
    table = np.array([[mine.get(name, 0), histogram.get(name, 0)] for name in names])
    least = 10 * table.sum() / table.sum(0).min()
    bins = [np.zeros(2, int)]
    for pair in table:
        if bins[-1].sum() >= least:
            bins.append(np.zeros(2, int))
        bins[-1] += pair
    if len(bins) > 1 and bins[-1].sum() < least:
        bins[-2:] = [bins[-2] + bins[-1]]
    assert len(bins) > 1, f"{mine} and {histogram} fill only one bin, which tests nothing"
    return stats.chi2_contingency(bins).pvalue


def test_one_bin_passes_nothing_but_the_same_constant():
    assert two_sample([3] * 500, {"3": 500}) == 1
    assert two_sample([3] * 499 + [4], {"3": 500}) == 0
    with pytest.raises(AssertionError, match="only one bin"):
        two_sample([3, 4, 4], {"3": 400, "4": 100})


def two_binomials(hits, trials, their_hits, their_trials):
    """Return Fisher's two-sided p-values, as twice the smaller tail."""
    law = stats.hypergeom(trials + their_trials, np.add(hits, their_hits), trials)
    return np.atleast_1d(2 * np.minimum(law.cdf(hits), law.sf(hits - 1)))


def observe(blanks, size):
    """Return what the vectors record of each draw of one row, and which tokens lie in a span."""
    spans, draw = blanks.spans, np.arange(len(blanks))
    count, masked = spans.counts[:, 0], spans.length.sum(1)
    order = np.zeros_like(spans.start) if spans.order is None else spans.order
    first = np.where(spans.length > 0, order, 2**30).argmin(1)
    suffix = np.zeros(len(blanks), bool) if blanks.suffix is None else blanks.suffix[:, 0]
    edges = np.zeros((len(blanks), size + 1), np.int8)
    np.add.at(edges, (draw[:, None], spans.start), 1)
    np.add.at(edges, (draw[:, None], spans.start + spans.length), -1)
    inside = edges.cumsum(1, np.int8)[:, :size] > 0
    seen = {
        "span_count": count,
        "masked_tokens": masked,
        "generation_length": masked,
        "output_length": size + 2 * count - suffix,
        "first_span_start": spans.start[draw, first],
        "first_span_length": spans.length[draw, first],
        "first_span_rank": first,
        "variant": np.where(suffix, "suffix", "infill"),
    }
    if blanks.position_offset is not None:
        seen["position_offset"] = blanks.position_offset[:, 0]
    if blanks.hidden_context is not None:
        lowest = blanks.hidden_context.argmax(1)
        seen["hidden_context_count"] = blanks.hidden_context.sum(1)
        seen["hidden_context_first"] = lowest - (np.maximum(spans.length - 1, 0) * (spans.start < lowest[:, None])).sum(
            1
        )
    return seen, inside


def row_tests(group, blanks, size, hidden):
    seen, inside = observe(blanks, size)
    for name, histogram in group["histograms"].items():
        yield name, [two_sample(seen[name], histogram)]
    if "masked_by_position" in group:
        yield (
            "masked_by_position",
            two_binomials(inside.sum(0), len(blanks), group["masked_by_position"], group["count"]),
        )
    if group.get("pooled_span_length"):  # empty for gpt, which has generation_length
        yield (
            "pooled_span_length",
            [two_sample(blanks.spans.length[blanks.spans.length > 0], group["pooled_span_length"])],
        )
    if "hidden_tokens" in group:
        yield "hidden_tokens", two_binomials(hidden, inside.sum(), group["hidden_tokens"], group["span_tokens"])


def batch_tests(case, config, leaders, key):
    mode = np.array(config.objectives)[leaders.objective]
    short = np.zeros(len(leaders), bool) if leaders.shortened is None else leaders.shortened
    seen = {"mode": mode, "shortened": short * 1}
    if short.any():
        groups = Stream(*key).fork("group", np.flatnonzero(short))
        seen["short_mode"], seen["short_target_length"] = mode[short], crop_length(config, groups)
        seen["short_crops_per_row"] = (leaders.segments.length[short] > 0).sum(1)
        seen["short_first_crop_length"] = leaders.segments.length[short, 0]
    for name, histogram in case["batch"].items():
        yield name, [two_sample(seen[name], histogram)]


def config_of(case):
    options = {name.replace("max_seq_length", "seq_length"): value for name, value in case["options"].items()}
    given = {"special_ids": glm.SpecialIds(**case["ids"]), "sentence_ends": case["sentence_end"]}
    if case["preset"]:
        published = glm.preset(case["preset"], **given)
        assert {name: getattr(published, name) for name in options} == options
    return glm.Config(**options, **given, group_size=len(case["rows"]))


def as_parameter(case):
    """The published mixtures take ten seconds each. Smaller cases cover each of their objectives."""
    slow = case["preset"] and case["options"].get("short_seq_prob")
    return pytest.param(case, id=case["id"], marks=[pytest.mark.slow] if slow else [])


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        metafunc.parametrize("case", [as_parameter(case) for case in vectors("glm/distributions")])


def test_distributions(case, monkeypatch):
    # The original blanks a sentence of any length, and two of these rows have one past our limit.
    monkeypatch.setattr("glmjax.glm.objectives.LONGEST_SENTENCE", 1024)
    config, size, key = config_of(case), len(case["rows"]), np.array([0, 2027], np.uint32)
    group = glmjax.Rows.from_lists([row["tokens"] for row in case["rows"]], config.seq_length)
    rows = glmjax.Rows.from_array(np.tile(group.tokens, (DRAWS, 1)), np.tile(group.lengths, DRAWS))
    blanks = jax.device_get(glm.sample(config, rows, key))
    hidden = np.zeros(len(rows), int)
    if config.block_mask_prob:
        hidden = np.asarray((glm.lay_out(config, rows, blanks).tokens == config.ids.dBLOCK).sum(1))
    tests = dict(batch_tests(case, config, blanks[::size], key))
    for wanted in case["groups"]:
        mine = blanks[wanted["row"] :: size]
        chosen = mine.objective == config.objectives.index(wanted["mode"])
        chosen &= True if mine.shortened is None else ~mine.shortened
        mine, shown = mine[chosen], hidden[wanted["row"] :: size][chosen]
        fewer = mine.status & Status.FEWER_SPANS != 0
        if mine.evenly is not None:  # where the original drops spans, ours are shared out anew
            fewer |= mine.evenly
        name = f"{wanted['mode']} row {wanted['row']}"
        tests[f"{name} dropped"] = two_binomials(
            fewer.sum(), len(mine), wanted["dropped"], wanted["dropped"] + wanted["count"]
        )
        for test, values in row_tests(wanted, mine[~fewer], group.lengths[wanted["row"]], shown[~fewer].sum()):
            tests[f"{name} {test}"] = values
    least = FALSE_ALARM / sum(map(len, tests.values()))
    assert not {name: min(values) for name, values in tests.items() if not min(values) > least}
