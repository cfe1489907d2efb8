"""Prints what each call changes in a fresh process. Run as `python -m tests.interop.settings_process OUT CALL...`."""

import contextlib
import csv
import json
import os
import sys
import warnings
from pathlib import Path

import jax


def settings():
    return {
        **{f"jax.config.{name}": value for name, value in jax.config.values.items()},
        **{f"os.environ.{name}": value for name, value in os.environ.items()},
        "sys.path": list(sys.path),
        "warnings.filters": list(warnings.filters),
        "csv.field_size_limit": csv.field_size_limit(),
    }


def calls(out):
    import glmjax
    from glmjax import causal, cli, glm, interop

    config, corpus = causal.Config(eod_id=9, seq_length=4), glmjax.Corpus.from_lists([range(10, 19)])
    loader = glmjax.Loader(corpus, config, batch_size=1, epochs=1)

    def command():
        (out / "ids.jsonl").write_text(json.dumps({"input_ids": list(range(10, 19))}))
        options = ["--preset", "glmjax.causal:pangu", "--set", "seq_length=4", "--trainer", "megatron"]
        with contextlib.suppress(SystemExit):
            cli.main(["export", str(out / "ids.jsonl"), "--out", str(out / "command"), *options])
        assert (out / "command" / "manifest.json").exists()

    def collate_fn():
        suffix = glm.Config(seq_length=8, bert_prob=0.0, gpt_infill_prob=1.0)
        interop.collate_fn(suffix, rank=0)([{"text": list(range(10, 18)), "loss_mask": [1] * 8}])

    return {
        "loader": lambda: loader[0],
        "collate": lambda: glmjax.collate(config, *loader[0]),
        "to_numpy": lambda: interop.to_numpy(glmjax.collate(config, *loader[0]), "hf"),
        "to_torch": lambda: interop.to_torch(glmjax.collate(config, *loader[0]), "hf"),
        "write_batches": lambda: interop.write_batches(loader, "megatron", out / "batches"),
        "AscendSource": lambda: list(interop.AscendSource(loader, "megatron")),
        "TorchBatches": lambda: list(interop.TorchBatches(loader, "hf")),
        "collate_fn": collate_fn,
        "command": command,
    }


def main(out, *names):
    if {"to_torch", "TorchBatches", "collate_fn"} & set(names):
        import torch.distributed  # noqa: F401 (it adds warning filters of its own)
    before, changes = settings(), {}
    known = calls(Path(out))
    for name, call in [("import", lambda: None), *((name, known[name]) for name in names)]:
        call()
        after = settings()
        changes[name] = {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}
        before = after
    print(json.dumps({name: changed for name, changed in changes.items() if changed}, default=repr))


if __name__ == "__main__":
    main(*sys.argv[1:])
