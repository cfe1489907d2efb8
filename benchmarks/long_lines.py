"""`prepare` of one very long line, beside tokenizing it at once. The figure that matters is the peak memory."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import sentencepiece
import tokenizers

import glmjax
from benchmarks.harness import Case, Work, unequal

MEGABYTES = {"small": 2, "usual": 10, "large": 100}
_AT_ONCE_MEGABYTES = 10  # beyond this, tokenizing at once takes gigabytes
_PREPARE = "glmjax.prepare(line, out, tokenizer=tokenizer, workers=1, overwrite=True)"
_AT_ONCE = "glmjax.load_tokenizer(tokenizer).encode_joined([open(line, encoding='utf-8').read()])"
# The kernel's own mark: getrusage would report the parent's peak if that were higher.
_PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def _tokenizer_files(folder: Path, texts: list[str]) -> dict[str, str | None]:
    options = {"vocab_size": 700, "minloglevel": 2, "model_type": "bpe", "model_prefix": str(folder / "bpe")}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(texts), **options)
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(texts, vocab_size=2000, show_progress=False)
    bpe.save(file := str(folder / "tokenizer.json"))
    return {"built-in": None, "SentencePiece": str(folder / "bpe.model"), "tokenizer.json": file}


def _case(line: Path, name: str, tokenizer: str | None, megabytes: int) -> Case:
    setup = f"import glmjax; line, out, tokenizer = {(str(line), str(line.with_name('out')), tokenizer)!r}"
    peaks: dict[str, int] = {}

    def process(code: str) -> Work:
        def work(_: int) -> None:
            command = [sys.executable, "-c", f"{setup}; {code}; {_PEAK}"]
            printed = subprocess.check_output(command, env=os.environ | {"RAYON_NUM_THREADS": "1"})
            peaks[code] = 1024 * int(printed)

        return work

    at_once = unequal({"tokenizing at once": process(_AT_ONCE)}, "it writes no corpus")
    peers = at_once if megabytes <= _AT_ONCE_MEGABYTES else {}
    return Case("prepare", name, f"a line of {megabytes} MB", process(_PREPARE), peers, memory=lambda: peaks[_PREPARE])


def cases(size: str) -> Iterator[Case]:
    """Yield a case for each kind of tokenizer. Each side runs in a process of its own, on Linux."""
    texts = [json.loads(line)["text"] for line in glmjax.sample_text().read_bytes().splitlines()]
    text = " ".join(texts).replace("\n", " ").encode()
    with tempfile.TemporaryDirectory() as folder:
        (line := Path(folder, "line.txt")).write_bytes(text * (MEGABYTES[size] * 10**6 // len(text)))
        for name, tokenizer in _tokenizer_files(Path(folder), texts).items():
            yield _case(line, name, tokenizer, MEGABYTES[size])
