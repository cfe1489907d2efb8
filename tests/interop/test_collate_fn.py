"""The drop-in for GLM's `construct_blocks`."""

import copy
import inspect
import pickle
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import glmjax
from benchmarks import glm_original
from glmjax import glm
from glmjax.interop import collate_fn, collator, to_numpy
from glmjax.interop.pending import PendingBatch
from tests.interop.batches import IDS, MIXED, SPANS, SUFFIX, assert_same, glm_loader, glm_rows, samples

CHINESE = {"tokenizer_type": "ChineseSPTokenizer", "seq_length": 512}


@pytest.mark.filterwarnings("ignore:Creating a tensor from a list")  # in the original
def test_it_returns_what_the_original_returns():
    ours, theirs = collate_fn(MIXED)(samples(8)), glm_original.collator(SPANS)(samples(8))
    assert type(ours) is dict and list(ours) == list(theirs)
    assert type(ours.pop("mode")) is type(theirs.pop("mode"))
    for name, tensor in theirs.items():
        assert (ours[name].dtype, ours[name].ndim, len(ours[name])) == (tensor.dtype, tensor.ndim, len(tensor))
    assert ours["loss_mask"][:, -1].any(), "trimmed to the longest row"


def test_each_list_is_one_group():
    build = collate_fn(MIXED)
    batches = [build(samples(8)) for _ in range(40)]
    assert {batch["mode"] for batch in batches} == {"bert", "sentence", "gpt"}
    assert {batch["loss_mask"].max().item() for batch in batches} == {1}
    assert {len(batch["text"]) for batch in batches} == {8, 16}


def test_a_generated_suffix_keeps_the_samples_loss_mask():
    build = collate_fn(MIXED)
    unlearnt = [
        {"text": np.r_[each["text"][:9], IDS.eos, each["text"][10:]], "loss_mask": each["text"] * 0}
        for each in samples(8)
    ]
    learns = {(batch["mode"], bool(batch["loss_mask"].any())) for batch in (build(unlearnt) for _ in range(40))}
    assert {("gpt", False), ("bert", True)} <= learns


def test_seed_rank_and_step_address_the_draws_as_in_the_loader():
    config, step = SUFFIX.replace(group_size=8), 2**33 + 5
    rows = glm_rows(16)[8:]
    expected = to_numpy(glmjax.collate(config, rows, glm_loader(seed=11)[step][1]), "glm")
    build = collate_fn(SUFFIX, seed=11, rank=1, start_step=step - 1)
    build(samples(8))
    assert_same(build(samples(16)[8:]), expected)
    for change in ({"seed": 12}, {"rank": 0}, {"start_step": step + 1}):
        other = collate_fn(SUFFIX, **{"seed": 11, "rank": 1, "start_step": step} | change)(samples(16)[8:])
        assert other["text"].tolist() != expected["text"].tolist()


def test_a_copy_counts_its_own_steps_and_samples_may_be_tensors_or_lists():
    first = collate_fn(SUFFIX)
    second, third = copy.deepcopy(first), copy.deepcopy(first)
    expected = first(samples(8))
    for build, kind in ((second, torch.tensor), (third, lambda array: array.tolist())):
        assert_same(build([{name: kind(array) for name, array in each.items()} for each in samples(8)]), expected)


def from_a_worker(build, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(collator, "in_worker", lambda: True)
        return pickle.dumps(build(samples(8)))


def test_a_workers_batch_inside_another_object_takes_its_step_when_it_is_read(monkeypatch):
    build = collate_fn(SUFFIX)
    pending = pickle.loads(from_a_worker(build, monkeypatch))
    assert type(pending) is PendingBatch and build.index == 0
    assert_same(dict(pending), collate_fn(SUFFIX)(samples(8)))
    assert build.index == 1


def test_a_workers_batch_is_pinned_if_the_pinning_thread_received_it(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda _: "pinned")
    build = collate_fn(SUFFIX)
    sent = from_a_worker(build, monkeypatch)
    with ThreadPoolExecutor(1) as thread:
        pinned, plain = thread.submit(pickle.loads, sent).result(), pickle.loads(sent)
    pinned.reraise()
    plain.reraise()
    assert pinned["text"] == "pinned" and torch.is_tensor(plain["text"])


def test_the_namespace_gives_the_published_config(monkeypatch):
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", "4")
    preset = glm.preset("large_chinese", sentence_ends=(5,), split="1000,1,1")
    flags = {name: value for name, value in glm.PRESETS["large_chinese"].items() if name != "special_ids"}
    build = collate_fn(Namespace(**CHINESE, **flags, fix_command_token=True, seed=9), sentence_ends=[5])
    assert (build.config, build.seed, build.rank) == (preset, 9, 3)

    tokenizer = glm_original.Tokenizer(preset)
    tokenizer.num_tokens = preset.ids.size
    args = Namespace(seq_length=512, **flags, avg_block_length=5, no_shuffle_block=True, no_block_position=True)
    config = collate_fn(args, tokenizer).config
    assert config.ids == preset.ids.replace(sep=None, unk=None) and config.sentence_ends == (5,)
    assert (config.average_block_length, config.shuffle_blocks, config.block_position_encoding) == (5, False, False)


def test_every_flag_that_reaches_the_original_collator_is_read():
    parameters = inspect.signature(type(glm_original.collator(SPANS).__self__)).parameters
    flagless = {"bert_ratio", "max_block_length", "context_mask_range", "average_block_length"}
    for name in set(parameters) & set(SPANS.as_dict()) - flagless - {"shuffle_blocks", "block_position_encoding"}:
        value = True if isinstance(getattr(SPANS, name), bool) else 0.25
        args = Namespace(**{"seq_length": 96, "bert_prob": 1.0 if value is True else 0.5, name: value})
        assert getattr(collate_fn(args, special_ids=IDS, sentence_ends=[1]).config, name) == value


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: collate_fn({"seq_length": 5}), "argparse namespace"),
        (lambda: collate_fn(Namespace(seq_length=512, tokenizer_type="CharacterLevelTokenizer")), "special_ids="),
        (lambda: collate_fn(Namespace(**CHINESE, gap_sentence_prob=0.3)), "sentence_ends="),
        (lambda: collate_fn(Namespace(**CHINESE), bert_prop=1), "Did you mean 'bert_prob'"),
        (lambda: collate_fn(glm.preset("130B", short_seq_prob=0), special_ids="bert"), "use a Loader"),
        (lambda: collate_fn(SPANS, start_step=-1), "start_step"),
        (lambda: collate_fn(SPANS)([]), "empty"),
        (lambda: collate_fn(SPANS)([[1, 2]]), "'text' and 'loss_mask'"),
        (lambda: collate_fn(SPANS)([{"text": [1] * 97, "loss_mask": [1] * 97}]), "row 0 has 97 tokens"),
        (lambda: collate_fn(MIXED)([{"text": [1, 2], "loss_mask": [1]}]), "one entry for each token"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_with_accumulation_a_step_is_refused_and_an_index_taken():
    args = Namespace(seq_length=64, tokenizer_type="ChineseSPTokenizer", gradient_accumulation_steps=2)
    build, plain = collate_fn(args, start_index=6), collate_fn(SPANS)
    plain.step = 6
    assert build.index == plain.index == plain.step == 6
    with pytest.raises(ValueError, match=r"index = step \* 2"):
        build.step = 3
    with pytest.raises(ValueError, match="start_index=6 for the first"):
        collate_fn(args, start_step=3)
