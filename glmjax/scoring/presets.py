"""The published settings: GLM's own, and Megatron-LM's for causal models."""

from glmjax import glm
from glmjax.core import checks
from glmjax.core.vocabulary import HasVocabulary
from glmjax.glm.use import check_positions
from glmjax.host.tokenizers import AnyTokenizer, Tokenizer, load_tokenizer, vocabulary_of
from glmjax.scoring.config import UNKNOWN_BOS, LastWordConfig, ScoringConfig, WikiTextConfig, WindowConfig

_GPT2_IDS = 50257
PRESETS: dict[str, tuple[type[ScoringConfig], dict[str, int]]] = {
    "text": (WindowConfig, {"task_mask": True, "seq_length": 512, "overlapping_eval": 256}),
    "wikitext": (WikiTextConfig, {"task_mask": True, "seq_length": 1024, "overlapping_eval": 256}),
    "lambada": (LastWordConfig, {"task_mask": True, "seq_length": 512}),
    "text_causal": (WindowConfig, {"causal": True, "seq_length": 1024, "overlapping_eval": 512}),
    "wikitext_causal": (WikiTextConfig, {"causal": True, "seq_length": 1024, "overlapping_eval": 32}),
    "lambada_causal": (LastWordConfig, {"causal": True, "seq_length": 1024}),
}


def preset(
    name: str,
    *,
    like: glm.Config | None = None,
    corpus: HasVocabulary | None = None,
    tokenizer: AnyTokenizer | HasVocabulary | None = None,
    **options: object,
) -> ScoringConfig:
    """Return the config of one of `PRESETS`, with any option overridden.

    Unless it is given, `overlapping_eval` shrinks to half of a short `seq_length`.

    Args:
        like: The config that a GLM was pre-trained with. It gives the ids, and caps `seq_length`.
        corpus, tokenizer: Either supplies the vocabulary. A causal preset needs the tokenizer, or else `bos_id`.

    >>> preset("wikitext_causal", seq_length=48)
    WikiTextConfig(vocab_size=50257, seq_length=48, causal=True, overlapping_eval=24)
    """
    kind, published = PRESETS[checks.choice("scoring preset", name, PRESETS)]
    settings = dict(published)
    if isinstance(like, glm.Config):
        settings["seq_length"] = min(settings["seq_length"], like.seq_length)
    if "overlapping_eval" in settings:
        length = checks.integer("seq_length", options.get("seq_length", settings["seq_length"]))
        settings["overlapping_eval"] = min(settings["overlapping_eval"], length // 2)
    loaded = tokenizer if isinstance(tokenizer, HasVocabulary | None) else load_tokenizer(tokenizer)
    vocabulary = vocabulary_of(corpus, loaded)
    if not options.get("causal", settings.get("causal")):
        config = kind.for_model(settings, options, like, corpus if loaded is None else loaded)
        check_positions(like, seq_length=config.seq_length)
        return config
    if like is not None:
        raise ValueError("like= names a GLM, but these rows are causal; give tokenizer= instead")
    if "bos_id" not in options:
        if isinstance(loaded, Tokenizer):
            if len(opening := loaded.opening_ids) > 1:
                raise ValueError(f"{loaded.name} opens a text with {opening}; give one of them, or None, as bos_id")
            settings |= {"bos_id": opening[0]} if opening else {}
        elif (corpus is not None or loaded is not None) and not (vocabulary and vocabulary.built_in):
            raise ValueError(UNKNOWN_BOS)
    config = kind.from_options(**settings | options).check_effect(options, settings)
    if vocabulary is not None:
        return config.fitted(vocabulary)
    return config if "bos_id" in options else config.as_published("gpt2", _GPT2_IDS, options)
