"""Flat token files open in place, and `prepare` imports them."""

import contextlib
import io
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glmjax import Corpus, Loader, causal, glm, prepare
from glmjax.cli import main
from glmjax.host.corpus import arrays
from tests.corpus.tools import documents

DOCS = [[5, 6, 7], [8], [10, 11, 12, 13]]
IDS = [5, 6, 7, 9, 8, 9, 10, 11, 12, 13, 9]


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@given(
    st.lists(st.lists(st.integers(4, 99), max_size=5), min_size=1, max_size=8),
    st.lists(st.integers(4, 99), max_size=2),
    st.sampled_from(["u1", "<u2", ">u2", "<i4", "<u4", "<i8", "<u8"]),
    st.booleans(),
)
def test_documents_are_found_by_their_last_id(tmp_path_factory, docs, rest, dtype, bare):
    docs = [[*doc, 100] for doc in docs] + [rest] * bool(rest)
    ids, path = np.concatenate(docs).astype(dtype), tmp_path_factory.mktemp("flat") / ("a.bin" if bare else "a.npy")
    path.write_bytes(ids.tobytes() if bare else npy(ids))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "BLOCK", 4)
        corpus = Corpus.open(path, eod_id=100, dtype=dtype if bare else None)
    assert Corpus.is_at(path)
    assert documents(corpus) == documents(pickle.loads(pickle.dumps(corpus))) == docs


@given(st.integers(0, 127), st.integers(0, 255))
def test_a_damaged_header_is_refused_or_harmless(tmp_path_factory, place, byte):
    data = bytearray(npy(np.array(IDS, "<i4")))
    data[place] = byte
    (path := tmp_path_factory.mktemp("flat") / "a.npy").write_bytes(data)
    with contextlib.suppress(ValueError):
        assert Corpus.open(path, eod_id=9).tokens.tolist() == IDS


@pytest.mark.parametrize("dtype", [">u2", "<u8"])
def test_rows_equal_those_of_the_bare_documents(tmp_path, dtype):
    np.save(tmp_path / "a.npy", np.array(IDS, dtype))
    corpora = Corpus.open(tmp_path / "a.npy", eod_id=9), Corpus.from_lists(DOCS)
    ours, bare = (Loader(corpus, causal.Config(eod_id=3, seq_length=4), 8)[0][0] for corpus in corpora)
    assert ours.tokens.tolist() == bare.tokens.tolist()
    rows = Loader(corpora[0], glm.preset("base", seq_length=16, sentence_ends=(6,)), 8)[0][0]
    assert 13 in rows.tokens and 9 not in rows.tokens


def test_a_last_document_that_is_not_closed_keeps_its_last_id(tmp_path):
    np.save(tmp_path / "a.npy", IDS[:-1])
    corpus, config = Corpus.open(tmp_path / "a.npy", eod_id=9), causal.Config(eod_id=3, seq_length=15)
    rows = Loader(corpus, config, 1, order="sequential")[0][0]
    assert rows.tokens[0, : rows.lengths[0]].tolist() == [5, 6, 7, 3, 8, 3, 10, 11, 12, 13]
    packed = Loader(corpus, config, 1, order="sequential", pack=16)[0][0].examples
    assert sorted(packed.tokens[packed.loss_mask].tolist()) == [3, 3, 3, 5, 6, 7, 8, 10, 11, 12, 13]


def test_rows_are_documents_unless_an_id_divides_them(tmp_path):
    np.save(path := tmp_path / "a.npy", [[1, 2, 9], [3, 9, 4]])
    assert documents(Corpus.open(path)) == [[1, 2, 9], [3, 9, 4]]
    assert documents(Corpus.open(path, eod_id=9)) == [[1, 2, 9], [3, 9], [4]]


def test_the_header_of_llm_c_is_no_text(tmp_path):
    header = np.pad(np.array([20240520, 1, len(IDS)], "<i4"), (0, 253))
    (tmp_path / "a.bin").write_bytes(header.tobytes() + np.array(IDS, "<u2").tobytes())
    assert Corpus.open(tmp_path / "a.bin", eod_id=9).tokens.tolist() == IDS


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (npy(IDS), {}, "give eod_id"),
        (npy(IDS), {"eod_id": 2**20}, "that id is not in"),
        (npy(IDS), {"eod_id": 9, "dtype": "uint16"}, "says that it holds int64"),
        (npy(IDS)[:-1], {"eod_id": 9}, "cut or damaged"),
        (npy([9, -100]), {"eod_id": 9}, "token 1: -100 is no id"),
        (npy([[2**31]]), {}, "token 0: 2147483648 is no id"),
        (npy([1.5]), {}, "holds float64"),
        (npy(np.array([[1], [2, 3]], object)), {}, "holds object"),
        (npy(np.ones((2, 2, 2), int)), {}, "one or two dimensions"),
        (npy(np.ones((2, 3), int).T), {}, "stored by column"),
        (npy([[5, 6, 0, 0, 0, 0], [5, 6, 7, 8, 9, 0]]), {}, "padded with the id 0"),
        (b"", {"dtype": "uint16", "eod_id": 9}, "holds no ids"),
        (b"\x09\0", {"eod_id": 9}, "give dtype"),
        (b"\x09\0", {"eod_id": 9, "dtype": "float16"}, "dtype must be a type of integer"),
        (b"\x09\0\0", {"eod_id": 9, "dtype": "uint16"}, "no whole number of uint16"),
        (b"\x09\0\0\0" * 40, {"eod_id": 9, "dtype": "uint16"}, "give a wider dtype"),
        (b"PK\x03\x04\x09\0", {"eod_id": 9, "dtype": "uint16"}, "is a zip archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_plainly_ids_is_refused(tmp_path, data, options, message):
    (tmp_path / "a.npy").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        Corpus.open(tmp_path / "a.npy", **options)


def test_the_command_imports_shards(tmp_path):
    np.array(IDS[:-1], "<u2").tofile(tmp_path / "a.bin")
    np.save(tmp_path / "b.npy", np.array([9, 20, 9], "<u2"))
    files = [str(tmp_path / name) for name in ("a.bin", "b.npy")]
    with pytest.raises(SystemExit, match="0"):
        main(["prepare", *files, "--out", str(tmp_path / "out"), "--eod-id", "9", "--dtype", "uint16"])
    assert documents(Corpus.open(tmp_path / "out")) == [*DOCS, [20]]
    with pytest.raises(FileExistsError):
        prepare(files[0], tmp_path / "out", eod_id=8, dtype="uint16")
