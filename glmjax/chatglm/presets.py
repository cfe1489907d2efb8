"""The published ids of each version, and which tokenizer belongs to which."""

from typing import Any

from glmjax.chatglm.config import Config
from glmjax.core import checks
from glmjax.core.vocabulary import HasVocabulary, Vocabulary

V1_SIZE = 130344
_VERSIONS_OF_SIZE = {V1_SIZE: (1,), 64789: (2, 3)}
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


def preset(name: str, *, tokenizer: HasVocabulary | None = None, **options: object) -> Config:
    """Return the config of "v1", "v2", "v3" or "v4" (GLM-4), with any field of `Config` overridden.

    Args:
        tokenizer: The one that will encode the text. That of another version is refused.

    >>> config = preset("v2", max_source_length=128)
    >>> config.gmask_id, config.width
    (64790, 256)
    """
    config = Config(**PRESETS[checks.choice("ChatGLM preset", name, PRESETS)])
    offset = checks.integer("id_offset", options.get("id_offset", 0))
    moved = {field: getattr(config, field) + offset for field in ("pad_id", "gmask_id", "sop_id", "eos_id")}
    config = config.replace(**moved | {"role_ids": tuple(id_ + offset for id_ in config.role_ids)} | options)
    if vocabulary := Vocabulary.of(None, tokenizer):
        check_version(config, vocabulary, "this")
    return config


def check_version(config: Config, vocabulary: Vocabulary, owner: str) -> None:
    """Refuse one version's special ids beside the tokenizer of another."""
    versions = _VERSIONS_OF_SIZE.get(vocabulary.size, (config.version,))
    own_ids = config.gmask_id - config.id_offset == PRESETS[f"v{config.version}"]["gmask_id"]
    if config.version not in versions and own_ids:
        raise ValueError(
            f"{owner} is the tokenizer of ChatGLM version {versions[0]}, but the config has the "
            f"special ids of version {config.version}; use the preset v{versions[0]} or the matching tokenizer"
        )
