"""A run that gives `collate` its ratios can be recorded, verified and surveyed."""

import pytest

import glmjax
from glmjax import mlm, study

LOADER = glmjax.Loader(glmjax.Corpus.from_lists([range(1000, 1900)]), mlm.preset("bert", seq_length=32), 8)


def rising(step):
    return {"mlm_probability": 0.1 + 0.2 * step}


def test_a_record_holds_the_batches_of_a_schedule(tmp_path):
    path, seen = tmp_path / "run.jsonl", []
    study.record(LOADER, range(3), path, ratios=rising, report=lambda _, fingerprint: seen.append(fingerprint))
    assert seen[2] == study.fingerprint(glmjax.collate(LOADER.config, *LOADER[2], **rising(2)))
    assert study.verify(LOADER, path, ratios=rising) is None
    assert study.verify(LOADER, path, ratios=rising(0)).step == 1
    assert "the first step's mlm_probability was '0.1' and is None" in str(study.verify(LOADER, path))


def test_a_survey_counts_what_the_ratios_give():
    found = study.survey(LOADER, range(4), seeds=range(2), ratios={"mlm_probability": 0.5})
    assert found.scored / (found.rows * 30) == pytest.approx(0.5, abs=0.04)
    with pytest.raises(ValueError, match="does not fit"):
        study.across_seeds(LOADER, range(2), ratios={"mlm_probability": 1.5})
