"""The plain values in which a `Recipe` answers the loader, `check`, `survey`, the exports and decoding."""

from typing import NamedTuple

import numpy as np

_SHORTEST = 3
"""The least length that every option accepts."""


class LoaderSettings(NamedTuple):
    """What a config asks of the loader. The loader's own arguments override `order` and `split`.

    Attributes:
        evaluation: Whether to make one pass in order, rather than shuffle without end.
        order: The default order, if not the one that `evaluation` implies.
        split: The shares of training, validation and test data, such as "949,50,1".
        shards: How many consecutive shards of the data are read side by side.
        task_share: The share of the steps that come from the loader's `tasks`.
        corpus_sentence_ends: Whether the rows depend on the terminators of the corpus's own tokenizer.
        model_options: Options that only describe the model. A run resumes even if they have changed.
    """

    evaluation: bool = False
    order: str | None = None
    split: str | None = None
    shards: int = 1
    task_share: float = 0.0
    corpus_sentence_ends: bool = False
    model_options: tuple[str, ...] = ()


class ExportSettings(NamedTuple):
    """What an export must know of a config, beyond what its batches state.

    Attributes:
        trainers: The trainers that this recipe was made for. Some conventions suit no other recipe's batches.
        pad_id: The id for the padding that an export adds. None stands for 0, and says that no id is reserved.
        example_width: The width of an unpacked row, for trainers that cannot express packing.
        rows_per_example: How many consecutive rows of `Recipe.model_rows` belong to one example.
        resets: Whether positions or attention restart after each document of a row.
        attention_reset_id: The id after which attention restarts, if there is one.
        positions_run_on: Whether positions count on where attention restarts after that id.
        memory: Whether each row continues the same row of the step before, which the model remembers.
        scaled_weights: Whether weights are scaled by row, to balance the objectives.
        scores_padding: Whether the trainer is to score the padding after an answer.
    """

    trainers: tuple[str, ...] = ()
    pad_id: int | None = None
    example_width: int = 0
    rows_per_example: int = 1
    resets: bool = False
    attention_reset_id: int | None = None
    positions_run_on: bool = False
    memory: bool = False
    scaled_weights: bool = False
    scores_padding: bool = False


class DecodingSettings(NamedTuple):
    """How `generate.Decoding` goes on from a row whose last real token opens its first answer.

    The row says the rest. Each step sees the keys that this token sees, and all that was fed since. Positions go on
    from this token's. `extras["blanks"]`, [B, K], holds the index of each blank to fill, in order and padded with
    -1; without it, a row has one answer.

    Attributes:
        end_ids: Sampling one of these ends an answer. It is never fed.
        pad_id: What finished rows are fed.
        max_steps: The most tokens sampled for one answer, its end included. None leaves that to the caller.
        shared_steps: Whether all the answers of a row share those steps.
        sop_id: Opens the answer to each later blank, at that blank's position.
        counts_on: Whether the position counts on through an answer, as in a causal model, or stays as it opened.
        counts_on_after: The ids of blanks whose answers count on even so, from their index in the row.
        block_position_encoding: Whether a second row of positions counts 1, 2, ... in each answer, or stays 1.
        frame_ids: The ids that stand before and after a prompt's text, which the filled text leaves out.
    """

    end_ids: tuple[int, ...]
    pad_id: int
    max_steps: int | None = None
    shared_steps: bool = False
    sop_id: int | None = None
    counts_on: bool = False
    counts_on_after: tuple[int, ...] = ()
    block_position_encoding: bool = True
    frame_ids: tuple[int, ...] = ()


class Lengths(NamedTuple):
    """The lengths of one part of the examples, such as the prompts, in tokens before any cut.

    Attributes:
        limit: The longest that a row holds whole, or None if nothing limits it.
        option: The config's option that sets the limit, if there is one.
        markers: How much larger that option is than the limit.
    """

    values: np.ndarray
    limit: int | None = None
    option: str | None = None
    markers: int = 0

    def percentile(self, share: float) -> int:
        """Return the least length that `share` per cent do not exceed."""
        return int(np.percentile(self.values, share, method="inverted_cdf"))

    def suggest(self, share: float) -> int:
        """Return the least value of `option` that keeps `share` per cent whole."""
        return max(self.percentile(share) + self.markers, _SHORTEST)


class SpanLengths(NamedTuple):
    """The row and the length of every blanked span in a batch, and each row's length before blanking."""

    rows: np.ndarray
    lengths: np.ndarray
    text_lengths: np.ndarray

    @classmethod
    def between(cls, opens: np.ndarray, blanked: np.ndarray, text_lengths: np.ndarray) -> "SpanLengths":
        """Count the `blanked` tokens from each token that `opens` a span up to the next. Both are bool [B, W]."""
        starts = np.flatnonzero(opens)
        lengths = np.add.reduceat(blanked.ravel(), starts, dtype=np.int64) if len(starts) else starts
        return cls(starts // opens.shape[1], lengths, text_lengths)

    @classmethod
    def of_runs(cls, blanked: np.ndarray, text_lengths: np.ndarray) -> "SpanLengths":
        """Take each run of `blanked` tokens for one span."""
        return cls.between(np.diff(blanked, prepend=False) & blanked, blanked, text_lengths)
