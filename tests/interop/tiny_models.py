"""Tiny random decoders from transformers, and a plain kernel to stand behind its flash-attention wrapper."""

import functools
import itertools

import torch
import transformers
from torch.nn import functional
from transformers import modeling_flash_attention_utils as flash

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


def attend(q, k, v, softmax_scale=None, causal=False, window_size=(-1, -1)):
    """Attend within each row of [rows, tokens, heads, features], with the arguments of flash-attn's function."""
    assert causal
    behind = torch.arange(q.shape[1])[:, None] - torch.arange(k.shape[1])
    allowed = (behind >= 0) & ((behind <= window_size[0]) | (window_size[0] < 0))
    heads_first = (each.transpose(1, 2) for each in (q, k, v))
    out = functional.scaled_dot_product_attention(*heads_first, allowed, scale=softmax_scale, enable_gqa=True)
    return out.transpose(1, 2)


def attend_between(
    q,
    k,
    v,
    cu_seqlens_q,
    cu_seqlens_k,
    max_seqlen_q,
    max_seqlen_k,
    softmax_scale=None,
    causal=False,
    window_size=(-1, -1),
):
    """Attend within each sequence of [tokens, heads, features], and insist on what the real kernel assumes."""
    assert cu_seqlens_q.dtype == cu_seqlens_k.dtype == torch.int32 and torch.equal(cu_seqlens_q, cu_seqlens_k)
    assert cu_seqlens_q[0] == 0 and cu_seqlens_q[-1] == len(q)
    assert cu_seqlens_q.diff().max() <= max_seqlen_q == max_seqlen_k
    parts = [slice(*ends) for ends in itertools.pairwise(cu_seqlens_q.unique_consecutive().tolist())]
    return torch.cat(
        [attend(q[None, at], k[None, at], v[None, at], softmax_scale, causal, window_size)[0] for at in parts]
    )


def use_reference_kernels(monkeypatch):
    """Make transformers' flash-attention wrapper call the two functions above."""
    functions = attend, attend_between, None, flash._pad_input, flash._unpad_input
    options = flash._lazy_define_process_function(attend_between), dict
    monkeypatch.setattr(flash, "lazy_import_flash_attention", lambda _: (functions, options))
