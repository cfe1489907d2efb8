"""From a file of conversations to packed rows, beside SFTTrainer's preparation. Both sides tokenize on one thread."""

import json
import os
import random
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import transformers
import trl

import glmjax
from benchmarks.chat_models import stand_in, template
from benchmarks.harness import Case, Work, reference_file
from glmjax import chat
from glmjax.host.files import read_records
from glmjax.host.tokenizers import Tokenizer

COUNTS = {"small": 500, "usual": 5000, "large": 20_000}
WIDTH = 2048
_PARAMETERS = {"type": "object", "properties": {"query": {"type": "string", "description": "What to look up."}}}
_TOOLS = [{"type": "function", "function": {"name": "search", "description": "Searches.", "parameters": _PARAMETERS}}]


def conversations(count: int) -> Iterator[dict[str, Any]]:
    """Yield conversations of one to four turns from a corpus's sentences. A fifth of them call a tool."""
    files = [reference_file(f"corpus/{language}.jsonl") or glmjax.sample_text() for language in ("en", "zh")]
    text = " ".join(record.value["text"] for file in files for record in read_records(file))
    sentences, draw = re.findall(r"[^.。]{1,200}[.。]", text), random.Random(0)

    def says(role: str, most: int) -> dict[str, Any]:
        return {"role": role, "content": "".join(draw.choices(sentences, k=draw.randint(1, most))).strip()}

    for number in range(count):
        messages = [each for _ in range(draw.randint(1, 4)) for each in (says("user", 2), says("assistant", 6))]
        if number % 5 == 0:
            call = {"type": "function", "function": {"name": "search", "arguments": {"query": draw.choice(sentences)}}}
            messages[1:1] = [{"role": "assistant", "content": "", "tool_calls": [call]}, says("tool", 2)]
        yield {"messages": messages, "tools": _TOOLS if number % 5 == 0 else []}


def trl_preparation(file: Path, tokenizer: Any) -> Work:
    """Return SFTTrainer's work before its first step: read, render, tokenize, mark the replies and pack."""
    datasets.disable_progress_bars()
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes))
    options = {"assistant_only_loss": True, "packing": True, "max_length": WIDTH, "use_cpu": True, "report_to": []}
    args = trl.SFTConfig(str(file.parent / "run"), **options)
    trainer = trl.SFTTrainer(
        model, args, train_dataset=datasets.Dataset.from_list([*conversations(2)][1:]), processing_class=tokenizer
    )

    def work(_: int) -> int:
        with tempfile.TemporaryDirectory() as cache:
            dataset = datasets.Dataset.from_json(str(file), cache_dir=cache, keep_in_memory=True)
            return len(trainer._prepare_dataset(dataset, tokenizer, args, True, None, "train"))

    return work


def our_preparation(file: Path, tokenizer: Tokenizer) -> Work:
    """Return the same work, up to the first batch of packed rows."""
    config = chat.preset("sft", tokenizer=tokenizer, seq_length=WIDTH)

    def work(_: int) -> int:
        loader = glmjax.Loader(chat.load(file, config, tokenizer), config, batch_size=8, pack=WIDTH)
        return int(np.size(loader[0][0].index))

    return work


def cases(size: str) -> Iterator[Case]:
    """Yield GLM-4.5's template, with and without tiktoken."""
    given = stand_in(template("glm4moe"))
    before, os.environ["TOKENIZERS_PARALLELISM"] = os.environ.get("TOKENIZERS_PARALLELISM", "true"), "false"
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "train.jsonl")
        lines = (json.dumps(each, ensure_ascii=False) + "\n" for each in conversations(COUNTS[size]))
        file.write_text("".join(lines), encoding="utf-8")
        peers = {"TRL": trl_preparation(file, given)}
        for interface, target in (("file to rows", 2), ("file to rows, tiktoken", 5)):
            tokenizer = glmjax.load_tokenizer(given)
            if "tiktoken" not in interface:
                vars(tokenizer)["_byte_pairs"] = None  # as if it were not installed
            shape = f"{COUNTS[size]} conversations"
            yield Case(
                "chat",
                interface,
                shape,
                our_preparation(file, tokenizer),
                peers,
                target=target * (size != "small") or None,
            )
    os.environ["TOKENIZERS_PARALLELISM"] = before
