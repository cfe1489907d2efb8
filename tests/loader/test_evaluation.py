"""An evaluation, an epoch or a run in order holds each token once, and an evaluation is the same in every run."""

import itertools
import tracemalloc

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glmjax
from glmjax import Loader, Mixture, causal, glm, mlm, xl
from tests.loader.sources import assert_same, joined

TEXT = 1000
"""The first id of text. Each comes once, and every ninth ends a sentence."""
IDS = glm.SpecialIds(eos=1, ENC=2, MASK=3, sop=4, eop=5, gMASK=6, sMASK=7, dBLOCK=8)
IDS_130B = {"mask_id": 3, "gmask_id": 4, "eod_id": 5, "sop_id": 6, "eop_id": 7}


def preset(name="base", **options):
    return glm.preset(name, **{"seq_length": 64, "special_ids": IDS, "sentence_ends": range(TEXT, 9000, 9), **options})


def numbered(sizes, first=TEXT, end=()):
    starts = first + np.cumsum([0, *sizes])
    return glmjax.Corpus.from_lists([[*range(a, b), *end] for a, b in itertools.pairwise(starts)])


SIZES = [300, 0, 1, 61, 62, 63, *[1, 2] * 30, *np.random.default_rng(0).integers(0, 90, 30), 700]
CORPUS, OTHER = numbered(SIZES), numbered([40, 200, 7], first=7000)


def text(ids):
    return ids[ids >= TEXT].tolist()


def real_rows(*ranks):
    """Return the rows of a whole run that are not filler, and its distinct keys."""
    steps = [pair for step in zip(*ranks, strict=True) for pair in step]
    rows = joined([rows for rows, _ in steps])
    return rows[rows.lengths > 0], {tuple(key) for _, key in steps}


@given(
    sizes=st.lists(st.integers(0, 3) | st.integers(0, 200), min_size=1, max_size=20).filter(any),
    length=st.sampled_from([8, 13, 64]),
    closed=st.booleans(),
    options=st.sampled_from(
        [
            {},
            {"non_sentence_start": 0.5},
            {"sample_one_document": True},
            {"isolate_documents": True, "max_documents": 2},
            {"full_rows": True},
        ]
    ),
)
@settings(max_examples=150)
def test_rows_in_order_spell_out_the_corpus(sizes, length, closed, options):
    corpus, config = numbered(sizes, end=[IDS.eos] * closed), preset(seq_length=length, **options)
    corpus.eod_id = IDS.eos if closed else None
    rows, _ = real_rows(Loader(corpus, config, 64, part="all", order="sequential"))
    lasts, expected = set(TEXT + np.cumsum(sizes) - 1), iter(range(TEXT, TEXT + sum(sizes)))
    for tokens, size in zip(rows.tokens.tolist(), rows.lengths, strict=True):
        framed = [IDS.ENC]
        for _ in text(np.array(tokens)):
            framed += [token := next(expected), *[IDS.eos, IDS.ENC] * (token in lasts)]
        assert tokens[:size] == framed[: len(framed) - (framed[-1] == IDS.ENC)]
        assert tokens.count(IDS.ENC) <= (1 if config.sample_one_document else config.max_documents or length)
    assert next(expected, None) is None


def test_many_documents_with_a_row_each_take_little_memory():
    count, corpus = 2**20, numbered([1])
    corpus.tokens, corpus.starts = TEXT + np.arange(count) % 7001, np.arange(count + 1)
    tracemalloc.start()
    loader = Loader(corpus, preset(sample_one_document=True), 4, part="all", order="sequential")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 24 * count and loader.epoch_rows == count
    assert loader[len(loader) - 1][0].tokens[:, 1].tolist() == corpus.tokens[-4:].tolist()


def test_cuts_move_to_the_start_of_a_sentence():
    def starts(**options):
        rows, _ = real_rows(Loader(numbered([7000]), preset(seq_length=128, **options), 64, part="all", epochs=1))
        return (rows.tokens[:, 1] - TEXT) % 9 == 1

    assert (~starts()).sum() == 1  # the document's own start
    assert 0.3 < starts(non_sentence_start=0.5).mean() < 0.8 and starts(non_sentence_start=1).mean() < 0.2


@pytest.mark.parametrize("options", [{}, {"loader_scatter": 2}])
@pytest.mark.parametrize("order", ["shuffle", "sequential"])
def test_each_epoch_holds_each_token_once(order, options):
    loader = Loader(Mixture([CORPUS, OTHER]), preset(**options), 4, part="all", order=order, epochs=3)
    assert sorted(text(real_rows(loader)[0].tokens)) == sorted([*CORPUS.tokens, *OTHER.tokens] * 3)


@pytest.mark.parametrize(
    "config",
    [
        preset(loader_scatter=2, group_size=2, non_sentence_start=0.5),
        preset("10B_longer", full_rows=True),
        glm.preset("130B", seq_length=64, **IDS_130B),
        mlm.preset("bert", seq_length=64),
        causal.Config(eod_id=9, seq_length=64),
    ],
    ids=["groups and shards", "full", "130B", "mlm", "causal"],
)
def test_validation_is_the_held_out_text_for_any_run(config):
    training = Loader(Mixture([CORPUS, OTHER], [9, 1]), config, 4, split="2,1")
    valid = training.replace(part="valid")
    rows, keys = real_rows(valid)
    held_out, trained = (set(text(each.tokens)) for each in (rows, joined([training[n][0] for n in range(99)])))
    assert held_out and not held_out & trained
    every = real_rows(valid.replace(valid_data=valid.source))[0].tokens
    once = every[:, 1:] if isinstance(config, causal.Config) else every  # a row's first id is no target
    assert sorted({*text(once), TEXT, 7000}) == [*CORPUS.tokens, *OTHER.tokens]
    assert len(set(text(once))) == len(text(once))

    other = training.replace(seed=5, blank_seed=6, batch_size=12).replace(part="valid")
    again, other_keys = real_rows(*(other.replace(rank=rank, world_size=3) for rank in range(3)))
    assert_same(again.tokens, rows.tokens)
    if not isinstance(config, causal.Config):  # which draws nothing
        assert again.index.tolist() == rows.index.tolist() and len(keys | other_keys) == 1


def test_xl_evaluates_without_shards():
    config = xl.Config(eos_id=1, seq_length=16, loader_scatter=2)
    loader = Loader(CORPUS, config, 3, part="valid", valid_data=OTHER)
    rows, _ = real_rows(loader)
    assert sorted(text(rows.tokens[:, :-1])) == OTHER.tokens.tolist()
    saved = loader.state(1)
    saved["run"]["order"] = "lanes by epoch"
    with pytest.raises(ValueError, match="start it again at step 0"):
        loader.resume(saved)


@pytest.mark.parametrize("arguments", [{"epochs": 2}, {"order": "sequential", "steps": 9}])
def test_a_state_of_sampled_rows_names_the_order_that_has_them(arguments):
    usual = Loader(Mixture([CORPUS, OTHER]), preset(), 4, part="all")
    saved, exact = usual.state(3), usual.replace(**arguments)
    saved["run"]["order"] = arguments.get("order", "shuffle")
    with pytest.raises(ValueError, match="order='sampled' gives the earlier batches again"):
        exact.resume(saved)
    sampled = exact.replace(order="sampled")
    assert sampled.resume(saved) == 3
    assert_same(sampled[3], usual[3])
    with pytest.raises(ValueError, match="order was 'sequential, each token once'"):
        sampled.resume(exact.replace(order="sequential").state(3))


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        (causal.Config(eod_id=9), {"order": "sampled"}, "applies only to training on GLM's own rows"),
        (preset(), {"order": "sampled", "part": "valid"}, "applies only to training on GLM's own rows"),
        (preset(seq_length=6, full_rows=True), {"epochs": 1}, "seq_length=6 cannot hold every token"),
        (glm.with_objectives(preset(full_rows=True), {text: 1}), {"epochs": 1}, "blanks of your own objectives"),
    ],
)
def test_refusals(config, arguments, message):
    with pytest.raises(ValueError, match=message):
        Loader(CORPUS, config, 2, **arguments)


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [
        preset(full_rows=True, seq_length=128, sample_one_document=True, bert_prob=0.5, short_seq_prob=0.5),
        preset(full_rows=True, seq_length=512, bert_prob=0.5, gap_sentence_prob=0.5, short_seq_prob=0.5),
        preset(seq_length=128, bert_prob=0, short_seq_prob=1),
        glm.preset("130B", seq_length=256, gpt_prob=0, short_seq_prob=0.5, full_rows=False, **IDS_130B),
        glm.preset("130B", seq_length=256, gpt_prob=0, short_seq_prob=0.5, **IDS_130B),
    ],
    ids=["full and isolated", "full", "shortened, by epochs", "130B with its cut", "130B"],
)
def test_every_token_reaches_a_batch(config):
    by_epochs = (
        {"part": "all", "epochs": 1} if config.shares.get("gpt") == 1 else {"part": "valid", "valid_data": CORPUS}
    )
    loader, seen, crops = Loader(CORPUS, config, 16, **by_epochs), [], 0
    for rows, key in loader:
        batch = jax.device_get(glmjax.collate(config, rows, key))
        batch.check(allow=glmjax.Status.FILLER | glmjax.Status.FEWER_SPANS)
        seen += text(batch.targets)
        crops += (batch.targets == IDS.ENC).sum() - (rows.tokens == IDS.ENC).sum()
    assert sorted(seen) == CORPUS.tokens.tolist()
    assert (crops > 0) == isinstance(config, glm.Config)  # GLM-130B has no ENC
