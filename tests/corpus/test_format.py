"""Opening corpora: ours, stored ones, and plain Megatron pairs."""

import contextlib
import pickle
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from benchmarks.corpus import megatron_reader
from glmjax import Corpus, prepare
from glmjax.host.corpus import megatron
from tests.corpus.tools import TEXTS, documents, jsonl, megatron_pair, overwrite, texts
from tests.tokenizers.tools import word_level

STORED = Path(__file__).parent / "version1"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


def test_the_stored_sample_of_version_1_opens():
    corpus = Corpus.open(STORED, tokenizer=glmjax.load_tokenizer())
    corpus.verify()
    assert texts(corpus) == ["你好。", "Why? Because."]
    assert corpus.loss_mask.tolist() == [1] * 3 + [0] * 5 + [1] * 8
    assert corpus.origin(-1) == "sample.jsonl, line 3"
    assert corpus.digest == "221ca48463064e23488864ea474a04de14c9fb1b8e19599470f97098d32cc032"
    assert corpus[0][-1] in corpus.vocabulary.sentence_ends


@pytest.mark.parametrize("wide", [False, True])
def test_megatrons_own_reader_opens_ours(tmp_path, wide):
    records = [{"tokens": [70000, 1]}, {"tokens": [2]}] if wide else TEXTS
    corpus = prepare(jsonl(tmp_path / "a.jsonl", records), tmp_path / "out")
    theirs = megatron_reader().IndexedDataset(str(tmp_path / "out" / "tokens"))
    assert [theirs[number].tolist() for number in range(len(theirs))] == documents(corpus)
    assert theirs.document_indices.tolist() == list(range(len(corpus) + 1))


def test_megatrons_own_writer_makes_pairs_that_open(tmp_path):
    builder = megatron_reader().IndexedDatasetBuilder(str(tmp_path / "a.bin"), np.int32)
    builder.add_document([1, 2, 3, 9], [1, 3])
    builder.add_document([70000, 9], [2])
    builder.finalize(str(tmp_path / "a.idx"))
    for path in (tmp_path, tmp_path / "a", tmp_path / "a.bin", tmp_path / "a.idx"):
        assert documents(Corpus.open(path)) == [[1, 2, 3, 9], [70000, 9]]


def test_megatrons_own_multimodal_pair_opens_but_raw_images_are_no_ids(tmp_path):
    for name, image in (("ids", [7, 8]), ("raw", [-520103681, 8])):
        builder = megatron_reader().IndexedDatasetBuilder(str(tmp_path / f"{name}.bin"), np.int32, multimodal=True)
        builder.add_document([1, 2, *image], [2, 2], [0, 1])
        builder.add_document([3], [1], [0])
        builder.finalize(str(tmp_path / f"{name}.idx"))
        assert documents(Corpus.open(tmp_path / name)) == [[1, 2, *image], [3]]
    Corpus.open(tmp_path / "ids").verify()
    with pytest.raises(ValueError, match=r"raw\.idx, sequence 1: it has mode 1 and holds no ids"):
        glmjax.Loader(Corpus.open(tmp_path / "raw"), glmjax.causal.Config(eod_id=9, seq_length=4), 1)


def test_each_sequence_of_a_pair_that_gpt_neox_merged_is_a_document(tmp_path):
    index = megatron_pair(tmp_path / "a", [[[1, 2], [3], [4, 5]]]).with_suffix(".idx")
    index.write_bytes(index.read_bytes()[:-8])
    overwrite(index, 26, b"\1")  # the only boundary is the first
    assert documents(Corpus.open(index)) == [[1, 2], [3], [4, 5]]


@given(
    st.lists(st.lists(st.lists(st.integers(0, 65535), max_size=3), max_size=3)), st.sampled_from(["<u2", "<i4", "<i8"])
)
def test_plain_pairs_open(tmp_path_factory, docs, dtype):
    corpus = Corpus.open(megatron_pair(tmp_path_factory.mktemp("pair") / "a.text_document", docs, dtype))
    assert documents(corpus) == [[id_ for sequence in document for id_ in sequence] for document in docs]
    assert pickle.loads(pickle.dumps(corpus)).digest == corpus.digest


@given(st.integers(0, 93), st.integers(1, 255))
def test_a_damaged_index_is_refused_or_stays_within_the_tokens(tmp_path_factory, place, change):
    prefix = megatron_pair(tmp_path_factory.mktemp("pair") / "a", [[[1, 2], [3]], [[4]]])
    index = bytearray(prefix.with_suffix(".idx").read_bytes())
    index[place] ^= change
    prefix.with_suffix(".idx").write_bytes(index)
    with contextlib.suppress(ValueError):
        assert [id_ for document in documents(Corpus.open(prefix)) for id_ in document] == [1, 2, 3, 4]


def test_documents_that_end_in_eod_are_known(tmp_path):
    prefix = megatron_pair(tmp_path / "a", [[[1, 2, 9]], [], [[3, 9]]])
    assert Corpus.open(prefix).closed_by(9)
    assert not Corpus.open(prefix).closed_by(5)
    assert pickle.loads(pickle.dumps(Corpus.open(prefix, eod_id=9))).closed_by(5)
    with pytest.raises(ValueError, match="eod_id is 2, but"):
        Corpus.open(prefix, eod_id=2)


def test_another_tokenizer_is_refused(tmp_path):
    other = word_level(tmp_path)
    with pytest.raises(ValueError, match=r"made with the tokenizer built-in .*not with .*tokenizer\.json"):
        Corpus.open(STORED, tokenizer=other)
    with pytest.raises(ValueError, match="made with the tokenizer built-in"):
        prepare(STORED, tmp_path / "out", tokenizer=other)
    pair = megatron_pair(tmp_path / "a", [[[1, 4000]]])
    with pytest.raises(ValueError, match="holds the id 4000"):
        Corpus.open(pair, tokenizer=other)
    fitting = Corpus.open(pair, tokenizer=glmjax.load_tokenizer())
    assert pickle.loads(pickle.dumps(fitting)).vocabulary == glmjax.load_tokenizer().vocabulary


@pytest.mark.parametrize("name", ["tokens.bin", "tokens.starts", "tokens.lines", "tokens.mask", "manifest.json"])
def test_a_cut_changed_or_missing_file_is_named(stored, name):
    whole = (stored / name).read_bytes()
    for damaged in (whole[:-3], whole[:-9] + b"z" + whole[-8:]):
        (stored / name).write_bytes(damaged)
        with pytest.raises(ValueError, match=f"{name} is cut or damaged"):
            Corpus.open(stored).verify()
    (stored / name).unlink()
    with pytest.raises(FileNotFoundError, match=f"{name} is missing"):
        Corpus.open(stored)


def test_a_later_version_is_refused(stored):
    manifest = stored / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(ValueError, match=r"format version 2.*upgrade"):
        Corpus.open(stored)


def test_a_pickle_holds_the_path_and_notices_a_change(tmp_path):
    pickled = pickle.dumps(prepare(jsonl(tmp_path / "a.jsonl", TEXTS), tmp_path / "out"))
    assert len(pickled) < 1000
    assert texts(pickle.loads(pickled)) == TEXTS
    prepare(jsonl(tmp_path / "a.jsonl", TEXTS[1:]), tmp_path / "out", overwrite=True)
    with pytest.raises(ValueError, match="has changed since it was opened"):
        pickle.loads(pickled)


def test_a_plain_pair_of_many_documents_takes_little_memory(tmp_path):
    count = 4_000_000
    with open(tmp_path / "a.idx", "wb") as file:
        megatron.write_index(file, np.arange(count + 1) * 2, np.dtype("<u2"))
    with open(tmp_path / "a.bin", "wb") as file:
        file.truncate(4 * count)
    tracemalloc.start()
    starts = Corpus.open(tmp_path / "a").starts
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (starts == np.arange(count + 1) * 2).all()
    assert peak < starts.nbytes / 2


def test_lists_make_a_corpus():
    corpus = Corpus.from_lists([[1, 2], [], np.array([3])], [[0, 1], [], [True]])
    assert (documents(corpus), corpus.loss_mask.tolist()) == ([[1, 2], [], [3]], [0, 1, 1])
    assert pickle.loads(pickle.dumps(corpus)).digest == corpus.digest
    others = [[[1, 2], [], [3]], [[1], [2], [3]], [[1, 2], [], [4]]]
    assert len({corpus.digest, *(Corpus.from_lists(docs).digest for docs in others)}) == 4
    with pytest.raises(IndexError, match="no document 3"):
        corpus[3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1], "text"],), "documents must be a list of rows, .* but row 1 is 'text'"),
        (([[1], [2**31]],), "documents must lie between .* but row 1 has 2147483648"),
        (([[1, 2]], [[1]]), r"documents\[0\] has 2 ids, but"),
        (([[1]], [[2]]), r"loss_masks\[0\] must lie between 0 and 1"),
    ],
)
def test_bad_lists_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Corpus.from_lists(*arguments)


def test_the_pair_inside_a_corpus_opens_with_its_loss_mask():
    assert (
        Corpus.open(STORED / "tokens").digest == Corpus.open(STORED / "tokens.bin").digest == Corpus.open(STORED).digest
    )


@pytest.mark.parametrize("eod", [50256, 7])
def test_rows_from_a_closed_pair_equal_those_from_bare_documents(tmp_path, eod):
    docs = [list(range(100, 100 + length)) for length in (5, 30, 90, 12)]
    pair = Corpus.open(megatron_pair(tmp_path / "a", [[[*doc, eod]] for doc in docs]), eod_id=7 if eod == 7 else None)
    config = glmjax.causal.Config(eod_id=50256, seq_length=16)
    ours, bare = (glmjax.Loader(corpus, config, batch_size=8)[0][0] for corpus in (pair, Corpus.from_lists(docs)))
    assert ours.tokens.tolist() == bare.tokens.tolist()
