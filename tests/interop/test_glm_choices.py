"""The original's cloze models and its evaluation give the same scores on our batches as on its own."""

import functools
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

import glmjax
from benchmarks import peers
from benchmarks.choices import original_batch, rows_of
from glmjax import glm
from glmjax.cloze import choices
from glmjax.interop import to_torch
from tests.interop import original_glm

pytestmark = pytest.mark.slow  # it installs the original

FOLDER = "modelscope/models/nlp/mglm"
CONFIG = choices.Config(special_ids=glm.SpecialIds.after(50), vocab_size=58, seq_length=24, multi_token=True)
QUESTIONS = [
    ([5, 6, 7, 8, 9], [[11, 12, 13], [14], [15, 16]], 2),
    ([20, 21], [[22], [23, 24, 25, 26]], 1),
    (list(range(1, 14)), [[30, 31], [32], [33]], 0),
]
PLAIN = ("text", "position", "mask", "target", "logit_mask")
FAST = ("text", "position", "mask", "dec_text", "dec_position", "dec_mask", "dec_target", "dec_logit_mask")


@functools.cache
def network():
    torch.manual_seed(0)
    model = original_glm.model(CONFIG)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.3)  # large enough for a wrong mask or position to show
    return model.requires_grad_(False)


def cloze_model(name, **options):
    beside = {f"{FOLDER.replace('/', '.')}.model{end}": MagicMock() for end in ("", ".modeling_glm")}
    return getattr(peers.load("modelscope", f"{FOLDER}/model/downstream.py", beside), name)(network(), **options)


def run(model, data, names):
    return model(*(data[name] for name in names))[0]


def ours(config, questions):
    """Return a batch that ends in a filler row."""
    return glmjax.collate(config, *glmjax.Loader(rows_of(questions), config, len(questions) + 1)[0])


@pytest.mark.parametrize("penalty", [0, 0.7])
def test_shared_separate_and_fast_rows(penalty):
    model, own = cloze_model("GLMForMultiTokenCloze", length_penalty=penalty), original_batch(CONFIG)(QUESTIONS)
    expected, batch = run(model, own, PLAIN), ours(CONFIG, QUESTIONS)
    fast = cloze_model("GLMForMultiTokenClozeFast", length_penalty=penalty)
    torch.testing.assert_close(run(fast, original_batch(CONFIG, fast=True)(QUESTIONS), FAST), expected)
    for found in (
        run(model, to_torch(batch, "glm-choices"), PLAIN),
        run(fast, to_torch(batch, "glm-choices-fast"), FAST),
    ):
        torch.testing.assert_close(found[:3], expected)
        assert found.isfinite().all()
    shared = to_torch(batch, "glm-choices", packing="square")
    logits = run(network(), shared, PLAIN[:3])
    expected = expected.where(own["loss_mask"] == 1, -np.inf)
    torch.testing.assert_close(choices.scores(shared, logits, penalty)[:3], expected)


def test_single_tokens():
    config, questions = CONFIG.replace(multi_token=False), [(text, [[3], [4]], 1) for text, _, _ in QUESTIONS]
    model = cloze_model("GLMForSingleTokenCloze")
    found = run(model, to_torch(ours(config, questions), "glm-choices-single"), PLAIN)
    torch.testing.assert_close(found[:3], run(model, original_batch(config)(questions), PLAIN))


@pytest.mark.parametrize("size", [0, 2])
def test_the_original_evaluation_predicts_our_argmax(size):
    """With pieces, its own batch makes it predict the choice that the second example lacks."""
    absent = ("finetune_glm", "megatron_util", "sklearn.metrics", "tasks.data_utils", "utils")
    module = peers.load("modelscope", f"{FOLDER}/tasks/eval_utils.py", {name: MagicMock() for name in absent})
    stored = {}
    module.torch = MagicMock(wraps=torch, Tensor=torch.Tensor, distributed=MagicMock())
    module.torch.distributed.TCPStore.return_value = SimpleNamespace(set=stored.__setitem__, get=stored.get)
    module.process_batch, module.mpu.get_model_parallel_rank = lambda batch, _: batch, lambda: 0
    switches = dict.fromkeys(("pretrained_bert", "fast_decode", "continuous_prompt"), False)
    args = SimpleNamespace(**switches, cloze_eval=True, task="copa", master_ip=None)

    def scatter_sum(values, index, dim):
        return values.new_zeros(len(values), index.max() + 1).scatter_add(dim, index, values)

    def predictions(data, names):
        with peers.stand_ins({"torch_scatter": SimpleNamespace(scatter_sum=scatter_sum)}):
            return module.multichoice_evaluate(cloze_model("GLMForMultiTokenCloze"), [data], dict.fromkeys(names), args)

    data = to_torch(ours(CONFIG, QUESTIONS), "glm-choices", segment_length=size)
    logits = network()(*(data[name].flatten(0, 1) for name in PLAIN[:3]))[0].unflatten(0, data["mask"].shape)
    best = choices.scores(data, logits, 0).argmax(-1)[:3].tolist()
    assert predictions(data, "012")[:2] == (best, [2, 1, 0]) and best[1] < 2
    own = predictions(original_batch(CONFIG, max_segment_length=size)(QUESTIONS), "012")[0]
    assert own == [best[0], 2 if size else best[1], best[2]]
