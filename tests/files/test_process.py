"""Reading, tokenizing and `prepare` leave the process as they found it, and close their files."""

import csv
import gzip
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import glmjax
from glmjax.host.corpus import preparing
from glmjax.host.files import BadRecord, read_records
from tests.files.writers import write_lazy
from tests.tokenizers.tools import word_level

LONG = "x\n" * 100_000 + "x"
linux = pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="lists open files through /proc")


def open_files(folder):
    links = (os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())
    return [link for link in links if link.startswith(str(folder.resolve()))]


def test_long_cells_are_read_whatever_the_users_csv_limit_is(tmp_path):
    (path := tmp_path / "long.csv").write_text("text\n" + f'"{LONG}"\n' * 3)
    before = csv.field_size_limit(10)
    try:
        with ThreadPoolExecutor(4) as threads:
            readers = [read_records(path, ["text"]) for _ in range(4)]
            for _ in range(3):
                assert [record.value["text"] for record in threads.map(next, readers)] == [LONG] * 4
                assert csv.field_size_limit() == 10  # while the readers are suspended
    finally:
        csv.field_size_limit(before)


@linux
@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "a.txt", "a.csv.gz", "a.lazy"])
def test_a_reader_closes_its_file_however_it_ends(tmp_path, name):
    contents = {
        "a.jsonl": b'{"text": "a"}\n{"text": "\xff"}\n',
        "a.json": b'[{"text": "a"},\n{"text": "\xff"}]',
        "a.csv": b'text\n"a"\n\xff\n',
        "a.txt": b"a\n\xff\n",
        "a.csv.gz": gzip.compress(b'text\n"a"\n\xff\n'),
    }
    path = tmp_path / name
    if name in contents:
        path.write_bytes(contents[name])
    else:
        (write_lazy(path, text=["a", "b"]) / "text").write_bytes(b"a\xff")
    records = read_records(path, ["text"])
    assert next(records).value == {"text": "a"}
    assert open_files(tmp_path)
    records.close()
    assert not open_files(tmp_path)
    next(read_records(path, ["text"]))
    assert not open_files(tmp_path)
    with pytest.raises(BadRecord) as caught:  # its traceback keeps the reader's frames alive
        list(read_records(path, ["text"]))
    assert caught.value.line > 1
    assert not open_files(tmp_path)


@linux
@pytest.mark.parametrize(("second", "keep"), [("[-1]", None), ('"b"', lambda _: int("no"))])
def test_a_failed_prepare_closes_its_input(tmp_path, monkeypatch, second, keep):
    monkeypatch.setattr(preparing, "CHUNK", 1)
    (path := tmp_path / "a.jsonl").write_text('{"text": "a"}\n' + f'{{"text": {second}}}\n' * 100)
    with pytest.raises(ValueError, match=r"must lie between|invalid literal") as caught:
        glmjax.prepare(path, tmp_path / "out", keep=keep, workers=1)
    assert caught.tb
    assert not open_files(tmp_path)


SCRIPT = """
import csv, logging, multiprocessing, os, signal, sys, tempfile, threading, warnings
import numpy

def settings():
    return {
        "csv": (csv.field_size_limit(), csv.list_dialects()),
        "environment": dict(os.environ),
        "logging": (logging.root.level, [*logging.root.handlers]),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "start method": multiprocessing.get_start_method(allow_none=True),
        "temporary files": os.listdir(tempfile.gettempdir()),
        "threads": threading.active_count(),
        "warnings": [*warnings.filters],
    }

before = settings()
import glmjax
from glmjax.host.corpus import preparing

preparing.CHUNK = 1
glmjax.load_tokenizer("vocab.txt").encode(["a"])  # so that both threads below reach the import of jieba together
glmjax.prepare("a.csv", "threads", tokenizer="vocab.txt", workers=2)
glmjax.prepare("a.csv", "processes", tokenizer="tokenizer.json", workers=1, processes=True)
glmjax.load_tokenizer("tokenizer.json").encode(["a"])
assert "jieba" in sys.modules and "jax" not in sys.modules
print([name for name, value in settings().items() if value != before[name]])
"""


def test_prepare_changes_no_setting_of_the_process(tmp_path):
    word_level(tmp_path)
    (tmp_path / "vocab.txt").write_text("<unk>\n<s>\n<pad>\n▂\n<s_0>\n<s_1>\na\n", encoding="utf-8")
    (tmp_path / "a.csv").write_text("text\n" + "".join(f"a-{number}\n" for number in range(8)))  # "-" needs jieba
    (tmp_path / "tmp").mkdir()
    paths = {"TMPDIR": str(tmp_path / "tmp"), "PYTHONPATH": str(Path(glmjax.__file__).parents[1])}
    command = [sys.executable, "-c", SCRIPT]
    run = subprocess.run(command, cwd=tmp_path, env=os.environ | paths, capture_output=True, text=True, timeout=300)
    assert (run.stdout, run.stderr) == ("[]\n", "")
