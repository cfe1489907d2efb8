"""A task's config, from the original's prompt files and a vocabulary."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from glmjax.core import checks
from glmjax.core.config import with_data_split
from glmjax.cpm2.config import Config
from glmjax.cpm2.tasks import TASKS
from glmjax.host.tokenizers import Tokenizer

SPECIAL = ("<s>", "<pad>", "<s_0>", "<s_1>")
VOCABS: dict[str, dict[str, object]] = {
    "cn": {"sentinel_ids": (26050, 26051), "separator_id": 18},
    "cn_en": {"sentinel_ids": (51783, 51784), "separator_id": 19},
}
PromptConfig = str | os.PathLike[str] | Mapping[str, object] | None


def ids_of(tokenizer: Tokenizer) -> dict[str, object]:
    """Return a tokenizer's special ids. Those that it lacks are appended to its vocabulary."""
    checks.made_by("tokenizer", tokenizer, Tokenizer, "load_tokenizer")
    pieces = list(tokenizer.pieces)
    pieces += [piece for piece in (*SPECIAL, "；") if piece not in pieces]
    start, pad, *sentinels = map(pieces.index, SPECIAL)
    return {"start_id": start, "pad_id": pad, "sentinel_ids": tuple(sentinels), "separator_id": pieces.index("；")}


def prompt_options(source: PromptConfig) -> dict[str, object]:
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
    name: str,
    *,
    prompt_config: PromptConfig = None,
    vocab: str | None = None,
    tokenizer: Tokenizer | None = None,
    **options: object,
) -> Config:
    """Return the config of a task in `TASKS`, with any field of `Config` overridden. `split` sets `data_split`.

    Args:
        prompt_config: One of the original's JSON files of soft prompts, or its content.
        vocab, tokenizer: Either supplies the special ids: "cn", "cn_en", or any tokenizer. Given both, they must agree.

    >>> preset("lcqmc", split="dev", prompt_len=100)
    Config(task='lcqmc', data_split='dev', prompt_len=100, sentinel_ids=(26050, 26051), separator_id=18)
    """
    task = TASKS[checks.choice("CPM-2 task", name, TASKS)]
    published = VOCABS[checks.choice("vocab", vocab or task.vocab, VOCABS)]
    ids = published if tokenizer is None else ids_of(tokenizer)
    if vocab and not published.items() <= ids.items():
        raise ValueError(f"vocab={vocab!r} has other special ids than {tokenizer!r}; omit it, or give its tokenizer")
    return Config.from_options(**{"task": name} | ids | prompt_options(prompt_config) | with_data_split(options))
