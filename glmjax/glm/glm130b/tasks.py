"""Multi-task rows: each sample is a prompt with one blank, and its answer.

Here are the prompt `a b` and the answer `x y` under each value of `positions`.

    tokens     a b MASK sop x y
    targets    a b MASK x   y eop
    1d         0 1 2    3   4 5
    unified    0 1 2    2   3 4
    2d         0 1 2    2   2 2
               0 0 0    1   2 3

A prompt that holds MASK gets no other, and its whole answer stands at the position of its first MASK.
"""

import dataclasses
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmjax.core import checks
from glmjax.core.batch import Batch
from glmjax.core.draws import AnyArray
from glmjax.core.flat import Ids
from glmjax.core.pairs import Pairs
from glmjax.core.rows import BaseRows, row_index
from glmjax.device.examples import ExampleLayout
from glmjax.device.fusion import materialize
from glmjax.device.tables import iota, previous, take, total
from glmjax.glm.glm130b.batches import batch_of
from glmjax.glm.glm130b.config import TASK, Config
from glmjax.host.ragged import Ragged


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class TaskRows(BaseRows):
    """Rows of several prompts and answers each, as a pytree. The loader or `from_lists` builds it.

    Attributes:
        pairs: `Pairs` whose arrays have a second axis, for the samples of a row. Unused samples are filler.
        index: int32 [B], each row's number in the global batch.

    >>> rows = TaskRows.from_lists([[11, 12], [13], [14]], [[21], [22], [23]], samples=2)
    >>> rows.pairs.prompt_lengths.tolist()
    [[2, 1], [1, 0]]
    """

    pairs: Pairs
    index: AnyArray

    @classmethod
    def from_lists(cls, prompt_ids: Iterable[Ids], answer_ids: Iterable[Ids], samples: int) -> "TaskRows":
        """Give each row the next `samples` pairs. Filler completes the last row."""
        examples = Ragged(Pairs.joined(prompt_ids, answer_ids))
        numbers = np.arange(len(examples))
        return cls.take(examples, in_rows(numbers, checks.integer("samples", samples, 1)))

    @classmethod
    def take(cls, examples: Ragged[Pairs], members: np.ndarray) -> "TaskRows":
        """Return the rows that hold the examples numbered `members`, which is [B, samples] with -1 for filler."""
        pairs = jax.tree.map(lambda leaf: leaf.reshape(*members.shape, *leaf.shape[1:]), examples.take(members.ravel()))
        return cls(pairs, row_index(len(members)))

    def is_example(self) -> AnyArray:
        return self.pairs.is_example().any(-1)


def in_rows(numbers: np.ndarray, samples: int) -> np.ndarray:
    """Cut example numbers into rows of `samples`, and complete the last with -1."""
    return np.pad(numbers, (0, -len(numbers) % samples), constant_values=-1).reshape(-1, samples)


def limits(config: Config) -> dict[str, int]:
    """Return the most tokens that a row reads of a prompt and of an answer, whose last may be a target only."""
    return {"prompt_lengths": config.slot - 2, "answer_lengths": config.slot - 1}


def _kept_prompts(pairs: Pairs, stored: Array, kept: Array) -> Array:
    """Return the prompts with their cues, the closing tokens that survive a cut, moved up to end at `kept`."""
    if pairs.cue_lengths is None:
        return pairs.prompts
    column = iota(pairs.prompts.shape[1])[None]
    in_cue = column >= (kept - pairs.cue_lengths)[:, None]
    return jax.vmap(take)(pairs.prompts, column + in_cue * (stored - kept)[:, None])


def lay_out_tasks(config: Config, pairs: Pairs) -> Batch:
    """Build the batch of one row. A pair that overflows its slot loses the end of its prompt, then of its answer."""
    (count, prompt_width), answer_width = pairs.prompts.shape, pairs.answers.shape[1]
    if count != config.samples:
        raise ValueError(
            f"these rows hold {count} pairs each, but samples={config.samples}; load them with this config"
        )
    present, room = pairs.is_example(), config.slot - 2
    stored = jnp.clip(pairs.prompt_lengths, 0, prompt_width), jnp.clip(pairs.answer_lengths, 0, answer_width)
    prompt = jnp.minimum(stored[0], jnp.maximum(config.slot // 4, room - stored[1]))
    answer = jnp.minimum(stored[1], room - prompt)
    prompts, column = _kept_prompts(pairs, stored[0], prompt), iota(prompt_width)[None]
    blank = materialize(jnp.minimum(jnp.where(prompts == config.mask_id, column, prompt_width).min(1), prompt))
    separators = present * (prompt + (blank == prompt))
    row = ExampleLayout(materialize(separators + present * (answer + 1)), config.seq_length)

    # Part A shows the prompt, and Part B predicts the answer: after a cut, with its next token in place of eop.
    offset = row.position - row.spread(separators)
    in_b, sample = offset >= 0, row.spread(iota(count))
    source = jnp.where(in_b, prompts.size + sample * answer_width + offset, sample * prompt_width + row.position)
    token = take(jnp.concatenate([prompts.ravel(), pairs.answers.ravel()]), source)
    in_a = jnp.where(row.position == row.spread(blank), config.mask_id, token)
    target = jnp.where(in_b, jnp.where(offset == row.spread(stored[1]), config.eop_id, token), in_a)

    position = row.spread(blank)
    if config.positions != "2d":
        position = jnp.where(row.spread(blank < prompt), position, row.position - (config.positions == "unified"))
    cut = (prompt < pairs.prompt_lengths) | (answer < pairs.answer_lengths)
    lost = (stored[0] < jnp.minimum(pairs.prompt_lengths, room)) | (stored[1] < jnp.minimum(pairs.answer_lengths, room))
    return batch_of(
        config,
        row,
        separators,
        tokens=jnp.where(in_b, jnp.where(offset == 0, config.sop_id, previous(token)), in_a),
        targets=target,
        scored=in_b,
        count=total(row.lengths - separators),
        positions=(jnp.where(in_b, position, row.position), in_b * (offset + 1)),
        objective=jnp.int32(TASK),
        status=row.status(present, cut=cut, bad=lost | (jnp.minimum(pairs.prompt_lengths, pairs.answer_lengths) < 0)),
        text_length=total(present * (prompt + answer)),
    )
