"""Tiny random decoders from transformers, under any kind of attention."""

import functools

import torch
import transformers
from transformers import modeling_flash_attention_utils as flash

from tests.interop.kernels import attend, attend_between

WINDOW = 3
_SIZES = {
    "vocab_size": 128,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "pad_token_id": 0,
}
_EXPERTS = {"moe_intermediate_size": 16, "n_routed_experts": 4, "num_experts_per_tok": 2, "first_k_dense_replace": 1}
_LATENT = {"kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 16}
_INDEXER = {"index_topk": 16, "index_head_dim": 16, "index_n_heads": 2}
_OPTIONS = {
    "glm4": _SIZES,
    "glm4_moe": _SIZES | _EXPERTS,
    "glm_moe_dsa": _SIZES | _EXPERTS | _LATENT | _INDEXER | {"num_key_value_heads": 2, "head_dim": 8},
    "llama": _SIZES,
    "qwen3": _SIZES,
    "mistral": _SIZES | {"sliding_window": WINDOW},
    "gemma3_text": _SIZES | {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]},
    "gpt2": {"vocab_size": 128, "n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 8},
    "gpt_neo": {
        "vocab_size": 128,
        "hidden_size": 32,
        "num_layers": 1,
        "num_heads": 2,
        "attention_types": [[["global"], 1]],
        "max_position_embeddings": 8,
    },
    "mpt": {"vocab_size": 128, "d_model": 32, "n_layers": 1, "n_heads": 2, "max_seq_len": 8},
}


@functools.cache
def _built(kind):
    torch.manual_seed(0)
    # Weights this large make attention matter, as it does after training.
    config = transformers.AutoConfig.for_model(
        kind, **_OPTIONS[kind], initializer_range=0.2, bos_token_id=1, eos_token_id=2
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)


def tiny(kind, attention="eager"):
    """Return the shared model of a kind. The name of its attention is set directly, as flash-attn is not installed."""
    model = _built(kind)
    model.config._attn_implementation_internal = attention
    return model


def use_reference_kernels(monkeypatch):
    """Make transformers' flash-attention wrapper call the plain kernels."""
    functions = attend, attend_between, None, flash._pad_input, flash._unpad_input
    options = flash._lazy_define_process_function(attend_between), dict
    monkeypatch.setattr(flash, "lazy_import_flash_attention", lambda _: (functions, options))
