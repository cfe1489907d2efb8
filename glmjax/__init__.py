"""Training batches for GLM, ChatGLM, CPM-2, PanGu and T5 as pure, seeded JAX functions.

Each recipe is a module, such as `glmjax.glm`. `glmjax.interop` hands batches to torch and MindSpore.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

import_module("glmjax.core.forks")  # it must be watching before the first fork

RECIPE_MODULES = (
    *("causal", "chat", "chatglm", "cloze", "cpm2", "denoise"),
    *("generate", "glm", "mlm", "scoring", "seq2seq", "xl"),
)
_MODULES = ("attention", "interop", "recipe", "study", *RECIPE_MODULES)
# Names load on first use, so that `glmjax --help` and tokenizing workers never import JAX.
_HOMES = {
    "Batch": "core.batch",
    "Corpus": "host.corpus",
    "Loader": "host.loader",
    "LossTotals": "core.losses",
    "Mask": "core.mask",
    "Mixture": "host.loader",
    "Pairs": "core.pairs",
    "Rows": "core.rows",
    "Seq2SeqBatch": "core.batch",
    "Status": "core.status",
    "collate": "core.collate",
    "collate_step": "core.accumulation",
    "filter_english": "host.corpus",
    "load_mindrecord": "host.stored",
    "load_tokenizer": "host.tokenizers",
    "loss_totals": "core.losses",
    "pack": "host.packing",
    "prepare": "host.corpus",
    "sample_text": "host.sample",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from glmjax.core.accumulation import collate_step as collate_step
    from glmjax.core.batch import Batch as Batch
    from glmjax.core.batch import Seq2SeqBatch as Seq2SeqBatch
    from glmjax.core.collate import collate as collate
    from glmjax.core.losses import LossTotals as LossTotals
    from glmjax.core.losses import loss_totals as loss_totals
    from glmjax.core.mask import Mask as Mask
    from glmjax.core.pairs import Pairs as Pairs
    from glmjax.core.rows import Rows as Rows
    from glmjax.core.status import Status as Status
    from glmjax.host.corpus import Corpus as Corpus
    from glmjax.host.corpus import filter_english as filter_english
    from glmjax.host.corpus import prepare as prepare
    from glmjax.host.loader import Loader as Loader
    from glmjax.host.loader import Mixture as Mixture
    from glmjax.host.packing import pack as pack
    from glmjax.host.sample import sample_text as sample_text
    from glmjax.host.stored import load_mindrecord as load_mindrecord
    from glmjax.host.tokenizers import load_tokenizer as load_tokenizer
else:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f"glmjax.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'glmjax' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"glmjax.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*_HOMES, *_MODULES]
