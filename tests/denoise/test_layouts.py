"""Each row is rebuilt in plain Python from its text and its reported spans."""

import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import Status, denoise
from glmjax.study import fingerprint

EOS, START, PAD, PRE, SUF, MID = range(1, 7)
SENTINELS = (90, 80, 85, 70, 71, 72, 73, 74, 75, 76)
MODES = {"R": [7], "S": [8, 9, 7], "X": [9, 9], "F": [8]}
LENGTH, ROWS = 30, 96
OPTIONS = {
    "denoisers": ["ul2", "t5", "prefix_lm", "fim", {"kind": "fim", "fim_rate": 1, "mode": "F"}],
    "sentinel_ids": SENTINELS,
    "modes": MODES,
    "text_length": LENGTH,
    "eos_id": EOS,
    "decoder_start_id": START,
    "pad_id": PAD,
    "fim_prefix_id": PRE,
    "fim_suffix_id": SUF,
    "fim_middle_id": MID,
}
CONFIGS = {
    "encoder-decoder": denoise.Config(seq_length=34, **OPTIONS),
    "decoder-only": denoise.Config(seq_length=42, encoder_decoder=False, **OPTIONS),
}


def random_rows(seed):
    """Ids differ within a row, so that each one tells whether it is to be learnt: multiples of 7 are not."""
    rng = np.random.default_rng(seed)
    tokens = 100 + rng.random((ROWS, LENGTH)).argsort()
    tokens[rng.random(tokens.shape) < rng.choice([0, 0.1, 0.5], (ROWS, 1))] = EOS
    lengths = np.where(rng.random(ROWS) < 0.4, LENGTH, rng.integers(0, LENGTH, ROWS))
    lengths[:12] = np.arange(12) % 3
    return glmjax.Rows.from_array(tokens, lengths, loss_mask=tokens % 7 != 0)


def infilled(text, start, stop):
    """Return PSM and SPM, each as what comes before the middle marker and the rest."""
    prefix, middle, suffix = text[:start], text[start:stop], text[stop:]
    return [([PRE, *prefix, SUF, *suffix], [MID, *middle]), ([PRE, SUF, *suffix], [MID, *prefix, *middle])]


def splits(kind, text, spans):
    """Return the (source, target) pairs that are right for these spans."""
    if kind == "fim":
        return infilled(text, *spans[0])
    if kind == "prefix":
        assert spans[0][0] > 0 and spans[0][1] == len(text)
        return [(text[: spans[0][0]], text[spans[0][0] :])]
    source, target, done = [], [], 0
    for sentinel, (start, stop) in zip(SENTINELS, [span for span in spans if span[1]], strict=False):
        assert done < start < stop or len(text) == 1
        source, target, done = [*source, *text[done:start], sentinel], [*target, sentinel, *text[start:stop]], stop
    assert done == len(text)
    return [(source, target)]


def check_documents(ids, text, spans):
    """Consume `ids` document by document. Each is as it was, or rearranged around the next span."""
    start, spans = 0, iter(spans)
    while start < len(text):
        stop = [*text, EOS].index(EOS, start)
        forms = [text[start : stop + 1]]
        if ids[0] == PRE:
            forms = [[*a, *b, EOS] for a, b in infilled(text[start:stop], *(at - start for at in next(spans)))]
        assert ids[: len(forms[0])] in forms
        ids, start = ids[len(forms[0]) :], stop + 1
    assert not ids


def check_sequence(tokens, positions, mask, length, two_way):
    index = np.arange(len(tokens))
    assert (tokens[length:] == PAD).all()
    np.testing.assert_array_equal(positions, index * (index < length))
    np.testing.assert_array_equal(mask.start, index * (index >= length))
    np.testing.assert_array_equal(mask.stop, np.maximum(index + 1, two_way))


def check_row(config, text, row):
    denoiser, length = config.denoisers[row.objective], row.lengths
    mode, starts = MODES.get(denoiser.mode, []), row.extras["span_starts"]
    spans = list(zip(starts.tolist(), (starts + row.extras["span_lengths"]).tolist(), strict=True))
    tokens, targets, two_way, context = row.tokens[:length].tolist(), row.targets[:length].tolist(), 0, 0
    assert tokens[1:] == targets[:-1] and (row.targets[length:] == PAD).all()
    if config.encoder_decoder:
        size = row.encoder_lengths
        forms = [([*mode, *a, EOS], [*b, EOS]) for a, b in splits(denoiser.kind, text, spans)]
        assert (row.encoder_tokens[:size].tolist(), targets) in forms and tokens[0] == START
        check_sequence(row.encoder_tokens, row.encoder_positions, row.encoder_mask, size, size)
        assert not row.cross_mask.start.any()
        np.testing.assert_array_equal(row.cross_mask.stop, np.where(np.arange(len(row.tokens)) < length, size, 1))
    elif denoiser.kind == "fim":
        ids, context = [*tokens[:1], *targets] or text, len(mode)
        assert ids[:context] == mode
        check_documents(ids[context:], text, spans)
    else:
        [(source, target)] = splits(denoiser.kind, text, spans)
        assert [*tokens, EOS] == [*mode, *source, *target, EOS] and targets[-1] == EOS
        two_way = context = len(mode) + len(source)
    check_sequence(row.tokens, row.positions, row.mask, length, two_way)

    scored = [at for at, id_ in enumerate(targets) if at + 1 >= context and (id_ < 100 or id_ % 7)]
    assert np.flatnonzero(row.weights).tolist() == scored
    np.testing.assert_allclose(row.weights[scored], len(text) / max(len(scored), 1), rtol=1e-5)
    assert row.status & ~Status.FEWER_SPANS == (Status.OK if scored else Status.NO_LOSS)


@pytest.mark.parametrize("form", CONFIGS)
@given(seed=st.integers(0, 2**31))
def test_every_row_of_a_mixture_of_all_kinds(form, seed):
    config, rows = CONFIGS[form], random_rows(seed)
    leaves, structure = jax.tree.flatten(jax.device_get(glmjax.collate(config, rows, np.uint32([0, seed]))))
    for tokens, length, *values in zip(rows.tokens, rows.lengths, *leaves, strict=True):
        row = structure.unflatten(values)
        if length:
            check_row(config, tokens[:length].tolist(), row)
        else:
            assert row.status == Status.FILLER and not (row.lengths or row.weights.any())
            assert (row.tokens == PAD).all() and not getattr(row, "encoder_lengths", 0)


def test_documents_past_the_room_stay_whole_and_are_reported():
    config, text = CONFIGS["decoder-only"], np.tile([[101, 102, EOS]], (ROWS, 10))
    rows = glmjax.Rows.from_array(text, np.resize([30, 9], ROWS), loss_mask=np.ones_like(text))
    batch = jax.device_get(glmjax.collate(config, rows, np.uint32([0, 0])))
    always = batch.objective == config.objectives.index("F fim(1, 0.5)")
    seen = {*zip(rows.lengths[always], (batch.tokens == PRE).sum(1)[always], batch.status[always], strict=True)}
    assert seen == {(30, (42 - 1 - 30) // 3, Status.FEWER_SPANS), (9, 3, Status.OK)}


@pytest.mark.parametrize("form", CONFIGS)
def test_a_row_depends_on_its_index_and_not_on_its_place_or_padding(form):
    rows, key = random_rows(0), np.uint32([0, 1])
    order, real = np.arange(ROWS)[::-1], np.arange(LENGTH) < rows.lengths[:, None]
    other = glmjax.Rows(np.where(real, rows.tokens, np.int32(EOS)), rows.lengths, rows.index, rows.loss_mask & real)
    batch = jax.device_get(glmjax.collate(CONFIGS[form], other[order], key))
    assert fingerprint(batch[order]) == fingerprint(glmjax.collate(CONFIGS[form], rows, key))


@pytest.mark.parametrize(
    ("form", "expected"), [("encoder-decoder", "68306ca09415e9a4"), ("decoder-only", "d59337c56dc9ac50")]
)
@pytest.mark.pinned
def test_released_seeds_keep_their_batches(form, expected):
    tokens = np.arange(ROWS * LENGTH).reshape(ROWS, LENGTH) % 23
    rows = glmjax.Rows.from_array(
        np.where(tokens, 100 + tokens, EOS), LENGTH - np.arange(ROWS) % 31, loss_mask=tokens != 5
    )
    assert fingerprint(glmjax.collate(CONFIGS[form], rows, np.uint32([0, 7]))) == expected


class Own(denoise.Config):
    """Reads its spans from the row's first six ids."""


@denoise.recipe(Own, glmjax.Rows)
def _own(config, row, _):
    return denoise.blank(config, row, row.tokens[0:6:2], row.tokens[1:6:2] - 1)


def test_an_objective_of_ones_own_is_laid_out_or_flagged():
    config = Own(seq_length=12, text_length=12, target_length=8, sentinel_ids=(90, 80))
    good, skipped = [0, 3, 2, 2, 0, 1], [99, 1, 3, 1, 7, 5]
    bad = {
        "overlap": [0, 3, 1, 2, 0, 1],
        "out of order": [5, 3, 1, 2, 0, 1],
        "past the end": [10, 4, 0, 1, 0, 1],
        "negative length": [3, 4, 8, 0, 0, 1],
        "too few sentinels": [0, 3, 3, 2, 5, 2],
        "decoder overflows": [0, 8, 0, 1, 0, 1],
        "encoder overflows": [0, 2, 0, 1, 0, 1],
    }
    texts = [[*head, *range(20, 26)] for head in itertools.chain([good, skipped], bad.values())]
    batch = jax.device_get(glmjax.collate(config, glmjax.Rows.from_lists([*texts, []])))
    assert batch.encoder_tokens[:2].tolist() == [[90, 80, *texts[0][3:], 1], [*texts[1][:7], 90, 25, 1, 0, 0]]
    assert batch.targets[:2].tolist() == [[90, 0, 3, 80, 2, 1, 0, 0], [90, 21, 22, 23, 24, 1, 0, 0]]
    assert batch.status.tolist() == [0, 0, *[Status.BAD_LENGTH | Status.NO_LOSS] * len(bad), Status.FILLER]
    assert batch.weights.sum(1).tolist() == [6, 6, *[0] * (len(bad) + 1)]
