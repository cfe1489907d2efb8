"""`glmjax check`."""

import re
from pathlib import Path

import pytest

import glmjax


def test_lengths_cuts_and_padding(run, pairs):
    result = run(f"check {pairs} --plot plots/lengths.svg")
    assert "pairs.jsonl: 10 examples, no bad record" in result.out
    assert ["prompts", "1", "5", "9", "10", "10", "10", "11", "0", "(0.0%)"] in result.words
    assert ["answers", "2", "10", "18", "20", "20", "20", "10", "5", "(50.0%)"] in result.words
    assert "cut: 5 (50.0%) of the rows\n    pairs.jsonl, line 6\n" in result.out
    tokens = sum(n + 2 + min(2 * n, 10) + 1 for n in range(1, 11))
    assert f"padding: {1 - tokens / 240:.1%} " in result.out
    assert "Lengths of answers" in Path("plots/lengths.svg").read_text(encoding="utf-8")


def test_the_suggested_lengths_cut_nothing(run, pairs):
    settings = re.search("100%: (.*)", run(f"check {pairs}").out)[1]
    assert settings == "--set max_source_length=11 --set max_target_length=22"
    assert "cut: 0 (0.0%) of the rows" in run(f"check pairs.jsonl --preset chatglm-v1 {settings}").out


def test_every_bad_line_is_listed(run, write, pairs):
    good = {"prompt": "1", "answer": "2"}
    write("pairs.jsonl", [good, '{"prompt": ', good, {"prompt": "1"}, {"prompt": "1", "answer": " "}])
    with open("pairs.jsonl", "ab") as file:
        file.write('{"prompt": "你好", "answer": "2"}\n'.encode("gbk"))
    result = run(f"check {pairs}", status=1)
    assert re.findall(r"^  pairs.jsonl, line (\d+): ", result.out, re.MULTILINE) == ["2", "4", "5", "6"]
    assert "2 rows built" in result.out
    assert "error: 4 bad records" in result.err
    assert run(f"check {pairs} --skip-bad").out == result.out
    assert "line 2" in run(f"show {pairs}", status=1).err
    assert "skipped 4 bad records" in run(f"show {pairs} --skip-bad").err


def test_bad_lines_are_listed_when_no_line_is_good(run, write, pairs):
    write("pairs.jsonl", [{"prompt": "1", "answer": ""}] * 102)
    result = run(f"check {pairs}", status=1)
    assert result.out.endswith("102\n  pairs.jsonl, line 1: answer is blank (102 records: also line 2, line 3, ...)\n")


@pytest.mark.filterwarnings("always::glmjax.host.cuts.CutWarning")
def test_examples_with_nothing_to_learn_are_named(run, write):
    turns = [[{"role": "user", "content": "7" * n}, {"role": "assistant", "content": "8"}] for n in (1, 40)]
    write("talks.jsonl", [{"messages": each} for each in turns])
    result = run("check talks.jsonl --preset chatglm-v3 --set seq_length=16")
    assert "1 example is left out: 1 with nothing to learn (first at talks.jsonl, line 2)" in result.out
    # gMASK and sop, a role and a newline before each of the two texts, and the closing id
    assert f"the longest needs seq_length={2 + 2 + 40 + 2 + 1 + 1}\n" in result.out


def test_a_damaged_corpus_fails(run, documents):
    glmjax.prepare("ids.jsonl", "corpus")
    command = "check corpus --preset pangu --set seq_length=16 --batch-size 4 --steps 0:2"
    assert "corpus: 20 documents, 480 tokens" in run(command).out
    [tokens] = Path("corpus").glob("*.bin")
    tokens.write_bytes(b"\x01" + tokens.read_bytes()[1:])
    assert "damaged" in run(command, status=1).err


def test_the_mix_of_objectives_across_seeds(run, blanks):
    result = run(f"check {blanks} --steps 0:32 --seeds 3 --seed 5 --plot mix.png")
    assert "768 rows built, from steps 0:32 of 8 rows, seed 5 to 7" in result.out
    for name, ratio in (("bert", 16), ("gpt", 72)):
        [words] = [words for words in result.words if words[:2] == [name, "50.0%"]]
        assert float(words[2].rstrip("%")) == pytest.approx(50, abs=6)
        assert float(words[6].rstrip("%")) == pytest.approx(ratio, abs=5)
    assert Path("mix.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "tight"),
    [("--preset cloze-sst2", "--set seq_length=24"), ("--preset cpm2-lcsts --set prompt_len=3", "--set max_enc_len=9")],
)
def test_a_task_s_suggested_length_is_its_longest_row(run, write, options, tight):
    write("task.jsonl", [{"sentence": "7" * n, "text": "7" * n, "summary": "8", "label": 1} for n in (2, 30)])
    out = run(f"check task.jsonl {options} {tight}").out
    assert re.search(r"cut: \d \(50.0%\) of the rows\n    task.jsonl, line 2", out)
    settings = re.search("100%: (.*)", out)[1]
    shown = run(f"show task.jsonl {options} {settings} --order sequential").out
    longest = max(map(int, re.findall(r"^row \d: (\d+) ", shown, re.MULTILINE)))
    assert "CUT" not in shown
    assert int(re.search(r"=(\d+)", settings)[1]) == longest


def test_a_denoiser_s_blanks(run, documents):
    result = run("check ids.jsonl --preset t5 --set text_length=40 --set seq_length=40 --steps 0 --seeds 1")
    assert ["spans(3,", "0.15)", "100.0%", "100.0%", "100.0%", "15.0%", "3.0"] in result.words


@pytest.mark.parametrize(("options", "status"), [("", 0), ("--eod-id 1", 1), ("--data-start-index 1", 1)])
def test_a_url_is_named_without_its_password(options, status, run):
    memory = pytest.importorskip("fsspec").filesystem("memory")
    memory.pipe(url := "memory://me:secret@check/a.jsonl?signature=secret", b'{"prompt": "a", "answer": "b"}')
    result = run(f"check {url} --preset chatglm-v1 {options}", status=status)
    memory.rm(url)
    assert "memory://check/a.jsonl" in result.out + result.err and "secret" not in result.out + result.err
