"""The published ids of each version, and which tokenizer belongs to which."""

from collections.abc import Mapping
from typing import Any

from glmjax.chatglm.config import ROLES, Config
from glmjax.core import checks
from glmjax.core.vocabulary import END_NAMES, HasVocabulary, Vocabulary
from glmjax.host.tokenizers import AnyTokenizer, vocabulary_of

_IDS = ("pad_id", "gmask_id", "sop_id", "eos_id")
_TOKENIZER_SIZES = {1: (130000, 130344), 2: range(64789, 64799), 3: range(64789, 64799), 4: range(151329, 151553)}
"""With and without the special tokens, which some of each version's files leave out."""
_MODEL_SIZES = {1: 130528, 2: 65024, 3: 65024, 4: 151552}
_V2 = {"max_target_length": 127, "pad_id": 0, "gmask_id": 64790, "sop_id": 64792, "eos_id": 2}
PRESETS: dict[str, dict[str, Any]] = {
    "v1": {"version": 1, "pad_id": 3, "gmask_id": 130001, "sop_id": 130004, "eos_id": 130005},
    "v2": {**_V2, "version": 2},
    "v3": {**_V2, "version": 3, "role_ids": (64794, 64795, 64796, 64797)},
    "v4": {
        **_V2,
        "version": 4,
        "pad_id": 151329,
        "gmask_id": 151331,
        "sop_id": 151333,
        "eos_id": 151336,
        "role_ids": (151335, 151336, 151337, 151338),
    },
}


def preset(name: str, *, tokenizer: AnyTokenizer | HasVocabulary | None = None, **options: object) -> Config:
    """Return the config of "v1", "v2", "v3" or "v4" (GLM-4), with any field of `Config` overridden.

    Args:
        tokenizer: The one that will encode the text. That of another version is refused. Any other must
            name the special tokens, or `options` must give their ids.

    >>> config = preset("v2", max_source_length=128)
    >>> config.gmask_id, config.width
    (64790, 256)
    """
    settings = dict(PRESETS[checks.choice("ChatGLM preset", name, PRESETS)])
    offset, vocabulary = checks.integer("id_offset", options.get("id_offset", 0)), vocabulary_of(None, tokenizer)
    own = vocabulary if vocabulary and not _suits(settings["version"], vocabulary) else None
    if own is not None:
        settings |= _own_ids(settings, own, options)
    settings |= {field: settings[field] + offset for field in _IDS}
    settings["role_ids"] = tuple(id_ + offset for id_ in settings.get("role_ids", ()))
    config = Config.from_options(**settings | options).check_effect(options, settings)
    if own is not None:
        return config.fitted(own, offset)
    if vocabulary is not None and not vocabulary.built_in:
        config = config.replace(vocabulary=vocabulary.name)
    return config.as_published(name, _MODEL_SIZES[config.version] + offset, options)


def _versions(vocabulary: Vocabulary) -> list[int]:
    """Return the versions whose tokenizer this is."""
    return [
        version
        for version, sizes in _TOKENIZER_SIZES.items()
        if vocabulary.size in sizes and vocabulary.find("[gMASK]") in (None, PRESETS[f"v{version}"]["gmask_id"])
    ]


def _suits(version: int, vocabulary: Vocabulary) -> bool:
    return vocabulary.built_in or version in _versions(vocabulary)


def _own_ids(published: Mapping[str, Any], vocabulary: Vocabulary, options: Mapping[str, object]) -> dict[str, object]:
    """Return the ids that another tokenizer has for a version's special tokens, and refuse one that lacks any."""
    version, roles = published["version"], tuple(vocabulary.find(f"<|{role}|>") for role in ROLES)
    if "gmask_id" not in options:
        _check_no_other_version(version, vocabulary, "this")
    end = {1: vocabulary.find("<eop>"), 4: roles[ROLES.index("user")]}.get(version, vocabulary.find(*END_NAMES))
    found: dict[str, object] = {
        "pad_id": vocabulary.find("<pad>", "pad_token", *END_NAMES),
        "gmask_id": vocabulary.find("[gMASK]"),
        "sop_id": vocabulary.find("<sop>", "sop"),
        "eos_id": end,
    }
    if missing := [name for name, id_ in found.items() if id_ is None and name not in options]:
        raise ValueError(
            f"this tokenizer of {vocabulary.size:,} ids is not that of ChatGLM version {version}, and names no token "
            f"for {', '.join(missing)}; use that version's tokenizer, or give the preset these ids"
        )
    return {name: id_ for name, id_ in found.items() if id_ is not None} | {"role_ids": () if None in roles else roles}


def _check_no_other_version(version: int, vocabulary: Vocabulary, owner: str) -> None:
    if versions := _versions(vocabulary):
        raise ValueError(
            f"{owner} is the tokenizer of ChatGLM version {versions[0]}, but the config has the "
            f"special ids of version {version}; use the preset v{versions[0]} or the matching tokenizer"
        )


def check_version(config: Config, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
    """Refuse one version's published ids beside another tokenizer than its own or the built-in one."""
    published = config.gmask_id - config.id_offset == PRESETS[f"v{config.version}"]["gmask_id"]
    if published and config.tokenizer_name is None and not _suits(config.version, vocabulary):
        _check_no_other_version(config.version, vocabulary, owner)
        raise ValueError(
            f"the config has the special ids of ChatGLM version {config.version}, not of {owner}; {remedy}"
        )
