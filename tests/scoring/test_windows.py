"""Windows score each token once, and rows are laid out as the manual says."""

import pickle
import tracemalloc

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import Corpus, Loader, Pairs, Rows, Status, collate, glm, scoring
from glmjax.cloze import choices

IDS = glm.SpecialIds.after(1000)
EOS, ENC, MASK, SOP = IDS.eos, IDS.ENC, IDS.MASK, IDS.sop
MODELS = [{"special_ids": IDS}, {"special_ids": IDS, "unidirectional": True}, {"causal": True}]
MODELS.append({"causal": True, "bos_id": 999})


def scored(loader):
    """The stride changes only what the loader reads, so one compiled config serves all."""
    batches = (collate(loader.config.replace(overlapping_eval=1), rows) for rows, _ in loader)
    return [id_ for batch in batches for id_ in np.asarray(batch.targets)[np.asarray(batch.weights) == 1].tolist()]


@pytest.mark.parametrize("model", MODELS)
@given(st.lists(st.integers(0, 30), max_size=5), st.integers(1, 8), st.integers(1, 3))
def test_each_token_but_a_documents_first_counts_once(model, lengths, stride, ranks):
    config = scoring.WindowConfig(seq_length=8, overlapping_eval=1, **model)
    if stride > config.text_length - (config.causal or config.unidirectional):
        with pytest.raises(ValueError, match=f"overlapping_eval={stride} would skip tokens"):
            config.replace(overlapping_eval=stride)
        return
    documents = np.split(np.arange(1, sum(lengths) + 3), np.cumsum(lengths, dtype=int))
    loader = Loader(Corpus.from_lists(documents), config.replace(overlapping_eval=stride), 4 * ranks, world_size=ranks)
    found = [id_ for rank in range(ranks) for id_ in scored(loader.replace(rank=rank))]
    assert sorted(found) == [id_ for document in documents for id_ in document[1:]]


def test_a_loss_mask_a_split_and_stored_ends_are_kept_to(tmp_path):
    config = scoring.WindowConfig(seq_length=8, overlapping_eval=3, special_ids=IDS)
    ids = np.arange(1, 21)
    mask = (ids > 3) & (ids % 5 > 0)
    loader = Loader(Corpus.from_lists([ids], [mask]), config, 4)
    assert scored(loader) == ids[mask].tolist()
    first = collate(config.replace(overlapping_eval=1), loader[0][0])
    assert first.tokens[0, :6].tolist() == [ENC, 1, 2, 3, MASK, SOP]

    corpus = Corpus.from_lists(np.arange(1, 101).reshape(10, 10))
    parts = [scored(Loader(corpus, config, 4, split="6,2,2", part=part)) for part in ("train", "valid", "test")]
    assert list(map(len, parts)) == [54, 18, 18] and sorted(np.concatenate(parts)) == scored(Loader(corpus, config, 4))

    np.save(tmp_path / "ids.npy", [1, 2, 3, 77, 4, 77, 5, 6])
    assert scored(Loader(Corpus.open(tmp_path / "ids.npy", eod_id=77), config, 4)) == [2, 3, 6]
    assert scored(Loader(Corpus.from_lists([[1, 2, EOS], [3, 4, EOS]]), config, 4)) == [2, 4]


def test_a_corpus_opens_without_memory_for_its_windows(tmp_path):
    np.save(tmp_path / "ids.npy", np.arange(2**23, dtype=np.int32).reshape(2, -1))
    corpus = Corpus.open(tmp_path / "ids.npy")
    config = scoring.preset("text_causal", corpus=corpus, bos_id=None, overlapping_eval=1)
    tracemalloc.start()
    loader = Loader(corpus, config, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(loader) == 2 * (2**22 - 1024) and peak < 2**20
    ((last,),) = pickle.loads(pickle.dumps(loader)).origins(len(loader) - 1)
    assert (last.document, last.start, last.stop) == (1, 2**22 - 1025, 2**22)


def test_last_words_keep_the_blank_the_word_and_the_contexts_end():
    pairs = Pairs.from_lists([[1, 2], [1, 2, 3, 4, 5, 6, 7, 8], [], [1]], [[21, 22], [21, 22], [21], range(21, 31)])
    config = scoring.LastWordConfig(seq_length=8, special_ids=IDS, block_position_encoding=False)
    batch = collate(config, pairs)
    assert batch.tokens[:2].tolist() == [[ENC, 1, 2, MASK, EOS, SOP, 21, EOS], [ENC, 6, 7, 8, MASK, EOS, SOP, 21]]
    assert batch.positions[0].tolist() == [[0, 1, 2, 3, 4, 3, 3, 0], [0, 0, 0, 0, 0, 1, 1, 0]]
    assert batch.weights.sum(1).tolist() == [2, 2, 1, 0]
    assert batch.has(Status.CUT).tolist()[:3] == [False, True, False]
    assert batch.has(Status.BAD_LENGTH).tolist() == [False, False, False, True]

    causal = scoring.LastWordConfig(seq_length=8, causal=True)
    batch = collate(causal, pairs)
    assert batch.tokens[1].tolist() == [2, 3, 4, 5, 6, 7, 8, 21] and batch.weights.sum(1).tolist() == [2, 2, 0, 0]
    assert batch.has(Status.BAD_LENGTH).tolist() == [False, False, True, True]
    ends_lost = pairs.replace(prompt_lengths=pairs.prompt_lengths + 200)
    assert collate(causal, ends_lost).has(Status.BAD_LENGTH).all()

    batch = collate(causal.replace(bos_id=999), pairs)
    assert batch.tokens[1].tolist() == [999, 3, 4, 5, 6, 7, 8, 21] and batch.weights.sum(1).tolist() == [2, 2, 1, 0]


def test_plain_rows_under_jit_and_sharding():
    config = scoring.WindowConfig(seq_length=8, overlapping_eval=1, causal=True)
    rows = Rows.from_lists([[1, 2, 3], [4], []] + [[5, 6]] * 5)
    mesh = jax.make_mesh((8,), ("data",))
    batch = jax.jit(collate)(config, jax.device_put(rows, jax.NamedSharding(mesh, jax.P("data"))))
    assert batch.tokens.sharding.spec[0] == "data" and batch.mask.form == "causal"
    assert np.asarray(batch.targets)[0].tolist() == [2, 3, 0, 0, 0, 0, 0, 0]
    assert batch.status.tolist()[:3] == [Status.OK, Status.NO_LOSS, Status.FILLER]
    with pytest.raises(ValueError, match="text_length=9"):
        collate(config, Rows.from_lists([range(10)]))


def test_presets():
    published = {name: scoring.preset(name) for name in ("wikitext", "wikitext_causal")}
    assert [(each.seq_length, each.overlapping_eval) for each in published.values()] == [(1024, 256), (1024, 32)]
    like = glm.preset("base", seq_length=128)
    config = scoring.preset("wikitext", like=like)
    assert (config.seq_length, config.overlapping_eval, config.blank_id("gMASK")) == (128, 64, like.ids.MASK)
    tokenizer = glmjax.load_tokenizer()
    assert scoring.preset("text_causal", tokenizer=tokenizer).vocab_size == tokenizer.vocabulary.size
    for name, options, message in [
        ("text_causal", {"unidirectional": True}, "no effect, since the rows are causal"),
        ("text_causal", {"like": like}, "these rows are causal"),
        ("text", {"bos_id": 1}, "is for causal rows"),
        ("lambada", {"overlapping_eval": 8}, "overlapping_eval"),
    ]:
        with pytest.raises(ValueError, match=message):
            scoring.preset(name, **options)
    for name in ("wikitext", "lambada"):
        with pytest.raises(TypeError, match=r"scoring\.load"):
            Loader(Corpus.from_lists([[1, 2]]), scoring.preset(name), 1)


@pytest.mark.parametrize(("preset", "name"), [(scoring.preset, "text"), (choices.preset, "copa")])
def test_rows_longer_than_the_models_positions_are_refused(preset, name):
    like = glm.preset("base", seq_length=64)
    assert preset(name, like=like, seq_length=512).seq_length == 512
    with pytest.raises(ValueError, match="513 positions, so seq_length=600 must be at most 512"):
        preset(name, like=like, seq_length=600)
    assert preset(name, like=like.replace(max_position_embeddings=600), seq_length=600).seq_length == 600
