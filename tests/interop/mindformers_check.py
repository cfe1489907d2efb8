"""The stage of `mindspore_check` in which MindFormers' own GPT model computes a loss from the exports.

The model has learned positions and unfused norms, since MindSpore has no CPU kernel for the others. It has none for
flash attention either, so `Attention` stands in for that kernel, and reads the same arguments.
"""

import json

import mindspore
import numpy as np
from mindformers.core.context import build_context
from mindformers.dataset.causal_language_model_dataset import dataset_batch_func
from mindformers.dataset.dataloader.hf_dataloader import _get_packed_data
from mindformers.parallel_core.training_graph.base_models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from mindformers.parallel_core.training_graph.base_models.gpt.gpt_model import GPTModel
from mindformers.parallel_core.transformer_config import TransformerConfig
from mindformers.tools.register import MindFormerConfig
from mindformers.trainer.base_trainer import BaseTrainer
from mindformers.wrapper.wrapper import DataOrderWrapperCell
from mindspore import nn, ops
from mindspore.dataset import GeneratorDataset, MindDataset

WIDTH, VOCABULARY = 2048, 128
"""With `actual_seq_len`, the model refuses narrower rows."""


class Attention(nn.Cell):
    """`FlashAttentionScore`, for [B, heads, W, D] under a mask, or for [B * W, heads, D] with the ends of sequences."""

    def construct(self, query, key, value, alibi, dropout, padding, mask, prefix, ends=None, key_ends=None):
        if ends is None:
            return None, None, None, self.attend(query, key, value, mask != 0)
        index = ops.arange(query.shape[0])
        number = (index[:, None] >= ends[None]).astype("int32").sum(1)
        blocked = ops.logical_or(number[:, None] != number[None], index[:, None] < index[None])
        output = self.attend(query.swapaxes(0, 1), key.swapaxes(0, 1), value.swapaxes(0, 1), blocked)
        return None, None, None, output.swapaxes(0, 1)

    def attend(self, query, key, value, blocked):
        query, key, value = query.float(), key.float(), value.float()  # the model hands over float16
        scores = ops.matmul(query, key.swapaxes(-1, -2)) - 1e9 * blocked.astype("float32")
        return ops.matmul(ops.softmax(scores), value)


def loss(names, tensors):
    """Bind the columns by position, as MindFormers' trainer does, in a model whose weights are always the same."""
    config = TransformerConfig(
        vocab_size=VOCABULARY,
        seq_length=tensors[0].shape[1],
        max_position_embeddings=WIDTH,
        num_layers=1,
        hidden_size=16,
        ffn_hidden_size=32,
        num_attention_heads=2,
        hidden_act="silu",
        compute_dtype="float32",
        params_dtype="float32",
        hidden_dropout=0.0,
        attention_dropout=0.0,
        position_embedding_type="learned_absolute",
        use_eod_reset=True,
        fused_norm=False,
        gated_linear_unit=True,
        add_bias_linear=False,
        normalization="RMSNorm",
        use_flash_attention=True,
        use_eod_attn_mask_compression="actual_seq_len" in names,
    )
    model = GPTModel(config, get_gpt_layer_local_spec(fused_norm=False), VOCABULARY, WIDTH)
    model.decoder.post_layer_norm = False  # the last norm is always fused
    for layer in model.decoder.layers:
        attention = layer.self_attention.core_attention
        del attention.flash_attention
        attention.flash_attention = Attention()
    rng = np.random.default_rng(0)
    for parameter in model.trainable_params():  # large enough for a wrong mask to show
        parameter.set_data(mindspore.Tensor(rng.normal(0, 0.7, parameter.shape), parameter.dtype))
    return float(DataOrderWrapperCell(names, model.set_train())(*tensors)[0].asnumpy().item())


def trainers_columns(**switches):
    """Return the names that MindFormers' trainer binds, given a data loader's switches."""
    config = MindFormerConfig(parallel_config={"data_parallel": 1}, model={"model_config": {}}, parallel={})
    config.train_dataset = {}
    return BaseTrainer._get_columns_with_strategy(config, switches, "BlendedMegatronDatasetDataLoader")[3]


def first_batch(export):
    manifest = json.loads((export / "npz" / "manifest.json").read_text())
    with np.load(export / "npz" / manifest["batches"][0]["file"]) as file:
        arrays = tuple(file[name] for name in manifest["columns"])
    return manifest["columns"], next(GeneratorDataset([arrays], manifest["columns"]).create_tuple_iterator())


def batched_records(export, names, rows):
    """Batch the records with MindFormers' own step, which counts `actual_seq_len` on through the rows."""
    records = MindDataset(str(export / "mindrecord" / "batches.mindrecord"), shuffle=False).project(names)
    config = MindFormerConfig(batch_size=rows, micro_batch_num=1, input_columns=names, drop_remainder=True)
    config.data_loader = MindFormerConfig(create_compressed_eod_mask=True)
    return next(dataset_batch_func(config, records).project(names).create_tuple_iterator())


def check(folder):
    build_context({"context": {"device_target": "CPU", "mode": 0}, "use_legacy": False, "run_mode": "train"})
    alone, square, packed = (first_batch(folder / f"gpt-{name}") for name in ("alone", "square", "packed"))
    assert alone[0] == trainers_columns()
    assert square[0] == trainers_columns(create_attention_mask=True)
    assert packed[0] == trainers_columns(create_compressed_eod_mask=True)

    for ours, theirs in zip(
        packed[1], batched_records(folder / "gpt-packed", packed[0], len(packed[1][0])), strict=True
    ):
        np.testing.assert_array_equal(ours.asnumpy(), theirs.asnumpy(), strict=True)
    for row, ends in enumerate(packed[1][4].asnumpy()):
        ours = [tensor.asnumpy()[row] for tensor in square[1]]
        theirs = _get_packed_data(ours[0], ours[1], np.unique(ends) - row * WIDTH)
        for column in (0, 1, 2, 4):  # the padding's positions differ, and the loss shows that the others are right
            np.testing.assert_array_equal(ours[column], theirs[column], strict=True)

    losses = [loss(*alone), loss(*square), loss(*packed), loss(packed[0][:4], packed[1][:4])]
    print("MindFormers' loss alone, under a square mask, packed, and with no fifth column:", losses, flush=True)
    np.testing.assert_allclose(losses[1:3], losses[0], rtol=1e-5)
    assert abs(losses[3] / losses[0] - 1) > 1e-3
