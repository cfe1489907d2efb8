"""Replays the CPM-2 vectors, from the file to the trainer's arrays."""

import dataclasses
import functools
import warnings

import jax
import numpy as np
import pytest

import glmjax
from glmjax import Status, cpm2
from glmjax.interop import to_numpy
from tests import reference

CHUNK = 64


@functools.cache
def tokenizer(vocab):
    return glmjax.load_tokenizer(reference.data(f"cpm2/vocab/{vocab}.txt"))


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        cases = reference.vectors("cpm2/cases") if reference.ROOT else []
        metafunc.parametrize("case", cases, ids=[case["name"] for case in cases])


def load(case, folder):
    if "content" in case:
        (path := folder / "input.json").write_text(case["content"], encoding="utf-8")
    else:
        path = reference.data(f"cpm2/{case['input']}")
    options = {k: v for k, v in case["options"].items() if k not in ("fp16", "eval_batch_size", "world_size")}
    prompts = reference.data(f"cpm2/{case['prompt_file']}") if "prompt_file" in case else case["prompt_config"]
    config = cpm2.preset(case["task"], vocab=case["vocab"], prompt_config=prompts, **options)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*by the rules of")
        return config, cpm2.load(path, config, tokenizer(case["vocab"]))


def batch_of(config, examples, numbers):
    """Collate op by op at shared shapes and trim afterwards, since every config would be a compilation."""
    rows = examples.take(np.pad(numbers, (0, -len(numbers) % CHUNK)))
    source, width = rows.text.shape[1], rows.answers.shape[1] if config.scores else 2 + config.post
    wide = {name: getattr(rows, name) for name in ("text", "answers")}
    wide = {name: np.pad(ids, [(0, 0), (0, -ids.shape[1] % 1024)]) for name, ids in wide.items()}
    rows = dataclasses.replace(rows, **wide)
    with jax.disable_jit():
        chunks = [glmjax.collate(config, rows[first : first + CHUNK]) for first in range(0, len(rows), CHUNK)]
    batch = jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(numbers)], *chunks)

    def trim(tree, size):
        return jax.tree.map(lambda leaf: leaf[:, :size] if leaf.ndim == 2 else leaf, tree)

    fields = {name: trim(getattr(batch, name), width) for name in ("tokens", "targets", "weights", "positions")}
    fields |= {name: trim(getattr(batch, name), source) for name in ("encoder_tokens", "encoder_positions", "extras")}
    for name, queries, keys in (
        ("mask", width, width),
        ("encoder_mask", source, source),
        ("cross_mask", width, source),
    ):
        mask = trim(getattr(batch, name), queries)
        fields[name] = dataclasses.replace(mask, keys=keys).with_form(mask.form, one_segment=mask.one_segment)
    return dataclasses.replace(batch, **fields)


def listed(batch):
    """Return each row as the vectors write an example."""
    for row in range(len(batch)):
        extras = {name: values[row] for name, values in batch.extras.items()}
        example = {name: int(value) for name, value in extras.items() if name.endswith("idx")}
        source = batch.encoder_tokens[row, : batch.encoder_lengths[row]].tolist()
        example["dec_input_ids"] = batch.tokens[row, : batch.lengths[row]].tolist()
        if "negative_tokens" in extras:
            negative = extras["negative_tokens"][: extras["negative_lengths"]].tolist()
            yield example | {"pos_input_idx": source, "neg_input_idx": negative}
        elif "qidx" in extras:
            yield example | {"enc_input_ids": source}
        else:
            yield example | {"enc_input_ids": source, "label_ids": batch.targets[row, : batch.lengths[row]].tolist()}


def array_of(stored):
    values = stored["data"] if "data" in stored else (np.arange(len(stored["runs"])) % 2).repeat(stored["runs"])
    return np.asarray(values, stored["dtype"]).reshape(stored["shape"])


def test_cases(case, tmp_path):
    expected, options = case["expected"], case["options"]
    if "error" in expected:
        with pytest.raises(ValueError):
            load(case, tmp_path)
        return
    config, examples = load(case, tmp_path)
    step = options["eval_batch_size"] * options["world_size"] if options["do_infer"] else 1
    numbers = np.pad(np.arange(len(examples)), (0, -len(examples) % step), constant_values=-1)
    batch = batch_of(config, examples, numbers)
    assert (batch.encoder_tokens.shape[1], batch.tokens.shape[1]) == (expected["max_enc_len"], expected["max_dec_len"])
    assert list(listed(batch)) == expected["examples"]
    assert ((batch.status & ~Status.CUT) == np.where(numbers < 0, Status.FILLER, 0)).all()
    for stored in expected["batches"]:
        mask_dtype = "float16" if options["fp16"] else "float32"
        columns = to_numpy(batch[np.array(stored["rows"])], "cpm2", mask_dtype=mask_dtype)
        assert set(columns) == set(stored["arrays"])
        for name, column in columns.items():
            wanted = array_of(stored["arrays"][name])
            assert column.dtype == wanted.dtype, name
            assert np.array_equal(column, wanted), name


def test_compiled_batches_at_their_own_widths_equal_the_trimmed_ones(tmp_path):
    cases = [case for case in reference.vectors("cpm2/cases") if "error" not in case["expected"]]
    for case in cases[:: max(len(cases) - 1, 1)]:
        config, examples = load(case, tmp_path)
        numbers = np.array([0, len(examples) - 1, -1])
        compiled = glmjax.collate(config, examples.take(numbers))
        jax.tree.map(np.testing.assert_array_equal, compiled, batch_of(config, examples, numbers))


def test_tokenizers():
    cases = reference.vectors("cpm2/tokenizer")
    for vocab in {case["vocab"] for case in cases}:
        own = [case for case in cases if case["vocab"] == vocab]
        for case, ids in zip(own, tokenizer(vocab).encode([case["text"] for case in own]), strict=True):
            assert ids == case["ids"], case["text"]
            assert tokenizer(vocab).decode(ids) == case["decoded"]
