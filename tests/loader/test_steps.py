"""A step is an optimizer step; a row knows its source; an evaluation is the same for every run."""

import functools

import jax
import numpy as np
import pytest

import glmjax
from glmjax import Loader, Mixture, causal, interop, mlm, study
from tests.loader.sources import PLAIN, Numbered, assert_same, corpus, joined, numbers

SHORT = causal.Config(eod_id=9, seq_length=4)
TEXTS = {name: glmjax.Corpus.from_lists([[id_] * 40]) for name, id_ in (("web", 11), ("unused", 12), ("books", 13))}
WHOLE = Loader(Numbered(1000), PLAIN, 8)
HALVES = WHOLE.replace(accumulation=2)


def test_by_step_counts_what_a_loader_without_accumulation_counts():
    steps = HALVES.by_step
    assert WHOLE.resume(steps.state(4)) == steps.resume(WHOLE.state(4)) == 4
    assert HALVES.resume_index(steps.state(4)) == 8 and steps.state(4) == HALVES.state(index=8)
    assert steps.origins(100) == WHOLE.origins(100) == HALVES.origins(index=200) + HALVES.origins(index=201)
    (stacked, key), (rows, same_key) = steps[100], WHOLE[100]
    assert stacked.index.tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]] and (key == same_key).all()
    assert_same(joined([jax.tree.map(lambda leaf, k=k: leaf[k], stacked) for k in range(2)]), rows)
    assert len(list(HALVES.replace(steps=3).by_step)) == 3
    with pytest.raises(ValueError, match="saved inside step 4"):
        steps.resume(HALVES.state(index=9))


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda: HALVES.state(4), r"by_step.state\(4\) for the first, or state\(index=4\)"),
        (lambda: HALVES.state(step=4), "by_step.state"),
        (lambda: HALVES.origins(100), "by_step.origins"),
        (lambda: HALVES.resume(WHOLE.state(4)), "by_step.resume.* or resume_index"),
        (lambda: interop.AscendSource(HALVES.replace(steps=9), "hf", start_step=4), "start_index=8 .* start_index=4"),
        (lambda: interop.write_batches(HALVES, "hf", "out", steps=range(4)), "accumulation=1"),
    ],
)
def test_a_number_that_could_count_either_is_refused(call, remedy):
    with pytest.raises(ValueError, match=remedy):
        call()


def test_a_study_asks_for_the_loader_itself():
    with pytest.raises(TypeError, match="the Loader itself, not its by_step"):
        study.across_seeds(HALVES.by_step, range(2))


@pytest.mark.parametrize("kind", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
def test_a_sharded_step_has_the_batch_and_the_weight_of_the_whole(kind):
    loader = Loader(Mixture(TEXTS), SHORT, 8, accumulation=2, epochs=1)
    by_row = jax.NamedSharding(jax.make_mesh((2,), ("data",), (kind,), devices=jax.devices()[:2]), jax.P("data"))
    rows, key = loader.by_step[loader.steps - 1]
    batches, weight = jax.jit(functools.partial(glmjax.collate_step, SHORT))(loader.to_global(rows, by_row), key)
    whole = glmjax.collate(SHORT, *loader.replace(accumulation=1)[loader.steps - 1])
    assert tuple(batches.tokens.sharding.spec)[:2] == (None, "data") and weight == whole.weights.sum() < 32
    assert_same(jax.tree.map(lambda leaf: np.asarray(leaf).reshape(8, *leaf.shape[2:]), batches), whole)
    with pytest.raises(ValueError, match="the spec of one micro-batch"):
        loader.to_global(rows, by_row.update(spec=jax.P(None, "data")))
    with pytest.raises(TypeError, match="stacked rows"):
        glmjax.collate_step(SHORT, *loader[0])


def test_a_batch_says_each_rows_source_and_keeps_its_fingerprint():
    loader = Loader(Mixture(TEXTS, weights=[3, 0, 1]), SHORT, 8)
    rows, _ = loader[1]
    batch = glmjax.collate(SHORT, rows)
    assert batch.source.tolist() == (batch.tokens[:, 0] - 11).tolist() and sorted(batch.source) == [0] * 6 + [2] * 2
    assert [loader.source.names[index] for index in batch.source] == [row[0].source for row in loader.origins(1)]
    plain = glmjax.collate(SHORT, rows.replace(source_index=None))
    assert plain.source is None and study.fingerprint(plain) == study.fingerprint(batch)


def test_an_evaluation_has_the_same_rows_numbers_and_key_in_every_run():
    config = mlm.preset("bert", seq_length=16)

    def read(batch_size, **options):
        valid = Loader(corpus(), config, batch_size, split="9,1", **options).replace(part="valid")
        rows, keys = zip(*valid, strict=True)
        return joined(rows)[joined(rows).lengths > 0], np.unique(keys, axis=0)

    rows, keys = read(4)
    assert len(keys) == 1 and rows.index.tolist() == list(range(len(rows))) and len(rows) > 12
    assert_same(read(6, seed=1, blank_seed=2, order="random", steps=2), (rows, keys))
    assert_same(read(5, seed=3, epochs=2, pass_number=1), (rows, keys))


def test_an_evaluation_keeps_the_arguments_that_were_given_to_it():
    valid = Loader(Numbered(8), PLAIN, 2, split="1,1", steps=1).replace(part="valid", epochs=2)
    assert len(valid) == len(valid.replace(part="test", split="0,1,1")) == 4
    assert numbers(valid[0][0]).tolist() == numbers(valid[2][0]).tolist()
