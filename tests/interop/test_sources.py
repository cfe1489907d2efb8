"""A loader's batches as a torch iterable, as an Ascend source and as files."""

import itertools
import json

import numpy as np
import pytest

import glmjax
from glmjax.cli import main
from glmjax.interop import AscendSource, TorchBatches, backend, to_numpy, write_batches
from tests.interop.batches import PAIRS, T5, V1, V2, assert_same, glm_loader, pairs_loader


def exported(loader, step, trainer):
    return to_numpy(glmjax.collate(loader.config, *loader[step]), trainer)


@pytest.mark.parametrize("prefetch", [0, 3])
def test_torch_batches_resume_past_what_was_yielded_not_prefetched(prefetch):
    loader = glm_loader(steps=6)
    batches = TorchBatches(loader, "glm", prefetch=prefetch, pin_memory=True)
    seen = list(itertools.islice(batches, 2))
    resumed = TorchBatches(glm_loader(steps=6), "glm", prefetch=prefetch)
    resumed.load_state_dict(json.loads(json.dumps(batches.state_dict())))
    assert len(resumed) == 4
    for step, columns in zip(range(6), seen + list(resumed), strict=True):
        assert_same(columns, exported(loader, step, "glm"))
    assert loader.resume(resumed.state_dict()) == 6
    assert_same(next(iter(resumed)), exported(glm_loader(), 6, "glm"))


@pytest.mark.parametrize("end", [{"epochs": 9}, {"steps": 11, "pass_number": 1}])
def test_steps_that_are_collated_together_give_the_same_batches_in_one_shape(monkeypatch, end):
    shapes, collate = [], backend.collate
    monkeypatch.setattr(backend, "collate", lambda *given: shapes.append(len(given[1])) or collate(*given))
    monkeypatch.setattr("glmjax.host.loader.planning._STEPS_AHEAD", 12)
    mixture = glmjax.Mixture({"a": pairs_loader(V2).source, "b": PAIRS})
    loader = glmjax.Loader(mixture, V2, 4, pack=24, rank=1, world_size=2, accumulation=2, **end)
    batches = TorchBatches(loader, "hf")
    batches.load_state_dict(loader.state(index=1))
    for step, columns in zip(range(1, len(loader)), batches, strict=True):
        assert_same(columns, exported(loader, step, "hf"))
        assert loader.resume_index(batches.state_dict()) == step + 1
    assert shapes == [8, 8, 8]
    monkeypatch.setattr(backend, "_TOKENS_AT_ONCE", 47)
    next(iter(TorchBatches(loader, "hf", prefetch=0)))
    assert shapes[3:] == [1]


def test_stages_reach_torch_and_mindspore():
    plain = glmjax.Loader(PAIRS, V2, 2, pack=24, steps=11)
    loader = plain.replace(batch_size={0: 2, 3: 1})
    batches = TorchBatches(loader, "hf")
    batches.load_state_dict(plain.state(1))
    for step, columns in zip(range(1, 11), batches, strict=True):
        assert_same(columns, exported(loader, step, "hf"))
    source = AscendSource(loader.replace(steps=5), "hf", packing="rows", start_step=1)
    assert [len(arrays[0]) for arrays in source] == [2, 2, 1, 1]


def ids(batches):
    return [batch["input_ids"].tolist() for batch in batches]


def test_each_pass_is_the_next_epoch_however_it_is_counted_and_a_look_costs_none():
    batches = TorchBatches(pairs_loader(V2, 5, epochs=1), "hf")
    next(iter(batches))
    passes = ids(batches) + ids(itertools.islice(batches, len(batches))) + ids(batches)
    assert passes == ids(TorchBatches(pairs_loader(V2, 5, epochs=3), "hf")) and passes[:2] != passes[2:4]
    evaluation = TorchBatches(pairs_loader(V2, 5, split="1,1,0", part="valid", order="shuffle"), "hf")
    assert ids(evaluation) == ids(evaluation)


def test_a_state_from_any_point_of_any_pass_goes_on_as_the_run_did():
    batches, states, seen = TorchBatches(pairs_loader(V2, 5, epochs=1), "hf"), [], []
    for epoch in range(3):
        for batch in batches:
            seen += ids([batch])
            states.append((epoch, len(seen), batches.state_dict()))
        states.append((epoch + 1, len(seen), batches.state_dict()))
    for epoch, done, state in states:
        resumed = TorchBatches(pairs_loader(V2, 5, epochs=1), "hf")
        resumed.load_state_dict(json.loads(json.dumps(state)))
        assert resumed.state_dict() == state
        assert [batch for _ in range(epoch, 3) for batch in ids(resumed)] == seen[done:]
    longer = TorchBatches(pairs_loader(V2, 5, epochs=3), "hf")
    longer.load_state_dict(states[2][2])
    assert ids(longer) == seen[2:]
    with pytest.raises(ValueError, match=r"pass\.epochs was 1 and is 3"):
        longer.load_state_dict(states[3][2])


def test_torch_batches_pass_errors_on():
    with pytest.raises(ValueError, match="cannot express"):
        next(iter(TorchBatches(glm_loader(), "pangu")))
    with pytest.raises(ValueError, match="seed"):
        TorchBatches(glm_loader(), "glm").load_state_dict(glm_loader(seed=4).state(1))
    with pytest.raises(TypeError, match="no end"):
        len(TorchBatches(glm_loader(), "glm"))
    with pytest.raises(TypeError, match=r"glmjax\.Loader"):
        TorchBatches([], "glm")


def test_ascend_source_goes_on_with_each_pass_and_cannot_be_indexed():
    loader, longer = pairs_loader(V1, steps=3), pairs_loader(V1)
    source = AscendSource(loader, "mindformers", start_step=1)
    assert len(source) == 2 and not hasattr(source, "__getitem__")
    next(iter(source))
    for step, row in zip(range(1, 7), [*source, *source, *source], strict=True):
        assert type(row) is tuple
        assert_same(dict(zip(source.column_names, row, strict=True)), exported(longer, step, "mindformers"))
    evaluation = AscendSource(pairs_loader(V2.replace(phase="eval")), "mindformers", start_step=1)
    assert [row[0].tolist() for row in evaluation] == [row[0].tolist() for row in evaluation]
    assert "mode" not in AscendSource(glm_loader(steps=1), "glm").column_names
    with pytest.raises(ValueError, match="bfloat16"):
        AscendSource(loader, "mindformers", mask_dtype="bfloat16")
    with pytest.raises(ValueError, match="no end"):
        AscendSource(pairs_loader(V1), "mindformers")


def test_ascend_source_refuses_columns_that_would_move():
    rows = glmjax.Rows.from_lists([[11, 12, 13], [21, 22, 23]], loss_masks=[[1, 1, 1], [1, 1, 0]])
    loader = glmjax.Loader(rows, glmjax.causal.Config(eod_id=9), 1, order="sequential")
    with pytest.raises(ValueError, match=r"batch 1 has .* pass loss_weights=True"):
        list(AscendSource(loader, "hf"))
    first, second = AscendSource(loader, "hf", loss_weights=True)
    assert [column.shape for column in first] == [column.shape for column in second]


def test_evaluation_over_two_ranks_has_each_example_once_and_flags_filler():
    loaders = [pairs_loader(V2.replace(phase="eval"), rank=rank, world_size=2) for rank in (0, 1)]
    rows = [row for loader in loaders for row in AscendSource(loader, "mindformers", flag_filler=True)]
    ids, references, filler = map(np.concatenate, zip(*rows, strict=True))
    assert sorted(ids[filler == 0, 2]) == list(range(10, 20)) and filler.sum() == 2
    assert (references[filler == 1] == V2.pad_id).all()


def test_files_hold_the_batches_and_open_without_pickle(tmp_path):
    loader = glm_loader()
    returned = write_batches(loader, "glm", tmp_path / "a" / "out", steps=range(5, 7))
    manifest = json.loads((tmp_path / "a" / "out" / "manifest.json").read_text())
    assert (manifest["format"], manifest["version"], manifest["batches"]) == ("glmjax-export", 1, returned["batches"])
    assert loader.resume(manifest["run"]) == 0
    for step, entry in zip((5, 6), manifest["batches"], strict=True):
        with np.load(tmp_path / "a" / "out" / entry["file"], allow_pickle=False) as stored:
            assert_same(stored, exported(loader, step, "glm"))
            assert [stored[name].dtype.name for name in manifest["columns"]] == manifest["dtypes"]


def test_the_manifest_counts_only_the_filler_that_was_written(tmp_path):
    for trainer, expected in (("hf", (4, 2)), ("cpm2", (2, 0))):
        last = write_batches(pairs_loader(T5, epochs=1), trainer, tmp_path / trainer)["batches"][-1]
        assert (last["rows"], last["filler"]) == expected


def test_a_folder_appears_whole_or_not_at_all(tmp_path):
    def interrupted():
        yield 0
        assert not (tmp_path / "out").exists() and list(tmp_path.glob(".out.*.partial/*.npz"))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_batches(glm_loader(), "glm", tmp_path / "out", steps=interrupted())
    assert not list(tmp_path.iterdir())
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="not an empty folder"):
        write_batches(glm_loader(), "glm", tmp_path, steps=[0])
    assert (tmp_path / "notes.txt").read_text() == "mine"


def run(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["export", *map(str, arguments)])
    return stopped.value.code


def test_the_command_writes_one_epoch_for_each_rank(tmp_path, capsys):
    data = tmp_path / "pairs.jsonl"
    data.write_text("".join(json.dumps({"content": f"q{n}", "summary": f"a{n}"}) + "\n" for n in range(10)))
    common = (data, "--preset", "chatglm-v1", "--batch-size", 4, "--trainer", "mindformers", "--flag-filler")
    seen = []
    for rank in (0, 1):
        assert run(*common, "--out", tmp_path / str(rank), "--rank", rank, "--world-size", 2) == 0
        for path in (tmp_path / str(rank)).glob("*.npz"):
            with np.load(path) as stored:
                seen += map(bytes, stored["input_ids"][stored["filler"] == 0])
    assert len(seen) == len(set(seen)) == 10
    for extra, message in [
        (("--out", tmp_path / "0"), "already exists"),
        (("--out", tmp_path / "x", "--format", "csv"), "npz, mindrecord"),
        (("--out", tmp_path / "x", "--trainer", "pangu"), "cannot express"),
    ]:
        assert run(*common, *extra) == 1
        assert message in capsys.readouterr().err
    assert not (tmp_path / "x").exists()
