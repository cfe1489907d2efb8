"""The table of trainers' conventions, which the NumPy, torch, Ascend and file exports share.

"glm" is THUDM/GLM's trainer, and "glm-130b" is THUDM/LargeScale's. "mindformers" replaces the pipeline of MindFormers'
ChatGLM, and "pangu" that of its PanGu. "chatglm-hf" has the same columns as "mindformers", and replaces the
preprocessing and collator of THUDM's P-tuning scripts. "megatron" and "megatron-packed" replace `GPTDataset`, "cpm2"
replaces CPM-2-Finetune's `collate`, and "hf" feeds any transformers model.

Below is what the main ones make of the prompt `11 12` and the answer `21 22`, column by column. A square mask is
printed as one group of digits for each query.

>>> import jax
>>> import numpy as np
>>> import glmjax
>>> from glmjax import causal, chatglm, cpm2, glm
>>> from glmjax.interop import to_numpy
>>> pair = glmjax.Pairs.from_lists([[11, 12]], [[21, 22]])
>>> v1 = chatglm.preset("v1", max_source_length=4, max_target_length=4, gmask_id=7, sop_id=8, eos_id=9)
>>> ids = glm.SpecialIds(ENC=1, MASK=4, sop=8, eop=9, eos=2)
>>> infill = glm.Config(special_ids=ids, seq_length=5, bert_prob=0, gpt_infill_prob=1, gpt_min_ratio=0.5)
>>> big = glm.preset("130B", seq_length=7, samples=1, short_seq_prob=0, mask_id=4, sop_id=8, eop_id=9)
>>> t5 = cpm2.preset("lcqmc", max_enc_len=3, max_dec_len=4)
>>> documents = glmjax.Rows.from_lists([[11, 12, 9, 21, 22, 9]])
>>> batches = {
...     "glm": glmjax.collate(infill, glmjax.Rows.from_lists([[1, 11, 12, 21, 22]]), jax.random.key(0)),
...     "task": glmjax.collate(big, glm.glm130b.TaskRows.from_lists([[11, 12]], [[21, 22]], 1), jax.random.key(0)),
...     "chat": glmjax.collate(v1, pair),
...     "prompt": glmjax.collate(v1.replace(phase="eval", max_source_length=5), pair),
...     "documents": glmjax.collate(causal.Config(eod_id=9, pad_id=6), documents),
...     "seq2seq": glmjax.collate(t5, pair),
... }
>>> for name, trainer in [
...     ("glm", "glm"),
...     ("task", "glm-130b"),
...     ("chat", "mindformers"),
...     ("prompt", "chatglm-hf"),
...     ("documents", "pangu"),
...     ("documents", "megatron"),
...     ("documents", "hf"),
...     ("seq2seq", "cpm2"),
...     ("seq2seq", "hf"),
... ]:
...     print(f"{trainer} ({name})")
...     for column, array in to_numpy(batches[name], trainer).items():
...         shown = array if np.ndim(array) == 0 else array.tolist() if "seq_lens" in column else array[0].tolist()
...         if "attention" in column and array.ndim > 2 and trainer != "glm-130b":
...             shown = " ".join(map("".join, array.astype(int).astype(str).reshape(array.shape[-2:])))
...         print(f"  {column:21}{shown}")
glm (glm)
  text                 [1, 11, 4, 8, 12, 21]
  target               [1, 11, 4, 12, 21, 22]
  loss_mask            [0, 0, 0, 1, 1, 1]
  position_id          [[0, 1, 2, 2, 2, 2], [0, 0, 0, 1, 2, 3]]
  attention_mask       3
  mode                 gpt
glm-130b (task)
  text                 [11, 12, 4, 8, 21, 22, 0]
  target               [11, 12, 4, 21, 22, 9, 0]
  loss_mask            [0, 0, 0, 1, 1, 1, 0]
  position_id          [0, 1, 2, 3, 4, 5, 0]
  attention_mask       [[3], [7]]
  task_type            [2]
mindformers (chat)
  input_ids            [11, 12, 7, 8, 21, 22, 9, 3]
  labels               [-100, -100, -100, 21, 22, 9, -100, -100]
  position_ids         [[0, 1, 2, 2, 2, 2, 2, 2], [0, 0, 0, 1, 2, 3, 4, 5]]
  attention_mask       00011111 00011111 00011111 00001111 00000111 00000011 00000001 00000000
chatglm-hf (prompt)
  input_ids            [3, 11, 12, 7, 8]
  labels               [21, 22, 7, 8]
  position_ids         [[0, 0, 1, 2, 2], [0, 0, 0, 0, 1]]
  attention_mask       11111 10001 10001 10001 10000
pangu (documents)
  input_ids            [11, 12, 9, 21, 22, 9]
  position_id          [0, 1, 2, 0, 1]
  attention_mask       10000 11000 11100 00010 00011
megatron (documents)
  tokens               [11, 12, 9, 21, 22]
  labels               [12, 9, 21, 22, 9]
  attention_mask       01111 00111 00011 11101 11100
  loss_mask            [1.0, 1.0, 1.0, 1.0, 1.0]
  position_ids         [0, 1, 2, 0, 1]
hf (documents)
  input_ids            [11, 12, 9, 21, 22]
  position_ids         [0, 1, 2, 0, 1]
  labels               [-100, 12, 9, 21, 22]
  shift_labels         [12, 9, 21, 22, 9]
  cu_seq_lens_q        [0, 3, 5]
  cu_seq_lens_k        [0, 3, 5]
  max_length_q         3
  max_length_k         3
  seq_idx              [0, 0, 0, 1, 1]
  use_cache            False
cpm2 (seq2seq)
  enc_input_ids        [11, 12, 5]
  dec_input_ids        [1, 26050, 21, 5]
  enc_attention_mask   110 110 000
  dec_attention_mask   1000 1100 1110 0000
  cross_attention_mask 110 110 110 000
  idx                  0
  labels               [26050, 21, 22, 5]
  loss_mask            [1.0, 1.0, 1.0, 0.0]
hf (seq2seq)
  input_ids            [11, 12]
  attention_mask       [1, 1]
  decoder_input_ids    [1, 26050, 21]
  labels               [26050, 21, 22]
"""

import functools
from collections.abc import Hashable, Mapping

from glmjax.core import checks
from glmjax.interop.convention import Trainer
from glmjax.interop.trainers import (
    causal,
    chatglm,
    cpm2,
    glm,
    glm130b,
    glm_choices,
    glm_generation,
    glm_scoring,
    glm_seq2seq,
    hf,
    mindformers,
)

_MODULES = (glm, glm_generation, glm_seq2seq, glm_choices, glm_scoring, glm130b, chatglm, mindformers, causal, cpm2, hf)
TRAINERS = {trainer.name: trainer for module in _MODULES for trainer in module.TRAINERS}


def add_trainer(trainer: Trainer) -> None:
    """Add a trainer to the table, so that the exports know it by name.

    >>> add_trainer(TRAINERS["hf"].replace(name="hf-half", mask_dtype="float16"))
    >>> TRAINERS.pop("hf-half").mask_dtype
    'float16'
    """
    if not isinstance(trainer, Trainer):
        raise TypeError(f"trainer must be a Trainer, got {trainer!r}")
    if TRAINERS.setdefault(trainer.name, trainer) != trainer:
        raise ValueError(f"there is already a trainer named {trainer.name!r}; choose another name")


@functools.lru_cache(maxsize=64, typed=True)
def _overridden(trainer: Trainer, /, **options: object) -> Trainer:
    return trainer.replace(**options)


def find_trainer(trainer: str | Trainer, options: Mapping[str, object]) -> Trainer:
    """Look a trainer up if it is given by name, and override its fields with `options`."""
    if not isinstance(trainer, Trainer):
        trainer = TRAINERS[checks.choice("trainer", trainer, TRAINERS)]
    if not options:
        return trainer
    if not all(isinstance(value, Hashable) for value in options.values()):
        return trainer.replace(**options)  # which names the bad option
    return _overridden(trainer, **options)
