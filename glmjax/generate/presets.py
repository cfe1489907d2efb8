"""The published ways to prompt a GLM, and how they follow a model's pre-training config."""

from glmjax import glm
from glmjax.core import checks
from glmjax.core.recipe import recipe_of
from glmjax.core.vocabulary import HasVocabulary
from glmjax.generate.config import Config
from glmjax.glm import glm130b
from glmjax.host.tokenizers import AnyTokenizer, vocabulary_of

PRESETS: dict[str, dict[str, object]] = {
    "glm": {},
    "hub": {"layout": "hub", "max_blanks": 1},
    "130B": {"layout": "130B", "task_mask": True},
}
_PUBLISHED_130B = {"eos": 20002, "sMASK": 150002}
"""The ids that GLM-130B's released generation code uses, and its pre-training rows do not."""


def _like_130b(like: glm130b.Config, options: dict[str, object]) -> dict[str, object]:
    """Return the options of GLM-130B's prompts. A prompt and one answer share the model's positions."""
    ids = {"eos": like.eod_id, "MASK": like.mask_id, "gMASK": like.gmask_id, "sop": like.sop_id, "eop": like.eop_id}
    unused = {"ENC": max(ids.values()) + 1, "sMASK": like.mask_id}
    published = _PUBLISHED_130B if like.vocabulary is None and like.mask_id == glm130b.Config.mask_id else {}
    default = min(Config.out_seq_length, like.seq_length // 2)
    steps = checks.integer("out_seq_length", options.get("out_seq_length", default), low=1)
    return {
        "special_ids": glm.SpecialIds.from_options(**ids | unused | published),
        "positions": "2d" if like.positions == "2d" else "1d",
        "seq_length": max(like.seq_length - steps, like.seq_length // 2),
        "out_seq_length": steps,
        "vocabulary": like.vocabulary,
        "vocab_size": None if "special_ids" in options else like.id_bound,
    }


def preset(
    name: str | None = None,
    *,
    like: glm.Config | glm130b.Config | None = None,
    tokenizer: AnyTokenizer | HasVocabulary | None = None,
    **options: object,
) -> Config:
    """Return the config of one of `PRESETS`, with any field of `Config` overridden.

    Args:
        name: "glm" for the original's prompts, "hub" for those of its Hugging Face tokenizer, or "130B". By default
            it is the one that suits `like`.
        like: The model's pre-training config, which supplies the ids, `task_mask`, the positions and the lengths.
        tokenizer: Supplies the special ids. Beside `like`, it must be a tokenizer that those of `like` suit.

    >>> preset(like=glm.preset("roberta_large"), out_seq_length=32)
    Config(vocab_size=50304, special_ids='roberta', task_mask=True, out_seq_length=32)
    """
    suited = "130B" if isinstance(like, glm130b.Config) else "glm"
    settings = dict(PRESETS[checks.choice("preset", name := name or suited, PRESETS)])
    if like is not None and (name == "130B") != (suited == "130B"):
        raise ValueError(f"the preset {name!r} does not suit like={like!r:.80}; leave the name out")
    if name == "130B" and like is None:
        like = glm.preset("130B", tokenizer=tokenizer)
    if isinstance(like, glm130b.Config):
        if vocabulary := vocabulary_of(None, tokenizer):
            recipe_of(like).check_vocabulary(vocabulary, repr(tokenizer), "give the GLM preset this tokenizer too")
        settings |= _like_130b(like, options)
        return Config.from_options(**settings | options).check_effect(options, settings)
    if isinstance(like, glm.Config):
        settings |= {"seq_length": like.seq_length, "out_seq_length": min(Config.out_seq_length, like.seq_length - 1)}
    config = Config.for_model(settings, options, like, tokenizer)
    if like is not None and max(config.seq_length, config.out_seq_length + 1) >= like.num_positions:
        raise ValueError(
            f"the model has {like.num_positions} positions, so seq_length={config.seq_length} must be at most "
            f"{like.num_positions - 1} and out_seq_length={config.out_seq_length} at most {like.num_positions - 2}"
        )
    return config
