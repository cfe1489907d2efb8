"""Under `jit`, each recipe's masks are taken where its config rules out a wrong one, and the values bear that out."""

import dataclasses

import jax
import numpy as np
import pytest

import glmjax
from glmjax import Seq2SeqBatch, attention, causal, chatglm, cpm2, denoise, glm, mlm, xl

TEXTS = [np.random.default_rng(size).integers(4, 20, size).tolist() for size in range(3, 40, 3)]
CORPUS, PAIRS = glmjax.Corpus.from_lists(TEXTS), glmjax.Pairs.from_lists(TEXTS[:4], TEXTS[3::-1])
SPANS = glm.preset("base", seq_length=96, bert_prob=1, gap_sentence_prob=0, short_seq_prob=0, sentence_ends=(5,))
# A config, its source, the length to pack to, the decoder's form, and whether each row is one segment.
CASES = {
    "documents": (causal.Config(eod_id=5, seq_length=16), CORPUS, None, "causal", False),
    "chatglm v1": (chatglm.preset("v1"), PAIRS, None, None, True),
    "chatglm v2": (chatglm.preset("v2"), PAIRS, None, "causal", True),
    "chatglm v2 packed": (chatglm.preset("v2"), PAIRS, 48, "causal", False),
    "cpm2": (cpm2.preset("lcsts"), PAIRS, None, "causal", True),
    "cpm2 packed": (cpm2.preset("lcsts"), PAIRS, 48, "causal", False),
    "bert": (mlm.preset("bert", seq_length=16), CORPUS, None, "two-way", True),
    "t5": (denoise.preset("t5", seq_length=16), CORPUS, None, "causal", True),
    "fim": (denoise.preset("fim", seq_length=32), CORPUS, None, "causal", True),
    "xl": (xl.Config(eos_id=3, seq_length=16), CORPUS, None, "causal", False),
    "glm": (SPANS, CORPUS, None, None, False),
    "glm masked": (SPANS.replace(masked_lm=True), CORPUS, None, "two-way", True),
    "glm seq2seq": (SPANS.replace(encoder_decoder=True, short_seq_prob=1), CORPUS, None, "causal", False),
}


def inputs(name):
    config, source, pack, *_ = CASES[name]
    return config, *glmjax.Loader(source, config, 4, pack=pack, part="all")[0]


def ask(batch, form, one_segment):
    """Ask for each form that the batch should give."""
    sides = [("encoder", False), ("cross", False)] if isinstance(batch, Seq2SeqBatch) else []
    for part, flag in [("decoder", form != "two-way"), *sides]:
        attention.segment_ids(batch, part, causal=flag)
        if one_segment:
            attention.dot_product_args(batch, part, dense=False, causal=flag)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_recipe_promises_what_its_masks_keep(name):
    (config, rows, key), (form, one_segment) = inputs(name), CASES[name][3:]
    if form is None:
        with pytest.raises(ValueError, match="may have a two-way prefix"):
            jax.eval_shape(lambda rows: ask(glmjax.collate(config, rows, key), form, False), rows)
        return
    batch = glmjax.collate(config, rows, key)
    assert (batch.mask.form, batch.mask.one_segment) == (form, one_segment)
    jax.eval_shape(lambda batch: ask(batch, form, one_segment), batch)
    # Without their promises, the masks are judged by their values.
    masks = {name: dataclasses.replace(mask) for name, mask in vars(batch).items() if isinstance(mask, glmjax.Mask)}
    ask(dataclasses.replace(batch, **masks), form, one_segment)
