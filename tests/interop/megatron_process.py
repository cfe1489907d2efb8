"""Runs megatron-core's GPT model on the exports, on the CPU, and prints how far they are from each example alone.

Its attention kernel needs Transformer Engine and a GPU, so a plain one stands in. Like that kernel in the stock
layers, which declare their attention causal, it reads the boundaries and no mask. The rest of the model is Megatron's.
"""

import json
import sys
import warnings

import torch
from torch import distributed
from torch.testing._internal.distributed.fake_pg import FakeStore

from benchmarks import peers
from glmjax.interop import to_torch
from tests.interop.batches import batch
from tests.interop.kernels import attend, attend_between

FORMS = {
    "packed": ("megatron-packed", {}),
    "trimmed": ("megatron-packed", {"trim": True}),
    "square": ("megatron", {"packing": "square"}),
}


class Kernel(torch.nn.Module):
    def __init__(self, **_):
        super().__init__()

    def forward(self, q, k, v, attention_mask, attn_mask_type, attention_bias, packed_seq_params):
        assert attn_mask_type.name == "causal"
        if (packed := packed_seq_params) is None:
            return attend(*(each.transpose(0, 1) for each in (q, k, v)), causal=True).transpose(0, 1).flatten(2)
        limits = packed.cu_seqlens_q, packed.cu_seqlens_kv, packed.max_seqlen_q, packed.max_seqlen_kv
        return attend_between(q, k, v, *limits, causal=True)


def gpt(positions):
    from megatron.core.models.gpt import GPTModel, gpt_layer_specs
    from megatron.core.transformer import TransformerConfig

    torch.manual_seed(0)
    sizes = {"num_layers": 2, "hidden_size": 32, "num_attention_heads": 2}
    config = TransformerConfig(**sizes, use_cpu_initialization=True, init_method_std=0.2)
    layer = gpt_layer_specs.get_gpt_layer_local_spec()
    layer.submodules.self_attention.submodules.core_attention = Kernel
    return GPTModel(config, layer, 128, 24, position_embedding_type=positions).eval()


def losses(model, columns):
    """Return the loss of each scored token, reading the columns as Megatron's `get_batch` does."""
    from megatron.core.utils import get_thd_batch_on_this_cp_rank

    packed = None
    if "cu_seqlens" in columns:
        (boundaries,), longest = columns.pop("cu_seqlens"), columns.pop("max_seqlen")
        columns, packed = get_thd_batch_on_this_cp_rank(columns, boundaries, None, longest)
    inputs = columns["tokens"], columns["position_ids"], columns.get("attention_mask")
    return model(*inputs, labels=columns["labels"], packed_seq_params=packed)[columns["loss_mask"] > 0]


@torch.no_grad()
def main():
    warnings.simplefilter("ignore")  # about the GPU libraries that are missing
    sys.path.insert(0, str(peers.folder("megatron-core")))
    torch.cuda.current_device = lambda: "cpu"
    distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)  # one rank needs no sockets
    from megatron.core import parallel_state

    parallel_state.initialize_model_parallel(create_gloo_process_groups=False)
    gaps = {}
    for positions in ("rope", "learned_absolute"):
        model = gpt(positions)
        for name in ("v2 packed", "pangu"):
            alone = losses(model, to_torch(batch(name), "megatron", unpack=True))
            for form, (trainer, options) in FORMS.items():
                gap = (losses(model, to_torch(batch(name), trainer, **options)) - alone).abs().max().item()
                gaps.setdefault(form, []).append(gap)
    distributed.destroy_process_group()
    print(json.dumps(gaps))


if __name__ == "__main__":
    main()
