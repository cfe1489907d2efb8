"""The options of left-to-right rows that hold several documents, as PanGu and Megatron train on."""

import dataclasses

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH
from glmjax.core.fitted import SizedConfig
from glmjax.core.vocabulary import HasVocabulary, Vocabulary
from glmjax.host.corpus import Corpus
from glmjax.host.tokenizers import AnyTokenizer, vocabulary_of


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Config(SizedConfig):
    """Causal language modelling on rows of L + 1 ids. The defaults are PanGu's; see docs/causal.md.

    Attributes:
        eod_id: Closes a document.
        pad_id: The id that stored rows are padded with, or None if they have no padding.
        seq_length: The L of the rows that the loader draws. `collate` takes L from its rows.
        reset_position_ids: Whether positions restart after each `eod_id`.
        reset_attention_mask: Whether a token sees only its own document.
        eod_mask_loss: Whether to leave out the loss where the token is `eod_id`.
        mask_pad_tokens: Whether to leave out the loss where the token is `pad_id`.
        mask_pad_labels: Whether to leave it out where the target is `pad_id`, unless that is `eod_id`.
        loss_per: With "example", the weights of each row or packed example sum to 1.

    >>> import glmjax
    >>> rows = glmjax.Rows.from_lists([[11, 9, 21, 22, 23]])
    >>> glmjax.collate(Config(eod_id=9), rows).positions.tolist()
    [[0, 1, 0, 1]]
    """

    eod_id: int
    pad_id: int | None = None
    seq_length: int = 1024
    reset_position_ids: bool = True
    reset_attention_mask: bool = True
    eod_mask_loss: bool = False
    mask_pad_tokens: bool = True
    mask_pad_labels: bool = True
    loss_per: str = "token"

    def __post_init__(self) -> None:
        self._check(checks.integer, "eod_id", *self._given("pad_id"))
        self._check(checks.integer, "seq_length", low=1, high=MAX_LENGTH)
        self._check(checks.flag, "reset_position_ids", "reset_attention_mask", "eod_mask_loss")
        self._check(checks.flag, "mask_pad_tokens", "mask_pad_labels")
        self._check(checks.choice, "loss_per", choices=("token", "example"))
        super().__post_init__()

    def idle_options(self) -> dict[str, str]:
        if self.pad_id is None:
            return dict.fromkeys(("mask_pad_tokens", "mask_pad_labels"), "there is no pad_id")
        return {"mask_pad_labels": "pad_id is eod_id, which is always a target"} if self.pad_id == self.eod_id else {}


PRESETS: dict[str, dict[str, object]] = {
    "pangu": {"eod_id": 9, "pad_id": 6},
    "pangu_multilingual": {"eod_id": 128298, "pad_id": 128297},
    "megatron": {"reset_position_ids": False, "reset_attention_mask": False, "mask_pad_tokens": False},
}
_VOCABULARY_SIZES = {"pangu": range(40000, 40001), "pangu_multilingual": range(128297, 129024)}


def _is_published(name: str, vocabulary: Vocabulary) -> bool:
    """Recognize a PanGu vocabulary by its size and, if it names any tokens, by where its `<eot>` is."""
    if vocabulary.size not in _VOCABULARY_SIZES.get(name, ()):
        return False
    eod_id = PRESETS[name]["eod_id"]
    return not vocabulary.named or vocabulary.find("<eot>") == eod_id or eod_id not in range(vocabulary.size)


def _pad_id(vocabulary: Vocabulary) -> int | None:
    """A tokenizer that pads with its end of a text or a turn gives no `pad_id`, which would take that token's loss."""
    if vocabulary.padding is None and vocabulary.find("pad_token") is None:
        return vocabulary.size + 1
    return vocabulary.padding


def check_published(config: Config, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
    """Refuse those of PanGu's ids that a config kept, beside another vocabulary."""
    if (name := config.published) and not _is_published(name, vocabulary):
        for option, id_ in PRESETS[name].items():
            if getattr(config, option) == id_:
                raise ValueError(f"{option}={id_} belongs to the vocabulary of {name}, not to {owner}; {remedy}")


def preset(
    name: str,
    *,
    corpus: HasVocabulary | None = None,
    tokenizer: AnyTokenizer | HasVocabulary | None = None,
    **options: object,
) -> Config:
    """Return a published configuration, with any option overridden.

    Args:
        name: One of `PRESETS`. "megatron" has no vocabulary of its own, so it needs `eod_id` or a tokenizer.
        corpus, tokenizer: If its vocabulary is not the preset's, it supplies its own end of text and padding,
            or else ids that follow it.
        options: Fields of `Config`.

    >>> preset("pangu", seq_length=512)
    Config(vocab_size=40000, eod_id=9, pad_id=6, seq_length=512)
    """
    settings = dict(PRESETS[checks.choice("causal preset", name, PRESETS)])
    vocabulary = vocabulary_of(corpus, tokenizer)
    if vocabulary is not None and not _is_published(name, vocabulary):
        settings["eod_id"] = vocabulary.end_of_text
        if "pad_id" in settings:
            settings["pad_id"] = _pad_id(vocabulary)
    if isinstance(corpus, Corpus) and corpus.eod_id is not None:
        settings.setdefault("eod_id", corpus.eod_id)
    if "eod_id" not in settings | options:
        raise ValueError(f"the {name} preset needs eod_id, the id that closes a document in your vocabulary")
    config = Config.from_options(**settings | options).check_effect(options, settings)
    if vocabulary is not None:
        return config.fitted(vocabulary)
    return config.as_published(name, _VOCABULARY_SIZES[name][-1], options) if name in _VOCABULARY_SIZES else config
