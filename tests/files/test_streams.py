"""Compressed files, errors of the disk, and URLs on fsspec's memory file system."""

import bz2
import errno
import functools
import gzip
import hashlib
import io
import lzma
import os
import sys
import uuid
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmjax import causal, load_mindrecord
from glmjax.host import atomic
from glmjax.host.files import find_inputs, local_copy, output_folder, read_records
from tests.files.writers import write_lazy, write_mindrecord

KINDS = ["gzip", "bzip2", "xz", "zstd"]


def zstd():
    return pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def packed(kind, content):
    packers = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": functools.partial(lzma.compress, preset=0)}
    return (packers.get(kind) or zstd().compress)(content)


def texts(source, **options):
    return [record.value["text"] for record in read_records(source, ["text"], **options)]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.integers(1, 150_000), max_size=2), min_size=1, max_size=3))
def test_joined_streams_are_read_to_the_end(tmp_path_factory, kind, streams):
    lines = [["x" * length for length in stream] for stream in streams]
    path = tmp_path_factory.getbasetemp() / "joined"
    path.write_bytes(b"".join(packed(kind, "".join(f"{line}\n" for line in part).encode()) for part in lines))
    assert texts(path) == [line for part in lines for line in part]


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_or_damaged_later_stream_is_refused(tmp_path, kind):
    first, second = packed(kind, b"one\n"), packed(kind, b"two\n")
    for rest in (second[:5], second[:-1], b"?" + second[1:]):
        (tmp_path / "a.txt").write_bytes(first + rest)
        with pytest.raises(ValueError, match=rf"a\.txt is a cut or damaged {kind} file"):
            texts(tmp_path, skip_bad=True)


def test_zstd_with_a_skipped_frame_and_a_long_window(tmp_path):
    packer = zstd().ZstdCompressor()
    frame = bytearray(packer.compress(b"text\none\n") + packer.flush())
    frame[5] = (31 - 10) << 3  # the window's descriptor, as --long=31 writes it
    (tmp_path / "a.csv.zst").write_bytes(b"\x50\x2a\x4d\x18\x01\0\0\0x" + frame)
    assert texts(tmp_path) == ["one"]


class FailingDisk(io.BytesIO):
    def readinto(self, buffer):
        if self.tell():
            raise OSError(errno.EIO, "Input/output error")
        return super().readinto(memoryview(buffer)[:20])


@pytest.mark.parametrize("content", [b"x" * 99, bz2.compress(b"x"), b"PAR1\x15" * 99, b"\xff" * 4 + b"\x40\0\0\0" * 99])
def test_an_error_of_the_disk_names_the_file_and_is_not_called_damage(tmp_path, monkeypatch, content):
    (path := tmp_path / "data").touch()
    monkeypatch.setattr(Path, "open", lambda *_: io.BufferedReader(FailingDisk(content)))
    for read in (lambda: texts(path), find_inputs(path)[0].content):
        with pytest.raises(OSError, match=f"Input/output error: '{path}'"):
            read()


def test_a_full_disk_names_the_file_and_leaves_no_draft(tmp_path):
    with pytest.raises(OSError, match=r"No space left: '.*run\.json'"), atomic.replacing(tmp_path / "run.json"):
        raise OSError(errno.ENOSPC, "No space left")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Give the memory file system, and the URL of a folder in it."""
    memory, url = pytest.importorskip("fsspec").filesystem("memory"), f"memory://{uuid.uuid4().hex}"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    memory.mkdir(url)
    yield memory, url
    memory.rm(url, recursive=True)


def test_files_folders_and_globs_at_a_url(store):
    memory, url = store
    files = {"p10.txt.xz": packed("xz", b"ten"), "p2.jsonl": b'{"text": "two"}', "README.md": b"no", ".x/p.txt": b"no"}
    memory.pipe({f"{url}/d/{name}": content for name, content in files.items()})
    memory.put(str(write_lazy(Path("x.lazy"), text=["lazy"])), f"{url}/d/x.lazy", recursive=True)
    assert texts(f"{url}/d") == texts(f"{url}/d/") == texts(f"{url}/d/**") == ["two", "ten", "lazy"]
    assert [record.origin for record in read_records(f"{url}/*/*.jsonl")] == [f"{url}/d/p2.jsonl, line 1"]
    (part,) = find_inputs([f"{url}/d/p2.jsonl"])
    assert (part.path, part.content()) == (None, (hashlib.sha256(files["p2.jsonl"]).hexdigest(), 15, 0))
    with pytest.warns(UserWarning, match=r"p2\.jsonl \(already read\)"):
        assert len(texts([f"{url}/d", f"{url}/d/p2.jsonl"])) == 3
    with pytest.raises(FileNotFoundError, match=f"no file or folder {url}/absent"):
        texts([f"{url}/absent"])
    with pytest.raises(ValueError, match="looks like a URL that has lost a slash"):
        texts(Path(f"{url}/d"))


def test_parquet_and_mindrecord_at_a_url(store):
    import pyarrow.parquet

    memory, url = store
    pyarrow.parquet.write_table(pyarrow.table({"text": ["a"]}), "a.parquet")
    memory.put("a.parquet", f"{url}/a.parquet")
    memory.put(str(write_mindrecord(Path("a.mindrecord"), [{"input_ids": [7, 8]}])), f"{url}/rows/a.mindrecord")
    assert texts(f"{url}/a.parquet") == ["a"]
    assert [record.value for record in read_records(f"{url}/rows")] == [{"input_ids": [7, 8]}]
    assert len(load_mindrecord(f"{url}/rows", causal.preset("pangu", seq_length=1))) == 1


def test_a_failed_request_names_the_url_without_its_password(store, monkeypatch):
    memory, url = store
    memory.pipe(secret := f"memory://me:secret@{url[9:]}/a.txt?signature=secret", b"one")
    monkeypatch.setattr(type(memory), "_open", lambda *_, **__: 1 / 0)
    with pytest.raises(OSError, match=f"ZeroDivisionError.*'{url}/a.txt'") as caught:
        texts(secret)
    memory.rm(secret)
    assert "secret" not in str(caught.value)


def build(url, files, **options):
    with output_folder(url, **options) as folder:
        folder.mkdir()
        for name, content in files.items():
            (folder / name).write_text(content)


def held(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_folder_is_uploaded_and_read_back(store):
    memory, url = store
    build(url, first := {"manifest.json": "1", "a.bin": "a", "a.idx": "i", "a.mask": "m"})
    assert held(local_copy(url)) == first
    assert held(local_copy(f"{url}/a").parent).keys() == {"a.bin", "a.idx", "a.mask"}
    with pytest.raises(FileExistsError, match=f"{url} already exists"):
        build(url, {})
    memory.pipe(f"{url}/notes.txt", b"mine")
    build(url, second := {"manifest.json": "2", "a.bin": "b", "a.idx": "j"}, overwrite=True, stale=["a.*"])
    assert held(local_copy(url)) == second | {"notes.txt": "mine"}
    assert not os.listdir()


def test_a_failed_upload_leaves_no_manifest_and_keeps_the_work(store, monkeypatch):
    memory, url = store
    build(url, {"manifest.json": "1", "z.bin": "a"})
    put = memory.put_file
    monkeypatch.setattr(type(memory), "put_file", lambda _, file, to: 1 / 0 if to.endswith(".bin") else put(file, to))
    with pytest.raises(OSError, match=r"the upload failed.*z\.bin") as caught:
        build(url, files := {"manifest.json": "2", "z.bin": "b"}, overwrite=True)
    assert not memory.exists(f"{url}/manifest.json")
    assert held(Path(str(caught.value).split("kept at ")[1])) == files
