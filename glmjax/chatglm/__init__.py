"""ChatGLM and GLM-4 fine-tuning: prompt and answer pairs, and multi-turn conversations."""

import glmjax.chatglm.protocol  # noqa: F401  (it registers the recipe)
from glmjax.chatglm.config import Config
from glmjax.chatglm.conversations import Conversations
from glmjax.chatglm.encoding import encode, encode_conversations
from glmjax.chatglm.presets import PRESETS, preset
from glmjax.chatglm.source import load
from glmjax.chatglm.text import decode, prompt_text

__all__ = [
    "PRESETS",
    "Config",
    "Conversations",
    "decode",
    "encode",
    "encode_conversations",
    "load",
    "preset",
    "prompt_text",
]
