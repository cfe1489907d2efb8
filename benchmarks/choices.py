"""Multiple choice: building rows beside GLM's own code, and the positions that a shared context saves a model."""

import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

import glmjax
from benchmarks.cloze_original import _modules
from benchmarks.fine_tuning import STEPS, device_cases
from benchmarks.harness import Case
from examples import tiny_glm
from glmjax import glm
from glmjax.cloze import choices
from glmjax.host.templates.template import BLANK, FIRST
from glmjax.interop import to_torch

SHAPES = {"small": (8, 128), "usual": (256, 512), "large": (1024, 1024)}
COUNT, FEWER_POSITIONS, MODEL_ROWS = 4, 3, 4
_IDS = 1000
Question = tuple[list[int], list[list[int]], int]
"""A context that the blank follows, its choices and its label."""


def rows_of(questions: Sequence[Question]) -> choices.Questions:
    """Return rows in a pattern whose one text may lose its end, as the original's do."""
    rows = choices.Questions.from_lists(*zip(*questions, strict=True))
    return rows.replace(roles=np.tile(np.int32([FIRST, BLANK, FIRST]), (len(rows), 1)))


def original_batch(config: choices.Config, *, fast: bool = False, **options: int) -> Callable[..., dict[str, Any]]:
    """Return what builds the original's batch of questions, by its `PVP.encode` and `my_collate`, from ready ids."""
    data, patterns = _modules()
    commands = {name: types.SimpleNamespace(Id=id_) for name, id_ in config.ids.as_dict().items()}
    tokenizer = types.SimpleNamespace(
        EncodeAsIds=lambda ids: types.SimpleNamespace(tokenization=list(ids)),
        get_command=commands.get,
        num_tokens=-1,
        command_id_map={},
    )
    switches = ("task_mask", "continuous_prompt", "prefix_prompt", "sentinel_token", "no_block_position", "masked_lm")
    args = types.SimpleNamespace(**dict.fromkeys(switches, False))

    class Plain(patterns.PVP):  # type: ignore[name-defined]
        def get_parts(self, example: Any) -> tuple[list[object], list[object]]:
            return [(example.text_a, True), [self.mask]], []

        def verbalize(self, label: int) -> list[list[int]]:
            return [self.answers[label]]

    pattern = Plain(
        args, tokenizer, [], config.seq_length, is_multi_token=config.multi_token, fast_decode=fast, **options
    )

    def sample(number: int, question: Question) -> dict[str, Any]:
        context, pattern.answers, label = question
        pattern.label_list = list(range(len(pattern.answers)))
        return pattern.encode(data.InputExample(str(number), context, label=label))

    return lambda questions: data.my_collate([sample(*each) for each in enumerate(questions)])


def generated(count: int, shortest: int, longest: int) -> list[Question]:
    """Return contexts of uniform lengths, each with four choices of one to six tokens."""
    rng = np.random.default_rng(0)

    def ids(low: int, high: int) -> list[int]:
        return rng.integers(_IDS, size=rng.integers(low, high + 1)).tolist()

    return [(ids(shortest, longest), [ids(1, 6) for _ in range(COUNT)], number % COUNT) for number in range(count)]


def model_case(config: choices.Config) -> Case:
    """Score long contexts with the tiny model, in shared rows and in a row for each choice."""
    questions = generated(MODEL_ROWS, config.seq_length * 3 // 4, config.seq_length - 10)
    alone = [(context, [choice], 0) for context, texts, _ in questions for choice in texts]
    shared, separate = (glmjax.collate(config, rows_of(each)) for each in (questions, alone))
    fewer = separate.lengths.sum() / shared.lengths.sum(), separate.tokens.size / shared.tokens.size
    verdict = f"target {FEWER_POSITIONS}× {'met' if min(fewer) >= FEWER_POSITIONS else 'MISSED'}"
    shape = (
        f"{MODEL_ROWS}×{config.seq_length}; {fewer[0]:.2f}× fewer positions, {fewer[1]:.2f}× with padding, {verdict}"
    )
    params = tiny_glm.init(jax.random.key(0), _IDS + 8, config.seq_length)
    score = jax.jit(lambda params, batch: choices.scores(batch, tiny_glm.logits(params, batch)))
    peers = {"a row for each choice": lambda _: score(params, separate)}
    return Case("choices", "tiny model", shape, lambda _: score(params, shared), peers)


def cases(size: str) -> Iterator[Case]:
    """Yield the collation, the export of a row for each choice, and the model's time."""
    count, length = SHAPES[size]
    config = choices.Config(special_ids=glm.SpecialIds.after(_IDS), seq_length=length, multi_token=True)
    questions = generated(count * STEPS, length // 4, length - 10)  # nothing is cut, which the original does slowly
    rows, theirs = rows_of(questions), original_batch(config)
    steps = [slice(step * count, (step + 1) * count) for step in range(STEPS)]
    batches, shape = [rows[step] for step in steps], f"{count}×{length}, {COUNT} choices"
    peers = {"GLM": lambda n: theirs(questions[steps[n % STEPS]])}
    yield from device_cases("choices", shape, config, batches, peers, target=50 if size == "usual" else None)

    def export(n: int) -> object:
        return to_torch(glmjax.collate(config, batches[n % STEPS]), "glm-choices", trim=False)

    yield Case("choices", "torch, a row for each", shape, export, peers)
    yield model_case(config)
