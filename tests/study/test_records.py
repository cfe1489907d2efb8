"""Fingerprints and run records."""

import dataclasses
import json
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import causal, study
from glmjax.study import records

STORED = Path(__file__).parent / "stored"
CONFIG = causal.preset("pangu", seq_length=16)


def loader(documents=None, config=CONFIG, **options):
    documents = documents or [list(range(10 * n, 10 * n + 15)) for n in range(1, 21)]
    return glmjax.Loader(glmjax.Corpus.from_lists(documents), config, 4, **options)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("records") / "run.jsonl"
    study.record(loader(), range(2, 8, 2), path)
    return path


def test_a_record_of_the_first_format_still_verifies(tmp_path):
    """It was written in tests/study/stored by

    glmjax fingerprint ids.jsonl --preset pangu --set seq_length=16 --batch-size 4 --order sequential --out v1.jsonl
    """
    corpus, seen = glmjax.prepare(STORED / "ids.jsonl", tmp_path), []
    run = glmjax.Loader(corpus, CONFIG, 4, order="sequential")
    assert study.verify(run, STORED / "v1.jsonl", report=lambda step, _: seen.append(step)) is None
    assert seen == [0, 1]


def test_a_fingerprint_covers_every_array_and_ignores_where_it_lies():
    batch = glmjax.collate(CONFIG, *loader()[0])
    leaves, tree = jax.tree.flatten(jax.device_get(batch))
    changed = [tree.unflatten([leaf + (i == n) for i, leaf in enumerate(leaves)]) for n in range(len(leaves))]
    assert len({study.fingerprint(each) for each in (batch, *changed)}) == len(leaves) + 1
    sharding = jax.NamedSharding(jax.make_mesh((4,), ("rows",)), jax.P("rows"))
    for same in (jax.device_put(batch, sharding), jax.tree.map(np.asfortranarray, batch)):
        assert study.fingerprint(same) == study.fingerprint(batch)
    with pytest.raises(TypeError, match="result of collate"):
        study.fingerprint(loader()[0])


def test_any_rank_writes_and_verifies_the_same_record(saved, tmp_path):
    rank = loader(rank=1, world_size=2, accumulation=2)
    study.record(rank, range(2, 8, 2), tmp_path / "rank.jsonl")
    assert (tmp_path / "rank.jsonl").read_bytes() == saved.read_bytes()
    assert study.verify(rank, saved) is None
    header = json.loads(saved.read_text().splitlines()[0])
    assert header["run"]["data.digest"] == rank.source.digest
    assert (header["config"], header["versions"]["jax"]) == (CONFIG.as_dict(), jax.__version__)


def test_a_difference_says_what_changed(saved):
    difference = study.verify(loader(config=CONFIG.replace(eod_mask_loss=True)), saved)
    batch = glmjax.collate(CONFIG, *loader()[2])
    row = int(np.argmax((np.asarray(batch.tokens) == CONFIG.eod_id).any(1)))
    assert difference == (2, row, ("weights",), ("config.eod_mask_loss was False and is True",))
    assert study.verify(loader(seed=1), saved, range(4, 5)).step == 4
    assert "the run now ends at step 3" in str(study.verify(loader(steps=3), saved))
    wider = study.verify(loader().replace(batch_size=8), saved)
    assert wider.row is None
    assert "shape or dtype of tokens" in str(wider)
    with pytest.raises(ValueError, match="holds the steps 2:8"):
        study.verify(loader(), saved, range(2, 5))


def test_a_field_that_the_record_lacks_is_not_compared(saved, monkeypatch):
    def replay(run, steps, ratios):
        for step in steps:
            batch = glmjax.collate(run.config, *run[step])
            yield step, dataclasses.replace(batch, extras={**batch.extras, "new": np.arange(4)})

    monkeypatch.setattr(records, "replay", replay)
    assert study.verify(loader(), saved) is None


def test_an_interrupted_record_leaves_the_old_one(saved, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    path = tmp_path / "run.jsonl"
    path.write_bytes(saved.read_bytes())
    with pytest.raises(KeyboardInterrupt):
        study.record(loader(seed=1), range(3), path, report=interrupt)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == saved.read_bytes()


def test_records_as_editors_save_them(saved, tmp_path):
    path = tmp_path / "windows.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + saved.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert study.verify(loader(), path) is None
    path.write_bytes(saved.read_bytes().replace(b'"version": 1', b'"version": 2', 1))
    with pytest.raises(ValueError, match="format version 2"):
        study.verify(loader(), path)
    path.write_bytes(saved.read_bytes() * 2)
    with pytest.raises(ValueError, match="line 5"):
        study.verify(loader(), path)


@given(st.data())
def test_a_cut_record_never_verifies_and_a_damaged_one_never_crashes(saved, data):
    content, path = saved.read_bytes(), saved.with_name("damaged.jsonl")
    at = data.draw(st.integers(0, len(content) - 2))
    path.write_bytes(content[:at])
    with pytest.raises(ValueError, match=r"damaged\.jsonl"):
        study.verify(loader(), path)
    path.write_bytes(content[:at] + data.draw(st.binary(max_size=2)) + content[at + 1 :])
    try:
        str(study.verify(loader(), path))
    except ValueError as error:
        assert "damaged.jsonl" in str(error)
