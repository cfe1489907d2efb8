"""Parsing of values, presets, help and errors."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glmjax import chatglm, cpm2, glm
from glmjax.cli import presets
from glmjax.cli.app import COMMANDS
from glmjax.cli.options import parse_pairs, parse_stages, parse_steps, parse_value
from glmjax.cli.terminal import table
from glmjax.core.text import printable
from tests.reference import data


@given(st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.booleans() | st.none())
def test_values_read_back_as_python_or_json_spell_them(value):
    for text in (repr(value), json.dumps(value)):
        assert parse_value(text) == value
        assert type(parse_value(text)) is type(value)


@given(st.lists(st.integers(0, 2**31), max_size=5).map(tuple))
def test_lists_read_back_in_every_spelling(ids):
    for text in (",".join(map(str, ids)), repr(ids), json.dumps(ids)):
        assert parse_value(text, tuple[int, ...] | None) == ids


@given(st.text())
def test_any_value_parses_and_text_options_stay_text(text):
    parse_value(text, tuple[float, ...])
    assert text.startswith("{") or parse_value(text, str) == text


@given(st.integers(0, 10**17), st.integers(1, 10**17), st.text("0123456789:- x", max_size=6))
def test_steps(start, count, junk):
    assert parse_steps(f"{start}:{start + count}") == range(start, start + count)
    assert parse_steps(f":{count}") == range(count)
    assert parse_steps(str(start)) == range(start, start + 1)
    try:
        steps = parse_steps(junk)
    except ValueError as error:
        assert "--steps" in str(error)
    else:
        assert steps and steps.start >= 0


@given(st.dictionaries(st.text("ab_", min_size=1), st.text()))
def test_pairs_read_back(pairs):
    assert parse_pairs("--set", [f"{name}={value}" for name, value in pairs.items()]) == pairs


@given(st.dictionaries(st.integers(1, 10**17), st.dictionaries(st.text("ab_:", min_size=1), st.text(), min_size=1)))
def test_stages_read_back_in_order(stages):
    found = parse_stages(f"{step}:{name}={value}" for step in stages for name, value in stages[step].items())
    assert found == stages and list(found) == sorted(stages)


@given(st.text())
def test_printable_leaves_nothing_for_a_terminal_to_obey(text):
    assert printable(text).isprintable()
    assert printable(text) == text or not text.isprintable()


def test_tables_count_chinese_as_two_cells():
    assert table(("word", "n"), [("你好吗", 1), ("a", 10)]) == ["word     n", "你好吗   1", "a       10"]


def test_settings_give_the_config_that_python_gives():
    settings = ["sentence_ends=5,6", "split=949,50,1", "bert-prob=.25", "shuffle_blocks=False", "width=none"]
    expected = glm.preset("large_chinese", sentence_ends=(5, 6), bert_prob=0.25, shuffle_blocks=False)
    assert presets.config_of("glm-large_chinese", settings) == expected
    ids = {"eos": 1, "ENC": 2, "MASK": 3, "sop": 4, "eop": 5}
    assert presets.config_of("glm-base", [f"special_ids={json.dumps(ids)}"]).ids == glm.SpecialIds(**ids)
    assert presets.config_of("chatglm-v2", ["phase=eval"]) == chatglm.preset("v2", phase="eval")
    expected = cpm2.preset("lcqmc", prompt_len=4, ratio_list=(0.5, 0.25, 0.25))
    assert presets.config_of("cpm2-lcqmc", ["prompt_len=4", "ratio_list=.5,.25,.25"]) == expected


def test_help_imports_no_heavy_library():
    code = (
        "import sys\nfrom glmjax.cli import main\n"
        f"for words in [[], *([name] for name in {COMMANDS})]:\n"
        "    try: main([*words, '--help'])\n"
        "    except SystemExit as stop: assert stop.code == 0\n"
        "assert not {'jax', 'numpy', 'rich'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    listed = subprocess.run([sys.executable, "-m", "glmjax", "--help"], check=True, capture_output=True, text=True)
    assert all(f"\n  {name} " in listed.stdout for name in COMMANDS)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("show missing.jsonl --preset chatglm-v1", "missing.jsonl"),
        ("show pairs.jsonl --preset seq2seq-custom --split dev", "use --part or, for a task, --set data_split=NAME"),
        ("show missing --preset glm-base", "missing"),
        ("show pairs.jsonl --preset chatglm-1", "Did you mean 'chatglm-v1'"),
        ("show {pairs} --tokenizer pairs.jsonl", "pairs.jsonl"),
        ("show {pairs} --set keep_que=true", "Did you mean 'keep_cue'"),
        ("show {pairs} --set keep_cue=maybe", "keep_cue must be True or False, got 'maybe'"),
        ("show {pairs} --set keep_cue", "--set takes NAME=VALUE"),
        ("show {pairs} --set max_source_length=9", "gives max_source_length twice"),
        ("show {pairs} --set tokenizer=x", "use SOURCE, --preset or --tokenizer"),
        ("show {pairs} --column prompt=question", "question"),
        ("show {pairs} --encoding klingon", "klingon"),
        ("show {pairs} --batch-size 0", "batch_size must be between 1"),
        ("show {pairs} --seed -1", "seed must be between 0"),
        ("show {pairs} --step -1", "got -1"),
        ("show {pairs} --row 4", "outside a batch of 4"),
        ("show {pairs} --pack long", "got long"),
        ("show {pairs} --stage 5:weights=1,2", "name the others with --mix"),
        ("show {pairs} --stage 0:batch_size=2", "STEP:NAME=VALUE with a step above 0"),
        ("show {pairs} --stage 5:pack=64", "in all of its stages or in none"),
        ("show {pairs} --stage 5:seed=1", "seed"),
        ("show {pairs} --weights 1,2", "name the others with --mix"),
        ("show {pairs} --mix pairs.jsonl", "names a source twice"),
        ("show {pairs} --eod-id 3", "--eod-id is for stored documents"),
        ("show {pairs} --data-start-index 1", "counts MindRecord files"),
        ("check {pairs} --plot out.txt", "--plot"),
        ("fingerprint {pairs} --steps 5:2", "--steps 5:2 is empty"),
        ("fingerprint {pairs} --steps 0:4 --epochs 1", "there is no step 3"),
        ("fingerprint {pairs} --verify pairs.jsonl", "is not a run record"),
        ("fingerprint {pairs} --out pairs.jsonl", "exists and is no run record"),
        ("fingerprint {pairs} --out a --verify b", "not both"),
    ],
)
def test_bad_input_gives_one_line(run, pairs, line, message):
    result = run(line.format(pairs=pairs), status=1)
    [error] = [line for line in result.err.splitlines() if not line.startswith("note: ")]
    assert error.startswith("error: ")
    assert message in error
    assert not result.out


@pytest.mark.parametrize(
    ("command", "tuned"), [("export", "cpu True"), ("show", "None True"), ("prepare", "None False")]
)
def test_the_command_tunes_a_process_that_it_owns(command, tuned):
    code = (
        "import os\nfrom glmjax.cli import main, process\n"
        "os.environ.pop('JAX_PLATFORMS', None)\n"
        "calls = []\nprocess.keep_freed_memory = lambda: calls.append(1)\n"
        "try: main()\n"
        "except SystemExit: print(os.environ.get('JAX_PLATFORMS'), bool(calls))"
    )
    done = subprocess.run([sys.executable, "-c", code, command, "--help"], check=True, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == tuned


def test_bad_usage_exits_with_2(run):
    assert "--preset" in run("show pairs.jsonl", status=2).err


def test_traceback_is_on_request():
    from glmjax.cli import main

    with pytest.raises(ValueError, match="unknown preset"):
        main(["--traceback", "show", "x", "--preset", "y"])


def test_an_end_id_is_refused_for_finished_rows(run):
    result = run("show --preset pangu --eod-id 3", data("mindrecord/pangu"), status=1)
    assert "--eod-id is for stored documents" in result.err
