"""GLM-130B's published configuration."""

from glmjax.core import checks
from glmjax.core.vocabulary import HasVocabulary, Vocabulary
from glmjax.glm.glm130b.config import MARKERS, Config

PRESETS: dict[str, dict[str, object]] = {"130B": {}}


def check_vocabulary(config: Config, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
    """Refuse markers that the text of `owner` could hold."""
    for name in MARKERS:
        if (id_ := getattr(config, name)) < vocabulary.size:
            raise ValueError(f"{name}={id_} is an id of text, since {owner} has {vocabulary.size:,} ids; {remedy}")


def preset(
    name: str, *, corpus: HasVocabulary | None = None, tokenizer: HasVocabulary | None = None, **options: object
) -> Config:
    """Return the published configuration. With a vocabulary, the special ids follow it in their published order."""
    settings = dict(PRESETS[checks.choice("preset", name, PRESETS)])
    if vocabulary := Vocabulary.of(corpus, tokenizer):
        published = Config()
        shift = vocabulary.size - published.mask_id
        settings |= {option: getattr(published, option) + shift for option in (*MARKERS, "eod_id")}
    config = Config.from_options(**settings | options)
    if vocabulary:
        check_vocabulary(config, vocabulary, "this vocabulary", "leave the ids to the preset")
    return config
