"""Where words begin under each kind of tokenizer, with a segmenter, and as the user says."""

import re
import sys
import types

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import Rows, mlm

KINDS = ["wordpiece", "wordpiece with ##中", "byte-level", "metaspace", "sentencepiece", "built-in"]
WITH_BYTES = ["byte-level", "sentencepiece", "built-in"]
WIDTH, COPIES = 128, 256


@pytest.fixture(scope="module")
def words(kinds):
    """Return a function that finds the words of a text from which of its tokens are always chosen together."""
    configs = {
        (kind, segmenter): mlm.preset("bert", tokenizer=kinds[kind], whole_word=True, segmenter=segmenter)
        for kind in KINDS
        for segmenter in (None, "jieba")
    }

    def find(kind, text, segmenter=None):
        tokenizer, config = kinds[kind], configs[kind, segmenter]
        (ids,) = tokenizer.encode([text])
        if segmenter:
            starts = np.flatnonzero(mlm.segment(config, Rows.from_lists([ids])).word_starts[0, 1:])
        else:
            batch = glmjax.collate(config, Rows.from_lists([ids] * COPIES, WIDTH), np.uint32([0, 0]))
            starts = np.flatnonzero(np.diff(np.asarray(batch.weights)[:, : len(ids)]).any(0))
        return [re.sub("[ #]", "", tokenizer.decode(part)) for part in np.split(ids, starts + 1)]

    return find


@pytest.mark.parametrize("kind", KINDS)
def test_letters_and_digits_make_words_and_punctuation_stands_alone(words, kind):
    assert words(kind, "unbelievable cats, 321 (b2b) do.so") == "unbelievable cats , 321 ( b2b ) do . so".split()  # noqa: SIM905


@pytest.mark.parametrize("kind", KINDS)
def test_chinese_is_cut_by_piece_or_by_the_segmenter(words, kind):
    text = "我们喜欢猫，他们在学校读书。"
    assert words(kind, text) == list(text)
    assert "|".join(words(kind, f"{text} unable", "jieba")) == "我们|喜欢|猫|，|他们|在|学校|读书|。|unable"


@pytest.mark.parametrize("segmenter", [None, "jieba"])
def test_full_width_letters_and_digits_make_words_too(words, segmenter):
    assert words("built-in", "猫１９０９，ＡＺ＠ａｚ猫", segmenter) == [
        "猫",
        "１９０９",
        "，",
        "ＡＺ",
        "＠",
        "ａｚ",
        "猫",
    ]


@pytest.mark.parametrize("kind", WITH_BYTES)
def test_a_character_in_bytes_stays_whole_and_counts_as_what_it_is(words, kind):
    assert "|".join(words(kind, "naïve “привет”魑魅a 한국어😀b の")) == "naïve|“|привет|”|魑|魅|a|한국어|😀|b|の"
    assert words(kind, "魑魅魍魉a", "jieba") == ["魑魅魍魉", "a"]


@pytest.mark.parametrize("kind", WITH_BYTES)
@given(st.text("ab1é ,’猫魑😀", min_size=1, max_size=24))
def test_any_text(words, kind, text):
    assert [word for word in words(kind, text) if word] == re.findall("[ab1é]+|[^ ]", text)


def test_a_row_may_begin_and_end_within_a_character(kinds):
    tokenizer = kinds["built-in"]
    config = mlm.preset("bert", tokenizer=tokenizer, whole_word=True, segmenter="jieba")
    ids = tokenizer.encode(["魑我们喜欢魑"])[0][1:-1]
    # The second row would complete the first one's last character, and the third its last word.
    rows = mlm.segment(config, Rows.from_lists([ids, ids[1:5], ids[5:6], []]))
    starts = [row[:length].tolist() for row, length in zip(rows.word_starts, rows.lengths, strict=True)]
    assert starts == [[0, 0, 1, 0, 1, 0, 1, 0], [0, 1, 0, 1], [1], []]


def test_a_segmenter_of_ones_own(kinds, monkeypatch):
    module = types.SimpleNamespace(threes=lambda text: re.findall(".{1,3}", text), lossy=str.split)
    monkeypatch.setitem(sys.modules, "cutters", module)
    config = mlm.preset("bert", tokenizer=kinds["built-in"], whole_word=True, segmenter="cutters:threes")
    rows = Rows.from_lists(kinds["built-in"].encode(["我们喜欢猫ab"]))
    assert mlm.segment(config, rows).word_starts.tolist() == [[1, 0, 0, 1, 0, 1, 0]]
    for segmenter, message in [("cutters:lossy", "all the text"), ("cutters:no", "loaded"), (None, "no segmenter")]:
        with pytest.raises(ValueError, match=message):
            mlm.segment(config.replace(segmenter=segmenter), rows)


def test_words_of_ones_own():
    rows = Rows.from_lists([[5, 6, 7, 8, 9], [5, 6]])
    listed = mlm.with_words(rows, [[None, None, 0, 0, 1], [3, 3]])
    traced = jax.jit(mlm.with_words)(rows, np.array([[-1, -1, 0, 0, 1], [3, 3, 4, 5, 3]]))
    assert listed.word_starts.tolist() == traced.word_starts.tolist() == [[1, 1, 1, 0, 1], [1, 0, 1, 1, 1]]


@pytest.mark.parametrize(
    ("word_ids", "message"),
    [
        ([[0, 0]], "row 0 has 3 tokens"),
        ([], "each of the 1 rows"),
        ([0, 0, 1], "for each row"),
        ([[0.5, 1, 2]], "integers"),
        (np.zeros((1, 2), int), "shape of the tokens"),
        (np.ones((1, 3), bool), "integers"),
    ],
)
def test_bad_words_are_refused(word_ids, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mlm.with_words(Rows.from_lists([[5, 6, 7]]), word_ids)


def test_a_tokenizer_that_marks_no_words_is_refused(kinds):
    with pytest.raises(ValueError, match="do not show where words begin"):
        mlm.preset("bert", tokenizer=kinds["unmarked"], whole_word=True)
