"""Trains the tiny GLM on text, with `collate` inside the jitted step. Then validates it, and fills a blank.

It fills the blank twice: after training, and after learning that one text by heart.

python -m examples.train                                   the built-in sample and tokenizer
python -m examples.train text.jsonl --tokenizer sp.model   your own file, or a prepared corpus
"""

import itertools
import math
import tempfile
import time
from pathlib import Path
from typing import Annotated

import jax
import numpy as np
import optax
import typer

import glmjax
from examples import tiny_glm
from glmjax import generate, glm
from glmjax.cli.render import render
from glmjax.cli.terminal import note
from glmjax.core.losses import LossTotals
from glmjax.core.text import printable
from glmjax.host.tokenizers import Tokenizer

PRESET, BATCH_SIZE, SEQ_LENGTH = "large_chinese", 12, 64
VALIDATION_STEPS = 50
FEWEST_DOCUMENTS = 20
"""The presets hold out one document in twenty. A smaller corpus is scored on its training text."""
PASSAGE_LENGTH, HIDDEN_SHARE = 35, 0.15


def adam(rate: float, warmup: int) -> optax.GradientTransformation:
    """Return Adam, whose rate climbs to `rate` and falls to a tenth of it by step 500."""
    return optax.adam(optax.warmup_cosine_decay_schedule(rate / 10, rate, warmup, 500, rate / 10), b2=0.95)


# At one rate for all weights, the model spends hundreds of steps on nothing but how common each token is.
OPTIMIZER = optax.chain(
    optax.clip_by_global_norm(1.0),
    optax.multi_transform(
        {"tables": adam(2e-2, warmup=10), "layers": adam(2e-3, warmup=30)},
        {"tokens": "tables", "positions": "tables", "block_positions": "tables", "layers": "layers"},
    ),
)


@jax.jit
def step(
    params: tiny_glm.Params, state: optax.OptState, config: glm.Config, rows: glmjax.Rows, key: jax.Array
) -> tuple[tiny_glm.Params, optax.OptState, jax.Array, glmjax.Batch]:
    """Take one optimizer step. The host sends plain rows; blanks, targets and masks are made here."""
    batch = glmjax.collate(config, rows, key)
    loss, gradients = jax.value_and_grad(tiny_glm.loss)(params, batch)
    updates, state = OPTIMIZER.update(gradients, state)
    return optax.apply_updates(params, updates), state, loss, batch


def train(config: glm.Config, loader: glmjax.Loader, tokenizer: Tokenizer, seed: int) -> tiny_glm.Params:
    """Train on every step of the loader. Print the first batch, then the mean loss about ten times."""
    params = tiny_glm.init(jax.random.key(seed), config.vocab_size, max_positions=config.num_positions)
    state, losses, began = OPTIMIZER.init(params), [], time.perf_counter()
    for number, (rows, key) in enumerate(loader, 1):
        params, state, loss, batch = step(params, state, config, rows, key)
        losses.append(loss)
        if number == 1:
            print(render(batch, tokenizer, tokens=24), end="\n\n")
        if number in (1, len(loader)) or number % max(len(loader) // 10, 1) == 0:
            print(f"step {number:4}  loss {np.mean(losses):6.3f}  {time.perf_counter() - began:5.1f} s", flush=True)
            losses.clear()
    return params


def validate(params: tiny_glm.Params, loader: glmjax.Loader) -> str:
    """Return the perplexity of a loader's first steps, in words. Its rows and blanks are the same in every run."""

    @jax.jit
    def score(params: tiny_glm.Params, rows: glmjax.Rows, key: jax.Array) -> LossTotals:
        batch = glmjax.collate(loader.config, rows, key)
        return glmjax.loss_totals(batch, tiny_glm.logits(params, batch))

    first, *others = (score(params, rows, key) for rows, key in itertools.islice(loader, VALIDATION_STEPS))
    totals = sum(others, first)
    return f"perplexity {totals.perplexity():.1f} over {totals.tokens.sum():,} targets"


def learn_by_heart(params: tiny_glm.Params, loader: glmjax.Loader, text: list[int], steps: int) -> tiny_glm.Params:
    """Train on one text alone, with new blanks in every row. Rows shaped as the loader's need no new compilation."""
    config, state, (rows, _) = loader.config, OPTIMIZER.init(params), loader[0]
    same = glmjax.Rows.from_lists([[config.ids.ENC, *text, config.ids.eos]] * len(rows), rows.tokens.shape[1])
    rows = rows.replace(tokens=same.tokens, lengths=same.lengths, loss_mask=np.ones_like(rows.loss_mask))
    for number in range(steps):
        params, state, _, _ = step(params, state, config, rows, jax.random.PRNGKey(number))
    return params


def fill_a_blank(params: tiny_glm.Params, trained: glm.Config, text: list[int], tokenizer: Tokenizer) -> str:
    """Hide as much of a text as training does. Return the prompt, what it hides, and what the model writes there."""
    start = len(text) * 3 // 5
    stop = start + math.ceil(HIDDEN_SHARE * len(text))
    config = generate.preset(like=trained, out_seq_length=min(12, trained.seq_length // 2), max_blanks=1)
    rows = glmjax.Pairs.from_lists([[*text[:start], config.ids.MASK, *text[stop:]]])
    ((fill,),) = generate.fills(tiny_glm.decode(params, glmjax.collate(config, rows)), tokenizer)
    before, hidden, after = map(tokenizer.decode, (text[:start], text[start:stop], text[stop:]))
    return f"{printable(before)}[MASK]{printable(after)}  hidden: {hidden!r}  filled: {fill!r}"


def main(
    source: Annotated[Path | None, typer.Argument(help="A text or JSON Lines file, or a corpus folder.")] = None,
    tokenizer: Annotated[Path | None, typer.Option(help="A SentencePiece model or a tokenizer.json.")] = None,
    preset: str = PRESET,
    seq_length: int = SEQ_LENGTH,
    batch_size: int = BATCH_SIZE,
    steps: Annotated[int, typer.Option(min=1)] = 120,
    heart_steps: Annotated[int, typer.Option(min=0, help="Steps on the blank's text alone. 130B takes none.")] = 400,
    seed: int = 0,
) -> None:
    """Train a tiny GLM, validate it and fill a blank. By default on a built-in sample, with a built-in tokenizer."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            text = glmjax.load_tokenizer(tokenizer)
            if source and glmjax.Corpus.is_at(source):
                corpus = glmjax.Corpus.open(source, text)
            else:
                corpus = glmjax.prepare(source or glmjax.sample_text(), folder, tokenizer=text)
            config = glm.preset(preset, corpus=corpus, seq_length=seq_length, full_rows=True)
            loader = glmjax.Loader(corpus, config, batch_size, seed=seed, steps=steps)
            held_out = len(corpus) >= FEWEST_DOCUMENTS
            scored = glmjax.Loader(corpus, config, batch_size, part="valid" if held_out else "all")
        except (OSError, ValueError) as error:
            note(f"error: {error}")
            raise typer.Exit(1) from None
        print(f"{len(corpus):,} documents, {len(corpus.tokens):,} tokens. Compiling the step...\n", flush=True)
        params = train(config, loader, text, seed)
        print(f"\n{'validation' if held_out else 'training'} {validate(params, scored)}", flush=True)
        passage = corpus[0][: min(PASSAGE_LENGTH, seq_length * 2 // 3)].tolist()
        print(fill_a_blank(params, config, passage, text))
        if heart_steps and isinstance(config, glm.Config):
            print(f"\nLanguage takes far longer to learn. After {heart_steps} steps on this text alone:", flush=True)
            print(fill_a_blank(learn_by_heart(params, loader, passage, heart_steps), config, passage, text))


if __name__ == "__main__":
    typer.run(main)
