"""A task's config, from the original's prompt files and a vocabulary."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from glmjax.core import checks
from glmjax.core.config import with_data_split
from glmjax.core.vocabulary import Vocabulary
from glmjax.cpm2.config import Config
from glmjax.cpm2.tasks import TASKS
from glmjax.host.tokenizers import AnyTokenizer, Tokenizer, load_tokenizer

SPECIAL = ("<s>", "<pad>", "<s_0>", "<s_1>")
VOCABS: dict[str, dict[str, object]] = {
    "cn": {"sentinel_ids": (26050, 26051), "separator_id": 18},
    "cn_en": {"sentinel_ids": (51783, 51784), "separator_id": 19},
}
_SIZES = {"cn": 26240, "cn_en": 51968}
PromptConfig = str | os.PathLike[str] | Mapping[str, object] | None


def ids_of(tokenizer: Tokenizer) -> dict[str, object]:
    """Return a tokenizer's special ids. Those that it lacks are appended to its vocabulary."""
    pieces = list(tokenizer.pieces)
    pieces += [piece for piece in (*SPECIAL, "；") if piece not in pieces]
    start, pad, *sentinels = map(pieces.index, SPECIAL)
    return {"start_id": start, "pad_id": pad, "sentinel_ids": tuple(sentinels), "separator_id": pieces.index("；")}


def check_published(config: Config, vocabulary: Vocabulary, owner: str, remedy: str) -> None:
    """Refuse the sentinels of a published vocabulary beside any other but the built-in one."""
    published = config.published and config.sentinel_ids == VOCABS[config.published]["sentinel_ids"]
    if published and not vocabulary.built_in and vocabulary.find("<s_0>") != config.sentinel_ids[0]:
        raise ValueError(f"the config has the ids of vocab={config.published!r}, not those of {owner}; {remedy}")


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
    tokenizer: AnyTokenizer | None = None,
    **options: object,
) -> Config:
    """Return the config of a task in `TASKS`, with any field of `Config` overridden. `split` sets `data_split`.

    Args:
        prompt_config: One of the original's JSON files of soft prompts, or its content.
        vocab, tokenizer: Either supplies the special ids: "cn", "cn_en", or any tokenizer. Given both, they must agree.

    >>> preset("lcqmc", prompt_len=100)
    Config(vocab_size=26240, task='lcqmc', prompt_len=100, sentinel_ids=(26050, 26051), separator_id=18)
    """
    task = TASKS[checks.choice("CPM-2 task", name, TASKS)]
    published = VOCABS[checks.choice("vocab", vocab or task.vocab, VOCABS)]
    loaded = None if tokenizer is None else load_tokenizer(tokenizer)
    ids = published if loaded is None else ids_of(loaded)
    if vocab and not published.items() <= ids.items():
        raise ValueError(f"vocab={vocab!r} has other special ids than {tokenizer!r}; omit it, or give its tokenizer")
    config = Config.from_options(**{"task": name} | ids | prompt_options(prompt_config) | with_data_split(options))
    config.check_effect(options, {})
    if loaded is not None:
        return config.fitted(loaded.vocabulary)
    return config.as_published(vocab or task.vocab, _SIZES[vocab or task.vocab], options)
