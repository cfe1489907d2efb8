"""From a corpus to a trainer, and to the pretrained t5-small."""

import functools
import json

import jax
import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download

import glmjax
from benchmarks.denoise import foundry, foundry_rows, vectorised_t5
from glmjax import denoise
from glmjax.cli import main
from glmjax.interop import to_numpy, to_torch
from glmjax.study import fingerprint

MODEL = "google-t5/t5-small"
KEY = np.uint32([0, 0])


@functools.cache
def t5_batch():
    """Return 512-token rows and their batch."""
    ids = 2 + np.arange(8 * 568).reshape(8, 568)
    return ids, jax.device_get(glmjax.collate(denoise.preset("t5"), glmjax.Rows.from_array(ids), KEY))


def test_t5_keeps_its_batches():
    assert fingerprint(t5_batch()[1]) == "c9a40fa289005c2f"


def test_llm_foundry_lays_out_our_spans_as_we_do(monkeypatch):
    ids, batch = t5_batch()
    masks = iter(~(batch.encoder_tokens[:, None] == ids[..., None]).any(2))
    monkeypatch.setattr(foundry(), "_sample_mask_array", lambda *_: next(masks))
    theirs, ours = foundry_rows(batch.config, ids), to_numpy(batch, "hf")
    assert [column.shape[1] for column in ours.values()] == [512, 512, 114, 114]
    for name, column in ours.items():
        np.testing.assert_array_equal(column, [row[name][: column.shape[1]] for row in theirs])
    assert all((row["labels"][114:] == -100).all() for row in theirs)


def test_the_benchmarks_baseline_does_the_same_work():
    ids, batch = t5_batch()
    inputs, labels = vectorised_t5(batch.config, ids, np.random.default_rng(0))
    np.testing.assert_array_equal(
        *(np.sort(np.hstack(pair)) for pair in ((inputs, labels), (batch.encoder_tokens, batch.targets)))
    )


@pytest.mark.slow
def test_t5_small_does_as_well_on_our_batches_as_on_llm_foundrys():
    try:
        tokenizer = glmjax.load_tokenizer(hf_hub_download(MODEL, "spiece.model"))
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL).eval().requires_grad_(False)
    except OSError as error:
        pytest.skip(f"cannot download {MODEL}: {error}")
    config = denoise.preset("t5", tokenizer=tokenizer, seq_length=64)
    assert [list(ids) for _, ids in config.modes] == tokenizer.encode(["[NLU]", "[S2S]", "[NLG]"])
    texts = [json.loads(line)["text"] for line in glmjax.sample_text().read_text(encoding="utf-8").splitlines()]
    corpus = glmjax.Corpus.from_lists(tokenizer.encode(filter(str.isascii, texts)))
    rows = glmjax.Rows.from_array(np.resize(corpus.tokens, (32, config.row_length)))

    ours = to_torch(glmjax.collate(config, rows, KEY), "hf")
    np.random.seed(0)
    others = foundry_rows(config, rows.tokens)
    theirs = {name: torch.stack([row[name][: ours[name].shape[1]] for row in others]).long() for name in ours}
    mismatched = ours | {name: ours[name].roll(3, 0) for name in ("labels", "decoder_input_ids")}
    loss, reference, wrong = (model(**columns).loss.item() for columns in (ours, theirs, mismatched))
    assert abs(loss - reference) < 0.3 and loss < 0.65 * wrong


def test_an_epoch_of_the_loader_loses_no_token_and_resumes():
    documents = [list(range(100 * n, 101 * n)) for n in range(1, 20)]
    config = denoise.preset("ul2", seq_length=32)
    loader = glmjax.Loader(glmjax.Corpus.from_lists(documents), config, batch_size=4, order="sequential")
    text = [
        id_ for rows, _ in loader for row, size in zip(rows.tokens, rows.lengths, strict=True) for id_ in row[:size]
    ]
    assert text == [id_ for document in documents for id_ in (*document, config.eos_id)]
    assert loader[0][0].tokens.shape == (4, config.row_length)
    assert loader.replace(rank=1, world_size=2).resume(json.loads(json.dumps(loader.state(1)))) == 1


def test_the_commands_take_a_mixture(capsys, tmp_path):
    mixture = 'denoisers=["prefix_lm", {"kind": "prefix", "noise_density": 0.25, "mode": "S"}]'

    def run(command, *more):
        options = ["--preset", "prefix_lm", "--set", "seq_length=48", "--set", mixture, "--set", "loss_per=token"]
        with pytest.raises(SystemExit) as stop:
            main([command, str(glmjax.sample_text()), "--steps", "0:2", *options, *more])
        assert stop.value.code == 0
        return "".join(capsys.readouterr())

    assert "S prefix(0.25)" in run("check")
    assert "decoder_input_ids" in run("export", "--trainer", "hf", "--out", str(tmp_path / "batches"))
