"""`glmjax show` and its renderer."""

import re

import numpy as np
import pytest

import glmjax
from glmjax import causal
from glmjax.cli.render import render


def picture(text, title):
    """Read a picture back into the numbers of its queries and its bools."""
    lines = re.search(rf"^{title}: # .*\n.*\n((?: *\d+ [#. ]+\n?)+)", text, re.MULTILINE)[1].splitlines()
    cells = np.array([line.split() for line in lines])
    return cells[:, 0].astype(int), cells[:, 1:] == "#"


def test_a_chatglm_row_token_by_token(run, pairs):
    result = run(f"show {pairs} --order sequential")
    at = result.words.index(["i", "id", "token", "target", "weight", "position", "block", "sees"])
    assert [words[2:] for words in result.words[at + 1 : at + 7]] == [
        ["7", "[gmask]", "0", "0", "0", "0:2"],
        ["[gmask]", "[sop]", "0", "1", "0", "0:2"],
        ["[sop]", "8", "1", "1", "1", "0:3"],
        ["8", "8", "1", "1", "2", "0:4"],
        ["8", "[eos]", "1", "1", "3", "0:5"],
        ["[eos]", r"\x03", "0", "1", "4", "0:6"],
    ]
    index = np.arange(6)
    np.testing.assert_array_equal(picture(result.out, "mask")[1], index <= np.maximum(index, 1)[:, None])
    assert "row 3: 15 tokens, 9 scored\n  from pairs.jsonl, line 4\n" in result.out


@pytest.mark.parametrize("options", ["--preset pangu", "--preset transformer-xl --set mem_length=4 --part all"])
def test_origins_name_the_tokens_that_the_row_holds(run, documents, options):
    out = run(f"show ids.jsonl {options} --set seq_length=16 --batch-size 4 --seed 3 --step 4000000000 --row 2").out
    origins = re.search(r"row 2: .*\n((?:  from .*\n)+)", out)[1]
    stretches = re.findall(r"ids.jsonl, line (\d+) \(document \d+, tokens (\d+):(\d+)\)", origins)
    named = [100 * int(line) + t for line, start, stop in stretches for t in range(int(start), int(stop))]
    shown = [int(word) for word in re.search("^text: (.*)", out, re.MULTILINE)[1].split() if word.isdigit()]
    assert len(shown) > 8
    assert shown in (named, named[:-1])  # a row's last id is only a target


def test_an_encoder_decoder_row_has_three_masks(run, write):
    write("lcqmc.jsonl", [{"sentence1": "你好", "sentence2": "天气", "label": 1}])
    out = run("show lcqmc.jsonl --preset cpm2-lcqmc --batch-size 1 --set prompt_len=2 --set mask_prompt2token=true").out
    assert "encoder text: [prompt 1]你好[prompt 2]天气\n" in out
    assert "text: [start][sentinel 0]相" in out
    assert out.count("prompts only") == 2
    encoder, decoder, cross = (picture(out, title)[1] for title in ("encoder mask", "mask", "cross mask"))
    assert encoder.sum(1).tolist() == [2, 6, 6, 2, 6, 6]
    np.testing.assert_array_equal(decoder, np.tri(3))
    np.testing.assert_array_equal(cross, np.ones((3, 6)))


def test_text_and_file_names_cannot_drive_the_terminal(run, write, pairs):
    name = "\x1b[2J[red].jsonl"
    write(name, [{"prompt": "\x1b[1m\x9b\u202e", "answer": "\r\x07"}, "\x1b]0;title\x07"])
    options = pairs.split()[1:]
    for result in (run("show --skip-bad", name, *options), run("check", name, *options, status=1)):
        assert all(line.isprintable() for line in (result.out + result.err).split("\n"))
        assert r"\x1b[2J[red].jsonl" in result.out


def test_a_long_row_is_sampled_and_shortened():
    ids = np.full((1, 301), 20)
    ids[0, [99, 199]] = 9
    batch = glmjax.collate(causal.Config(eod_id=9), glmjax.Rows.from_array(ids))
    text = render(batch, tokens=4)
    queries, seen = picture(text, "mask")
    assert (queries[0], queries[-1], len(queries)) == (0, 299, 36)
    np.testing.assert_array_equal(seen, np.asarray(batch.mask.dense())[0][np.ix_(queries, queries)])
    assert re.search(r"\n +1 +20 .*\n\.\.\. 296 tokens left out \.\.\.\n298 .*\n299 .* 200:300\n", text)
    with pytest.raises(IndexError, match="no row 1"):
        render(batch, rows=[1])


def test_a_prompt_for_evaluation_shows_its_reference(run, pairs):
    out = run(f"show {pairs} --set phase=eval --row 1").out
    assert "text: 77[gmask][sop]\n" in out
    assert "references: 8888" in out


def test_a_place_without_a_target_shows_none():
    config = glmjax.scoring.LastWordConfig(seq_length=8)
    lines = render(glmjax.collate(config, glmjax.Pairs.from_lists([[7]], [[0]]))).splitlines()
    assert [line.split()[3:5] for line in lines[4:9]] == [["-", "0"]] * 4 + [["0", "1"]]
