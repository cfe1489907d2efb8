"""Plain attention with the arguments of flash-attn's two functions, to stand in for kernels that need a GPU."""

import itertools

import torch
from torch.nn import functional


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
