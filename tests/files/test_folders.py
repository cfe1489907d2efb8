"""Folders and globs: all data is read, each file once, and all else is named or refused."""

import gzip
import lzma
import os
import re
from pathlib import Path

import pytest

import glmjax
from glmjax.host.files import choose_split, find_inputs, is_mindrecord, mindrecord_files, read_records
from tests.files.writers import write_lazy, write_mindrecord


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fill(*names):
    """Write files that each hold one record: their own name."""
    for name in names:
        content = (f'{{"text": "{name}"}}' if ".json" in name else name).encode()
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return list(names)


def texts(source):
    return [record.value["text"] for record in read_records(source, ["text"])]


def test_data_is_read_whatever_it_is_called():
    names = fill("d/AA/wiki_00", "d/book.md", "d/part-00000.gz", "d/train.jsonl", "d/train.jsonl.1")
    fill("d/README.md", "d/LICENSE", "d/_SUCCESS", "d/.git/HEAD", "d/__MACOSX/x", "d/train.jsonl.md5")
    fill("d/_committed_12")
    assert texts("d") == names
    assert len(glmjax.prepare("d", "corpus")) == 5


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("c4-train.00000-of-01024.json.gz", "c4-validation.00003-of-00008.json.gz"),
        ("train_sft-00000-of-00003-a3ecf9.txt", "test_sft-00000-of-00001-f7dfac.txt"),
        ("news_train.txt", "news_dev.txt"),
    ],
)
def test_splits_within_longer_names_are_not_mixed(train, test):
    fill(f"d/{train}", f"d/{test}")
    with pytest.raises(ValueError, match=f"must not be mixed; name one, as in 'd/{train}'"):
        texts("d")
    assert texts(choose_split("d", "train")) == [f"d/{train}"]
    books = fill("e/night_train.txt", "e/the_acid_test.txt")
    fill("e/COPYING.txt")
    with pytest.warns(UserWarning, match=r"e/COPYING\.txt \(not data"):
        assert texts("e") == books


def test_what_is_not_data_is_named_in_one_line():
    fill("d/a.json", "d/clean.py", "d/LICENSE-MIT.txt", "d/vocab.txt", "d/a.json.zip", "d/\x1b[2J.png")
    write_lazy(Path("d/a.lazy"), text=["cached"])
    os.mkfifo("d/pipe")
    with pytest.warns(UserWarning) as caught:
        assert texts("d") == ["d/a.json"]
    assert [str(warning.message) for warning in caught] == [
        "left out: 'd/\\x1b[2J.png (not data)', d/LICENSE-MIT.txt (not data), d/a.json.zip (unpacked beside it), "
        "d/a.lazy (GLM's cache of a file beside it), d/clean.py (not data), d/pipe (not data), d/vocab.txt (not data)"
    ]


@pytest.mark.parametrize("name", ["more.zip", "sub/train.en", "b.jsonl.lz4", "dump.xml.gz", "b.jsonl.part"])
def test_what_may_be_data_is_refused_until_the_files_are_named(name):
    fill("d/a.txt", f"d/{name}")
    for source in ("d", "d/*"):
        with pytest.raises(ValueError, match=f"d/{name} may be data"):
            texts(source)
    assert texts("d/*.txt") == ["d/a.txt"]
    assert texts(["d", f"d/{name}"]) == ["d/a.txt", f"d/{name}"]


def test_a_folder_without_data_or_with_a_broken_link_is_refused():
    fill("d/README.md", "d/clean.py")
    with pytest.raises(ValueError, match=r"d holds no data file.*It has clean\.py"):
        texts("d")
    Path("d/train.jsonl").symlink_to("moved.jsonl")
    with pytest.raises(FileNotFoundError, match=r"train\.jsonl is a link to something that is missing"):
        texts("d")


@pytest.mark.parametrize(
    ("source", "note"),
    [
        (["d", "d/a.txt"], "d/a.txt (already read)"),
        (["d/*.txt", "d/a*"], "d/a.txt (already read)"),
        (["d", "d/../d"], "d/../d (already read as d)"),
        (["d", "folder"], "folder (already read as d)"),
        (["d", "soft.txt"], "soft.txt (already read as d/a.txt)"),
        (["d", "hard.txt"], "hard.txt (already read as d/b.txt)"),
    ],
)
def test_no_file_is_read_twice(source, note):
    names = fill("d/a.txt", "d/b.txt")
    os.symlink("d", "folder")
    os.symlink("d/a.txt", "soft.txt")
    os.link("d/b.txt", "hard.txt")
    with pytest.warns(UserWarning, match=f"^left out: {re.escape(note)}$"):
        assert texts(source) == names


def test_a_compressed_copy_is_left_out_only_if_it_is_one():
    fill("d/a.txt")
    Path("d/a.txt.xz").write_bytes(lzma.compress(b"d/a.txt", preset=0))
    with pytest.warns(UserWarning, match=r"a\.txt\.xz \(already read as d/a\.txt\)"):
        assert texts("d") == ["d/a.txt"]
    Path("d/a.txt.gz").write_bytes(gzip.compress(b"d/a.txt\nand more"))
    with pytest.raises(ValueError, match=r"a\.txt\.gz lies beside a\.txt, and may be its copy"):
        texts("d")


def test_globs():
    names = fill("d/p2.txt", "d/p10.txt", "d/sub/q.txt")
    fill("d/README.md", "d/.hidden.txt", "e/train.en", "e/[a].txt", "e/a.txt")
    assert texts("d/**/*.txt") == texts("d/**") == texts("d/**/*") == texts(Path("d/*")) == names
    assert texts(["d/p?.txt", "*/*.en", "e/[a].txt"]) == ["d/p2.txt", "e/train.en", "e/[a].txt"]
    with pytest.raises(FileNotFoundError, match=r"d/\*\.csv, and none matches"):
        texts("d/*.csv")


def test_a_caller_claims_the_paths_that_only_it_knows():
    fill("d/a.txt", "d/ids.bin", "d/old/b.txt", "d/out/c.txt")
    verdicts = {"ids.bin": "take", "old": "leave", "out": "ignore", "prefix": "take"}
    with pytest.warns(UserWarning, match=r"^left out: d/old \([^,]*$"):
        inputs = find_inputs(["d", "prefix"], lambda path, named: verdicts.get(path.name))
    assert [part.name for part in inputs] == ["d/a.txt", "d/ids.bin", "prefix"]


def test_other_data_beside_mindrecord_is_not_passed_over():
    fill("d/a.mindrecord.db", "d/README.md")
    path = write_mindrecord(Path("d/a.mindrecord"), [{"input_ids": [1, 2]}])
    assert is_mindrecord("d") and is_mindrecord(["d/*.mindrecord"])
    assert mindrecord_files("d/*") == mindrecord_files("d") == [path]
    fill("d/train.json")
    assert not is_mindrecord("d") and not is_mindrecord(["It is a mindrecord file."])
    with pytest.raises(ValueError, match=r"d/train\.json may be data"):
        texts("d")
    with pytest.warns(UserWarning, match=r"left out: d/train\.json"):
        assert mindrecord_files("d") == [path]
