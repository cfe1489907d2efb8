"""Damage is found in whatever part of a corpus is read, with or without the checksums of its blocks."""

import hashlib
import shutil
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glmjax import Corpus, Loader, causal, glm, prepare, xl
from glmjax.host.corpus import checksums, prepared
from tests.corpus.tools import contents, jsonl, overwrite

RECORDS = [{"prompt": f"{number}: ", "text": "It rained all day."} for number in range(3000)]
READERS = {
    "causal": (causal.Config(eod_id=300, seq_length=512), {"order": "sequential"}),
    "packed": (causal.Config(eod_id=300, seq_length=512), {"order": "sequential", "pack": 512}),
    "xl": (xl.Config(eos_id=300), {}),
    "glm": (None, {}),
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return prepare(jsonl(folder / "a.jsonl", RECORDS), folder / "out")


@pytest.fixture
def folder(whole, tmp_path, monkeypatch):
    """A copy that counts as large."""
    monkeypatch.setattr(prepared, "CHECKED_BYTES", 0)
    return shutil.copytree(whole.path, tmp_path / "copy")


def test_the_checksums_are_as_the_format_says(whole):
    weights = [weight | 1 for weight in struct.unpack("<128Q", hashlib.shake_128(b"glmjax").digest(1024))]
    words = struct.unpack("<128Q", whole.tokens[:512].tobytes())
    expected = ~(sum(map(int.__mul__, weights, words)) >> 32) % 2**32
    assert struct.unpack_from("<I", (whole.path / "tokens.sums").read_bytes(), 32) == (expected,)


@given(st.data())
def test_a_stretch_is_refused_if_it_holds_a_changed_byte(data):
    array = np.arange(data.draw(st.integers(1, 20000)), dtype=data.draw(st.sampled_from(["<u2", "<i4"])))
    stored = np.frombuffer(b"".join(checksums.checksums(array)), "<u4")
    place = data.draw(st.integers(0, array.nbytes - 1))
    array.view(np.uint8)[place] ^= data.draw(st.integers(1, 255))
    guard, item = checksums.ChecksumGuard("a", array, stored), place // array.itemsize
    checksums.check(array, np.array([0]), np.array([max(item - 8192, 0)]))  # what comes before is served
    start, stop = data.draw(st.integers(0, item)), data.draw(st.integers(item + 1, len(array)))
    for read in (lambda: guard.check(np.array([start]), stop - start), lambda: checksums.checked(array, start, stop)):
        with pytest.raises(ValueError, match=f"the block at byte {place // 1024 * 1024:,} does not match"):
            read()


@pytest.mark.parametrize("suffix", ["bin", "starts", "mask"])
@pytest.mark.parametrize("reader", READERS)
def test_a_loader_serves_only_sound_rows(whole, folder, reader, suffix):
    config, options = READERS[reader]
    config = config or glm.preset("base", corpus=whole)
    path = folder / f"tokens.{suffix}"
    overwrite(path, path.stat().st_size // 16 * 8, bytes(32))
    right = Loader(whole, config, 16, **options)
    with pytest.raises(ValueError, match=rf"tokens\.{suffix} is cut or damaged"):
        loader = Loader(Corpus.open(folder), config, 16, **options)
        for step in range(min(len(right), 50)):
            rows, expected = (getattr(rows, "examples", rows) for rows, _ in (loader[step], right[step]))
            assert (rows.tokens == expected.tokens).all() and (rows.loss_mask == expected.loss_mask).all()


def test_indexing_checks_what_it_reads_once(whole, folder, monkeypatch):
    overwrite(folder / "tokens.bin", 2 * int(whole.starts[2000]), b"z")
    overwrite(folder / "tokens.lines", 8 * 2000, b"z")
    corpus = Corpus.open(folder)
    assert (corpus[3].tolist(), corpus.origin(3)) == (whole[3].tolist(), "a.jsonl, line 4")
    with pytest.raises(ValueError, match=r"tokens\.bin is cut or damaged"):
        corpus[2000]
    with pytest.raises(ValueError, match=r"tokens\.lines is cut or damaged"):
        corpus.origin(2000)
    checksums.check(corpus.tokens, np.array([20000]), 900)
    monkeypatch.setattr(checksums, "_checksums", None)
    checksums.check(corpus.tokens, np.array([20000]), 900)
    assert corpus[3].tolist() == whole.tokens[whole.starts[3] : whole.starts[4]].tolist()


def test_without_checksums_the_first_read_hashes_the_file(whole, folder):
    (folder / "tokens.sums").unlink()
    assert Corpus.open(folder)[3].tolist() == whole[3].tolist()
    overwrite(folder / "tokens.bin", 100_000, b"z")
    with pytest.raises(ValueError, match=r"tokens\.bin is cut or damaged: its hash"):
        Corpus.open(folder)[3]


@pytest.mark.parametrize("damage", [bytes(2048), b"\xff\xff"])
def test_without_checksums_a_huge_file_is_hashed_once_a_block_is_suspect(whole, folder, damage, monkeypatch):
    monkeypatch.setattr(checksums, "HASHED_BYTES", 0)
    (folder / "tokens.sums").unlink()
    overwrite(folder / "tokens.bin", 2 * int(whole.starts[2000]), damage)
    corpus = Corpus.open(folder)
    assert corpus[3].tolist() == whole[3].tolist()
    with pytest.raises(ValueError, match=r"tokens\.bin is cut or damaged: its hash"):
        corpus[2000], corpus[2040]


def test_prepare_refuses_a_damaged_corpus_and_mends_the_checksums_of_a_whole_one(whole, folder):
    source = whole.path.parent / "a.jsonl"
    overwrite(folder / "tokens.sums", 40, b"zz")
    with pytest.raises(ValueError, match=r"tokens\.sums is cut or damaged, but the corpus is whole"):
        Corpus.open(folder).verify()
    assert contents(prepare(source, folder).path) == contents(whole.path)
    overwrite(folder / "tokens.bin", 100_000, b"z")
    with pytest.raises(ValueError, match=r"tokens\.bin is cut or damaged.*--overwrite"):
        prepare(source, folder)
    with pytest.raises(ValueError, match=r"tokens\.bin is cut or damaged"):
        prepare(folder, folder.parent / "other")
    assert prepare(source, folder, overwrite=True).digest == whole.digest
