"""`glmjax fingerprint`, and through it that every option reaches the loader."""

import re
import tempfile
from pathlib import Path

import numpy as np
import pytest

import glmjax
from glmjax import causal, chatglm, cloze, glm, study

CONFIG = chatglm.preset("v1", max_source_length=12, max_target_length=12)


def hashes(loader, steps):
    return [[str(step), study.fingerprint(glmjax.collate(loader.config_at(step), *loader[step]))] for step in steps]


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("", {}),
        ("--seed 18446744073709551615", {"seed": 2**64 - 1}),
        ("--order random", {"order": "random"}),
        ("--split 4,6 --part valid", {"split": "4,6", "part": "valid"}),
        ("--pack 48", {"pack": 48}),
    ],
)
def test_the_command_replays_the_loader(run, pairs, words, options):
    loader = glmjax.Loader(chatglm.load("pairs.jsonl", CONFIG), CONFIG, batch_size=4, **options)
    assert run(f"fingerprint {pairs} --steps 0:2 {words}").words == hashes(loader, range(2))


def test_columns_and_encoding(run, pairs):
    Path("gbk.csv").write_text("问,答\n" + "".join(f"{'7' * n},{'8' * 2 * n}\n" for n in range(1, 11)), "gbk")
    other = pairs.replace("pairs.jsonl", "gbk.csv --encoding gbk --column prompt=问 --column answer=答")
    assert run(f"fingerprint {other}").out == run(f"fingerprint {pairs}").out


def test_a_file_its_corpus_and_its_megatron_pair_give_the_same_batches(run, documents, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    expected = run(f"fingerprint {documents} --out run.jsonl").out
    assert not any(scratch.iterdir())
    run("prepare ids.jsonl --out corpus")
    for file in (*Path("corpus").glob("*.bin"), *Path("corpus").glob("*.idx")):
        Path(f"plain{file.suffix}").write_bytes(file.read_bytes())
    for source in ("corpus", "plain", "plain.bin"):
        assert run(f"fingerprint {documents.replace('ids.jsonl', source)} --verify run.jsonl").out == expected
    assert "reads a file of examples" in run("show corpus --preset chatglm-v1", status=1).err


def test_mixtures(run, write, documents):
    write("more.jsonl", [{"input_ids": list(range(50, 90))}])
    corpora = [glmjax.prepare(f"{name}.jsonl", name) for name in ("ids", "more")]
    config = causal.preset("pangu", seq_length=16)
    for words, options in (("--weights 1,3", {"weights": [1, 3]}), ("--temperature 0.5", {"temperature": 0.5})):
        loader = glmjax.Loader(glmjax.Mixture(corpora, **options), config, batch_size=4)
        assert run(f"fingerprint {documents} --mix more {words} --steps 7:9").words == hashes(loader, range(7, 9))


def test_stages(run, write, documents, pairs):
    write("more.jsonl", [{"input_ids": list(range(50, 90))}])
    corpora = [glmjax.prepare(f"{name}.jsonl", name) for name in ("ids", "more")]
    configs = {step: causal.preset("pangu", seq_length=length) for step, length in ((0, 16), (3, 8))}
    loader = glmjax.Loader(glmjax.Mixture(corpora, stages={0: None, 2: [1, 3]}), configs, {0: 4, 3: 6})
    staged = f"{documents} --mix more --stage 3:seq-length=8 --stage 2:weights=1,3 --stage 3:batch_size=6"
    assert run(f"fingerprint {staged} --steps 1:4 --out run.jsonl").words == hashes(loader, range(1, 4))
    assert study.verify(loader, "run.jsonl") is None
    difference = study.verify(loader.replace(batch_size=4), "run.jsonl")
    assert (difference.step, difference.changes) == (3, ("stages.3.batch_size was 6 and is 4",))
    assert "batch size 6" in run(f"show {staged} --step 3 --row 5").out
    assert "20 rows built, from steps 2:4 of 4 or 6 rows" in run(f"check {staged} --steps 2:4 --seeds 2").out
    assert "3 batches" in run(f"export {staged} --steps 1:4 --trainer megatron --out out").err
    assert [len(np.load(file)["tokens"]) for file in sorted(Path("out").glob("*.npz"))] == [4, 4, 6]
    longer = f"{pairs} --stage 1:max_target_length=24 --order sequential --step 2 --row 1"
    assert run(f"show {longer}").out.count(" 8 ") > run(f"show {longer.replace('1:max', '3:max')}").out.count(" 8 ")


def test_blanks_are_seeded_apart_from_the_order(run, blanks):
    command = f"show {blanks} --seed 1 --rows all"
    plain, same, other = (run(f"{command} {words}").out for words in ("", "--blank-seed 1", "--blank-seed 2"))
    assert plain == same != other
    assert re.findall("  from .*", plain) == re.findall("  from .*", other) != []


def test_verifying_names_the_step_row_and_field(run, pairs):
    command = f"fingerprint {pairs} --order sequential"
    assert len(run(f"{command} --out run.jsonl").words) == 3
    assert "every batch is as recorded" in run(f"{command} --verify run.jsonl").err
    path = Path("pairs.jsonl")
    path.write_text(path.read_text().replace('"7777777"', '"7777767"'))
    result = run(f"{command} --verify run.jsonl", status=1)
    assert [words[0] for words in result.words] == ["0"]
    assert "step 1, row 2 differs in the field tokens (and in targets): data.digest was" in result.err


def test_multi_task_steps(run):
    Path("tasks/SST-2").mkdir(parents=True)
    Path("tasks/SST-2/train.tsv").write_text("sentence\tlabel\nfine\t1\ndull\t0\n")
    corpus = glmjax.prepare(glmjax.sample_text(), "corpus")
    config = glm.preset("base", corpus=corpus, seq_length=24, multi_task_ratio=1)
    of_tasks = cloze.preset(like=config)
    loader = glmjax.Loader(corpus, config, 8, tasks=(cloze.load_tasks("tasks", ["sst2"], of_tasks), of_tasks))
    options = "corpus --preset glm-base --set seq_length=24 --set multi_task_ratio=1 --tasks sst2 --task-folder tasks"
    assert run(f"fingerprint {options} --steps 0:2").words == hashes(loader, range(2))
    assert "train.tsv, line 2, pattern" in run(f"show {options}").out
