"""Small model-written chat templates, over a tokenizer with one id a byte."""

import json

import numpy as np
import tokenizers

import glmjax
from glmjax import chat
from glmjax.host.tokenizers.byte_pairs import spelled

SPECIALS = ["<s>", "</s>", "<|system|>", "<|user|>", "<|assistant|>", "<|observation|>", "<|start|>", "<|end|>"]

CLOSED = (
    "{% for m in messages %}<|start|>{{ m.role }}:{{ m.content }}<|end|>;{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant:{% endif %}"
)
"""Closes every message, and loses tools, calls and reasoning."""
THINKING = (
    "{% set last = namespace(ask=0) %}"
    "{% for m in messages %}{% if m.role == 'user' %}{% set last.ask = loop.index %}{% endif %}{% endfor %}"
    "{{ bos_token }}{% if tools %}<|system|>{{ tools | tojson }}{% endif %}"
    "{% for m in messages %}<|{{ 'observation' if m.role == 'tool' else m.role }}|>"
    "{% if m.role == 'assistant' %}"
    "{% set parts = m.content.split('</think>') %}"
    "{% set thought = m.reasoning_content or (parts[0].split('<think>')[-1] if parts | length > 1) %}"
    "{% if thought and (loop.index > last.ask or keep_thoughts) %}<think>{{ thought }}{% endif %}</think>"
    "{{ parts[-1] | trim }}{% for c in m.tool_calls %}[{{ c.function | tojson }}]{% endfor %}"
    "{% else %}{{ m.content }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{{ '</think>' if enable_thinking is false else '<think>' }}{% endif %}"
)
"""Behaves as GLM-4.7 does: the next role ends a reply, and only the last turn keeps its reasoning."""
METADATA = (
    "{% for m in messages %}{% if m.tools %}<|system|>{{ m.tools | tojson }}{% endif %}"
    "{% if m.content %}<|{{ m.role }}|>{{ m.metadata }}:{{ m.content }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
"""Behaves as GLM-4-9B does: tools lie on a message, a call is a reply with metadata, and empty messages vanish."""


def model_folder(folder, template, specials=SPECIALS):
    """Save a tokenizer with a template, as transformers would."""
    model = tokenizers.Tokenizer(tokenizers.models.BPE({spelled(bytes([byte])): byte for byte in range(256)}, []))
    model.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    model.decoder = tokenizers.decoders.ByteLevel()
    model.add_special_tokens(specials)
    folder.mkdir(exist_ok=True)
    model.save(str(folder / "tokenizer.json"))
    settings = {"bos_token": "<s>", "eos_token": {"content": "</s>", "__type": "AddedToken"}, "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def talk(*texts, **fields):
    """Return a record whose messages alternate between user and assistant. A dict is a message already."""
    roles = ("user", "assistant")
    listed = [
        each if isinstance(each, dict) else {"role": roles[at % 2], "content": each} for at, each in enumerate(texts)
    ]
    return {"messages": listed, **fields}


def says(role, content="", **fields):
    return {"role": role, "content": content, **fields}


def calls(content="", **arguments):
    return says(
        "assistant", content, tool_calls=[{"type": "function", "function": {"name": "f", "arguments": arguments}}]
    )


def rows(examples):
    """Yield each example's ids, and its spans as (start, stop, weight)."""
    for row in (examples.take(np.array([number])) for number in range(len(examples))):
        spans = zip(row.span_starts[0].tolist(), row.span_stops[0].tolist(), row.span_weights[0].tolist(), strict=True)
        yield row.tokens[0, : row.lengths[0]].tolist(), [*spans][: row.span_counts[0]]


def shown(examples, tokenizer):
    """Return each example's text, with what is scored in «», and any weight but 1 after it."""
    texts = []
    for ids, spans in rows(examples):
        text, done = "", 0
        for start, stop, weight in spans:
            text += f"{tokenizer.decode(ids[done:start])}«{tokenizer.decode(ids[start:stop])}»" + f"{weight}" * (
                weight != 1
            )
            done = stop
        texts.append(text + tokenizer.decode(ids[done:]))
    return texts


class Model:
    """A tokenizer with a template, and shorthands to load with it."""

    def __init__(self, folder, template, specials=SPECIALS):
        self.tokenizer = glmjax.load_tokenizer(model_folder(folder, template, specials))

    def load(self, *records, preset="sft", skip_bad=False, **options):
        config = chat.preset(preset, tokenizer=self.tokenizer, **options)
        return chat.load(records, config, self.tokenizer, skip_bad=skip_bad)

    def show(self, *records, **options):
        return shown(self.load(*records, **options), self.tokenizer)
