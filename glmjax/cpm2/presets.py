"""A task's config, from the original's prompt files and a vocabulary."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from glmjax.core import checks
from glmjax.cpm2.config import Config
from glmjax.cpm2.tasks import TASKS

SPECIAL = ("<s>", "<pad>", "<s_0>", "<s_1>")
VOCABS: dict[str, dict[str, Any]] = {
    "cn": {"sentinel_ids": (26050, 26051), "separator_id": 18},
    "cn_en": {"sentinel_ids": (51783, 51784), "separator_id": 19},
}


def ids_of(tokenizer: Any) -> dict[str, Any]:
    """Return a tokenizer's special ids. Those that it lacks are appended to its vocabulary."""
    if not hasattr(tokenizer, "pieces"):
        raise TypeError(f"tokenizer must come from load_tokenizer, got {tokenizer!r:.80}")
    pieces = list(tokenizer.pieces)
    pieces += [piece for piece in (*SPECIAL, "；") if piece not in pieces]
    start, pad, *sentinels = map(pieces.index, SPECIAL)
    return {"start_id": start, "pad_id": pad, "sentinel_ids": tuple(sentinels), "separator_id": pieces.index("；")}


def prompt_options(source: Any) -> dict[str, Any]:
    """Return the options in a prompt config, or in its file. Its other keys are the model's."""
    name = "prompt_config"
    if isinstance(source, str | os.PathLike):
        name = str(source)
        try:
            source = json.loads(Path(source).expanduser().read_bytes())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{name} is no JSON prompt config: {error}") from None
    elif source is None:
        return {}
    encoder, decoder = (source.get("enc"), source.get("dec", {})) if isinstance(source, Mapping) else (None, None)
    if not isinstance(encoder, Mapping) or encoder.get("prompt_len") is None or not isinstance(decoder, Mapping):
        raise ValueError(f'{name} must be like {{"enc": {{"prompt_len": 100}}}}, got {source!r:.80}')
    if decoder.get("prompt_len", 0) != 0:
        raise ValueError(
            f"{name} has dec.prompt_len={decoder['prompt_len']!r}, but the decoder takes no soft prompts; set it to 0"
        )
    flags = {flag: source.get(flag, False) for flag in ("mask_prompt2token", "mask_token2prompt")}
    return {"prompt_len": encoder["prompt_len"], "ratio_list": encoder.get("ratio_list"), **flags}


def preset(
    name: str, *, prompt_config: Any = None, vocab: str | None = None, tokenizer: Any = None, **options: Any
) -> Config:
    """Return the config of a task in `TASKS`, with any field of `Config` overridden. `split` sets `data_split`.

    Args:
        prompt_config: One of the original's JSON files of soft prompts, or its content.
        vocab, tokenizer: Either supplies the special ids: "cn", "cn_en", or any tokenizer.
    """
    task = TASKS[checks.choice("CPM-2 task", name, TASKS)]
    ids = VOCABS[checks.choice("vocab", vocab or task.vocab, VOCABS)] if tokenizer is None else ids_of(tokenizer)
    options = {"data_split" if option == "split" else option: value for option, value in options.items()}
    return Config(task=name, **ids).replace(**prompt_options(prompt_config) | options)
