"""A run that is killed or out of disk leaves nothing that opens wrongly, harms no corpus, and resumes."""

import errno
import os
import re
import shutil
import subprocess
import sys

import pytest

from glmjax import Corpus, filter_english, prepare
from glmjax.host.files import BadRecord
from glmjax.host.tokenizers.builtin import Builtin
from tests.corpus.tools import TEXTS, contents, documents, jsonl, megatron_pair, overwrite, texts

pytestmark = pytest.mark.usefixtures("small_steps")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, limits and locks")


@pytest.fixture
def sources(tmp_path):
    late_prompt = {"prompt": "Why? ", "text": "Because."}
    return [jsonl(tmp_path / "a.jsonl", [*TEXTS[:4], ""]), jsonl(tmp_path / "b.jsonl", [*TEXTS[4:8], late_prompt])]


def interrupt(after):
    def progress(done):
        if done.documents >= after:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("replacing", [False, True])
def test_a_crash_at_any_step_is_harmless(tmp_path, sources, replacing):
    out, crashes = tmp_path / "out", []
    old = documents(prepare(sources[0], out)) if replacing else None

    def copy_first(step):
        def run(*arguments):
            crashes.append(shutil.copytree(out, tmp_path / f"crash{len(crashes)}"))
            return step(*arguments)

        return run

    with pytest.MonkeyPatch.context() as patch:
        for name in ("fsync", "replace", "unlink"):
            patch.setattr(os, name, copy_first(getattr(os, name)))
        new = prepare(sources, out, overwrite=True)
    outcomes = set()
    for crash in crashes:
        try:
            corpus = Corpus.open(crash)
        except ValueError:
            assert not replacing
            outcomes.add("before")
        else:
            corpus.verify()
            assert documents(corpus) in (old, documents(new))
            outcomes.add("before" if documents(corpus) == old else "after")
        finished = (crash / "manifest.json").exists() and Corpus.open(crash).digest == new.digest
        prepare(sources, crash, overwrite=not finished)
        assert contents(crash) == contents(out)
    assert outcomes == {"before", "after"}


def child(code, *arguments):
    start = "import os, sys, glmjax\nfrom glmjax.host.corpus import preparing, writing\n"
    start += "preparing.CHUNK, writing.SAVE_SECONDS = 400, 0\n*files, out = sys.argv[1:]\n"
    return subprocess.run([sys.executable, "-c", start + code, *arguments], capture_output=True, text=True, timeout=120)


@posix
def test_a_killed_run_leaves_no_worker_and_resumes_where_it_was(tmp_path, sources):
    kill = "progress=lambda done: done.documents > 5 and os.kill(os.getpid(), 9)"
    # The workers share the child's output, so this returns only once they too have ended.
    run = child(f"glmjax.prepare(files, out, workers=2, processes=True, {kill})", *sources, tmp_path / "out")
    assert run.returncode == -9
    with pytest.raises(ValueError, match="not finished; run the same prepare"):
        Corpus.open(tmp_path / "out")
    seen = []
    prepare(sources, tmp_path / "out", progress=seen.append)
    assert seen[0].documents > 5
    assert contents(tmp_path / "out") == contents(prepare(sources, tmp_path / "whole").path)


@posix
def test_a_full_disk_keeps_the_old_corpus_and_the_work(tmp_path, sources):
    old = prepare(sources[0], out := tmp_path / "out").digest
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (2601, 2601))\n"
    run = child(limit + "glmjax.prepare(files, out, overwrite=True)", *sources, out)
    assert "Make room, then run the same command again" in run.stderr
    Corpus.open(out).verify()
    assert Corpus.open(out).digest == old
    seen = []
    assert prepare(sources, out, overwrite=True, progress=seen.append).digest == prepare(sources, tmp_path / "w").digest
    assert seen[0].documents > 4


def test_mending_a_file_keeps_the_work_on_those_before_it(tmp_path, sources):
    with pytest.raises(KeyboardInterrupt):
        prepare(sources, tmp_path / "out", progress=interrupt(7))
    jsonl(sources[1], ["mended"])
    seen = []
    assert texts(prepare(sources, tmp_path / "out", progress=seen.append)) == [*TEXTS[:4], "mended"]
    assert [done.documents for done in seen] == [5]


def test_changed_text_or_filter_starts_afresh(tmp_path, sources):
    def longer_than(size):
        return lambda text: len(text) > size

    with pytest.raises(KeyboardInterrupt):
        prepare(sources, tmp_path / "a", keep=longer_than(0), progress=interrupt(6))
    assert texts(prepare(sources, tmp_path / "a", keep=longer_than(200))) == TEXTS[:8:2]
    with pytest.raises(KeyboardInterrupt):
        prepare(sources, tmp_path / "b", progress=interrupt(6))
    sources[0].write_bytes(sources[0].read_bytes().replace(b"ferry", b"barge"))
    assert "barge" in texts(prepare(sources, tmp_path / "b"))[0]


@pytest.mark.parametrize(
    ("first", "second", "resumes"),
    [
        ({"keep": bool}, {"keep": bool}, False),
        ({"keep": bool, "keep_version": "1"}, {"keep": len, "keep_version": "1"}, True),
        ({"keep": bool, "keep_version": "1"}, {"keep": bool, "keep_version": "2"}, False),
        ({"keep": filter_english}, {"keep": filter_english}, True),
    ],
)
def test_work_resumes_only_with_a_filter_that_is_known(tmp_path, sources, first, second, resumes):
    with pytest.raises(KeyboardInterrupt):
        prepare(sources, tmp_path / "out", progress=interrupt(4), **first)
    seen = []
    prepare(sources, tmp_path / "out", progress=seen.append, **second)
    assert (seen[0].documents >= 4) == resumes


def test_a_corpus_made_with_an_unnamed_filter_is_compared_with_its_answers(tmp_path):
    def without(*words):
        pattern = re.compile("|".join([*(f"word{number}x" for number in range(100)), *words]))
        return lambda text: not pattern.search(text)

    source, out = jsonl(tmp_path / "a.jsonl", ["one", "two", "spam"]), tmp_path / "out"
    before = contents(prepare(source, out, keep=without()).path)
    assert texts(prepare(source, out, keep=without())) == ["one", "two", "spam"]
    for word in ("one", "spam"):
        with pytest.raises(FileExistsError, match="--overwrite"):
            prepare(source, out, keep=without(word))
    assert contents(out) == before
    assert texts(prepare(source, out, keep=without("spam"), overwrite=True)) == ["one", "two"]


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the hash holds the filter's bytecode")
def test_the_english_filter_is_known_as_stored_corpora_know_it(tmp_path):
    corpus = prepare(jsonl(tmp_path / "a.jsonl", ["one"]), tmp_path / "out", keep=filter_english)
    assert corpus.manifest.job == "8326bdddab57840b28f9dd074ae665eda9d757d16e5357143953f583298b74d4"


def test_other_rules_of_the_tokenizer_neither_resume_nor_count_as_finished(tmp_path, sources):
    class Ruled(Builtin):
        rules = "capitals"

        def encode_joined(self, texts):
            return super().encode_joined([text.upper() for text in texts])

    with pytest.raises(KeyboardInterrupt):
        prepare(sources, tmp_path / "a", progress=interrupt(6))
    assert texts(prepare(sources, tmp_path / "a", tokenizer=Ruled()))[0] == TEXTS[0].upper()
    with pytest.raises(FileExistsError, match="other rules"):
        prepare(sources, tmp_path / "a")


def test_damaged_work_is_done_again(tmp_path, sources):
    with pytest.raises(KeyboardInterrupt):
        prepare(sources, tmp_path / "out", progress=interrupt(6))
    overwrite(tmp_path / "out" / "tokens.bin", 10, bytes(4))
    assert contents(prepare(sources, tmp_path / "out").path) == contents(prepare(sources, tmp_path / "whole").path)


def test_an_error_of_the_disk_names_the_file(tmp_path, sources, monkeypatch):
    def fail(_):
        if (tmp_path / "out" / "tokens.bin").exists():
            raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"Input/output error: .*tokens\.bin"):
        prepare(sources, tmp_path / "out")


@pytest.mark.filterwarnings("ignore:skipped")
def test_skipped_records_are_counted_once_and_only_on_request(tmp_path, sources):
    jsonl(sources[0], [{}, *TEXTS[:4]])
    jsonl(sources[1], [{}, *TEXTS[4:12]])
    for name in "ab":
        with pytest.raises(KeyboardInterrupt):
            prepare(sources, tmp_path / name, skip_bad=True, progress=interrupt(7))
    corpus = prepare(sources, tmp_path / "a", skip_bad=True)
    assert (texts(corpus), corpus.manifest.dropped["bad"]) == (TEXTS[:12], 2)
    with pytest.raises(BadRecord, match=r"a\.jsonl, line 1"):
        prepare(sources, tmp_path / "b")


def test_only_overwrite_replaces_a_corpus_and_its_readers_carry_on(tmp_path, sources):
    old = prepare(sources[0], out := tmp_path / "out")
    before = contents(out)
    assert prepare(sources[0], out, progress=interrupt(0)).digest == old.digest
    with pytest.raises(FileExistsError, match="--overwrite"):
        prepare(sources[1], out)
    assert contents(out) == before
    assert texts(prepare(sources[1], out, overwrite=True))[0] == TEXTS[4]
    assert contents(out).keys() & before.keys() == {"manifest.json"}
    assert texts(old) == TEXTS[:4]


def test_other_files_in_the_folder_are_left_alone(tmp_path, sources):
    pair = megatron_pair(tmp_path / "tokens", [[[1, 2]]])
    prepare(sources, tmp_path)
    assert documents(Corpus.open(pair)) == [[1, 2]]
    (tmp_path / "manifest.json").write_text('{"name": "an app"}')
    with pytest.raises(ValueError, match="not the manifest of a glmjax corpus"):
        prepare(sources, tmp_path, overwrite=True)


@posix
def test_two_runs_cannot_share_a_folder(tmp_path, sources):
    with pytest.raises(BlockingIOError, match="another prepare is writing"):
        prepare(sources, tmp_path / "out", progress=lambda _: prepare(sources, tmp_path / "out"))
