"""Prompts beside GLM's own generation code, and the cost of a decoding step. Neither side tokenizes."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import jax
import numpy as np

import glmjax
from benchmarks import peers
from benchmarks.fine_tuning import STEPS, device_cases, export_case
from benchmarks.harness import Case, unequal
from glmjax import generate

SHAPES = {"small": [(32, 128)], "usual": [(256, 512)], "large": [(1024, 1024)]}
TARGET = 50
_FILE = "modelscope/models/nlp/mglm/mglm_for_text_summarization.py"
_UNUSED = (
    *("metainfo", "models.builder", "outputs", "utils.config", "utils.constant", "utils.megatron_utils"),
    *(f"models.nlp.mglm.{name}" for name in ("arguments", "generation_utils", "train_utils", "utils")),
)


def original_module() -> Any:
    """Return the original's generation code, on the CPU and without its broadcasts to other ranks."""
    import torch

    mpu = SimpleNamespace(get_model_parallel_rank=int, get_model_parallel_src_rank=int, get_model_parallel_group=int)
    modules = {f"modelscope.{name}": MagicMock() for name in _UNUSED} | {"megatron_util": SimpleNamespace(mpu=mpu)}
    modules["modelscope.models.base"] = SimpleNamespace(Tensor=None, TorchModel=object)
    modules["modelscope.models.builder"].MODELS.register_module.return_value = lambda model: model
    theirs = peers.load("modelscope", _FILE, modules)
    theirs.torch = SimpleNamespace(**vars(torch))
    theirs.torch.cuda = SimpleNamespace(LongTensor=torch.LongTensor, current_device=lambda: "cpu")
    theirs.torch.distributed = SimpleNamespace(broadcast=lambda *_, **__: None)
    return theirs


def original_prompt(config: generate.Config) -> Callable[[list[int]], list[Any]]:
    """Return the original's work for the ids of one prompt: its tokens, positions, separator and each blank.

    Its `generate` runs with stand-ins for the model and the sampling.
    """
    theirs = original_module()
    text: list[int] = []
    found: list[Any] = []

    def model(*inputs: Any) -> list[None]:
        found.extend(inputs)
        return [None]

    def sample_sequence(_model: Any, _tokenizer: Any, tokens: Any, blank: int, *_: Any, **__: Any) -> tuple[Any, None]:
        found.append(blank)
        return tokens[:, :0], None

    vars(model).update(eval=int)
    vars(theirs).update(sample_sequence=sample_sequence, print=len)
    commands = {name: SimpleNamespace(Id=id_) for name, id_ in config.ids.as_dict().items()}
    tokenizer = SimpleNamespace(
        EncodeAsIds=lambda _: SimpleNamespace(tokenization=text), get_command=commands.get, DecodeIds=str
    )
    switches = {"block_lm": True, "no_block_position": False, "task_mask": config.task_mask}
    args = SimpleNamespace(**switches, batch_size=1, seq_length=config.seq_length, eod_token=config.ids.eos)
    suffix = SimpleNamespace(model=SimpleNamespace(prompt=""))
    pipeline = SimpleNamespace(model=model, tokenizer=tokenizer, args=args, cfg=suffix)
    gmask = config.ids.gMASK

    def prompt(ids: list[int]) -> list[Any]:
        nonlocal text, found
        text, found = ids, []
        theirs.MGLMForTextSummarization.generate(pipeline, {"text": "[gMASK]" if ids[-1] == gmask else "[MASK]"})
        return found

    return prompt


def random_prompts(config: generate.Config, count: int, seed: int) -> list[list[int]]:
    """Return prompts that fill half of a row or more, each with one to `max_blanks` MASKs."""
    rng = np.random.default_rng(seed)
    prompts = [rng.integers(0, 50_000, size) for size in rng.integers(config.width // 2, config.width - 2, count)]
    for prompt in prompts:
        prompt[rng.integers(0, len(prompt), rng.integers(config.max_blanks) + 1)] = config.ids.MASK
    return [prompt.tolist() for prompt in prompts]


def _step_case(config: generate.Config, rows: glmjax.Pairs, shape: str) -> Case:
    """Time the state alone, per step: the stand-in for a model reads all its inputs, and never ends an answer."""

    def model(cache: jax.Array, inputs: generate.ModelInputs) -> tuple[jax.Array, jax.Array]:
        return jax.numpy.stack([inputs.tokens, inputs.positions.sum(1) + inputs.visible.sum(-1)], -1), cache

    state = generate.Decoding.start(glmjax.collate(config, rows))
    run = jax.jit(lambda state: generate.decode(model, state.step, state).sampled)
    return Case("generate", "a decoding step", shape, lambda _: run(state), {}, batches=state.sampled.shape[1])


def _cases(count: int, width: int) -> Iterator[Case]:
    config = generate.preset(task_mask=True, seq_length=width, out_seq_length=64)
    lists, prompt = [random_prompts(config, count, seed) for seed in range(STEPS)], original_prompt(config)
    batches, shape = [glmjax.Pairs.from_lists(each, length=width) for each in lists], f"{count}×{width}"
    peer = unequal(
        {"original": lambda n: [prompt(ids) for ids in lists[n % STEPS]]},
        "one unpadded prompt at a time, from a list, with no mask or targets",
    )
    yield from device_cases("generate", shape, config, batches, peer, TARGET if (count, width) == (256, 512) else None)
    yield export_case("generate", shape, config, batches, "glm-generate", peer)
    yield Case(
        "generate", "lists", shape, lambda n: glmjax.collate(config, glmjax.Pairs.from_lists(lists[n % STEPS])), peer
    )
    yield _step_case(config, batches[0], shape)


def cases(size: str) -> Iterator[Case]:
    """Yield the cases of one size."""
    for count, width in SHAPES[size]:
        yield from _cases(count, width)
