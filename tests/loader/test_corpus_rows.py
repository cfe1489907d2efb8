"""Rows cut from a corpus, against plain loops over its documents."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import glmjax
from glmjax import causal, glm, xl
from glmjax.core.draws import Stream
from glmjax.glm.source import GlmRows
from glmjax.host.corpus import megatron
from glmjax.host.loader import split
from tests.glm.texts import IDS
from tests.loader.sources import GLM, assert_same, corpus, documents

ENC, EOS = GLM.ids.ENC, GLM.ids.eos
DOCUMENTS = st.builds(documents, st.integers(1, 30), st.sampled_from([3, 20, 400]), st.integers(0, 999)).filter(any)


def trimmed(piece, room):
    if len(piece) <= room:
        return piece
    keep = max((at + 1 for at in range(room) if piece[at] == 5), default=1)
    return piece[: keep if keep >= room // 2 else room]


def slow_row(texts, config, draws):
    """Draw one row a token at a time."""
    width, owners = config.seq_length, [number for number, text in enumerate(texts) for _ in text]
    picks = ([*texts[owners[draw % len(owners)]], EOS] for draw in draws[2:])
    text = next(picks)
    if len(text) >= width:
        start, step = draws[0] % (len(text) - width + 1), -1 if draws[1] % 2**32 < 2**31 else 1
        for _ in range(width // 2 if draws[1] / 2**64 >= config.non_sentence_start else 0):
            if text[start - 1] == 5 or start + step < 0:
                break
            start += step
        return trimmed([ENC, *text[start:]], width)
    row, room = [ENC, *text], width - 1 - len(text)
    while room > 0 and not config.sample_one_document:
        piece = [ENC, *next(picks)]
        row, room = row + trimmed(piece, room), room - len(piece)
    return row


@given(DOCUMENTS, st.sampled_from([3, 4, 5, 16, 33, 200]), st.booleans(), st.sampled_from([0, 0.5, 1]))
def test_glm_rows_equal_a_plain_loop(texts, width, one, stay):
    config = GLM.replace(seq_length=width, short_seq_prob=0, sample_one_document=one, non_sentence_start=stay)
    reader = GlmRows(glmjax.Corpus.from_lists(texts), split.Subset.whole(len(texts)), config, Stream.from_seed(1))
    numbers = np.arange(24) + 2**40
    rows = reader.read(reader.plan(numbers))
    for row, draws in enumerate(reader.draws(numbers, slice(None)).T.tolist()):
        expected = slow_row(texts, config, draws)
        assert rows.tokens[row, : rows.lengths[row]].tolist() == expected
        assert rows.loss_mask[row].tolist() == [id_ != ENC for id_ in expected] + [False] * (width - len(expected))


def test_documents_are_picked_by_length_within_their_part():
    source, seen, config = corpus(), [], GLM.replace(sample_one_document=True)
    for name in split.PARTS:
        part = split.Subset.of(len(source), (0.6, 0.3, 0.1), name)
        members = [number for number in part[np.arange(len(part))] if len(source[number])]
        picks = GlmRows(source, part, config, Stream.from_seed(0)).plan(np.arange(6000)).document
        counts, sizes = np.bincount(picks, minlength=len(source))[members], np.diff(source.starts)[members]
        assert counts.sum() == 6000
        assert stats.chisquare(counts, sizes / sizes.sum() * 6000).pvalue > 1e-4
        seen += members
    assert len(seen) == len(set(seen))


@pytest.mark.parametrize("size", [90, 200])
def test_full_rows_reach_the_end_of_a_long_document(size):
    """The markers displace the last tokens that the loader gives, so a document must be able to end before those."""
    config = glm.Config(special_ids=IDS, seq_length=96, full_rows=True)
    rows, key = glmjax.Loader(glmjax.Corpus.from_lists([range(10, 10 + size)]), config, 1024, part="all")[0]
    assert set(np.unique(glmjax.collate(config, rows, key).targets)) >= {*range(10, 10 + size), IDS.eos}


def test_origins_rebuild_the_rows():
    source = corpus()
    loader = glmjax.Loader(source, GLM, 32)
    rows, _ = loader[2**40]
    for tokens, length, origins in zip(rows.tokens, rows.lengths, loader.origins(2**40), strict=True):
        text = [id_ for origin in origins for id_ in source[origin.document][origin.start : origin.stop]]
        assert text == [id_ for id_ in tokens[:length] if id_ not in (ENC, EOS)]
        assert f"tokens {origins[0].start}:{origins[0].stop}" in str(origins[0])


def test_scatter_reads_one_stretch_of_the_corpus_a_rank():
    loader = glmjax.Loader(corpus(), GLM.replace(loader_scatter=4), 256, world_size=4)
    read = [[origin.document for row in loader.replace(rank=rank).origins(3) for origin in row] for rank in range(4)]
    assert all(max(read[rank]) <= min(read[rank + 1]) for rank in range(3))


@given(DOCUMENTS, st.sampled_from([1, 7, 64]), st.sampled_from(["1", "2,1"]))
def test_causal_rows_hold_every_target_once(texts, width, text_split):
    part = split.Subset.of(len(texts), split.fractions(text_split), "train")
    stream = [id_ for number in part[np.arange(len(part))] for id_ in (*texts[number], 9)]
    if len(stream) < 2:
        return
    source = glmjax.Corpus.from_lists(texts, [[id_ % 2 for id_ in text] for text in texts])
    config = causal.Config(eod_id=9, seq_length=width)
    cut = []
    for rows, _ in glmjax.Loader(source, config, 50, order="sequential", split=text_split):
        cut += [row[:length].tolist() for row, length in zip(rows.tokens, rows.lengths, strict=True) if length]
        assert (rows.loss_mask == rows.tokens % 2).all()
    assert cut == [stream[start : start + width + 1] for start in range(0, len(stream) - 1, width)]


@pytest.mark.parametrize("config", [GLM, causal.Config(eod_id=EOS, seq_length=16)])
def test_stored_end_markers_are_not_doubled(config):
    closed = glmjax.Corpus.from_lists([[*text, EOS] for text in documents() if text])
    tokens = glmjax.Loader(closed, config, 64)[0][0].tokens
    assert (tokens == EOS).any()
    assert not ((tokens[:, 1:] == EOS) & (tokens[:, :-1] == EOS)).any()


def test_token_offsets_past_32_bits(tmp_path):
    starts = np.cumsum([0, *[2**30] * 5, 40])
    with (tmp_path / "huge.idx").open("wb") as index:
        megatron.write_index(index, starts, np.dtype("u1"))
    with (tmp_path / "huge.bin").open("wb") as file:  # sparse
        file.seek(starts[-2])
        file.write(bytes(range(10, 50)))
    source = glmjax.Corpus.open(tmp_path / "huge")
    loader = glmjax.Loader(source, causal.Config(eod_id=9, seq_length=1), 1, order="sequential")
    assert loader[len(loader) - 2][0].tokens.tolist() == [[48, 49]] and len(loader) > 2**32
    assert 4 in {row[0].document for row in glmjax.Loader(source, GLM, 64, part="all").origins(0)}


def test_a_config_without_terminators_takes_the_corpus_s():
    source = corpus()
    source.vocabulary = glmjax.core.vocabulary.Vocabulary(9000, (5, 6))
    bare = glm.preset("base", seq_length=64, special_ids=glm.SpecialIds.after(9000))
    assert_same(glmjax.Loader(source, bare, 16)[0], glmjax.Loader(source, bare.replace(sentence_ends=(5, 6)), 16)[0])


def test_xl_lanes_go_on_where_they_stopped():
    source, config = corpus(), xl.Config(eos_id=1, seq_length=8, mem_length=4, split="1")
    loader = glmjax.Loader(source, config, 4)
    assert (loader[0][0].tokens[:, -1] == loader[1][0].tokens[:, 0]).all()
    rows = [rows for rows, _ in loader.replace(epochs=1)]
    lanes = [id_ for lane in range(4) for step in rows for id_ in step.tokens[lane, : step.lengths[lane]]]
    assert lanes == source.tokens.tolist()


def test_xl_batch():
    config = xl.Config(eos_id=1, seq_length=4, mem_length=3, split="1")
    source = glmjax.Corpus.from_lists([[10, 11, 12, 13, 14, 15], [], [20]])
    rows, _ = glmjax.Loader(source, config, 3, epochs=1)[0]
    batch = glmjax.collate(config, rows)
    assert batch.targets.tolist() == [[11, 12, 13, 14], [15, 1, 1, 1], [1, 1, 1, 1]]
    assert batch.weights.sum(1).tolist() == [4, 3, 0]
    assert batch.mask.start.tolist() == [[3, 3, 3, 3], [0, 1, 5, 6], [3, 4, 5, 6]]
    assert batch.segments.tolist() == [[1, 1, 1, 1], [1, 1, 2, 0], [0, 0, 0, 0]]
    assert batch.status.tolist() == [0, 0, glmjax.Status.FILLER]
    broken = glmjax.collate(config, dataclasses.replace(rows, lengths=rows.lengths + 1))
    assert broken.has(glmjax.Status.BAD_LENGTH).tolist() == [True, False, False]
