"""Segment ids and `jax.nn.dot_product_attention` arguments, refused where they would be wrong."""

from typing import Literal, NamedTuple, TypedDict

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Int32

from glmjax.core import checks
from glmjax.core.batch import BaseBatch, Seq2SeqBatch
from glmjax.core.mask import Mask
from glmjax.core.sharded import is_readable

Part = Literal["decoder", "encoder", "cross"]
"""Which of a batch's masks is meant. A decoder-only batch has just the first."""


class SegmentIds(NamedTuple):
    """Each query's and each key's segment, from 1, with 0 for padding."""

    query: Int32[Array, "batch queries"]
    key: Int32[Array, "batch keys"]


class DotProductArgs(TypedDict, total=False):
    """The arguments of `jax.nn.dot_product_attention` that can state a mask."""

    mask: Bool[Array, "batch 1 queries keys"]
    is_causal: bool
    key_value_seq_lengths: Int32[Array, " batch"]


def mask_of(batch: BaseBatch, part: Part) -> Mask:
    """Return one of a batch's masks, after checking both arguments."""
    if not isinstance(batch, BaseBatch):
        raise TypeError(f"batch must be what collate returns, got a {type(batch).__name__}")
    if batch.tokens.ndim != 2:
        raise ValueError(f"batch must have one batch axis, but its tokens are {batch.tokens.shape}; use jax.vmap")
    if checks.choice("part", part, ("decoder", "encoder", "cross")) == "decoder":
        return batch.mask
    if not isinstance(batch, Seq2SeqBatch):
        raise ValueError(f"part={part!r} needs an encoder-decoder batch; this one has only part='decoder'")
    return batch.encoder_mask if part == "encoder" else batch.cross_mask


def mask_without_memory(batch: BaseBatch, part: Part) -> Mask:
    """Return `mask_of(batch, part)`, refusing keys that are no tokens of the batch."""
    mask = mask_of(batch, part)
    if part != "cross" and (memory := mask.keys - mask.start.shape[1]):
        raise ValueError(f"this mask has {memory} keys of Transformer-XL memory; use block_mask or the dense mask")
    return mask


def check_unshared(mask: Mask, name: str) -> None:
    """Refuse a mask with `until` for the kernel or form `name`, under which answers would see each other."""
    if mask.until is not None:
        raise ValueError(
            f"{name} cannot keep apart answers that share a context (mask.until); use block_mask or the dense mask, "
            "or give each answer its own prompt with share_prompt=False"
        )


def is_causal(part: Part, causal: bool | None) -> bool:
    """Return the kernel's causal flag: by default, true for the decoder alone."""
    if causal is None:
        return part == "decoder"
    if checks.flag("causal", causal) and part == "cross":
        raise ValueError("cross-attention is never causal; leave causal out")
    return causal


def _segments(batch: BaseBatch, part: Part) -> SegmentIds:
    keys = batch.encoder_segments if isinstance(batch, Seq2SeqBatch) and part != "decoder" else batch.segments
    return SegmentIds(batch.segments if part == "cross" else keys, keys)


def _differs(mask: Mask, ids: SegmentIds, causal: bool) -> np.ndarray:
    """Mark the real queries to which segment ids and a causal flag give other keys than `mask`. All are NumPy's."""
    keys, rows = np.pad(ids.key, [(0, 0), (1, 1)]), np.arange(len(ids.key))[:, None]

    def own(key: Array) -> np.ndarray:
        return keys[rows, np.clip(key + 1, 0, mask.keys + 1)] == ids.query

    ends = mask.stop == np.arange(mask.stop.shape[1]) + 1 if causal else ~own(mask.stop)
    return (np.asarray(ids.query) > 0) & ~(own(mask.start) & ~own(mask.start - 1) & own(mask.stop - 1) & ends)


def _check(batch: BaseBatch, part: Part, causal: bool, one_segment: bool, name: str, remedy: str) -> None:
    """Refuse a mask that is not just `causal` or two-way within segments, or that has several if `one_segment`.

    Compiled code cannot raise, and a host callback would keep it out of the persistent cache. So values are read
    only where they are at hand, and otherwise the mask's form must vouch for them.
    """
    mask = mask_without_memory(batch, part)
    check_unshared(mask, name)
    if mask.prompt is not None and not (mask.prompt_sees_text and mask.text_sees_prompt):
        raise ValueError(f"{name} cannot hide soft prompts and text from each other; {remedy}")
    fits = mask.form == ("causal" if causal else "two-way")
    if fits and (not one_segment or mask_of(batch, "encoder" if part == "cross" else part).one_segment):
        return
    if not is_readable(batch):
        if fits:
            cause = "its rows may have several segments"
        elif mask.form:
            cause, remedy = f"it is {mask.form}", "change causal=" if part != "cross" else remedy
        else:
            cause = "it may have a two-way prefix or ranges of its own"
            remedy += ". If it has neither, say so with Mask.with_form"
        raise ValueError(f"under jit or over hosts, {name} with causal={causal} refuses this mask: {cause}; {remedy}")
    on_host = jax.device_get(batch)
    ids = _segments(on_host, part)
    if (rows := _differs(mask_of(on_host, part), ids, causal).any(1)).any():
        name += f" with causal={causal}"
        cause = "has a two-way prefix or is two-way" if causal else "is causal, at least in part"
    elif one_segment and (rows := np.max(ids.key, 1) > 1).any():
        cause = "has several segments"
    else:
        return
    raise ValueError(f"{name} cannot express the mask of row {rows.argmax()}, which {cause}; {remedy}")


def segment_ids(batch: BaseBatch, part: Part = "decoder", *, causal: bool | None = None) -> SegmentIds:
    """Return ids for a kernel that lets a query see the keys with the same id.

    Args:
        causal: The flag that you give the kernel. By default, true for the decoder alone.

    Raises:
        ValueError: If the ids and that flag do not give the batch's mask, as with a two-way prefix.
            Under `jit` it is raised while tracing, unless the config rules such a mask out.

    >>> import glmjax
    >>> rows = glmjax.Rows.from_lists([[11, 12, 9, 13, 14]], length=6)
    >>> segment_ids(glmjax.collate(glmjax.causal.Config(eod_id=9), rows)).query.tolist()
    [[1, 1, 1, 2, 2]]
    """
    remedy = "use block_mask, splash_attention or the dense mask"
    _check(batch, part, is_causal(part, causal), False, "segment ids", remedy)
    return _segments(batch, part)


def dot_product_args(
    batch: BaseBatch, part: Part = "decoder", *, dense: bool = True, causal: bool | None = None
) -> DotProductArgs:
    """Return the keyword arguments that give `jax.nn.dot_product_attention` this mask.

    Args:
        dense: False gives only a causal flag or the keys' lengths, with no square array. That
            suits one example a row with no prefix; anything else is refused as in `segment_ids`.
        causal: Which of the two is meant by `dense=False`. By default, true for the decoder alone.

    >>> import glmjax
    >>> batch = glmjax.collate(glmjax.causal.Config(eod_id=9), glmjax.Rows.from_lists([[11, 12, 13, 14]]))
    >>> dot_product_args(batch)["mask"].shape
    (1, 1, 3, 3)
    >>> dot_product_args(batch, dense=False)
    {'is_causal': True}
    """
    if checks.flag("dense", dense):
        return {"mask": mask_of(batch, part).dense()[:, None]}
    causal = is_causal(part, causal)
    _check(batch, part, causal, True, "dense=False", "use dense=True")
    if causal:
        return {"is_causal": True}  # padding lies on the right, where no real query looks
    lengths = batch.encoder_lengths if isinstance(batch, Seq2SeqBatch) and part != "decoder" else batch.lengths
    # A filler row keeps one key, so that no softmax is empty.
    return {"key_value_seq_lengths": jnp.maximum(lengths, 1).astype(jnp.int32)}
