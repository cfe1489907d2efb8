"""`prepare` takes every kind of source, writes to URLs, and tells its own output from its input."""

import numpy as np
import pytest

from glmjax import Corpus, filter_english, load_tokenizer, prepare
from glmjax.cli import main
from glmjax.host.files import BadRecords
from tests.corpus.tools import TEXTS, documents, jsonl, megatron_pair, texts


@pytest.fixture
def memory(tmp_path, monkeypatch):
    """fsspec's file system in memory, with a cache folder of the test's own for downloads."""
    system = pytest.importorskip("fsspec").filesystem("memory")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    system.makedirs("/b", exist_ok=True)
    yield system
    system.rm("/b", recursive=True)


@pytest.mark.parametrize("make", [list, iter, lambda items: ({"text": text} for text in items)])
def test_an_iterable_is_read_and_never_stale(tmp_path, make):
    many = TEXTS * 3
    assert texts(prepare(make(many), tmp_path)) == texts(prepare(make(many), tmp_path)) == many
    for other in ([*many[:-1], "It changed."], many[:-1], [*many, "One more."]):
        with pytest.raises(FileExistsError, match="--overwrite"):
            prepare(make(other), tmp_path)


def test_a_generator_that_failed_is_not_resumed_as_another(tmp_path, small_steps):
    def failing():
        yield from TEXTS * 9
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        prepare(failing(), tmp_path)
    assert texts(prepare((text for text in TEXTS[::-1]), tmp_path)) == TEXTS[::-1]


def test_a_generator_of_ids_needs_no_tokenizer(tmp_path):
    corpus = prepare((np.array([70000, number]) for number in range(40)), tmp_path)
    assert (documents(corpus), corpus.vocabulary) == ([[70000, number] for number in range(40)], None)
    assert corpus.origin(39) == "<generator>, record 40"


@pytest.mark.slow
def test_a_dataset_gives_what_its_file_does(tmp_path):
    dataset = pytest.importorskip("datasets").Dataset.from_dict({"text": TEXTS, "id": range(len(TEXTS))})
    digest = prepare(jsonl(tmp_path / "a.jsonl", TEXTS), tmp_path / "file").digest
    for name, source in (("whole", dataset), ("streaming", dataset.to_iterable_dataset())):
        assert prepare(source, tmp_path / name).digest == prepare(source, tmp_path / name).digest == digest
    with pytest.raises(FileExistsError):
        prepare(dataset.shuffle(seed=0), tmp_path / "whole")


@pytest.mark.parametrize("column", ["text", "body"])
def test_a_column_of_text_gives_what_its_records_do(tmp_path, column, monkeypatch):
    monkeypatch.setattr("glmjax.host.files.datasets._FETCHED_ROWS", 2)
    records = [{column: text} for text in ["a b", "[1, 2]", " ", "[3, 4]", None, "c", "", "d", "e", "f"]]
    table, options = pytest.importorskip("pyarrow").Table.from_pylist(records), {"columns": {"text": column}}
    bad = BadRecords()
    ours = prepare(table, tmp_path / "table", skip_bad=bad, **options)
    theirs = prepare(records, tmp_path / "records", skip_bad=BadRecords(), **options)
    assert texts(ours) == texts(theirs) == ["a b", "[1, 2]", "[3, 4]", "c", "d", "e", "f"]
    assert ours.manifest.dropped == theirs.manifest.dropped == {"filtered": 0, "empty": 2, "bad": 1}
    assert (ours.origin(6), str(bad.errors[0])) == ("<Table>, row 10", f"<Table>, row 5: {column} is null")


def test_a_table_resumes_in_the_middle_of_a_batch(tmp_path, monkeypatch, small_steps):
    def stop(done):
        if done.documents >= 7:
            raise KeyboardInterrupt

    monkeypatch.setattr("glmjax.host.files.datasets._FETCHED_ROWS", 5)
    table, seen = pytest.importorskip("pyarrow").table({"text": TEXTS}), []
    with pytest.raises(KeyboardInterrupt):
        prepare(table, tmp_path / "out", progress=stop)
    assert texts(prepare(table, tmp_path / "out", progress=seen.append)) == TEXTS
    assert seen[0].documents > 7
    assert texts(prepare(table, tmp_path / "english", keep=filter_english)) == TEXTS[::2]


def test_a_corpus_is_written_to_and_read_from_a_url(memory, tmp_path, capsys):
    memory.pipe("/b/in/a.jsonl", b'{"prompt": "a", "text": "b"}\n')
    with pytest.raises(SystemExit, match="0"):
        main(["prepare", "memory://b/in/*.jsonl", "--out", "memory://b/c"])
    assert capsys.readouterr().out.startswith("memory://b/c: 1 documents")
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]
    assert Corpus.is_at("memory://b/c") and not Corpus.is_at("memory://b/in")
    for name in ("", "/tokens", "/manifest.json"):
        assert Corpus.open(f"memory://b/c{name}").origin(0) == "memory://b/in/a.jsonl, line 1"
    assert texts(prepare("memory://b/in", "memory://b/c")) == texts(prepare("memory://b/c", "copy")) == ["ab"]
    with pytest.raises(FileExistsError, match=r"memory://b/c holds a corpus"):
        prepare(TEXTS, "memory://b/c")
    assert texts(prepare(TEXTS, "memory://b/c", overwrite=True)) == TEXTS
    assert not memory.exists("/b/c/tokens.mask")
    memory.pipe("/b/c/a.txt", b"new")
    with pytest.raises(ValueError, match="holds both a corpus and data files"):
        prepare("memory://b/c", "memory://b/c", overwrite=True)


def test_flat_files_open_at_a_url(memory):
    for number in (1, 2):
        memory.pipe(f"/b/{number}.bin", np.array([number, 9], "<u2").tobytes())
    options = {"eod_id": 9, "dtype": "uint16"}
    assert documents(Corpus.open("memory://b/2.bin", **options)) == [[2, 9]]
    assert documents(prepare("memory://b/*.bin", "out", **options)) == [[1], [2]]


@pytest.mark.parametrize("place", ["a.jsonl", "raw/a.jsonl"])
def test_a_folder_that_is_also_the_output_gives_its_new_text(tmp_path, place):
    (data := tmp_path / "data" / place).parent.mkdir(parents=True)
    folder = tmp_path / "data"
    jsonl(data, ["old"])
    assert texts(prepare(folder, folder)) == texts(prepare(folder, folder)) == ["old"]
    jsonl(data, ["new"])
    with pytest.raises(FileExistsError):
        prepare(folder, folder)
    with pytest.raises(ValueError, match="holds both a corpus and data files"):
        prepare(folder, tmp_path / "other")
    with pytest.raises(ValueError, match="is part of the corpus in"):
        prepare(str(folder / "*"), folder, overwrite=True)
    assert texts(prepare(folder, folder, overwrite=True)) == ["new"]


def test_a_corpus_can_grow_in_its_own_folder(tmp_path):
    out = prepare([{"text": "old"}], tmp_path / "out").path
    sources = [out, jsonl(tmp_path / "a.jsonl", ["new"])]
    assert texts(prepare(sources, out, tokenizer=load_tokenizer(), overwrite=True)) == ["old", "new"]


def test_a_corpus_of_other_text_in_a_folder_is_named(tmp_path):
    prepare([{"text": "other"}], tmp_path / "data" / "corpus")
    jsonl(tmp_path / "data" / "a.jsonl", ["one"])
    with pytest.warns(UserWarning, match=r"left out: .*corpus.manifest\.json"):
        assert texts(prepare(tmp_path / "data", tmp_path / "out")) == ["one"]


def test_folders_and_globs_give_each_shard_once(tmp_path):
    (data := tmp_path / "data").mkdir()
    megatron_pair(data / "a", [[[1, 9]]])
    megatron_pair(data / "b", [[[2, 9]]])
    np.save(data / "c.npy", [3, 9])
    for name, source in (("folder", data), ("glob", str(data / "*"))):
        assert documents(prepare(source, tmp_path / name, eod_id=9)) == [[1], [2], [3]]
    jsonl(data / "a.jsonl", ["text"])
    with pytest.raises(ValueError, match=r"c\.npy may be data"):
        prepare(data, tmp_path / "mixed", eod_id=9)
