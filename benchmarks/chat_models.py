"""Stand-ins for chat models: TRL's templates over SmolLM2's vocabulary, with each template's special tokens."""

import json
import re
from pathlib import Path
from typing import Any

import huggingface_hub
import tokenizers
import transformers
import trl

from glmjax.host.tokenizers.byte_pairs import GLM4_SPLIT

TEMPLATES = Path(trl.__file__).parent / "chat_templates"
_SPECIAL = re.compile(r"<\|\w+\|>|\[gMASK\]|<sop>|<(?:start|end)_of_turn>")
_ORDINARY = re.compile(r"</?(?:think|tool_call|tool_response|arg_key|arg_value)>")


def template(name: str) -> str:
    """Return one of TRL's templates, such as "glm4moe"."""
    return (TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")


def stand_in(source: str) -> Any:
    """Return a transformers tokenizer with this template and its tokens, which splits text as GLM does."""
    file = huggingface_hub.hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    spec = json.loads(Path(file).read_bytes())
    split = {"type": "Split", "pattern": {"Regex": GLM4_SPLIT}, "behavior": "Isolated", "invert": False}
    as_bytes = spec["pre_tokenizer"]["pretokenizers"][-1] | {"use_regex": False}
    spec["pre_tokenizer"]["pretokenizers"] = [split, as_bytes]
    model = tokenizers.Tokenizer.from_str(json.dumps(spec))
    model.add_special_tokens(sorted({*_SPECIAL.findall(source), "<|begin_of_text|>"}))
    model.add_tokens([tokenizers.AddedToken(each, normalized=False) for each in sorted({*_ORDINARY.findall(source)})])
    named = {"bos_token": "<|begin_of_text|>", "eos_token": "<|endoftext|>", "pad_token": "<|endoftext|>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=model, chat_template=source, **named)
