"""Configs for supervised fine-tuning and for preference pairs."""

from glmjax.chat.config import Config
from glmjax.core import checks
from glmjax.core.vocabulary import END_NAMES, HasVocabulary
from glmjax.host.tokenizers import AnyTokenizer, vocabulary_of

PRESETS: dict[str, dict[str, object]] = {"sft": {}, "preference": {"grouped": True}}
ON_THE_COMMAND_LINE = {"chat": "sft", "chat-preference": "preference"}


def preset(name: str, *, tokenizer: AnyTokenizer | HasVocabulary | None = None, **options: object) -> Config:
    """Return the config of "sft" or "preference", with any field of `Config` overridden.

    Args:
        name: Their names on the command line, "chat" and "chat-preference", work too.
        tokenizer: The model's. It gives the padding's id and the size of the vocabulary.

    >>> preset("preference", seq_length=4096)
    Config(seq_length=4096, grouped=True)
    """
    settings = dict(PRESETS[checks.choice("chat preset", ON_THE_COMMAND_LINE.get(name, name), PRESETS)])
    vocabulary = vocabulary_of(None, tokenizer)
    if vocabulary is not None:
        settings["pad_id"] = vocabulary.find("pad_token", "<pad>", *END_NAMES) or 0
    config = Config.from_options(**settings | options).check_effect(options, settings)
    return config if vocabulary is None else config.fitted(vocabulary)
