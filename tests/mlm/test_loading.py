"""Rows from a corpus, and the shared tools on them."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import Corpus, Loader, mlm, study
from glmjax.cli import main


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return glmjax.prepare(glmjax.sample_text(), tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="module")
def config(corpus):
    return mlm.preset("bert", corpus=corpus, whole_word=True, segmenter="jieba", seq_length=32)


@given(st.lists(st.integers(1, 12), min_size=1, max_size=8), st.integers(3, 9))
def test_an_epoch_frames_every_token_once(sizes, width):
    documents = np.split(1000 + np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    corpus = Corpus.from_lists(documents, [document % 2 for document in documents])
    loader = Loader(corpus, mlm.preset("bert", seq_length=width), 3, order="sequential")
    lists = []
    for step, (rows, _) in enumerate(loader):
        for tokens, length, learnt, origins in zip(
            rows.tokens, rows.lengths, rows.loss_mask, loader.origins(step), strict=True
        ):
            text = np.flatnonzero(tokens[:length] >= 1000)
            assert tokens[text].tolist() == [id_ for o in origins for id_ in corpus[o.document][o.start : o.stop]]
            assert (learnt[text] == tokens[text] % 2).all()
            lists += [tokens[:length].tolist()] * bool(length)
    assert {(row[0], row[-1]) for row in lists} == {(101, 102)}
    assert all(len(row) == width for row in lists[:-1]) and max(lists[-1]) >= 1000
    joined, inner = [id_ for each in documents for id_ in (*each, 102)], [id_ for row in lists for id_ in row[1:-1]]
    assert inner in (joined, joined[:-1])


@pytest.mark.pinned
def test_the_pinned_batch(corpus, config):
    documents = ["我们喜欢猫，他们在学校读书。", "Unbelievable words follow."] * 9
    own = Corpus.from_lists(glmjax.load_tokenizer().encode(documents))
    assert study.fingerprint(glmjax.collate(config, *Loader(own, config, 8, seed=3)[1])) == "caf0f4b4b8d73213"


def test_ranks_mixtures_and_splits_keep_each_rows_words(corpus, config):
    masked = Corpus.from_lists([[65, 66, 32] * 9] * 4, [[1, 0, 1] * 9] * 4, tokenizer=glmjax.load_tokenizer())
    loader = Loader(glmjax.Mixture({"a": corpus, "b": masked}, [3, 1]), config, 8, split="2,1,1")
    rows, _ = loader[2]
    real = np.arange(32) < rows.lengths[:, None]
    assert (rows.word_starts == mlm.segment(config, rows).word_starts)[real].all() and not rows.loss_mask[real].all()
    half, _ = pickle.loads(pickle.dumps(loader.replace(rank=1, world_size=2)))[2]
    assert (half.word_starts == rows.word_starts[4:]).all()

    def documents(part):
        each = loader.replace(part=part)
        return {(o.source, o.document) for n in range(min(len(each), 9)) for row in each.origins(n) for o in row}

    assert documents("valid") and not documents("valid") & documents("train")


def test_a_saved_state_knows_the_words(corpus, config):
    state = json.loads(json.dumps(Loader(corpus, config, 8).state(5)))
    assert len(json.dumps(state)) < 2000 and Loader(corpus, config, 8).resume(state) == 5
    for name, value in [("segmenter", None), ("piece_edges", config.piece_edges[::-1]), ("mlm_probability", 0.2)]:
        with pytest.raises(ValueError, match=f"config.{name} was"):
            Loader(corpus, config.replace(**{name: value}), 8).resume(state)


@pytest.mark.parametrize(
    ("command", "printed"), [(["show"], "[mask]"), (["check", "--steps", "0:2", "--seeds", "1"], "mask ratio")]
)
def test_the_commands(corpus, capsys, command, printed):
    settings = ["--set=seq_length=32", "--set=whole_word=true", "--set=segmenter=jieba"]
    with pytest.raises(SystemExit) as stop:
        main([*command, str(corpus.path), "--preset", "mlm-bert", *settings])
    assert stop.value.code == 0 and printed in capsys.readouterr().out
