"""Several examples to a row."""

import dataclasses
from typing import Generic, TypeVar

import jax

from glmjax.core.draws import AnyArray
from glmjax.core.rows import BaseRows

Example = TypeVar("Example", bound=BaseRows)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Packed(BaseRows, Generic[Example]):
    """Rows of up to K examples each, as a pytree. `glmjax.pack` and the loader build it.

    Attributes:
        examples: The unpacked type, such as `Pairs`. Its fields of tokens are [B, N] and hold a
            row's examples end to end. Its other fields are [B, K], with filler in the unused
            slots. Its `index` has the examples' own numbers, and -1 in the unused slots.
        stored: For each field of lengths, int32 [B, K]: how many of those tokens are in the
            array. What the config would cut is left out.
        index: int32 [B], each row's number in the global batch.
        widths: The batch's width; for an encoder-decoder recipe, the encoder's and the decoder's.
    """

    examples: Example
    stored: dict[str, AnyArray]
    index: AnyArray
    widths: tuple[int, ...] = dataclasses.field(metadata={"static": True})

    def id_fields(self) -> list[tuple[AnyArray, AnyArray]]:
        fields = [(getattr(self.examples, name), field) for name, field in self.examples.token_fields().items()]
        return [(ids, self.stored[field].sum(-1)) for ids, field in fields if ids.dtype != bool]

    @classmethod
    def of_row(cls, row: "Example | Packed[Example]", *widths: int) -> "Packed[Example]":
        """Inside a recipe, view an unpacked row of `widths` as a packed row of one example."""
        if isinstance(row, Packed):
            return row
        examples = row.map_examples(lambda leaf: leaf[None])
        stored = {
            lengths: getattr(examples, lengths).clip(0, len(getattr(row, name)))
            for name, lengths in row.ragged_fields().items()
        }
        return cls(examples, stored, row.index, widths)
