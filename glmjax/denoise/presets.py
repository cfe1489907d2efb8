"""The published denoising configurations, and their ids in any vocabulary."""

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH
from glmjax.core.vocabulary import HasVocabulary, Vocabulary
from glmjax.denoise.config import FIM_IDS, Config
from glmjax.denoise.denoisers import MIXTURES, OPTIONS, Denoiser, mixture
from glmjax.host.tokenizers import AnyTokenizer, vocabulary_of

PRESETS: dict[str, dict[str, object]] = {
    name: {"denoisers": name, "encoder_decoder": name != "fim"} for name in MIXTURES
}


_T5_SIZE = 32128
_FIM_SPELLINGS = {
    name: (f"<fim_{part}>", f"<|fim_{part}|>", f"<fim-{part}>")
    for name, part in zip(FIM_IDS, ("prefix", "suffix", "middle"), strict=True)
}


def is_t5(vocabulary: Vocabulary) -> bool:
    """Recognize T5's vocabulary by its size and by the ids of its full stop, colon, exclamation and question marks."""
    return vocabulary.size in (32000, 32100) and {5, 10, 55, 58} <= set(vocabulary.sentence_ends)


def _own_sentinels(vocabulary: Vocabulary) -> list[int]:
    found: list[int] = []
    while (id_ := vocabulary.find(f"<extra_id_{len(found)}>", f"▁<extra_id_{len(found)}>")) is not None:
        found.append(id_)
    return found


def _ids_of(vocabulary: Vocabulary, sentinels: int) -> dict[str, object]:
    """Take a vocabulary's own markers, and append the others. Sentinels come last, so more of them move no id."""
    first, own = vocabulary.size + 1, _own_sentinels(vocabulary)
    # Padding is known by the lengths, so it may share its id with the end of a text.
    pad_id = next(id_ for id_ in (vocabulary.padding, vocabulary.find("pad_token"), first) if id_ is not None)
    return {
        "eos_id": vocabulary.end_of_text,
        "pad_id": pad_id,
        "decoder_start_id": pad_id,
        **{name: first + 1 + offset for offset, name in enumerate(FIM_IDS)},
        **vocabulary.own_ids(_FIM_SPELLINGS),
        "modes": {name: (first + 4 + offset,) for offset, name in enumerate("RSX")},
        "sentinel_ids": [*own, *range(first + 7, first + 7 + sentinels - len(own))],
    }


def _tuned(given: object, options: dict[str, object]) -> tuple[Denoiser, ...]:
    """Set each option in the denoisers that read it."""
    denoisers = mixture("denoisers", given)
    for option, value in options.items():
        if not any(option in OPTIONS[each.kind] for each in denoisers):
            raise ValueError(f"{option}={value!r} means nothing to {', '.join(each.name for each in denoisers)}")
    return tuple(each.replace(**{o: options[o] for o in OPTIONS[each.kind] if o in options}) for each in denoisers)


def preset(
    name: str,
    *,
    corpus: HasVocabulary | None = None,
    tokenizer: AnyTokenizer | HasVocabulary | None = None,
    **options: object,
) -> Config:
    """Return a published configuration, with any option overridden.

    Args:
        name: One of `PRESETS`. To mix them, add such as `denoisers={"t5": 3, "fim": 1}`.
        corpus, tokenizer: If its vocabulary is not T5's, it supplies its own special tokens. Others are appended.
        options: Fields of `Config`, or a density, span length or rate for all the denoisers that have one.

    >>> preset("t5", noise_density=0.3).objectives
    ('spans(3, 0.3)',)
    """
    tuning = {option for kind in OPTIONS.values() for option in kind}
    Config.check_names(options, *sorted(tuning))
    settings = PRESETS[checks.choice("denoising preset", name, PRESETS)] | options
    tuned = {option: settings.pop(option) for option in options if option in tuning}
    settings["denoisers"] = _tuned(settings["denoisers"], tuned)
    vocabulary = vocabulary_of(corpus, tokenizer)
    if vocabulary is None or is_t5(vocabulary):
        return Config.from_options(**settings).check_effect(options, {}).as_published("t5", _T5_SIZE, options)
    enough = checks.integer("seq_length", settings.get("seq_length", Config.seq_length), 1, MAX_LENGTH)
    needed = Config.from_options(**_ids_of(vocabulary, enough) | settings).most_spans
    count = max(needed, len(_own_sentinels(vocabulary) or Config.sentinel_ids))
    return Config.from_options(**_ids_of(vocabulary, count) | settings).check_effect(options, {}).fitted(vocabulary)
