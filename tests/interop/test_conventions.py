"""What every export promises, and what each trainer takes or refuses."""

import dataclasses

import jax
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import glmjax
from glmjax import xl
from glmjax.device.arithmetic import quotient
from glmjax.interop import TRAINERS, Square, Trainer, add_trainer, to_numpy, to_torch
from tests.interop.batches import DOCUMENTS, PANGU, T5, assert_same, batch, pairs_loader

GLM = "text:int64 target:int64 loss_mask:int64 position_id:int64 attention_mask:int64"
FLAT = "input_ids:int64 position_ids:int64 labels:int64 cu_seq_lens_q:int32 cu_seq_lens_k:int32 seq_idx:int32"
CPM2 = (
    "enc_input_ids:int64 dec_input_ids:int64 enc_attention_mask:float32 dec_attention_mask:float32 "
    "cross_attention_mask:float32 idx:int64 labels:int64 loss_mask:float32"
)
SEQ2SEQ = "input_ids:int64 attention_mask:int64 decoder_input_ids:int64 labels:int64"
COLUMNS = {
    ("spans", "glm"): GLM,
    ("mixed", "glm"): GLM,
    ("masked_lm", "glm"): GLM,
    ("masked_lm", "hf"): "input_ids:int64 attention_mask:int64 labels:int64",
    ("encoder_decoder", "glm"): "text:int64 target:int64 loss_mask:int64",
    ("encoder_decoder", "hf"): SEQ2SEQ,
    ("v1", "mindformers"): "input_ids:int32 labels:int32 position_ids:int32 attention_mask:int32",
    ("v1 packed", "chatglm-hf"): "input_ids:int64 labels:int64 position_ids:int64 attention_mask:bool",
    ("v1 eval", "mindformers"): "input_ids:int32 labels:int32",
    ("v1 eval", "chatglm-hf"): "input_ids:int64 labels:int64 position_ids:int64 attention_mask:bool",
    ("v2", "mindformers"): "input_ids:int32 labels:int32",
    ("v2", "chatglm-hf"): "input_ids:int64 labels:int64",
    ("v2 eval", "chatglm-hf"): "input_ids:int64 labels:int64 position_ids:int64 attention_mask:int64",
    ("v2 eval", "hf"): "input_ids:int64 attention_mask:int64",
    ("v2", "hf"): "input_ids:int64 attention_mask:int64 position_ids:int64 labels:int64",
    ("pangu", "hf"): FLAT,
    ("v2 packed", "hf"): FLAT,
    ("pangu", "pangu"): "input_ids:int32 position_id:int32 attention_mask:float16",
    ("pangu", "megatron"): "tokens:int64 labels:int64 attention_mask:bool loss_mask:float32 position_ids:int64",
    ("v2 packed", "megatron-packed"): "tokens:int64 labels:int64 loss_mask:float32 position_ids:int64 "
    "cu_seqlens:int32 max_seqlen:int32",
    ("prompts", "cpm2"): CPM2,
    ("t5", "cpm2"): CPM2,
    ("t5", "hf"): SEQ2SEQ,
}


def arrays_of(columns):
    return {name: column for name, column in columns.items() if not isinstance(column, str | int)}


@pytest.mark.parametrize(("name", "trainer"), COLUMNS)
def test_columns_are_ordered_typed_owned_and_alike_on_every_route(name, trainer):
    columns = to_numpy(batch(name), trainer)
    assert " ".join(f"{key}:{array.dtype}" for key, array in arrays_of(columns).items()) == COLUMNS[name, trainer]
    assert all(a.flags.owndata and a.flags.writeable and a.flags.c_contiguous for a in arrays_of(columns).values())
    for copy in (False, True):
        tensors = to_torch(batch(name), trainer, copy=copy)
        assert_same(tensors, columns)
        assert all(tensor.is_contiguous() for tensor in arrays_of(tensors).values())
    for tensor in arrays_of(tensors).values():
        tensor.fill_(1)
    assert_same(to_numpy(batch(name), trainer), columns)


@pytest.mark.parametrize(("name", "trainer"), [case for case, columns in COLUMNS.items() if "cu_seq" not in columns])
def test_trimming_removes_only_padding(name, trainer):
    whole, trimmed = (arrays_of(to_numpy(batch(name), trainer, trim=trim)) for trim in (False, True))
    left = "eval" in name and trainer != "mindformers"
    for key, array in trimmed.items():
        window = tuple(slice(-size, None) if left else slice(size) for size in array.shape)
        np.testing.assert_array_equal(array, whole[key][window], key)
    for key, padding in (("labels", -100), ("loss_mask", 0)):
        if key in whole and not (key == "labels" and "loss_mask" in whole):
            assert (whole[key] != padding).sum() == (trimmed[key] != padding).sum()


@pytest.mark.parametrize(
    ("name", "trainer", "cause"),
    [
        ("spans", "hf", "two rows of positions"),
        ("spans", "megatron", "two rows of positions"),
        ("masked_lm", "megatron", "two-way prefix"),
        ("masked_lm", "megatron-packed", "two-way prefix"),
        ("v2 packed", "megatron", "packed examples.*megatron-packed"),
        ("spans", "mindformers", "no ChatGLM config"),
        ("v2", "glm", "without GLM's two rows"),
        ("v2", "pangu", "no causal config"),
        ("v2", "cpm2", "decoder-only"),
        ("t5", "megatron", "encoder-decoder"),
        ("prompts", "hf", "soft prompts"),
        ("t5 packed", "hf", "several examples.*unpack=True"),
        ("pangu packed", "pangu", "use no packing"),
        ("eod_mask_loss", "pangu", "more or less than pad tokens"),
        *(("v2 per example", trainer, "other than 0 and 1") for trainer in ("hf", "mindformers", "chatglm-hf")),
    ],
)
def test_what_a_trainer_cannot_express_is_refused(name, trainer, cause):
    with pytest.raises(ValueError, match=f"the {trainer} trainer cannot express .*{cause}"):
        to_numpy(batch(name), trainer)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: to_numpy(b, "megatorn"), "Did you mean 'megatron'"),
        (lambda b: to_numpy(b, "hf", mask_type="bool"), "Did you mean 'mask_dtype'"),
        (lambda b: to_numpy(b, "megatron", mask="additive"), "needs a float mask_dtype"),
        (lambda b: to_numpy(b, "hf", mask=["block"]), "unknown mask"),
        (lambda b: to_numpy(DOCUMENTS, "hf"), "got Rows"),
        (lambda b: to_numpy(b[:0], "hf"), "at least one row"),
        (lambda b: to_numpy(jax.tree.map(lambda leaf: leaf[None], b), "hf"), "one at a time"),
        (lambda b: jax.jit(lambda b: to_numpy(b, "hf"))(b), "inside jit"),
        (lambda b: to_torch(b, trim=True), "needs a trainer"),
        (lambda b: to_torch(jax.device_get(b), copy=False), "JAX arrays on one device"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(batch("pangu"))


def test_query_0_may_not_see_key_4_in_each_trainers_own_terms():
    blocked = {"mindformers": 1, "chatglm-hf": True, "pangu": 0, "megatron": True, "hf": np.finfo("float32").min}
    for trainer, value in blocked.items():
        rows = batch("v1" if "mind" in trainer or "-" in trainer else "pangu")
        mask = to_numpy(rows, trainer, packing="square")["attention_mask"]
        first_query = mask[0].reshape(mask.shape[-2:])[0]
        assert first_query[4] == value != first_query[0]


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_mask_forms(dtype, copy):
    allowed = to_torch(batch("pangu"), "pangu", mask_dtype=bool)["attention_mask"]
    additive = torch.zeros(allowed.shape, dtype=dtype).masked_fill(~allowed, torch.finfo(dtype).min)
    for form, expected in (("attend", allowed.to(dtype)), ("block", (~allowed).to(dtype)), ("additive", additive)):
        mask = to_torch(batch("pangu"), "pangu", mask=form, mask_dtype=dtype, copy=copy)["attention_mask"]
        torch.testing.assert_close(mask, expected, rtol=0, atol=0)


@given(st.integers(0, 2**32), st.sampled_from([5, 300]), st.booleans(), st.sampled_from([None, 1, 2, 3]))
def test_square_equals_the_dense_mask(seed, keys, from_zero, hidden):
    rng = np.random.default_rng(seed)
    start, stop = np.sort(rng.integers(0, keys + 1, (2, 3, keys), np.int32), 0)
    mask = glmjax.Mask(start * (not from_zero), stop, keys)
    if hidden:
        flags = {"prompt_sees_text": not hidden & 1, "text_sees_prompt": not hidden & 2}
        mask = dataclasses.replace(mask, prompt=rng.random((3, keys)) < 0.3, **flags)
    np.testing.assert_array_equal(Square(mask, False).write(np.array([7, 2])), np.where(mask.dense(), 2, 7))


def test_short_rows_of_pangu_equal_rows_stored_with_their_padding():
    for config in (PANGU, PANGU.replace(pad_id=9)):
        short = to_numpy(glmjax.collate(config, DOCUMENTS[:3]), "pangu")
        assert_same(short, to_numpy(glmjax.collate(config, glmjax.Rows.from_array(short["input_ids"])), "pangu"))


def test_shortened_rows_are_unpacked_with_their_weights_in_proportion():
    mixed, columns = jax.device_get(batch("mixed")), to_numpy(batch("mixed"), "glm")
    segments = np.asarray(mixed.segments)
    pieces = [(row, segments[row] == n) for row in range(len(mixed)) for n in range(1, segments[row].max() + 1)]
    assert columns["mode"] == "mixed" and len(columns["text"]) == len(pieces) > len(mixed)
    assert columns["text"].shape[1] == max(where.sum() for _, where in pieces)
    sources = {"text": mixed.tokens, "target": mixed.targets, "position_id": mixed.positions}
    for number, (row, where) in enumerate(pieces):
        for name, source in (sources | {"loss_mask": mixed.weights * 2**23}).items():
            np.testing.assert_array_equal(columns[name][number, ..., : where.sum()], source[row][..., where])
            assert not columns[name][number, ..., where.sum() :].any()
        assert columns["attention_mask"][number] == (mixed.positions[row, 1][where] == 0).sum()


def test_any_weight_of_a_mixture_is_whole_in_the_export_and_exact_as_the_trainers_float32():
    mixed = jax.device_get(batch("mixed"))
    # A row scores at most each of its tokens and one end for each.
    for length, count in ((1, 2), (7, 9), (7, 3), (2**20, 1), (2**20 - 1, 2**21 - 3)):
        weight = np.float32(jax.jit(quotient)(length, np.int32(count)))
        loss_mask = to_numpy(dataclasses.replace(mixed, weights=(mixed.weights > 0) * weight), "glm")["loss_mask"]
        assert loss_mask.max() == loss_mask.astype(np.float32).max() == float(weight) * 2**23


def test_one_objective_of_a_mixture_has_a_plain_mask_and_its_mode():
    mixed = jax.device_get(batch("mixed"))
    for objective in np.unique(mixed.objective):
        part = mixed[mixed.objective == objective]
        columns = to_numpy(part, "glm")
        assert columns["mode"] == mixed.config.objectives[objective]
        assert columns["loss_mask"].max() == 1 and columns["loss_mask"].sum() == (part.weights > 0).sum()


def test_encoder_decoder_targets_are_left_for_the_trainer_to_shift():
    glm, hf = (to_numpy(batch("encoder_decoder"), trainer) for trainer in ("glm", "hf"))
    scored = glm["loss_mask"][:, 1:] == 1
    np.testing.assert_array_equal(np.where(scored, glm["target"][:, 1:], -100), hf["labels"])
    np.testing.assert_array_equal(glm["target"][:, :-1][scored], hf["decoder_input_ids"][scored])
    np.testing.assert_array_equal(glm["text"], hf["input_ids"])


@pytest.mark.parametrize(
    ("name", "trainer"), [("v2", "mindformers"), ("v2", "chatglm-hf"), ("t5", "cpm2"), ("t5", "hf")]
)
def test_unpacked_rows_equal_the_examples_collated_alone(name, trainer):
    examples = np.asarray(batch(f"{name} packed").extras["examples"])
    order = examples[examples >= 0]
    assert (examples >= 0).sum(1).max() > 1
    unpacked = to_numpy(batch(f"{name} packed"), trainer, trim=True, unpack=True)
    alone = to_numpy(batch(name)[order], trainer, trim=True)
    assert_same({key: array[: len(order)] for key, array in unpacked.items()}, alone)


def test_a_masked_lm_gets_a_row_for_each_segment_since_it_numbers_the_positions():
    rows = dataclasses.replace(batch("pangu")[:1], labels_in_place=True)
    assert to_numpy(rows, "hf")["input_ids"].tolist() == [[11, 12, 9], [13, 14, 9], [15, 16, 6]]


def test_cpm2_trains_on_no_row_whose_mean_loss_is_nan():
    last = glmjax.collate(T5, *pairs_loader(T5, epochs=1)[2])
    for rows, count in ((batch("t5 packed"), 4), (last, 2)):
        assert rows.has(glmjax.Status.FILLER).any()
        assert to_numpy(rows, "cpm2", unpack=True)["loss_mask"].any(1).tolist() == [True] * count
    assert to_numpy(last, "cpm2", flag_filler=True)["filler"].tolist() == [0, 0, 1, 1]
    evaluated = dataclasses.replace(last, config=T5.replace(data_split="dev"))
    assert to_numpy(evaluated, "cpm2")["idx"][2:].tolist() == [-1, -1]
    with pytest.raises(ValueError, match="filler alone"):
        to_numpy(last[2:], "cpm2")


def test_weights_and_filler_come_as_columns_on_request():
    weights = to_numpy(batch("v2 per example"), "hf", loss_weights=True)["loss_weights"]
    np.testing.assert_allclose(weights.sum(1), 1, rtol=1e-6)
    assert to_numpy(batch("pangu"), "pangu", flag_filler=True)["filler"].tolist() == [0, 0, 0, 1]


def test_only_a_plain_causal_mask_can_be_left_out():
    assert list(to_numpy(batch("v2"), "megatron", mask="none")) == ["tokens", "labels", "loss_mask", "position_ids"]
    for name, trainer in (("pangu", "megatron"), ("v1", "mindformers"), ("t5", "cpm2")):
        with pytest.raises(ValueError, match="plain causal"):
            to_numpy(batch(name), trainer, mask="none")


def test_transformer_xl_rows_carry_their_mask_over_the_memory():
    config = xl.Config(eos_id=1, seq_length=4, mem_length=3)
    rows = glmjax.collate(config, *glmjax.Loader(glmjax.Corpus.from_lists([range(2, 9)] * 4), config, 2, part="all")[1])
    columns = to_numpy(rows, "glm")
    assert list(columns) == ["text", "target", "loss_mask", "attention_mask"]
    np.testing.assert_array_equal(columns["attention_mask"], rows.mask.dense()[:, None])
    with pytest.raises(ValueError, match="Transformer-XL memory"):
        to_numpy(rows, "hf")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("name", "trainer"), COLUMNS)
def test_exports_to_a_gpu_equal_the_hosts(name, trainer):
    tensors = arrays_of(to_torch(batch(name), trainer, device="cuda"))
    assert all(tensor.is_cuda for tensor in tensors.values())
    assert_same({key: tensor.cpu() for key, tensor in tensors.items()}, arrays_of(to_numpy(batch(name), trainer)))


def test_inference_rows_have_no_labels():
    rows = glmjax.collate(T5.replace(do_infer=True), glmjax.Pairs.from_lists([[11, 12]]))
    assert list(to_numpy(rows, "hf")) == ["input_ids", "attention_mask"]
    assert list(to_numpy(rows, "cpm2"))[-1] == "idx"


def test_memory_is_shared_only_on_request():
    own = batch("v1")
    address = own.tokens.unsafe_buffer_pointer()
    assert to_torch(own, copy=False).tokens.data_ptr() == address != to_torch(own).tokens.data_ptr()
    assert to_torch(own, "mindformers", copy=False)["input_ids"].data_ptr() == address
    on_host = jax.device_get(own)
    assert not np.shares_memory(to_numpy(on_host, "mindformers")["input_ids"], on_host.tokens)


def test_torch_tensors_are_accepted_as_rows_and_as_a_batch():
    rows = glmjax.Rows.from_array(torch.tensor(DOCUMENTS.tokens).long(), torch.tensor(DOCUMENTS.lengths))
    assert_same(to_numpy(to_torch(glmjax.collate(PANGU, rows)), "hf"), to_numpy(batch("pangu"), "hf"))


def test_a_batch_sharded_and_replicated_over_devices_exports_each_row_once():
    mesh = Mesh(np.array(jax.devices()[:4]).reshape(2, 2), ("data", "model"))
    sharded = jax.device_put(batch("v1"), NamedSharding(mesh, PartitionSpec("data")))
    assert_same(to_torch(sharded, "chatglm-hf"), to_numpy(batch("v1"), "chatglm-hf"))


def test_a_user_adds_a_trainer():
    def columns(trainer, batch):
        return {"y": trainer.labels(batch.targets, trainer.scored(batch.weights)), "seen": Square(batch.mask, False)}

    add_trainer(Trainer(name="mine", columns=columns, integers="int32", ignore=-1))
    try:
        got = to_torch(batch("v2"), "mine")
    finally:
        del TRAINERS["mine"]
    labels = to_numpy(batch("v2"), "mindformers", ignore=-1)["labels"]
    assert_same(got, {"y": labels, "seen": batch("v2").mask.dense()})
    with pytest.raises(ValueError, match="already a trainer named 'glm'"):
        add_trainer(Trainer(name="glm", columns=columns))
