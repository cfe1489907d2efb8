"""GLM's published configurations."""

from typing import Any

from glmjax.core import checks
from glmjax.core.vocabulary import HasVocabulary
from glmjax.glm.config import Config
from glmjax.glm.glm130b import presets as glm130b
from glmjax.glm.ids import special_ids_for
from glmjax.host.tokenizers import AnyTokenizer, vocabulary_of

_LARGE = {
    "task_mask": True,
    "bert_prob": 0.5,
    "gap_sentence_prob": 0.3,
    "short_seq_prob": 0.02,
    "gpt_min_ratio": 0.25,
    "block_mask_prob": 0.1,
    "max_position_embeddings": 1024,
}
_LONGER = {**_LARGE, "seq_length": 1024, "short_seq_prob": 0.5}
PRESETS: dict[str, dict[str, object]] = {
    "base": {"special_ids": "bert"},
    "large": {"special_ids": "bert"},
    "roberta_large": {"special_ids": "roberta", "task_mask": True},
    "10B": {**_LARGE, "special_ids": "gpt2"},
    "10B_longer": {**_LONGER, "special_ids": "gpt2", "bert_prob": 0.4, "single_span_prob": 0.05},
    "10B_chinese": {**_LARGE, "special_ids": "chinese"},
    "10B_chinese_longer": {**_LONGER, "special_ids": "chinese"},
    "large_chinese": {**_LARGE, "special_ids": "chinese_fixed", "bert_prob": 0.4},
}


def preset(
    name: str,
    *,
    corpus: HasVocabulary | None = None,
    tokenizer: AnyTokenizer | HasVocabulary | None = None,
    **options: object,
) -> Config | Any:  # a plain union would make every caller narrow it
    """Return a published configuration, with any option overridden.

    Args:
        name: One of `PRESETS`, or "130B", which gives a `glm130b.Config`.
        corpus, tokenizer: Either supplies `sentence_ends`. If its vocabulary is not the preset's,
            it supplies the special ids too: its own, and after it those that it lacks.
        options: Fields of `Config`.

    >>> preset("roberta_large", seq_length=128)
    Config(special_ids='roberta', seq_length=128, task_mask=True, split='949,50,1')
    """
    if checks.choice("GLM preset", name, [*PRESETS, *glm130b.PRESETS]) in glm130b.PRESETS:
        return glm130b.preset(name, corpus=corpus, tokenizer=tokenizer, **options)
    settings = {"split": "949,50,1", **PRESETS[name]}
    if vocabulary := vocabulary_of(corpus, tokenizer):
        settings["special_ids"] = special_ids_for(vocabulary, str(settings["special_ids"]))
        settings |= {"sentence_ends": vocabulary.sentence_ends, "vocabulary": vocabulary.name}
    return Config.from_options(**settings | options).check_effect(options, settings).with_positions(options)
