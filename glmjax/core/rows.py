"""Rows of token ids: what the host hands to `collate`."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, ClassVar, Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from glmjax.core import checks
from glmjax.core.draws import AnyArray
from glmjax.core.flat import Ids, flatten, pad, to_host
from glmjax.core.sharded import select_rows

_NARROWEST = 128
"""The least width to which `BaseRows.padded` rounds up."""


class PerRow:
    """Base of the pytrees whose arrays all have one entry a row along their first axis."""

    def __len__(self) -> int:
        return jax.tree.leaves(self)[0].shape[0]

    def __getitem__(self, rows: int | slice | ArrayLike) -> Self:
        """Select rows by slice or index array. A single number gives a batch of one row."""
        return select_rows(self, rows)


@dataclasses.dataclass(frozen=True, eq=False)
class BaseRows(PerRow):
    """Base of what recipes read. A subclass is a frozen dataclass and a pytree, with a field `index`.

    Attributes:
        index: int32 [B], each row's number in the global batch. It addresses the row's random draws, and slicing
            and sharding keep it.
        source_index: From a loader of a `Mixture`, int32 [B]: each row's index into the mixture's `names`.
        RAGGED: Maps each field of tokens to the field that holds their lengths. Rows that state it can be held
            without padding and be packed. Their other fields have one entry an example.
        TAILS: Maps a field of tokens to the field that says how many of its closing tokens survive a cut.
        TABLES: The fields of lengths in `RAGGED` that count the entries of a short table, rather than tokens.
    """

    RAGGED: ClassVar[Mapping[str, str]] = {}
    TAILS: ClassVar[Mapping[str, str]] = {}
    TABLES: ClassVar[tuple[str, ...]] = ()
    source_index: AnyArray | None = dataclasses.field(default=None, kw_only=True)

    if TYPE_CHECKING:  # each subclass declares it among its own fields

        @property
        def index(self) -> AnyArray: ...

    def replace(self, **fields: object) -> Self:
        """Return a copy with some fields changed."""
        return dataclasses.replace(self, **fields)

    def ragged_fields(self) -> dict[str, str]:
        """Return the entries of `RAGGED` that these rows have."""
        return {name: lengths for name, lengths in self.RAGGED.items() if getattr(self, name) is not None}

    def token_fields(self) -> dict[str, str]:
        """Return those of `ragged_fields` that have an entry for each token."""
        return {name: lengths for name, lengths in self.ragged_fields().items() if lengths not in self.TABLES}

    def id_fields(self) -> list[tuple[AnyArray, AnyArray]]:
        """Return each array of token ids with its lengths, also of the rows that these hold in a field."""
        own = [(getattr(self, name), getattr(self, lengths)) for name, lengths in self.token_fields().items()]
        nested = [each for value in vars(self).values() if isinstance(value, BaseRows) for each in value.id_fields()]
        return [(ids, lengths) for ids, lengths in own if ids.dtype != bool] + nested

    def padded(self, length: int | None, first_row: int | jax.Array = 0, *, round_up: bool = False) -> Self:
        """Pad rows whose fields of tokens are flat arrays, and number them from `first_row`.

        Without a `length`, each field is as wide as its longest row. With `round_up`, all are instead as wide as
        the next power of two, so that new data seldom brings a new shape to compile. Tables always are.
        """
        lengths = {name: getattr(self, field) for name, field in self.ragged_fields().items()}
        longest = {name: int(lengths[name].max(initial=1)) for name in self.token_fields()}
        if length is not None:
            length = checks.integer("length", length, 1)
        elif round_up:
            length = power_of_two(max(_NARROWEST, *longest.values()))
        for name, most in longest.items():
            if length and most > length:
                raise ValueError(
                    f"row {lengths[name].argmax()} has {most} tokens, more than length={length}; "
                    f"cut the {name} or raise length"
                )
        widths = {name: power_of_two(each.max(initial=1)) for name, each in lengths.items()}
        widths |= {name: length or most for name, most in longest.items()}
        tokens = {name: pad(getattr(self, name), lengths[name], width) for name, width in widths.items()}
        return self.replace(**tokens, index=row_index(len(self.index), first_row))

    def map_examples(self, function: Callable[[AnyArray], AnyArray], **fields: AnyArray) -> Self:
        """Apply `function` to each array that has one entry an example, and replace `fields`."""
        kept = {name: getattr(self, name) for name in self.ragged_fields()} | fields
        names = [field.name for field in dataclasses.fields(self) if not field.metadata.get("static")]
        mapped = {name: jax.tree.map(function, getattr(self, name)) for name in names if name not in kept}
        return self.replace(**mapped, **kept)

    def is_example(self) -> AnyArray:
        """Say which rows are not filler. By default, filler is empty."""
        return sum(getattr(self, name) > 0 for name in set(self.RAGGED.values())) > 0

    def with_filler(self, filler: np.ndarray) -> Self:
        """Mark the rows that were emptied to serve as filler."""
        return self


class FlaggedRows(BaseRows):
    """Rows in which an empty example is still an example, so that a field `filler`, bool [B] or None, marks filler."""

    filler: AnyArray | None

    def is_example(self) -> AnyArray:
        return self.index == self.index if self.filler is None else ~self.filler

    def with_filler(self, filler: np.ndarray) -> Self:
        return self.replace(filler=filler)


def power_of_two(least: int) -> int:
    """Round a positive width up, so that few shapes compile."""
    return 1 << (int(least) - 1).bit_length()


def as_array(values: object) -> AnyArray:
    """Keep JAX arrays and tracers. Read anything else, torch tensors included, as NumPy."""
    if type(values) is np.ndarray or isinstance(values, jax.Array):  # the first test is the quick one
        return values
    return to_host(values)


def as_int32(name: str, given: object, ndim: int, low: int = 0) -> AnyArray:
    """Return an integer array as int32, refusing host values that would wrap or lie below `low`."""
    values = as_array(given)
    if values.ndim != ndim:
        raise ValueError(f"{name} must have {ndim} axes, got shape {values.shape}")
    if values.size and not np.issubdtype(values.dtype, np.integer):
        raise TypeError(f"{name} must hold integers, got dtype {values.dtype}")
    if isinstance(values, np.ndarray) and values.size:
        for extreme in (values.min(), values.max()):
            if not low <= extreme <= checks.INT32_MAX:
                row = np.argwhere(values == extreme)[0][0]
                raise ValueError(f"{name} must lie between {low} and 2**31 - 1, but row {row} has {extreme}")
    return values.astype(np.int32)


def as_lengths(name: str, given: object, values: AnyArray) -> AnyArray:
    """Return the checked length of each row of `values`; None means that the rows are full."""
    count, width = values.shape
    if given is None:
        return np.full(count, width, np.int32)
    lengths = as_int32(name, given, 1)
    if lengths.shape != (count,):
        raise ValueError(f"{name} must have one entry for each of the {count} rows, got {lengths.shape[0]}")
    if isinstance(lengths, np.ndarray) and (lengths > width).any():
        row = np.argmax(lengths > width)
        raise ValueError(f"{name}[{row}] is {lengths[row]}, but the rows are only {width} wide")
    return lengths


def check_answer_count(prompts: int, answers: int) -> None:
    """Refuse more or fewer answers than prompts."""
    if prompts != answers:
        raise ValueError(f"each prompt needs one answer, got {prompts} prompts and {answers} answers")


def flatten_answers(answer_ids: Iterable[Ids] | None, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the answers of `count` prompts as `flatten` does. None stands for empty answers."""
    answers, lengths = flatten("answer_ids", [()] * count if answer_ids is None else answer_ids)
    check_answer_count(count, len(lengths))
    return answers, lengths


def _as_flags(loss_mask: AnyArray) -> AnyArray:
    flags = loss_mask != 0
    if isinstance(loss_mask, np.ndarray) and (flags & (loss_mask != 1)).any():
        raise ValueError("loss_mask must hold only 0 and 1; scale batch.weights for other weights")
    return flags


def row_index(count: int, first_row: int | jax.Array = 0) -> AnyArray:
    """Number `count` rows from `first_row`, which may be traced."""
    if not isinstance(first_row, jax.Array):
        first_row = checks.integer("first_row", first_row, high=checks.INT32_MAX - count)
    elif first_row.shape or not np.issubdtype(first_row.dtype, np.integer):
        raise TypeError(f"first_row must be one integer, got {first_row.dtype}{list(first_row.shape)}")
    return (first_row + np.arange(count, dtype=np.int32)).astype(np.int32)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Rows(BaseRows):
    """A batch of token rows, as a pytree. Build it with `from_lists` or `from_array`.

    Attributes:
        tokens: int32 [B, N]. Whatever lies past a row's length is ignored.
        lengths: int32 [B]. A row of length 0 is filler.
        index: int32 [B], each row's number in the global batch.
        loss_mask: bool [B, N], False for tokens not to be learnt, or None to learn all.

    >>> rows = Rows.from_lists([[11, 12, 13], [21]], length=4)
    >>> rows.tokens.tolist(), rows.lengths.tolist()
    ([[11, 12, 13, 0], [21, 0, 0, 0]], [3, 1])
    """

    RAGGED: ClassVar = {"tokens": "lengths", "loss_mask": "lengths"}

    tokens: AnyArray
    lengths: AnyArray
    index: AnyArray
    loss_mask: AnyArray | None = None

    @classmethod
    def from_array(
        cls,
        tokens: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        loss_mask: ArrayLike | None = None,
        first_row: int | jax.Array = 0,
    ) -> "Rows":
        """Wrap ids [B, N] from NumPy, JAX or torch. Works on traced arrays too."""
        ids = as_array(tokens)
        if lengths is not None and isinstance(ids, np.ndarray) and ids.ndim == 2 and ids.min(initial=0) < 0:
            live = np.arange(ids.shape[1]) < as_lengths("lengths", lengths, ids)[:, None]
            ids = ids * live  # padding such as -100 is not text
        ids, flags = as_int32("tokens", ids, 2), None if loss_mask is None else _as_flags(as_array(loss_mask))
        if flags is not None and flags.shape != ids.shape:
            raise ValueError(f"loss_mask must have the shape of tokens, {ids.shape}, got {flags.shape}")
        return cls(ids, as_lengths("lengths", lengths, ids), row_index(len(ids), first_row), flags)

    @classmethod
    def from_lists(
        cls,
        token_lists: Iterable[Ids],
        length: int | None = None,
        *,
        loss_masks: Iterable[Ids] | None = None,
        first_row: int | jax.Array = 0,
    ) -> "Rows":
        """Pad lists of ids to `length`, by default the longest. A fixed `length` compiles once."""
        tokens, lengths = flatten("token_lists", token_lists)
        loss_mask = None
        if loss_masks is not None:
            flags, flag_lengths = flatten("loss_masks", loss_masks)
            if not np.array_equal(flag_lengths, lengths):
                raise ValueError("loss_masks must have one entry for each token of each row")
            loss_mask = _as_flags(flags)
        return cls(tokens, lengths, row_index(len(lengths)), loss_mask).padded(length, first_row)
