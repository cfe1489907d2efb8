"""`Trainer`: one entry of the table of conventions, and the steps that the entries share."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from glmjax.core import checks
from glmjax.core.batch import AnyBatch, BaseBatch, Seq2SeqBatch
from glmjax.core.config import Settings
from glmjax.core.draws import AnyArray
from glmjax.core.facts import ExportSettings
from glmjax.core.recipe import recipe_of
from glmjax.interop.arrays import array_module

MASK_FORMS = ("attend", "block", "additive", "none")
MASK_DTYPES = ("bool", "int32", "int64", "float16", "bfloat16", "float32")
PACKINGS = ("flat", "rows", "square")
Columns = dict[str, Any]
"""A trainer's inputs by name and in order: arrays, and plain strings, lists of strings, integers and bools.

Until the export writes them out, there may also be `Square` masks and `Int32Column`s.
"""


class Int32Column(NamedTuple):
    """A column that kernels read as int32, whatever the trainer's `integers` are."""

    array: AnyArray


def settings_of(batch: BaseBatch) -> ExportSettings:
    """Return what the batch's recipe tells the exports."""
    return recipe_of(batch.config).export_settings()


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Trainer(Settings):
    """What a trainer reads. Any field but the first two can be overridden in a call of `to_numpy` or `to_torch`.

    Attributes:
        columns: Takes the trainer and a batch whose arrays are NumPy's (or torch's, on the routes that stay on
            the device). Returns the columns in order: arrays, `Square` masks or plain values.
            It must not write to them.
        integers: The dtype of integer and bool columns, "int32" or "int64". Float columns are float32.
        mask: The form of square masks: "attend" has 1 or True where a query may attend, "block" where it may
            not, and "additive" has 0 where it may and the dtype's lowest number elsewhere.
            "none" leaves them out, if attention is plain causal.
        mask_dtype: bool, int32, int64, float16, bfloat16 or float32, by name or as a NumPy or torch dtype.
        ignore: The label of a token that is not scored.
        trim: Whether to cut off the padding that all rows have.
        loss_weights: Accept weights other than 0 and 1. "hf" then adds "loss_weights" and "shift_labels", aligned with
            the logits, for your own loss. MindFormers' GPT models get them as "loss_mask".
        own_loss: Your word that the loss is your own, such as DPO's. All but "hf" need it for groups of answers,
            since their stock losses would learn the rejected ones too.
        flag_filler: Whether to add a last column, "filler", that is 1 for the rows that metrics must leave out.
        unpack: Whether to give each packed example a row of its own, which changes the number of rows.
        packing: How "hf" keeps packed causal examples apart. "flat" joins them into one row, with their boundaries.
            "rows" keeps the rows and their padding, which costs less under eager attention and sdpa, but which GLM-5
            refuses. "square" gives a square mask, for models that read no boundaries; "megatron" takes it too.

    >>> import glmjax
    >>> plain = glmjax.interop.Trainer(name="plain", columns=lambda _, batch: {"x": batch.tokens}, integers="int32")
    >>> batch = glmjax.collate(glmjax.causal.Config(eod_id=9), glmjax.Rows.from_lists([[11, 12, 13]]))
    >>> glmjax.interop.to_numpy(batch, plain)
    {'x': array([[11, 12]], dtype=int32)}
    """

    name: str
    columns: Callable[["Trainer", AnyBatch], Columns]
    integers: str = "int64"
    mask: str = "attend"
    mask_dtype: str = "bool"
    ignore: int = -100
    trim: bool = False
    loss_weights: bool = False
    own_loss: bool = False
    flag_filler: bool = False
    unpack: bool = False
    packing: str = "flat"

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name and callable(self.columns)):
            raise TypeError(f"a trainer needs a name and a function as columns, got {self.name!r}, {self.columns!r}")
        for name, choices in (("integers", ("int32", "int64")), ("mask_dtype", MASK_DTYPES)):
            self._check(lambda _, dtype: getattr(dtype, "__name__", str(dtype)).removeprefix("torch."), name)
            self._check(checks.choice, name, choices=choices)
        self._check(checks.choice, "mask", choices=MASK_FORMS)
        self._check(checks.choice, "packing", choices=PACKINGS)
        self._check(checks.integer, "ignore", low=-checks.INT32_MAX)
        self._check(checks.flag, "trim", "loss_weights", "own_loss", "flag_filler", "unpack")
        if self.mask == "additive" and "float" not in self.mask_dtype:
            raise ValueError(f"an additive mask needs a float mask_dtype, got {self.mask_dtype}; add 'float32'")

    def refuse(self, what: str, remedy: str) -> NoReturn:
        """Raise the error for a batch that this trainer cannot express."""
        raise ValueError(f"the {self.name} trainer cannot express {what}; {remedy}")

    def width(self, lengths: AnyArray, array: AnyArray) -> int:
        """Return how many columns of `array` to keep."""
        return max(int(lengths.max()), 1) if self.trim else array.shape[-1]

    def widths(self, batch: Seq2SeqBatch) -> tuple[int, int]:
        """Return how many columns of the encoder and of the decoder to keep."""
        return self.width(batch.encoder_lengths, batch.encoder_tokens), self.width(batch.lengths, batch.tokens)

    def scored(self, weights: AnyArray) -> AnyArray:
        """Return where `weights` is 1, for a trainer that only knows scored and ignored tokens."""
        scored, count = weights != 0, array_module(weights).count_nonzero
        if count(weights == 1) != count(scored):
            self.refuse(
                "weights other than 0 and 1",
                "export to 'hf' with loss_weights=True, or use one objective or, where it exists, loss_per='token'",
            )
        return scored

    def labels(self, targets: AnyArray, scored: AnyArray) -> AnyArray:
        """Return the targets, with `ignore` wherever they are not scored."""
        return array_module(targets).where(scored, targets, self.ignore)

    def need_decoder_only(self, batch: AnyBatch) -> None:
        """Refuse a batch with an encoder or a memory."""
        if isinstance(batch, Seq2SeqBatch):
            self.refuse("an encoder-decoder batch", "export it to 'hf' or 'cpm2'")
        if batch.mask.keys != batch.tokens.shape[1]:
            self.refuse("a Transformer-XL memory", "export it to 'glm', or set mem_length=0")
