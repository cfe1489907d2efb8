"""The terminators of GLM's published tokenizers."""

import pytest

from glmjax import load_tokenizer
from tests import reference

MODELS = {"bert": "bert-base-uncased", "gpt2": "gpt2", "roberta": "roberta-base"}


def tokenizer_file(family):
    if family not in MODELS:
        return reference.data("glm/cog-pretrain.model")
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download(MODELS[family], "tokenizer.json")
    except OSError as error:
        pytest.skip(f"needs the tokenizer of {MODELS[family]}: {error}")


@pytest.mark.parametrize("family", [*MODELS, "chinese"])
def test_terminators(family):
    cases = reference.vectors("glm/config", "sentence_end")
    cases = [case for case in cases if case["tokenizer"] == family]
    if not cases:
        pytest.skip(f"these vectors have no terminators for {family}")
    reference.data("glm")  # without third-party files, download none either
    vocabulary = load_tokenizer(tokenizer_file(family)).vocabulary
    assert vocabulary.family == family
    line_break = [3] * (family == "chinese")  # <n> ends a sentence here, but not in the original
    for case in cases:
        assert list(vocabulary.sentence_ends) == line_break + case["expected"]["objectives"]
        # The original draws rows with a smaller set, which lacks the Chinese terminators.
        assert set(case["expected"]["corpus_rows"]) <= set(vocabulary.sentence_ends)
