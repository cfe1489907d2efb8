"""The options of GLM's Transformer-XL mode (after Dai et al. 2019)."""

import dataclasses

from glmjax import glm
from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH, BaseConfig
from glmjax.core.vocabulary import HasVocabulary


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Config(BaseConfig):
    """Left-to-right rows that also attend to a memory of the tokens before them.

    Attributes:
        eos_id: The target at the end of a document, and the padding.
        mem_length: How many keys of memory precede the row's own.
        same_length: Whether a query sees at most `seq_length` keys, as in GLM's trainer.
        split, loader_scatter: Read by the loader.

    >>> Config(eos_id=0, seq_length=256).replace(mem_length=128)
    Config(eos_id=0, seq_length=256, mem_length=128)
    """

    eos_id: int
    seq_length: int = 512
    mem_length: int = 0
    same_length: bool = True
    split: str = "1000,1,1"
    loader_scatter: int | None = None

    def __post_init__(self) -> None:
        self._check(checks.integer, "eos_id")
        self._check(checks.integer, "seq_length", low=1, high=MAX_LENGTH)
        self._check(checks.integer, "mem_length", high=MAX_LENGTH)
        self._check(checks.flag, "same_length")
        self._check(checks.integer, *self._given("loader_scatter"), low=1, high=MAX_LENGTH)


PRESETS: dict[str, dict[str, object]] = {"transformer-xl": {}}


def preset(
    name: str = "transformer-xl",
    *,
    corpus: HasVocabulary | None = None,
    tokenizer: HasVocabulary | None = None,
    **options: object,
) -> Config:
    """Return the config of GLM's `--transformer-xl` mode, which ends documents with GLM's eos.

    Args:
        corpus, tokenizer: Either supplies `eos_id`, as for `glm.preset`.
        options: Fields of `Config`.

    >>> preset(mem_length=256)
    Config(eos_id=0, mem_length=256)
    """
    settings = PRESETS[checks.choice("Transformer-XL preset", name, PRESETS)]
    eos_id = glm.preset("base", corpus=corpus, tokenizer=tokenizer).ids.eos
    return Config.from_options(**{"eos_id": eos_id} | settings | options)
