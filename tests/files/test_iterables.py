"""Records and texts that Python holds, and how a list of texts is told from a list of paths."""

import io
import types
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmjax.host.files import BadRecords, find_inputs, read_records, source_name

TEXTS = [f"Text {number}." for number in range(100)]


@pytest.fixture(autouse=True)
def beside_some_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("raw data").mkdir()
    Path("raw data/a.txt").write_text("from a file")


def texts(source, **options):
    return [record.value["text"] for record in read_records(source, ["text"], **options)]


def arrow_column(items):
    return pytest.importorskip("pyarrow").chunked_array([items])


class ProgressBar:
    """Has a length, and yet can be read only once."""

    def __init__(self, items):
        self.items = iter(items)

    def __len__(self):
        return 100

    def __iter__(self):
        yield from self.items


class Cyclic:
    def __len__(self):
        return 100

    def __getitem__(self, number):
        return TEXTS[number % 100]


@pytest.mark.parametrize("hold", [list, tuple, iter, np.array, ProgressBar, lambda _: Cyclic(), arrow_column])
def test_any_iterable_gives_all_its_texts(hold):
    assert texts(hold(TEXTS)) == TEXTS


@pytest.mark.parametrize(
    "strings", [["it rained all day long"], ["Yes", "", "Why?", "*", ".", "See example.com"], ["春风，秋雨"], ["a\nb"]]
)
def test_prose_is_text(strings):
    assert texts(strings) == strings


@pytest.mark.parametrize(
    "strings",
    [
        ["wiki", "books"],
        ["数据"],
        ["corpus v2"],
        ["raw data/all the texts of last year"],
        ["raw data", "more texts"],
        ["raw data/b c"],
        ["other place/wiki_0?"],
        ["My Long Book of Many Short Tales.txt"],
        ["train set.en"],
        ["trian.jsonl\n"],
        ["~/no such place"],
        [*TEXTS, "trian.jsonl"],
        [{"text": "a"}, "trian.jsonl"],
    ],
)
def test_a_misspelt_path_never_becomes_a_document(strings):
    with pytest.raises((FileNotFoundError, ValueError, TypeError), match=r"no file or folder|like a path|no source"):
        texts(strings)


def test_paths_and_inputs_may_be_listed_or_yielded():
    assert texts(["raw data"]) == texts(Path().glob("*/*.txt")) == texts(iter(["raw data/a.txt"])) == ["from a file"]
    assert texts([*find_inputs(["A text."]), "raw data"]) == ["A text.", "from a file"]
    assert source_name(["raw data", Path("b"), "c", "d"]) == "raw data, b, c, ..."


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ({"text": TEXTS}, {}, "a dict is no source"),
        (io.StringIO("a b"), {}, "an open file is no source"),
        (set(TEXTS), {}, "order differs"),
        (None, {}, "got None"),
        (b"a.txt", {}, "a source is a path"),
        ([], {}, "the list is empty"),
        (TEXTS, {"encoding": "gb18030"}, "apply to files, not to <list>"),
    ],
)
def test_what_would_be_misread_is_refused(source, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        texts(source, **options)


def test_values_become_plain_and_bad_ones_are_named():
    record = types.MappingProxyType({"text": np.str_("a"), "label": np.int64(3), "ids": (np.arange(2), range(1))})
    (value,) = [each.value for each in read_records([record])]
    assert repr(value) == "{'text': 'a', 'label': 3, 'ids': [[0, 1], [0]]}"
    assert texts([[1, 2], {"text": b"bytes"}, {"text": "\ud83d"}, 7], skip_bad=(bad := BadRecords())) == [
        [1, 2],
        "bytes",
    ]
    assert [str(error)[:28] for error in bad.errors] == ["<list>, record 3: it holds h", "<list>, record 4: expected a"]


def test_an_iterator_can_be_previewed_and_then_read_once():
    (part,) = find_inputs(iter(TEXTS))
    assert (part.rereadable, part.content(), texts(part.preview())[0]) == (False, None, TEXTS[0])
    assert texts(part) == TEXTS
    with pytest.raises(ValueError, match="only once"):
        texts(part)


scalars = st.none() | st.booleans() | st.integers() | st.text()
records = st.lists(
    st.dictionaries(st.text(max_size=2), scalars | st.lists(scalars, max_size=2), max_size=2), min_size=1, max_size=3
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(records, records)
def test_records_come_back_and_their_hash_follows_them(first, second):
    assert [record.value for record in read_records(first)] == first
    one, other = (find_inputs(each)[0].content() for each in (first, second))
    assert (one.sha256 == other.sha256) == (repr(first) == repr(second))
