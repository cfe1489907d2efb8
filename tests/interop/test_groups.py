"""Chat batches in every trainer's convention: each answer gets the log-probability that it has in a row of its own."""

import functools
import itertools
import json

import numpy as np
import pytest
import torch

import glmjax
from glmjax import chat
from glmjax.chat.scores import group_mean
from glmjax.cli import main
from glmjax.interop import TRAINERS, AscendSource, TorchBatches, to_numpy, to_torch, write_batches
from tests.chat.test_groups import ANSWERS, PROMPTS, REWARDS, ROWS, SEPARATE, SHARED
from tests.interop import tiny_models

PAIRS = [(prompt, answer) for prompt, answers in zip(PROMPTS, ANSWERS, strict=True) for answer in answers]
WEIGHTS = np.concatenate(REWARDS).tolist()
"""They all differ, so each names its answer."""
FORMS = [{}, {"packing": "rows"}, {"packing": "square"}, {"unpack": True}, {"trim": False}]


@functools.cache
def built(config=SHARED, packed=True):
    """Packed, the last row is filler."""
    return glmjax.collate(config, glmjax.pack(config, ROWS, 32, rows=4) if packed else ROWS)


@functools.cache
def alone(kind):
    sums = []
    for prompt, answer in PAIRS:
        every = tiny_models.tiny(kind)(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 :].log_softmax(-1)
        sums.append(every[range(len(answer)), answer].sum().item())
    return dict(zip(WEIGHTS, sums, strict=True))


def assert_as_alone(kind, attention, data):
    expected = alone(kind)
    sums = chat.log_probs(data, tiny_models.tiny(kind, attention)(**data).logits)
    assert len(sums) == len(PAIRS)
    assert dict(zip(data["answer_weights"].tolist(), sums.tolist(), strict=True)) == pytest.approx(expected, abs=1e-4)
    totals = chat.group_sums(data, data["answer_weights"]).tolist()
    assert sorted(totals) == sorted(map(sum, REWARDS))


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("kind", ["llama", "glm4", "glm4_moe"])
def test_log_probabilities_equal_those_of_separate_rows(kind, form):
    assert_as_alone(kind, "sdpa", to_torch(built(), "hf", **form))


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize(("config", "packed"), [(SHARED, False), pytest.param(SEPARATE, True, marks=pytest.mark.slow)])
def test_so_do_those_of_unpacked_groups_and_of_repeated_prompts(config, packed, form):
    assert_as_alone("llama", "eager", to_torch(built(config, packed), "hf", copy=False, **form))


def test_the_default_suits_flash_attention_windows_and_glm_5(monkeypatch):
    tiny_models.use_reference_kernels(monkeypatch)
    for kind, attention in [("llama", "flash_attention_2"), ("gemma3_text", "sdpa"), ("glm_moe_dsa", "eager")]:
        assert_as_alone(kind, attention, to_torch(built(), "hf"))


def test_a_square_mask_counts_its_window_by_position():
    assert_as_alone("mistral", "sdpa", to_torch(built(), "hf", packing="square", sliding_window=tiny_models.WINDOW))
    positions, whole = np.asarray(built().positions), np.asarray(built().mask.dense())
    for window in range(1, 9):
        options = {"packing": "square", "trim": False, "mask": "attend", "mask_dtype": "bool"}
        mask = to_numpy(built(), "hf", sliding_window=window, **options)["attention_mask"][:, 0]
        np.testing.assert_array_equal(mask, whole & (positions[:, :, None] - positions[:, None] < window))
    with pytest.raises(ValueError, match="the model applies its own"):
        to_numpy(built(), "hf", sliding_window=3)


def test_only_a_square_mask_keeps_the_prompt_shared_and_no_form_has_labels():
    batch = glmjax.collate(SHARED.replace(seq_length=8), chat.Chats.from_groups([[1, 2, 3]], [[[4], [5, 6]]]))
    flat, square = to_numpy(batch, "hf"), to_numpy(batch, "hf", packing="square")
    assert {name: np.asarray(column).tolist() for name, column in flat.items()} == {
        "input_ids": [[1, 2, 3, 4, 1, 2, 3, 5, 6]],
        "position_ids": [[0, 1, 2, 3, 0, 1, 2, 3, 4]],
        "shift_labels": [[-100, -100, 4, -100, -100, -100, 5, 6, -100]],
        **dict.fromkeys(["cu_seq_lens_q", "cu_seq_lens_k"], [0, 4, 9]),  # noqa: RUF024
        **dict.fromkeys(["max_length_q", "max_length_k"], 5),
        "seq_idx": [[0, 0, 0, 0, 1, 1, 1, 1, 1]],
        "use_cache": False,
        "loss_weights": [[0, 0, 1, 0, 0, 0, 1, 1, 0]],
        "answers": [[-1, -1, 0, 0, -1, -1, 1, 1, 1]],
        "answer_groups": [0, 0],
        "answer_orders": [0, 1],
        "answer_weights": [1, -1],
    }
    arrays = [column for column in flat.values() if isinstance(column, np.ndarray)]
    assert all(each.flags.writeable and each.flags.c_contiguous for each in arrays)
    assert not any(np.shares_memory(*two) for two in itertools.combinations(arrays, 2))
    assert square["input_ids"].tolist() == [[1, 2, 3, 4, 3, 5, 6]] and "labels" not in square
    with pytest.raises(ValueError, match="plain causal attention"):
        to_numpy(batch, "hf", packing="square", mask="none")


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_filler_alone_has_no_answer_and_a_gradient_of_zero(form):
    data = to_torch(built()[np.array([3, 3])], "hf", **form)
    logits = tiny_models.tiny("llama")(**data).logits.requires_grad_()
    margins = chat.group_sums(data, chat.log_probs(data, logits))
    (loss := group_mean(data, margins)).backward()
    assert margins.shape == (0,) and loss == 0 and logits.isfinite().all() and not logits.grad.any()


def sequences(columns):
    """Read each answer's sequence, its targets and its weight from the columns, cutting where the trainer would."""
    tokens = columns.get("tokens", columns.get("input_ids"))
    if "attention_mask" in columns:
        edges = np.flatnonzero((columns["attention_mask"][:, 0] == 0).sum(-1) == 1)
    else:
        edges = columns.get("cu_seqlens", columns.get("actual_seq_len")).ravel()
    found, weights = {}, columns["answer_weights"]
    for part in np.split(np.arange(tokens.size), edges):
        if (number := columns["answers"].take(part).max(initial=-1)) >= 0:
            part = part[: np.flatnonzero(columns["answers"].take(part) == number)[-1] + 1]  # Megatron's padding goes on
            assert columns["position_ids"].take(part).tolist() == list(range(len(part)))
            weight = (weights if weights.ndim == 1 else weights[part[0] // tokens.shape[1]])[number]
            targets = columns["labels"].take(part)[columns["loss_mask"].take(part) != 0]
            found[weight] = tokens.take(part).tolist(), targets.tolist()
    return found


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize(
    ("trainer", "options"),
    [
        ("megatron-packed", {}),
        ("megatron-packed", {"trim": True}),
        ("megatron", {"packing": "square"}),
        ("mindformers-packed", {}),
        ("mindformers-gpt", {"mask": "block", "trim": True}),
    ],
)
def test_megatron_and_mindformers_repeat_the_prompt(trainer, options, packed):
    with pytest.raises(ValueError, match=r"would learn the rejected ones too; .* own_loss=True"):
        to_numpy(built(SHARED, packed), trainer, loss_weights=True, **options)
    columns = to_numpy(built(SHARED, packed), trainer, own_loss=True, **options)
    expected = {weight: (prompt + answer, answer) for weight, (prompt, answer) in zip(WEIGHTS, PAIRS, strict=True)}
    assert sequences(columns) == expected
    tensors = {name: torch.tensor(column) for name, column in columns.items()}
    counts = chat.log_probs(tensors, torch.ones(columns["labels"].shape))[columns["answer_groups"] >= 0]
    weights = columns["answer_weights"][columns["answer_groups"] >= 0]
    assert counts.tolist() == [len(expected[weight][1]) for weight in weights]


@pytest.mark.parametrize("trainer", TRAINERS)
def test_every_trainer_takes_a_chat_batch_or_refuses_it(trainer):
    sft, talks = chat.preset("sft", seq_length=8), chat.Chats.from_lists([[1, 2, 3, 4], [5, 6]], [[0, 0, 1, 1], [0, 1]])
    joining = ("hf", "megatron-packed", "mindformers-packed")
    for batch, taken_by, scored in [
        (built(SHARED, False), ("hf",), [token for _, answer in PAIRS for token in answer]),
        (glmjax.collate(sft, talks), (*joining, "megatron", "mindformers-gpt"), [3, 4, 6]),
        (glmjax.collate(sft, glmjax.pack(sft, talks, 8)), joining, [3, 4, 6]),
        (glmjax.collate(sft.replace(phase="eval"), chat.Chats.from_groups([[1, 2]], [[[3]]])), ("hf",), None),
    ]:
        if trainer not in taken_by:
            with pytest.raises(ValueError, match=f"the {trainer} trainer cannot express"):
                to_numpy(batch, trainer)
        elif scored is not None:
            columns = to_numpy(batch, trainer)
            labels = columns.get("shift_labels", columns.get("labels"))
            assert labels[columns.get("loss_mask", labels != -100) != 0].tolist() == scored


@pytest.mark.slow
def test_loaders_give_each_pair_once_and_files_keep_one_shape(tmp_path):
    pairs = chat.Chats.from_groups(PROMPTS[:2] * 3, ANSWERS[:2] * 3, [[n, -n] for n in range(1, 7)])
    loader = glmjax.Loader(pairs, SHARED, batch_size=2, pack=16, epochs=1)
    ranks = [TorchBatches(loader.replace(rank=rank, world_size=2), "hf") for rank in (0, 1)]
    seen = [weight for rank in ranks for data in rank for weight in data["answer_weights"].view(-1, 2).tolist()]
    assert sorted(seen) == [[n, -n] for n in range(1, 7)]
    manifest = write_batches(loader, "hf", tmp_path)
    with np.load(tmp_path / manifest["batches"][0]["file"]) as stored:
        np.testing.assert_equal(dict(stored), to_numpy(glmjax.collate(SHARED, *loader[0]), "hf"))
    (shapes,) = {
        tuple(array.shape for array in step) for step in AscendSource(loader, "mindformers-packed", own_loss=True)
    }
    assert shapes[0] == (2, 32)


@pytest.mark.slow
def test_the_command_exports_a_file_of_pairs(tmp_path):
    (path := tmp_path / "pairs.json").write_text(json.dumps([{"instruction": "Hi", "chosen": "Yo", "rejected": "N"}]))
    run = [str(path), "--preset", "chat-preference", "--set", "seq_length=16", "--batch-size", "1", "--pack", "16"]
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["export", *run, "--trainer", "megatron-packed", "--own-loss", "--out", str(tmp_path / "out")])
    with np.load(tmp_path / "out" / "step-00000000.npz") as stored:
        found = {weight: glmjax.load_tokenizer().decode(ids) for weight, (_, ids) in sequences(dict(stored)).items()}
    assert found == {1: "Yo<|user|>", -1: "N<|user|>"}
