"""GLM-130B's published configuration."""

from glmjax.core import checks
from glmjax.core.vocabulary import END_NAMES, HasVocabulary, Vocabulary
from glmjax.glm.glm130b.config import MARKERS, Config
from glmjax.glm.ids import SPELLINGS
from glmjax.host.tokenizers import AnyTokenizer, vocabulary_of

PRESETS: dict[str, dict[str, object]] = {"130B": {}}
_SPELLINGS = {f"{name.lower()}_id": SPELLINGS[name] for name in ("MASK", "gMASK", "sop", "eop")}


def _ids_of(vocabulary: Vocabulary) -> dict[str, int]:
    """Take a vocabulary's own special tokens. Those that it lacks follow it, in their published places."""
    shift = vocabulary.size - Config.mask_id
    appended = {option: getattr(Config, option) + shift for option in (*MARKERS, "eod_id")}
    # ChatGLM-6B's vocabulary is GLM-130B's without the image tokens, and spells its eod as unused.
    eod = ("<unused_0>", *END_NAMES) if vocabulary.find("[gMASK]") else END_NAMES
    return appended | vocabulary.own_ids(_SPELLINGS | {"eod_id": eod})


def check_vocabulary(config: Config, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
    """Refuse markers that the text of `owner` could hold, and the published ones beside another vocabulary."""
    for name in MARKERS:
        id_ = getattr(config, name)
        if id_ < vocabulary.size and id_ not in vocabulary.named.values() and not _was_named(config, vocabulary):
            raise ValueError(f"{name}={id_} is an id of text, since {owner} has {vocabulary.size:,} ids; {remedy}")
    foreign = not vocabulary.built_in and _ids_of(vocabulary)["mask_id"] != Config.mask_id
    if config.vocabulary is None and config.mask_id == Config.mask_id and foreign:
        raise ValueError(f"mask_id={config.mask_id} belongs to GLM-130B's vocabulary, not to {owner}; {remedy}")


def _was_named(config: Config, vocabulary: Vocabulary) -> bool:
    """Say whether the preset saw the named tokens that a corpus of the first release does not record."""
    return len(config.vocabulary or "") > len(vocabulary.name)


def preset(
    name: str,
    *,
    corpus: HasVocabulary | None = None,
    tokenizer: AnyTokenizer | HasVocabulary | None = None,
    **options: object,
) -> Config:
    """Return the published configuration. A vocabulary supplies the special ids, which follow it if it lacks them."""
    settings = dict(PRESETS[checks.choice("preset", name, PRESETS)])
    if vocabulary := vocabulary_of(corpus, tokenizer):
        settings |= {**_ids_of(vocabulary), "vocabulary": vocabulary.name, "num_tokens": vocabulary.size}
    config = Config.from_options(**settings | options).check_effect(options, settings)
    if vocabulary:
        check_vocabulary(config, vocabulary, "this vocabulary", "leave the ids to the preset")
    return config
