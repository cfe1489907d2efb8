"""Arrow files, Parquet's newer types, and Hugging Face's datasets with their saved folders."""

import bz2
import json
import sys

import pyarrow as arrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmjax.host.files import BadRecords, find_inputs, read_records, splits_of

TEXTS = [f"text {number}" for number in range(1100)]
TABLE = arrow.table({"text": TEXTS, "label": [0, 1] * 550, "image": [b"\xff"] * 1100})


def texts(source, **options):
    return [record.value["text"] for record in read_records(source, ["text"], **options)]


def stored(table, new=arrow.ipc.new_stream):
    with new(sink := arrow.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table, 500)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("new", [arrow.ipc.new_stream, arrow.ipc.new_file])
@pytest.mark.parametrize("pack", [bytes, bz2.compress])
def test_arrow_files_of_both_formats(tmp_path, new, pack):
    (tmp_path / "part-0").write_bytes(pack(stored(TABLE, new)))
    records = list(read_records(tmp_path, ["text"]))
    assert [(record.line, record.value["text"]) for record in records] == list(enumerate(TEXTS, 1))
    assert records[-1].origin.endswith("part-0, row 1100")


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([arrow.ipc.new_stream, arrow.ipc.new_file]), st.data())
def test_a_damaged_arrow_file_gives_records_or_an_error_naming_it(tmp_path_factory, new, data):
    content = bytearray(stored(arrow.table({"text": TEXTS[:9]}), new))
    at = data.draw(st.integers(0, len(content) - 1))
    content[at : at + data.draw(st.sampled_from([1, 999]))] = data.draw(st.binary(min_size=1, max_size=1))
    (path := tmp_path_factory.getbasetemp() / "damaged.arrow").write_bytes(content)
    try:
        assert len(texts(path)) <= 9
    except ValueError as error:
        assert "damaged.arrow" in str(error)


@pytest.mark.parametrize("kind", ["binary_view", "fixed", "dictionary"])
def test_every_kind_of_bytes_is_text(tmp_path, kind):
    kinds = {
        "binary_view": arrow.binary_view(),
        "fixed": arrow.binary(3),
        "dictionary": arrow.dictionary("int8", "binary"),
    }
    table = arrow.table({"text": arrow.array(["中".encode(), b"\xff\xff\xff", b"007"], kinds[kind])})
    try:
        pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    except arrow.ArrowNotImplementedError:
        pytest.skip("this pyarrow writes no views to Parquet")
    for source in (table, tmp_path):
        assert texts(source, skip_bad=(bad := BadRecords())) == ["中", "007"]
        assert str(bad).endswith("row 2: a cell is not UTF-8 text")


def test_a_saved_dataset_needs_only_pyarrow(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    names = ["data-00000-of-00002.arrow", "data-00001-of-00002.arrow"]
    for name, part in zip([*names, "cache-0a1b.arrow"], [TABLE[:5], TABLE[5:], TABLE], strict=True):
        (tmp_path / name).write_bytes(stored(part))
    (tmp_path / "state.json").write_text(json.dumps({"_data_files": [{"filename": name} for name in names]}))
    (tmp_path / "dataset_info.json").write_text("{}")
    assert texts(tmp_path) == TEXTS
    (tmp_path / "more.jsonl").touch()
    with pytest.raises(ValueError, match=r"more\.jsonl may be data"):
        texts(tmp_path)
    (tmp_path / names[1]).unlink()
    with pytest.raises(FileNotFoundError, match=f"lists '{names[1]}', which is missing"):
        texts(tmp_path)


@pytest.fixture(scope="module")
def datasets():
    return pytest.importorskip("datasets")


def test_a_dataset_gives_the_rows_of_a_loop_over_it(datasets):
    whole = datasets.Dataset(TABLE)
    streamed = whole.select(range(9)).to_iterable_dataset()
    for dataset in [
        whole.shuffle(seed=0).select(range(3, 1050)).with_format("numpy"),
        whole.select(range(9)).filter(lambda row: row["label"]),
        whole.select(range(9)).with_transform(lambda batch: {"text": [text.upper() for text in batch["text"]]}),
        streamed.shuffle(seed=0, buffer_size=4).skip(2),
        streamed.map(lambda row: {"text": row["text"] * 2}).take(5),
        streamed.map(lambda row: {"text": row["text"] * 2}, features=whole.features),
    ]:
        assert texts(dataset) == [row["text"] for row in dataset]
    words = datasets.Dataset.from_dict({"text": ["a", "b"]})
    assert texts([words, words.to_pandas()]) == ["a", "b", "a", "b"]
    with pytest.raises(ValueError, match="<Dataset>, row 1: no column 'text'; there are: 'label'"):
        texts(whole.with_format(None, columns=["label"]))


def test_objects_stored_as_json_come_back_as_objects(datasets):
    rows = [{"messages": [{"content": "a"}, {"content": [1], "name": "b"}], "tools": {"c": 1}}]
    features = datasets.Features({"messages": datasets.List(datasets.Json()), "tools": datasets.Json()})
    assert [record.value for record in read_records(datasets.Dataset.from_list(rows, features))] == rows


def test_a_datasets_hash_follows_its_rows_and_not_its_fingerprint(datasets):
    whole = datasets.Dataset(TABLE[:9], fingerprint="same")
    same = [whole, datasets.Dataset(TABLE[:9], fingerprint="other")]
    others = [datasets.Dataset(TABLE[1:10], fingerprint="same"), whole.shuffle(seed=0)]
    hashes = [find_inputs(dataset)[0].content().sha256 for dataset in same + others]
    assert hashes[0] == hashes[1] and len(set(hashes)) == 3
    for changing in (whole.to_iterable_dataset(), whole.with_transform(dict)):
        assert find_inputs(changing)[0].content() is None


def test_splits_are_never_merged(datasets, tmp_path):
    splits = datasets.DatasetDict(test=datasets.Dataset(TABLE[:2]), train=datasets.Dataset(TABLE[2:9]))
    splits.save_to_disk(tmp_path, num_shards={"train": 2, "test": 1})
    for source, remedy in [(splits, r"dataset\['train'\]"), (tmp_path, f"'{tmp_path}/train'")]:
        with pytest.raises(ValueError, match=f"holds the splits test, train.*{remedy}"):
            texts(source)
        assert {name: texts(part) for name, part in splits_of(source).items()} == {
            "test": TEXTS[:2],
            "train": TEXTS[2:9],
        }
    assert texts(datasets.DatasetDict(train=splits["train"])) == texts(tmp_path / "train") == TEXTS[2:9]
    assert splits_of(tmp_path / "train") == splits_of(splits["train"]) == {}
