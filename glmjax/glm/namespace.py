"""Reads a GLM config from the argparse namespace and the tokenizer of THUDM/GLM."""

from collections.abc import Mapping
from typing import Any

from glmjax.core.config import BaseConfig
from glmjax.core.vocabulary import Vocabulary
from glmjax.glm.config import Config
from glmjax.glm.ids import SpecialIds

_SAME_NAME = (
    *("seq_length", "bert_prob", "gap_sentence_prob", "gap_sentence_ratio", "gpt_infill_prob", "gpt_min_ratio"),
    *("block_mask_prob", "context_mask_ratio", "short_seq_prob", "single_span_prob", "sentinel_token"),
    *("encoder_decoder", "task_mask", "random_position", "masked_lm", "max_position_embeddings"),
)
_NEGATED = {"no_shuffle_block": "shuffle_blocks", "no_block_position": "block_position_encoding"}
_TOKENIZER_TYPES = {"BertWordPieceTokenizer": "bert", "GPT2BPETokenizer": "gpt2", "ChineseSPTokenizer": "chinese"}


def config_from(args: object, tokenizer: object, options: Mapping[str, object]) -> Config:
    """Return the config under which the original would collate, with `options` overriding it."""
    Config.check_names(options)
    if isinstance(args, BaseConfig):
        raise TypeError(
            f"collate_fn builds GLM's layout, not that of {type(args).__module__}; use a Loader and to_torch"
        )
    if not hasattr(args, "seq_length"):
        raise TypeError(f"args must be GLM's argparse namespace, with seq_length, or a glm.Config; got {args!r:.80}")
    settings: dict[str, Any] = {"bert_prob": 0.5}  # the command line's default
    settings |= {name: getattr(args, name) for name in _SAME_NAME if hasattr(args, name)}
    settings |= {ours: not getattr(args, flag, False) for flag, ours in _NEGATED.items()}
    settings |= {"average_block_length": getattr(args, "avg_block_length", 3), **options}
    if "special_ids" not in settings:
        settings["special_ids"] = _ids(tokenizer, settings) if hasattr(tokenizer, "get_command") else _family(args)
    if "sentence_ends" not in settings and tokenizer is not None:
        settings["sentence_ends"] = _vocabulary(tokenizer).sentence_ends
    return Config(**settings)


def _ids(tokenizer: Any, settings: dict[str, Any]) -> SpecialIds:
    """Ask only for the commands that these options use: the tokenizer has no others."""
    names = ["eos", "ENC", "MASK", "sop", "eop"]
    names += ["gMASK", "sMASK"] * bool(settings.get("task_mask"))
    names += ["dBLOCK"] * bool(settings.get("block_mask_prob") or settings.get("context_mask_ratio"))
    try:
        ids = {name: tokenizer.get_command(name).Id for name in names}
        if settings.get("sentinel_token"):
            numbers = ["", *range(1, settings.get("max_position_embeddings", 512))]
            for name in ("MASK", "sop"):
                ids[f"sentinel_{name}"] = [tokenizer.get_command(f"{name}{number}").Id for number in numbers]
    except KeyError as error:
        raise ValueError(
            f"these options need the command {error}, which the tokenizer lacks; pass special_ids="
        ) from None
    return SpecialIds(**ids, size=getattr(tokenizer, "num_tokens", None))


def _family(args: object) -> str:
    """Name the published special ids that the original's tokenizer would have under `args`."""
    family = _TOKENIZER_TYPES.get(kind := getattr(args, "tokenizer_type", ""))
    model = getattr(args, "tokenizer_model_type", None) or ""
    if family is None or (family == "bert" and not model.endswith(("bert-base-uncased", "bert-large-uncased"))):
        raise ValueError(
            f"the special ids of tokenizer_type={kind!r} with tokenizer_model_type={model!r} are unknown; "
            "pass the original's tokenizer, or special_ids="
        )
    if family == "gpt2" and model.startswith("roberta"):
        return "roberta"
    return "chinese_fixed" if family == "chinese" and getattr(args, "fix_command_token", False) else family


def _vocabulary(tokenizer: Any) -> Vocabulary:
    if hasattr(tokenizer, "vocabulary"):
        return tokenizer.vocabulary
    if not hasattr(tokenizer, "IdToToken"):
        raise TypeError(f"tokenizer must be GLM's own or come from glmjax.load_tokenizer, got {tokenizer!r:.80}")
    return Vocabulary.from_pieces([_piece(tokenizer, id_) for id_ in range(tokenizer.num_tokens)])


def _piece(tokenizer: Any, id_: int) -> str:
    try:
        return tokenizer.IdToToken(id_)
    except LookupError:  # the Chinese tokenizer leaves an id unused
        return ""
