"""What `write_batches` and `glmjax export` store, and what they say."""

import errno
import io
import json
import uuid
from pathlib import Path

import fsspec
import numpy as np
import pytest

import glmjax
from glmjax import glm
from glmjax.cli import main
from glmjax.cli.export import TRAINER_NAMES
from glmjax.host.cuts import CutWarning
from glmjax.interop import TRAINERS, files, to_numpy, write_batches, writers
from tests.interop.batches import PANGU, V2, assert_same, batch, pairs_loader


def export(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["export", *map(str, arguments)])
    return stopped.value.code


@pytest.fixture
def pairs(tmp_path):
    path = tmp_path / "pairs.jsonl"
    path.write_text("".join(json.dumps({"content": f"q{n}", "summary": f"a{n}"}) + "\n" for n in range(13)))
    return path, "--preset", "chatglm-v2", "--batch-size", 2, "--pack", 128


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bucket = f"memory://{uuid.uuid4().hex}"
    yield f"{bucket}/out"
    fsspec.filesystem("memory").rm(bucket, recursive=True)


def test_a_padding_free_batch_reads_back_with_its_plain_values_as_one_row(tmp_path):
    loader = pairs_loader(V2, epochs=1, pack=16)
    manifest = write_batches(loader, "hf", tmp_path / "out")
    assert glmjax.collate(V2, *loader[len(loader) - 1]).has(glmjax.Status.FILLER).any()
    assert manifest["version"] == 1 and {"max_length_q", "use_cache"} <= set(manifest["other_columns"])
    for entry in manifest["batches"]:
        expected = to_numpy(glmjax.collate(V2, *loader[entry["step"]]), "hf")
        with np.load(tmp_path / "out" / entry["file"], allow_pickle=False) as stored:
            got = {name: array if array.ndim else array.item() for name, array in stored.items()}
        assert_same(got, expected)
        assert list(map(type, got.values())) == list(map(type, expected.values()))
        assert (entry["rows"], entry["filler"]) == (1, 0)


def test_the_manifests_columns_are_those_of_every_file(tmp_path):
    def columns(_, rows):
        return {"x": rows.tokens} | ({"y": rows.targets} if rows.lengths.all() else {})

    manifest = write_batches(pairs_loader(V2, epochs=1), glmjax.interop.Trainer(name="x", columns=columns), tmp_path)
    assert (manifest["columns"], manifest["dtypes"], manifest["other_columns"]) == (["x"], ["int64"], ["y"])


def test_mindrecord_takes_only_what_belongs_to_a_row(tmp_path):
    with pytest.raises(ValueError, match=r"not one entry a row in cu_seq_lens_q, .*max_length_k, use_cache; write npz"):
        writers._record_arrays(to_numpy(batch("v2 packed"), "hf"))
    assert files._for_records(TRAINERS["mindformers-packed"], {}).micro_batch_size == 1
    with pytest.raises(ValueError, match="omit micro_batch_size"):
        write_batches(pairs_loader(V2), "mindformers-packed", tmp_path, format="mindrecord", micro_batch_size=2)


def test_the_command_keeps_the_number_of_rows_unless_asked(pairs, tmp_path, capsys):
    def rows(name):
        return [entry["rows"] for entry in json.loads((tmp_path / name / "manifest.json").read_text())["batches"]]

    assert export(*pairs, "--trainer", "mindformers", "--out", tmp_path / "a") == 1
    assert "(--unpack)" in capsys.readouterr().err and not (tmp_path / "a").exists()
    assert export(*pairs, "--trainer", "mindformers", "--out", tmp_path / "a", "--unpack") == 0
    assert f"a batch has {min(rows('a'))} to {max(rows('a'))}" in capsys.readouterr().err and max(rows("a")) > 2
    sizes = ("--max-segments", 9, "--micro-batch-size", 1)
    assert export(*pairs, "--trainer", "mindformers-packed", "--out", tmp_path / "b", *sizes) == 0
    assert set(rows("b")) == {2} and "a batch has" not in capsys.readouterr().err
    with np.load(tmp_path / "b" / "step-00000000.npz") as stored:
        assert stored["actual_seq_len"][:, 8:].tolist() == [[128], [128]]
    assert export(*pairs, "--trainer", "hf", "--out", tmp_path / "c", "--max-segments", 0) == 1
    assert "max_segments" in capsys.readouterr().err


def test_the_command_writes_a_sliding_window_into_the_square_mask(pairs, tmp_path):
    assert export(*pairs, "--trainer", "hf", "--packing", "square", "--sliding-window", 3, "--out", tmp_path / "a") == 0
    with np.load(tmp_path / "a" / "step-00000000.npz") as stored:
        assert (stored["attention_mask"] == 0).sum(-1).max() == 3


def test_the_help_names_every_trainer():
    assert sorted(TRAINER_NAMES) == sorted(TRAINERS)


def test_a_url_gets_the_folder(url, pairs, tmp_path, capsys):
    loader = pairs_loader(V2, steps=2)
    manifest, memory = write_batches(loader, "mindformers-gpt", url), fsspec.filesystem("memory")
    assert json.loads(memory.cat(f"{url}/manifest.json"))["batches"] == manifest["batches"]
    with np.load(io.BytesIO(memory.cat(f"{url}/step-00000001.npz"))) as stored:
        assert_same(stored, to_numpy(glmjax.collate(V2, *loader[1]), "mindformers-gpt"))
    assert export(*pairs, "--trainer", "hf", "--out", url) == 1
    assert f"{url} already exists" in capsys.readouterr().err
    assert export(*pairs, "--trainer", "hf", "--out", f"{url}2") == 0
    assert f"to {url}2:" in capsys.readouterr().err and memory.exists(f"{url}2/manifest.json")
    with pytest.raises(ValueError, match=r"lost a slash.*pass a string"):
        write_batches(loader, "hf", Path(url))
    assert [path.name for path in tmp_path.iterdir()] == ["pairs.jsonl"]


def test_a_full_disk_names_the_export(tmp_path, monkeypatch):
    def savez(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", savez)
    with pytest.raises(OSError, match=r"No space left on device: '.*out'"):
        write_batches(pairs_loader(V2, steps=1), "hf", tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow  # it compiles GLM-130B
def test_rows_of_a_corpus_that_lose_text_are_counted_once(tmp_path):
    corpus = glmjax.Corpus.from_lists([range(10, 90)] * 8)
    config = glm.preset("130B", seq_length=64, samples=1, short_seq_prob=0, full_rows=False)
    loader = glmjax.Loader(corpus, config, 4, part="all", steps=2)
    cut = sum(int(glmjax.collate(config, *each).has(glmjax.Status.CUT).sum()) for each in loader)
    with pytest.warns(CutWarning, match=f"^{cut} of 8 rows .* full_rows=True") as caught:
        write_batches(loader, "glm-130b", tmp_path / "cut")
    assert cut and len(caught) == 1
    write_batches(glmjax.Loader(corpus, PANGU, 4, steps=1), "pangu", tmp_path / "whole")  # a warning is an error


@pytest.mark.filterwarnings("always::glmjax.host.cuts.CutWarning")
def test_cut_examples_are_left_to_the_loader(tmp_path, recwarn):
    pairs = glmjax.Pairs.from_lists([range(10, 40)] * 4, [[21]] * 4)
    loader = glmjax.Loader(pairs, V2, 4, steps=1)
    assert glmjax.collate(V2, *loader[0]).has(glmjax.Status.CUT).all()
    recwarn.clear()
    write_batches(loader, "hf", tmp_path)
    assert not recwarn.list
