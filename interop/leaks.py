"""Finds what a model sees but must not, by changing hidden tokens and watching its outputs."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.core import checks
from glmjax.core.batch import AnyBatch, Seq2SeqBatch
from glmjax.core.mask import Mask
from glmjax.device.attention.forms import mask_of
from glmjax.interop.leak_labels import Model, as_floats, by_row, label_problems, loss_problems

_GOLDEN = 0.6180339887
"""Multiples of it, modulo 1, spread evenly however many are taken."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Leaks:
    """What `find_leaks` found. It is true if there is any problem.

    Attributes:
        problems: One sentence for each kind of fault.
        moved: bool [B, W], the outputs that moved when only tokens hidden from them changed.
        checked: bool [B, W], the outputs that were watched while such tokens changed.
    """

    problems: tuple[str, ...]
    moved: np.ndarray
    checked: np.ndarray

    def __bool__(self) -> bool:
        return bool(self.problems)

    def __repr__(self) -> str:
        return "\n".join(self.problems) or f"no leak in {self.checked.sum()} outputs"


def find_leaks(
    model: Model,
    batch: AnyBatch,
    *,
    loss: Model | None = None,
    probes: int = 32,
    tolerance: float = 1e-5,
) -> Leaks:
    """Check a JAX or torch model, and the code that feeds it, against a batch's mask and targets.

    Args:
        model: Takes a batch like this one and returns logits or hidden states, [B, W, ...].
            Switch dropout off. Padding may be trimmed from the right, or the rows joined as [1, N, ...].
        loss: Takes a batch and returns your training loss, the weighted mean cross-entropy. With it,
            `model` must return logits, and labels that your code shifts the wrong way are caught.
        probes: How many times hidden tokens are changed, at one call of `model` each. The edges of
            prefixes, segments and answers come first. The batch's width tries every position.
        tolerance: The movement to ignore, as a share of the largest output. Raise it for kernels that are not
            deterministic.

    >>> import glmjax
    >>> batch = glmjax.collate(glmjax.causal.Config(eod_id=9), glmjax.Rows.from_lists([[11, 12, 13, 14, 15]]))
    >>> find_leaks(lambda batch: batch.tokens.cumsum(1), batch)  # each output reads the tokens up to its own
    no leak in 3 outputs
    >>> bool(find_leaks(lambda batch: batch.tokens[:, ::-1], batch))
    True
    """
    mask_of(batch, "decoder")
    checks.integer("probes", probes, 1)
    probe = _ModelProbe(model, batch, checks.number("tolerance", tolerance))
    moved, checked, problems = np.zeros_like(probe.real), np.zeros_like(probe.real), []
    example = None
    for queries in _queries_to_probe(probe.host)[:probes]:
        changed = ~probe.seen_by(queries)
        watched = probe.real & ~probe.reached_by(changed) & changed.any(1, keepdims=True)
        found = watched & probe.moves(changed)
        if example is None and found.any():
            example = probe.explain(changed, *np.argwhere(found)[0])
        moved |= found
        checked |= watched
    if example:
        problems.append(
            f"{moved.sum()} of {checked.sum()} outputs move with tokens that they must not see. For one, {example}"
        )
    problems += label_problems(probe.host)
    if loss is not None:
        problems += loss_problems(model, loss, batch)
    return Leaks(tuple(problems), moved, checked)


def _on_host(batch: AnyBatch) -> AnyBatch:
    """Copy a batch to NumPy, with a mask over its own tokens alone: Transformer-XL's memory is dropped."""
    batch, width = jax.device_get(batch), batch.tokens.shape[1]
    start, stop = ((edge - (batch.mask.keys - width)).clip(0) for edge in (batch.mask.start, batch.mask.stop))
    until = None if batch.mask.until is None else batch.mask.until[:, -width:]
    return dataclasses.replace(batch, mask=Mask(start, stop, width, until=until))


def _until(mask: Mask) -> np.ndarray:
    """Return the first query that no longer sees each key of a self-attention mask."""
    return np.full(mask.start.shape, mask.keys) if mask.until is None else np.asarray(mask.until)


def _queries_to_probe(batch: AnyBatch) -> np.ndarray:
    """Return [probe, row]: one query for each distinct range of keys, those at an edge first."""
    orders = []
    mask = batch.mask
    for *edges, length in zip(mask.start, mask.stop, _until(mask), batch.lengths, strict=True):
        start, stop, until = (edge[: max(length, 1)] for edge in edges)
        opens = (np.diff(start, prepend=-1) != 0) | (np.diff(until, prepend=-1) != 0)
        queries = np.flatnonzero(opens | (np.diff(stop, prepend=-1) != 0))
        edge = opens[queries] | np.roll(opens[queries], 1) | np.roll(opens[queries], -1)
        orders.append(queries[np.argsort(~edge + np.arange(len(queries)) * _GOLDEN % 1)])
    return np.stack([np.resize(order, max(map(len, orders))) for order in orders], axis=1)


def _swapped_ids(tokens: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Swap each id for the next one in use, which the model must know. Soft prompts stay negative."""
    swapped = tokens.copy()
    for among, ids in ((tokens >= 0, pool[pool >= 0]), (tokens < 0, pool[pool < 0])):
        if len(ids):
            swapped[among] = ids[np.searchsorted(ids, tokens[among], side="right") % len(ids)]
    return swapped


class _ModelProbe:
    """Runs a model on changed copies of a batch. Tokens are marked in bool [B, decoder width + encoder width]."""

    def __init__(self, model: Model, batch: AnyBatch, tolerance: float) -> None:
        self.model, self.batch, self.host = model, batch, _on_host(batch)
        self.width = batch.tokens.shape[1]
        self.real = np.arange(self.width) < self.host.lengths[:, None]
        sides = [(self.host.tokens, self.host.lengths, self.host.mask)]
        if isinstance(self.host, Seq2SeqBatch):
            sides.append((self.host.encoder_tokens, self.host.encoder_lengths, self.host.cross_mask))
        self.ranges = [
            (mask.start + side * self.width, mask.stop + side * self.width) for side, (*_, mask) in enumerate(sides)
        ]
        self.tokens = np.hstack([tokens for tokens, *_ in sides])
        encoder_keys = [(0, 0), (0, self.tokens.shape[1] - self.width)]
        self.until = np.pad(_until(self.host.mask), encoder_keys, constant_values=self.width)
        self.is_text = np.hstack([np.arange(tokens.shape[1]) < lengths[:, None] for tokens, lengths, _ in sides])
        pool = np.unique(self.tokens[self.is_text])
        if (pool >= 0).sum() < 2:
            raise ValueError(f"the batch needs two different token ids to swap, but holds only {pool.tolist()}")
        self.swapped = _swapped_ids(self.tokens, pool)
        self.base = self._outputs(batch)
        if not np.isfinite(self.base).all():
            raise ValueError("the model's outputs are not finite; an inverted mask can leave a softmax empty")
        self.limit = tolerance * np.abs(self.base).max()
        if self.moves(np.zeros_like(self.is_text)).any():
            raise ValueError("the model's outputs differ between two calls on one batch; switch dropout off")
        if not self.moves(self.is_text).any():
            raise ValueError("the model's outputs stay the same when every token changes; it must read its argument")

    def _outputs(self, batch: AnyBatch) -> np.ndarray:
        """Return [real token, feature]."""
        outputs = by_row(as_floats(self.model(batch)), self.host)
        return outputs[self.real.nonzero()].reshape(self.real.sum(), -1)

    def moves(self, changed: np.ndarray) -> np.ndarray:
        """Change these tokens, and mark [B, W] the outputs that move."""
        old = self.host
        tokens, encoder_tokens = np.hsplit(np.where(changed, self.swapped, self.tokens), [self.width])
        # A target that repeats the next token follows it, for models that build their inputs from labels.
        targets = np.array(old.targets)
        follows = (targets[:, :-1] == old.tokens[:, 1:]) & (np.diff(old.mask.start) == 0) & (not old.labels_in_place)
        np.copyto(targets[:, :-1], tokens[:, 1:], where=follows)
        batch = dataclasses.replace(self.batch, tokens=jnp.asarray(tokens), targets=jnp.asarray(targets))
        if isinstance(batch, Seq2SeqBatch):
            batch = dataclasses.replace(batch, encoder_tokens=jnp.asarray(encoder_tokens))
        shift = np.abs(self._outputs(batch) - self.base).max(1)
        moved = np.zeros_like(self.real)
        moved[self.real] = ~(shift <= self.limit)  # NaN counts as a move
        return moved

    def seen_by(self, queries: np.ndarray) -> np.ndarray:
        """Mark the tokens that one query of each row may see."""
        key, at = np.arange(self.tokens.shape[1]), (np.arange(len(queries)), queries, None)
        in_range = np.any([(start[at] <= key) & (key < stop[at]) for start, stop in self.ranges], axis=0)
        return in_range & (queries[:, None] < self.until)

    def reached_by(self, changed: np.ndarray) -> np.ndarray:
        """Mark [B, W] the queries that may see any of these tokens."""
        reached, row = np.zeros_like(self.real), np.arange(len(changed))[:, None]
        for until in np.unique(self.until[changed]):
            before = np.pad((changed & (self.until == until)).cumsum(1), [(0, 0), (1, 0)])
            in_range = np.any([before[row, stop] > before[row, start] for start, stop in self.ranges], axis=0)
            reached[:, :until] |= in_range[:, :until]
        return reached

    def explain(self, changed: np.ndarray, row: int, query: int) -> str:
        """Halve the changed tokens until one is left that moves this output, and say what it is."""
        suspects = np.flatnonzero(changed)
        while len(suspects) > 1:
            first, second = np.array_split(suspects, 2)
            trial = np.zeros_like(changed)
            trial.flat[first] = True
            suspects = first if self.moves(trial)[row, query] else second
        key_row, key = divmod(int(suspects[0]), changed.shape[1])
        name = f"token {key}" if key < self.width else f"encoder token {key - self.width}"
        if key_row != row:
            cause = f"of row {key_row}: does a layer mix rows, or ignore where joined rows meet?"
        elif not self.is_text[row, key]:
            cause = "in the padding: is the mask ignored or inverted?"
        elif key < self.width and self.host.mask.start[row, key] == self.host.mask.start[row, query]:
            cause = "later in its segment: is the mask ignored, inverted or off by one?"
            if self.until[row, key] <= query:
                cause = "of another answer: is mask.until ignored?"
        else:
            cause = "of another segment: are segments ignored, or is the mask inverted?"
        return f"output {query} of row {row} moves with {name} {cause}"
