"""The demo trains, validates and fills a blank, on its own sample and on a user's files."""

import re

import jax
import numpy as np
import pytest
import typer

import glmjax
from examples import tiny_glm, train
from tests.attention.batches import VOCAB, build

SMALL = {"preset": "base", "seq_length": 24, "batch_size": 4}


def losses(output):
    return [float(loss) for loss in re.findall(r"^step +\d+ +loss +(\S+)", output, re.MULTILINE)]


@pytest.mark.slow
def test_the_loss_falls_and_a_corpus_repeats_its_file(capsys, tmp_path):
    train.main(steps=40, heart_steps=300, **SMALL)
    output = capsys.readouterr().out
    assert "[MASK]" in output and "[sop]" in output
    first, *_, last = losses(output)
    assert last < 0.7 * first
    assert 1 < float(re.search(r"validation perplexity (\S+) over \d+ targets", output)[1]) < np.exp(0.7 * first)
    before, after = re.findall(r"^The ferry\[MASK\]aves  hidden: ' le'  filled: '(.*)'$", output, re.MULTILINE)
    assert "le" in after and "le" not in before

    glmjax.prepare(glmjax.sample_text(), tmp_path / "corpus")
    train.main(tmp_path / "corpus", steps=1, heart_steps=0, **SMALL)
    assert losses(capsys.readouterr().out) == [first]


def test_a_missing_file_is_named(capsys, tmp_path):
    with pytest.raises(typer.Exit):
        train.main(tmp_path / "absent.jsonl")
    assert "absent.jsonl" in capsys.readouterr().err


def test_the_model_is_loud_about_short_tables_and_calm_about_filler():
    params, loss = tiny_glm.init(jax.random.key(0), VOCAB, 4, dim=4, layers=0), jax.jit(tiny_glm.loss)
    assert np.isfinite(loss(params, build([[(2, 2)]], 6)))
    assert np.isnan(loss(params, build([[(2, 3)]], 6)))
    assert loss(params, build([[]], 6)) == 0
