"""Many seeds in one call, and the statistics read from batches."""

from operator import itemgetter

import jax
import numpy as np
import pytest

import glmjax
from glmjax import glm, study
from glmjax.core.recipe import recipe_of
from glmjax.study import surveys

CONFIG = glm.preset("base", seq_length=48, bert_prob=0.5)
SEEDS = (3, 2**40, 0)


@pytest.fixture(scope="module")
def loader():
    rng = np.random.default_rng(0)
    corpus = glmjax.Corpus.from_lists([rng.integers(1000, 2000, size) for size in rng.integers(5, 120, 50)])
    return glmjax.Loader(corpus, CONFIG, 8, seed=7)


@pytest.mark.parametrize("vary", ["seed", "blank_seed"])
def test_each_seed_gets_the_batch_of_its_own_run(loader, vary):
    batches = study.across_seeds(loader, SEEDS, 5, vary=vary)
    stacked = [study.fingerprint(jax.tree.map(itemgetter(n), jax.device_get(batches))) for n in range(len(SEEDS))]
    assert stacked == [study.fingerprint(glmjax.collate(CONFIG, *loader.replace(**{vary: s})[5])) for s in SEEDS]
    assert len(set(stacked)) == len(SEEDS)
    texts = [set(targets[0].tolist()) & set(range(1000, 2000)) for targets in batches.targets]
    assert (texts[0] == texts[1]) == (vary == "blank_seed")


def test_a_survey_counts_what_the_rows_hold(loader):
    """Part A tells the spans too: it has a MASK for each, in place of its tokens."""
    found = study.survey(loader, range(6), SEEDS)
    expected, tokens = np.zeros((2, 3, len(SEEDS))), 0
    for number, seed in enumerate(SEEDS):
        for step in range(6):
            rows, key = loader.replace(seed=seed)[step]
            batch = jax.device_get(glmjax.collate(CONFIG, rows, key))
            tokens += batch.lengths.sum()
            for row in range(8):
                part_a = batch.tokens[row, : batch.mask.stop[row, 0]]
                spans = (part_a == CONFIG.ids.MASK).sum()
                expected[batch.objective[row] // 2, :, number] += 1, spans, rows.lengths[row] - len(part_a) + spans
    assert list(found.objectives) == ["bert", "gpt"]
    for objective, totals in zip(found.objectives.values(), expected, strict=True):
        np.testing.assert_array_equal([objective.rows, objective.spans, objective.blanked], totals)
        np.testing.assert_array_equal(objective.mask_ratios.sum(1), objective.rows)
    np.testing.assert_allclose(found.mix["gpt"], expected[1, 0] / 48)
    assert found.padding == pytest.approx(1 - tokens / (144 * batch.tokens.shape[1]))
    assert [axes.get_ylabel() for axes in found.plot().axes] == ["", "rows, %", "spans, %"]


def test_seeds_taken_a_few_at_a_time_count_the_same(loader, monkeypatch):
    whole = study.survey(loader, range(2), SEEDS)
    monkeypatch.setattr(surveys, "_VALUES_AT_ONCE", 3 * sum(leaf.size for leaf in jax.tree.leaves(loader[0])))
    twice = study.survey(loader, range(2), SEEDS + SEEDS[::-1])
    for name, objective in whole.objectives.items():
        expected = np.concatenate([objective.span_lengths, objective.span_lengths[::-1]])
        np.testing.assert_array_equal(twice.objectives[name].span_lengths, expected)


@pytest.mark.parametrize("form", ["masked_lm", "encoder_decoder"])
def test_spans_are_read_from_the_other_layouts(loader, form):
    config, (rows, key) = CONFIG.replace(bert_prob=1, **{form: True}), loader[0]
    batch = jax.device_get(glmjax.collate(config, rows, key))
    spans = recipe_of(batch.config).spans(batch)
    counts, blanked = np.bincount(spans.rows, minlength=8), np.bincount(spans.rows, spans.lengths, 8)
    assert counts.max() > 1
    if config.masked_lm:
        masked = "".join(np.where(np.pad(batch.tokens, ((0, 0), (0, 1))).ravel() == config.ids.MASK, "x", " "))
        assert spans.lengths.tolist() == [len(run) for run in masked.split()]
    else:
        np.testing.assert_array_equal(counts, (batch.encoder_tokens == config.ids.MASK).sum(1))
        np.testing.assert_array_equal(blanked, rows.lengths - batch.encoder_lengths + counts)


def test_bad_arguments(loader):
    with pytest.raises(ValueError, match="at least one seed"):
        study.across_seeds(loader, 4)
    with pytest.raises(ValueError, match="unknown vary"):
        study.across_seeds(loader, SEEDS, vary="batch_size")
    with pytest.raises(TypeError, match="steps must be a range"):
        study.survey(loader, 10)
    with pytest.raises(TypeError, match=r"must be a glmjax\.Loader"):
        study.across_seeds(CONFIG, SEEDS)
