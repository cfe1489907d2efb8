"""The figures that models get on our batches are those of the original's code, and of a plain loop."""

import json
import math
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import glmjax
from benchmarks.scoring import original_arguments, original_datasets
from glmjax import Loader, collate, loss_totals, scoring
from glmjax.interop import to_numpy, to_torch
from glmjax.scoring.wikitext import detokenize
from tests.interop import original_glm

TOKENIZER = glmjax.load_tokenizer()
WIKI = " \n = Mill = \n \n The \" old ' mill ( 1 @,@ 200 ) \n is Ann 's \" own . \n \n"
PIECES = [*"()[]{}\"' \n=sN°:;.!?,a", " ", " ", " @-@ ", " @.@ ", " @,@ ", "= =", " . ", " N "]


@given(st.lists(st.sampled_from(PIECES), min_size=10, max_size=60).map("".join))
@example(" = = = = a = = = \n 5 ° N 's [ b ] { c } , d : e ; f ! g ? s ' 1 @.@ 2 ( ( \n")
def test_the_detokenizer_is_the_originals(text):
    assert detokenize(text) == original_datasets().get_detokenizer("wikitext")(text)


def stacked(dataset):
    return torch.utils.data.default_collate([dataset[row] for row in range(len(dataset))])


def logits_of(model, batch):
    columns = to_torch(batch, "glm")
    return model(columns["text"], columns["position_id"], columns["attention_mask"])[0]


def evaluated(model, columns, metric):
    """Run the original's own step, which sums the loss or counts the right rows."""
    return original_glm._forward_step()(columns, model, SimpleNamespace(continuous_prompt=False), None, [], metric)[0]


@pytest.mark.slow
@pytest.mark.parametrize("unidirectional", [False, True])
@torch.no_grad()
def test_wikitext_on_the_original_glm(unidirectional, tmp_path):
    (path := tmp_path / "wiki.test.tokens").write_text(WIKI, encoding="utf-8", newline="")
    config = scoring.preset("wikitext", tokenizer=TOKENIZER, seq_length=16, unidirectional=unidirectional)
    dataset = original_datasets().build_wikitext103_dataset(**original_arguments(config, TOKENIZER, path))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = original_glm.model(config).eval()
    loss = float(evaluated(model, stacked(dataset), "loss"))

    windows = scoring.load(path, config, TOKENIZER)
    batches = [collate(config, *step) for step in Loader(windows, config, 4)]
    assert batches[-1].has(glmjax.Status.FILLER).any()
    exported = sum(evaluated(model, to_torch(batch, "glm-perplexity"), "loss") for batch in batches)
    totals = sum(loss_totals(batch, logits_of(model, batch)) for batch in batches)
    assert float(exported) == pytest.approx(loss, rel=1e-6)
    assert math.log(totals.perplexity()) == pytest.approx(loss / (dataset.num_tokenized_tokens - 1), rel=1e-6)
    by_word = scoring.word_perplexity(totals, windows.words)
    assert math.log(by_word) == pytest.approx(loss / (dataset.num_original_tokens - 1), rel=1e-6)


@torch.no_grad()
def test_last_words_on_the_original_glm(tmp_path, monkeypatch):
    monkeypatch.setattr(original_glm._MPU, "gather_from_model_parallel_region", lambda logits: logits, raising=False)
    texts = ["It is a", "It is b", "So it was a", "It is aa", "What a long row this would make a"]
    (path := tmp_path / "lambada.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    config = scoring.preset("lambada", tokenizer=TOKENIZER, seq_length=16)
    dataset = original_datasets().build_lambada_dataset(**original_arguments(config, TOKENIZER, path))
    (space, letter), network = TOKENIZER.encode([" a"])[0], original_glm.model(config).eval()

    def model(tokens, *rest):
        """Predict " a" for every word."""
        likeliest = torch.where(tokens == config.ids.sop, space, letter * (tokens == space))
        return [network(tokens, *rest)[0] + 100 * torch.nn.functional.one_hot(likeliest, config.vocab_size)]

    batch = collate(config, *Loader(scoring.load(path, config, TOKENIZER), config, 8)[0])
    columns = to_torch(batch, "glm-accuracy", trim=False)
    assert all(torch.equal(columns[name][:5], column) for name, column in stacked(dataset).items())
    assert evaluated(model, stacked(dataset), "accuracy") == evaluated(model, columns, "accuracy") == 3
    logits = logits_of(model, batch)
    assert scoring.accuracy_totals(batch, logits).accuracy() == 3 / 5

    assert scoring.accuracy_totals(batch[:2], logits_of(model, batch[:2])).accuracy() == 1 / 2  # trimmed

    mesh = jax.make_mesh((4, 2), ("data", "model"))
    logits = np.pad(logits.numpy(), [(0, 0), (0, 0), (0, config.vocab_size % 2)])
    logits = jax.device_put(logits, jax.NamedSharding(mesh, jax.P("data", None, "model")))
    totals = jax.jit(scoring.accuracy_totals)(batch.shard(jax.NamedSharding(mesh, jax.P("data"))), logits)
    assert (totals.right, totals.rows) == (3, 5)
    with pytest.raises(ValueError, match=r"the batch's shape \[8, 16\] and a vocabulary, got \[8, 16\]"):
        scoring.accuracy_totals(batch, np.zeros((8, 16)))


def test_causal_rows_are_the_originals():
    config, document = scoring.WindowConfig(seq_length=8, overlapping_eval=3, causal=True), list(range(1, 18))
    counts = {"num_original_tokens": 0, "num_tokenized_tokens": 0}
    theirs = stacked(original_datasets().LMDataset(documents=[document], **counts, **original_arguments(config, None)))
    batch = collate(config, *Loader(glmjax.Corpus.from_lists([document]), config, 5)[0])
    ours = to_numpy(batch, "glm-perplexity")
    assert ours["text"].tolist() == [*theirs["text"].tolist(), [0] * 9]
    assert ours["loss_mask"][:, 1:].tolist() == [*theirs["loss_mask"][:, 1:].tolist(), [0] * 8]
    filler = {name: column[4, -1] for name, column in to_numpy(batch, "glm-accuracy").items()}
    assert filler == {"text": -1, "loss_mask": 1}


@pytest.mark.slow
@torch.no_grad()
def test_gpt2_beside_a_plain_loop():
    transformers = pytest.importorskip("transformers")
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2").eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    except OSError as error:
        pytest.skip(f"cannot download gpt2: {error}")
    texts = ["The river rose all night, and by morning the mill stood in a lake. " * 2 + "Nobody came.", "It rained."]
    losses = []
    for ids in tokenizer(texts)["input_ids"]:
        start, done = 0, 1
        while done < len(ids):
            window = ids[start : start + 17]
            log_probs = model(torch.tensor([window])).logits[0].log_softmax(-1)
            losses += [-float(log_probs[at - 1, window[at]]) for at in range(done - start, len(window))]
            start, done = start + 6, start + len(window)

    config = scoring.preset("text_causal", tokenizer=tokenizer, seq_length=16, overlapping_eval=6)
    windows = scoring.load([{"text": text} for text in texts], config, tokenizer)
    totals, own_loss = 0, 0.0
    for rank in range(2):
        for step in Loader(windows, config, 4, rank=rank, world_size=2):
            batch = collate(config, *step)
            output = model(**to_torch(batch, "hf"), num_items_in_batch=1)
            totals, own_loss = totals + loss_totals(batch, output.logits), own_loss + float(output.loss)
    assert totals.tokens.tolist() == [len(losses)] and own_loss == pytest.approx(sum(losses), rel=1e-4)
    assert totals.perplexity() == pytest.approx(math.exp(np.mean(losses)), rel=1e-4)
