"""`Blanks.from_arrays`, and objectives of one's own beside GLM's."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import Status, glm, study
from glmjax.interop import to_numpy
from glmjax.recipe import below
from tests.glm.texts import IDS, KEY, STOP, random_rows, segments_of

SMALL = glm.Config(special_ids=IDS, seq_length=8, width=14)
ROW = glmjax.Rows.from_lists([[IDS.ENC, 11, 12, 13, 14, 15, 16, IDS.eos]])


@jax.jit
def laid_out(starts, lengths, kind):
    return glm.lay_out(SMALL, ROW, glm.Blanks.from_arrays(starts, lengths, kind))


def lay_out(spans, kind=0):
    return laid_out(*np.array([spans], np.int32).transpose(2, 0, 1), np.int32(kind))


@given(st.lists(st.tuples(st.integers(-1, 8), st.sampled_from([0, 0, 1, 2, 3, -1, 2**31 - 1])), min_size=3, max_size=3))
def test_arrays_give_what_lists_give_or_a_flag(spans):
    pairs = [(start, start + length) for start, length in spans if length]
    edges = [edge for pair in sorted(pairs) for edge in pair]
    batch = lay_out(spans)
    if [0, *edges, 8] == sorted([0, *edges, 8]):
        wanted = glm.lay_out(SMALL, ROW, glm.Blanks.from_lists([pairs], capacity=3))
        assert study.fingerprint(batch) == study.fingerprint(wanted)
    else:
        assert batch.has(Status.BAD_LENGTH).all() and not batch.weights.any()


def test_part_b_keeps_the_order_and_a_suffix_has_no_eop():
    assert lay_out([(5, 2), (9, 0), (2, 1)]).tokens[0, 7:12].tolist() == [IDS.sop, 15, 16, IDS.sop, 12]
    suffix = lay_out([(0, 0), (6, 2), (0, 0)], kind=3)
    assert suffix.targets[suffix.weights > 0].tolist() == [16, IDS.eos] and suffix.objective.tolist() == [2]
    assert all(lay_out([(0, 0), (5, 2), (0, 0)], kind).has(Status.BAD_LENGTH).all() for kind in (3, 4, -1))


def windows(config, row, stream):
    """Blank two tokens in every eight."""
    window = jnp.arange(config.seq_length // 8)
    starts = 8 * window + 1 + below(stream.bits("start", window), 5)
    return glm.Blanks.from_arrays(starts, jnp.clip(row.lengths - starts, 0, 2), "sentence")


def overlapping(config, row, stream):
    return glm.Blanks.from_arrays([1, 2], [2, 2])


def test_refusals():
    for objectives, message in (({windows: 0.6, overlapping: 0.6}, "total 1 at most"), ({"windows": 1}, "a function")):
        with pytest.raises((TypeError, ValueError), match=message):
            glm.with_objectives(SMALL, objectives)
    with pytest.raises(ValueError, match="cannot keep documents apart"):
        glm.with_objectives(glm.Config(isolate_documents=True), {windows: 1})
    with pytest.raises(TypeError, match="must return Blanks"):
        glmjax.collate(glm.with_objectives(SMALL, {lambda *_: [1, 2]: 1}), ROW, KEY)
    for arguments, message in ((([1], [1, 2]), "one shape"), (([1.5], [1]), "integers"), (([2**32], [1]), "between")):
        with pytest.raises((TypeError, ValueError), match=message):
            glm.Blanks.from_arrays(*arguments)


def test_an_objective_joins_glms_and_a_mixture_of_corpora():
    base = glm.Config(special_ids=IDS, seq_length=32, bert_prob=0, task_mask=True)
    config = glm.with_objectives(base, {windows: 0.25})
    assert config.shares == {"bert": 0, "sentence": 0, "gpt": 0.75, "windows": 0.25} and config.mixed
    corpora = [glmjax.Corpus.from_lists([range(first, first + 400)]) for first in (10, 500)]
    loader = glmjax.Loader(glmjax.Mixture(corpora, [1, 1]), config, batch_size=512)
    assert loader.resume(json.loads(json.dumps(loader.state(3)))) == 3
    with pytest.raises(ValueError, match="own_shares"):
        loader.replace(config=glm.with_objectives(base, {windows: 0.5})).resume(loader.state(3))

    rows, key = loader[0]
    batch = jax.device_get(glmjax.collate(config, rows, key))
    own = batch.objective == config.objectives.index("windows")
    assert 0.2 < own.mean() < 0.3 and not batch.status.any() and set(batch.source[own]) == {0, 1}
    np.testing.assert_allclose(batch.weights.sum(1), rows.lengths, rtol=1e-5)
    assert ((batch.tokens == IDS.sMASK).sum(1) == 4 * own).all() and ((batch.tokens == IDS.gMASK).sum(1) == ~own).all()
    assert [to_numpy(each, "glm")["mode"] for each in (batch, batch[own])] == ["mixed", "windows"]


@pytest.mark.slow
@pytest.mark.parametrize("full_rows", [False, True])
def test_own_rows_beside_shortened_ones_under_traced_shares(full_rows):
    base = glm.Config(special_ids=IDS, sentence_ends=[STOP], seq_length=40, short_seq_prob=0.5, full_rows=full_rows)
    config, rows = glm.with_objectives(base, {windows: 0.3, overlapping: 0.1}), random_rows(1, 64, 40)
    batch = jax.device_get(glmjax.collate(config, rows, KEY, own_shares={"windows": 0.5, "overlapping": 0.2}))
    assert set(batch.objective) == {0, 3, 4} and (batch.has(Status.BAD_LENGTH) == (batch.objective == 4)).all()
    assert not batch.weights[batch.objective == 4].any()
    for segment in (each for each in segments_of(batch) if batch.objective[each.row] == 3):
        assert segment.text == rows.tokens[segment.row, : batch.extras["input_lengths"][segment.row]].tolist()
        assert not full_rows or rows.lengths[segment.row] < 40 or batch.lengths[segment.row] == 40
    none = glmjax.collate(config, rows, KEY, own_shares=0)
    assert study.fingerprint(none) == study.fingerprint(glmjax.collate(base, rows, KEY))
