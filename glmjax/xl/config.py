"""The options of GLM's Transformer-XL mode (after Dai et al. 2019)."""

import dataclasses

from glmjax import glm
from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH
from glmjax.core.fitted import SizedConfig
from glmjax.core.vocabulary import HasVocabulary
from glmjax.glm.ids import special_ids_for
from glmjax.host.tokenizers import AnyTokenizer, vocabulary_of


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Config(SizedConfig):
    """Left-to-right rows that also attend to a memory of the tokens before them.

    Attributes:
        eos_id: The target at the end of a document, and the padding.
        mem_length: How many keys of memory precede the row's own.
        same_length: Whether a query sees at most `seq_length` keys, as in GLM's trainer.
        split, loader_scatter: The loader's shares of the parts, and its number of shards; see docs/loading.md.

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
        super().__post_init__()

    def loader_options(self) -> tuple[str, ...]:
        return "split", "loader_scatter"


PRESETS: dict[str, dict[str, object]] = {"transformer-xl": {}}


def preset(
    name: str = "transformer-xl",
    *,
    corpus: HasVocabulary | None = None,
    tokenizer: AnyTokenizer | HasVocabulary | None = None,
    **options: object,
) -> Config:
    """Return the config of GLM's `--transformer-xl` mode, which ends documents with GLM's eos.

    Args:
        corpus, tokenizer: Either supplies `eos_id`, as for `glm.preset`.
        options: Fields of `Config`.

    >>> preset(mem_length=256)
    Config(vocab_size=30592, eos_id=0, mem_length=256)
    """
    settings = PRESETS[checks.choice("Transformer-XL preset", name, PRESETS)]
    vocabulary = vocabulary_of(corpus, tokenizer)
    like = glm.Config(special_ids=special_ids_for(vocabulary, "bert"))
    config = Config.from_options(**{"eos_id": like.ids.eos} | settings | options)
    return config.as_published("bert", like.vocab_size, options) if vocabulary is None else config.fitted(vocabulary)
