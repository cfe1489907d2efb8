"""Rows from ids: cuts, flags, packing, and the words that infilling draws."""

import collections
import dataclasses

import jax
import numpy as np
import pytest

import glmjax
from examples import tiny_glm
from glmjax import Pairs, Status, glm, seq2seq
from glmjax.host.cuts import CutWarning
from glmjax.interop import to_numpy, to_torch

IDS = glm.SpecialIds(eos=40, ENC=41, MASK=42, sop=43, eop=44)
EOS, ENC, MASK, SOP, EOP = range(40, 45)
CUSTOM = seq2seq.Config(special_ids=IDS, src_seq_length=7, tgt_seq_length=3)
INFILL = seq2seq.InfillConfig(special_ids=IDS, src_seq_length=12, blank_maskratio=0.5)
PAIRS = Pairs.from_lists([[1, 2], [3, 4, 5, 6, 7, 8], [], [9]], [[21], [22], [], [23, 24, 25, 26]], 6)
KEY = np.uint32([0, 7])


def collate(config, rows, key=KEY):
    return jax.device_get(glmjax.collate(config, rows, key))


def examples_of(batch):
    """Yield each example's number, its row, and which tokens of that row are its own."""
    segments = np.asarray(batch.segments)
    for row, slot in np.argwhere(batch.extras["examples"] >= 0):
        yield batch.extras["examples"][row, slot], row, segments[row] == slot + 1


def test_the_answer_follows_part_a_at_once():
    batch = collate(CUSTOM, PAIRS)
    assert [row[:length].tolist() for row, length in zip(batch.tokens, batch.lengths, strict=True)] == [
        [ENC, 1, 2, MASK, EOS, SOP, 21],
        [ENC, 5, 6, 7, 8, MASK, EOS, SOP, 22],
        [ENC, MASK, EOS, SOP],
        [ENC, 9, MASK, EOS, SOP, 23, 24],
    ]
    assert batch.targets[batch.weights > 0].tolist() == [21, EOP, 22, EOP, EOP, 23, 24, 25]
    assert batch.positions[0].tolist() == [[0, 1, 2, 3, 4, 3, 3, 0, 0, 0], [0, 0, 0, 0, 0, 1, 2, 0, 0, 0]]
    assert batch.status.tolist() == [0, Status.CUT, 0, Status.CUT]
    assert to_numpy(batch, "glm-seq2seq")["attention_mask"].tolist() == [5, 7, 3, 4]


def test_lengths_outside_the_arrays_are_flagged():
    rows = PAIRS.replace(prompt_lengths=np.int32([-1, 7, 0, 1]), answer_lengths=np.int32([1, 1, -1, 4]))
    assert collate(CUSTOM, rows).has(Status.BAD_LENGTH).tolist() == [True, True, True, False]


def test_a_packed_example_has_the_logits_that_it_has_alone():
    alone, packed = collate(CUSTOM, PAIRS), collate(CUSTOM, glmjax.pack(CUSTOM, PAIRS, 16))
    assert sorted(packed.lengths) == [11, 16]
    shapes = jax.eval_shape(lambda: tiny_glm.init(jax.random.key(0), 45, 8, dim=8, layers=1))
    rng = np.random.default_rng(0)  # weights large enough for a wrong mask to show
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape).astype(np.float32), shapes)
    ones, together = jax.device_get(jax.jit(lambda: [tiny_glm.logits(params, each) for each in (alone, packed)])())
    for number, row, own in examples_of(packed):
        np.testing.assert_allclose(together[row, own], ones[number, : alone.lengths[number]], atol=1e-4)
    unpacked, order = to_numpy(packed, "glm-seq2seq", unpack=True), [each[0] for each in examples_of(packed)]
    for name, column in to_numpy(alone[np.array(order)], "glm-seq2seq").items():
        scored = unpacked["loss_mask"] if name == "target" else 1
        np.testing.assert_array_equal(unpacked[name] * scored, column, name)


def test_one_pass_over_test_rows_has_whole_references_and_no_filler_in_its_export():
    config = CUSTOM.replace(data_split="test")
    with pytest.warns(CutWarning, match="1 of 4 examples .* 1 sources too long; src_seq_length=9 would keep"):
        loader = glmjax.Loader(PAIRS, config, batch_size=5)
    batch = collate(config, loader[0][0])
    assert (len(loader), batch.for_generation, batch.labelled, batch.weights.any()) == (1, True, False, False)
    assert batch.extras["blanks"].tolist() == [[3], [5], [1], [2], [-1]]
    assert batch.extras["references"][3].tolist() == [23, 24, 25, 26]
    assert batch.extras["reference_lengths"].tolist() == [1, 1, 0, 4, 0]
    columns = to_numpy(batch, "glm-seq2seq")
    assert columns["uid"] == ["test-0", "test-1", "test-2", "test-3"]
    assert columns["text"][2].tolist() == [ENC, MASK, EOS, EOS, EOS, EOS, EOS, SOP]
    assert columns["attention_mask"][2, 0, -1].tolist() == [1, 1, 1, 0, 0, 0, 0, 1]
    for name, tensor in to_torch(jax.device_put(batch), "glm-seq2seq", copy=False).items():
        np.testing.assert_array_equal(tensor, columns[name], name)


@pytest.mark.parametrize(
    ("source", "answer", "kept"),
    [
        (range(1, 21), [10], [7, 8, 9, 10, 11]),
        (range(1, 21), [10, 11, 12, 13], [10, 11]),
        (range(1, 21), [2], [1, 2, 3, 4, 5]),
        (range(1, 21), [30], [1, 2, 3, 4, 5]),
    ],
)
def test_a_question_keeps_its_words_and_the_source_around_its_answer(source, answer, kept):
    words = {" Question:": [31], " Answer:": [32]}
    config = seq2seq.Config(task="question", special_ids=IDS, words=words, src_seq_length=10)
    rows = seq2seq.from_parts(config, [[list(source), answer]])
    assert rows.prompts[0, :10].tolist() == [ENC, *kept, 31, MASK, 32, *answer]
    assert (rows.blank[0], rows.removed[0]) == (len(kept) + 2, 20 - len(kept))


def blanked_words(batch, row):
    return tuple(id_ for id_ in batch.targets[row][batch.weights[row] > 0].tolist() if id_ != EOP)


def texts(words, count=600):
    return seq2seq.Words.from_lists([words] * count, 24)


@pytest.mark.parametrize("name", ["custom", "infill"])
def test_rows_stay_inside_the_position_table_of_the_model(name):
    like = glm.preset("base", seq_length=32, max_position_embeddings=40)
    config, text = seq2seq.preset(name, like=like), list(range(200, 300))
    rows = Pairs.from_lists([text], [text]) if name == "custom" else seq2seq.Words.from_lists([[[id_] for id_ in text]])
    assert 32 < collate(config, rows).positions.max() < like.num_positions
    for option in ("src_seq_length", "tgt_seq_length"):
        with pytest.raises(ValueError, match=f"41 positions, so {option}=41 must be at most 40"):
            seq2seq.preset(name, like=like, **{option: 41})


def test_a_published_run_keeps_the_lengths_that_its_model_has_room_for():
    config = seq2seq.preset("cnn_dm", like=glm.preset("base", max_position_embeddings=1024))
    assert (config.src_seq_length, config.tgt_seq_length) == (608, 160)


def test_every_set_of_words_is_equally_likely_and_new_with_each_key():
    rows = texts([[1], [2, 3], [4], [5], [6]])
    batch, other = collate(INFILL, rows), collate(INFILL, rows, KEY + 1)
    counts = collections.Counter(blanked_words(batch, row) for row in range(len(rows)))
    assert all(len(set(ids) - {3}) == 2 and (2 in ids) == (3 in ids) for ids in counts)
    assert len(counts) == 10
    assert sum((count - 60) ** 2 / 60 for count in counts.values()) < 27.9  # chi-square at 0.1%
    assert 0.85 < (batch.tokens != other.tokens).any(1).mean() < 0.95
    assert not batch.status.any()
    assert blanked_words(collate(INFILL, texts([[1, 2]])), 0) == (1, 2)


def test_words_that_the_loader_left_out_count_in_the_draw():
    rows = texts([[word] for word in range(1, 21)])
    batch = collate(INFILL, rows.replace(lengths=rows.lengths + 980, word_counts=rows.word_counts + 980))
    assert 0.44 < (batch.tokens[:, 0] == MASK).mean() < 0.56
    assert batch.has(Status.CUT).all()
    assert not batch.has(Status.BAD_LENGTH).any()


def test_a_blank_without_room_for_its_answer_is_not_made():
    words = [[1], [2], [3], [4, 5, 6, 7], [8], [9]]
    rows = seq2seq.Words.from_lists([words, words[3:4] * 2, []], 24, chosen=[[1, 3, 5], [0, 1], []])
    batch = collate(INFILL, rows)
    assert batch.tokens[0, : batch.lengths[0]].tolist() == [1, MASK, 3, 4, 5, 6, 7, 8, 9, SOP, 2]
    assert batch.status.tolist() == [Status.FEWER_SPANS, Status.FEWER_SPANS | Status.NO_LOSS, Status.FILLER]


def restored(batch, row, own):
    """Return an example's text with each answer put where its positions say."""
    tokens, scored = batch.tokens[row, own], batch.weights[row, own] > 0
    text = [[id_] * (id_ != MASK) for id_ in tokens[~scored].tolist()]
    for blank, target in zip(batch.positions[row, 0, own][scored], batch.targets[row, own][scored], strict=True):
        assert tokens[blank] == MASK
        text[blank] += [target] * int(target != EOP)
    return [id_ for ids in text for id_ in ids]


def test_packed_texts_draw_their_own_words_and_a_full_row_gives_up_blanks():
    config, words = INFILL.replace(src_seq_length=48), [[[id_] for id_ in range(1, 7 + n % 20)] for n in range(600)]
    batch = collate(config, glmjax.pack(config, seq2seq.Words.from_lists(words), 64))
    full, missing = batch.has(Status.FEWER_SPANS), np.zeros(len(batch))
    assert batch.lengths.mean() > 0.87 * 64 and 0 < full.mean() < 0.1
    assert (batch.status == full * Status.FEWER_SPANS).all() and (batch.lengths[full] >= 63).all()
    for number, row, own in examples_of(batch):
        assert restored(batch, row, own) == list(range(1, len(words[number]) + 1))
        missing[row] += len(words[number]) // 2 - batch.weights[row, own] @ (batch.targets[row, own] != EOP)
    assert np.sign(missing).tolist() == full.tolist()


def test_packed_texts_have_the_rows_that_they_have_alone():
    rng = np.random.default_rng(0)
    words = [[rng.integers(1, 40, rng.integers(1, 3)) for _ in range(rng.integers(1, 16))] for _ in range(200)]
    chosen = [np.flatnonzero(rng.random(len(text)) < 0.5) for text in words]
    rows = seq2seq.Words.from_lists(words, 32, chosen=chosen)
    alone, packed = collate(INFILL, rows), collate(INFILL, glmjax.pack(INFILL, rows, 40))
    found = list(examples_of(packed))
    assert sorted(number for number, _, _ in found) == list(range(200))
    for number, row, own in found:
        for name in ("tokens", "targets", "weights", "positions"):
            assert (
                getattr(packed, name)[row][..., own].tolist() == getattr(alone, name)[number, ..., : own.sum()].tolist()
            )
        assert packed.mask.stop[row, own][0] - own.argmax() == alone.mask.stop[number, 0]
        assert alone.status[number] & ~packed.status[row] & ~int(Status.NO_LOSS) == 0
    assert not packed.has(Status.BAD_LENGTH).any()


def test_dev_rows_hold_no_answers():
    config = INFILL.replace(data_split="dev")
    batch = collate(config, seq2seq.Words.from_lists([[[1], [2, 3], [4], [5]]], 24, chosen=[[0, 1, 3]]))
    assert batch.tokens[0, : batch.lengths[0]].tolist() == [MASK, 4, MASK, SOP]
    assert batch.extras["blanks"][0, :3].tolist() == [0, 2, -1]
    assert batch.extras["references"][0, :6].tolist() == [1, 2, 3, 4, 5, EOS]
    with pytest.raises(ValueError, match="mask_pad_token=False"):
        to_numpy(batch, "glm-seq2seq")
    blankless = dataclasses.replace(batch, extras=batch.extras | {"blanks": batch.extras["blanks"] * 0 - 1})
    with pytest.raises(ValueError, match="without a blank, as example 0"):
        to_numpy(blankless, "glm-seq2seq")


def test_a_ratio_is_read_as_it_is_written():
    assert seq2seq.InfillConfig(blank_maskratio=0.29).chosen_count(np.int32([100, 99, 2**30])).tolist() == [
        29,
        28,
        2**30 * 29 // 100,
    ]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: glmjax.pack(CUSTOM.replace(mask_pad_token=False), PAIRS, 16), "set mask_pad_token=True"),
        (lambda: glmjax.pack(CUSTOM.replace(data_split="dev"), PAIRS, 16), "cannot be packed"),
        (lambda: collate(CUSTOM.replace(task="summary"), PAIRS), "give the preset tokenizer="),
        (lambda: collate(CUSTOM.replace(task="cmrc"), PAIRS), "use from_parts or load"),
        (lambda: collate(INFILL, PAIRS), "infilling reads Words"),
        (lambda: CUSTOM.replace(words={".": [1]}), "which the task 'custom' lacks"),
        (lambda: INFILL.replace(blank_maskratio=0.1), "no room for an answer"),
        (lambda: seq2seq.from_parts(CUSTOM, [[1, 2]]), "row 0 of part_ids"),
        (lambda: seq2seq.Words.from_lists([[[1]]], chosen=[[1]]), "numbers of some of its words"),
        (lambda: seq2seq.Task(pattern=("{a}",), cut="{a}"), "one BLANK"),
        (lambda: seq2seq.Task(pattern=("{a}", seq2seq.BLANK), cut="{b}"), "cut must be a part"),
    ],
)
def test_mistakes_are_refused(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
