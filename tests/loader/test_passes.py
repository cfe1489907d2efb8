"""Later passes over a run that ends, and the name that a run has in its repr."""

import pickle

import pytest

import glmjax
from glmjax import causal
from tests.loader.sources import GLM, PLAIN, Numbered, assert_same, corpus, joined, numbers

CAUSAL = causal.Config(eod_id=9, seq_length=32)
RUNS = {
    "shuffle": lambda **end: glmjax.Loader(Numbered(9), PLAIN, 1, **end),
    "random": lambda **end: glmjax.Loader(Numbered(9), PLAIN, 1, order="random", **end),
    "mixture": lambda **end: glmjax.Loader(glmjax.Mixture([Numbered(5), Numbered(3, 50)]), PLAIN, 1, **end),
    "packed": lambda **end: glmjax.Loader(corpus(count=12), CAUSAL, 1, pack=64, **end),
    "sampled": lambda **end: glmjax.Loader(corpus(count=12), GLM, 1, part="all", order="sampled", **end),
}


@pytest.mark.parametrize("end", [{"epochs": 1}, {"epochs": 2}, {"steps": 5}])
@pytest.mark.parametrize("run", RUNS)
def test_a_pass_has_the_rows_and_keys_that_a_longer_run_has_later(run, end):
    third, endless = RUNS[run](pass_number=2, **end), RUNS[run]()
    assert_same(list(third), [endless[2 * len(third) + step] for step in range(len(third))])
    assert_same(pickle.loads(pickle.dumps(third))[0], third[0])


def test_each_pass_ends_in_filler_and_has_every_example_once():
    loader = glmjax.Loader(Numbered(10), PLAIN, 4, epochs=1, accumulation=2)
    first, second = (numbers(joined([rows for rows, _ in loader.replace(pass_number=n)])).tolist() for n in (0, 1))
    longer = numbers(joined([rows for rows, _ in loader.replace(epochs=2)])).tolist()
    assert first == [*longer[:10], -1, -1] and second == [*longer[10:], -1, -1] and loader.epoch_rows == 10


def test_a_pass_needs_an_end_and_its_own_state():
    with pytest.raises(ValueError, match="needs a run that ends"):
        RUNS["shuffle"](pass_number=1)
    with pytest.raises(ValueError, match="pass_number"):
        RUNS["shuffle"](steps=2**61, pass_number=2)
    with pytest.raises(ValueError, match=r"pass\.number was 1 and is None"):
        RUNS["shuffle"](epochs=1).resume(RUNS["shuffle"](epochs=1, pass_number=1).state(3))


def test_the_repr_changes_with_all_that_decides_a_step_and_nothing_else():
    loader = glmjax.Loader(corpus(), CAUSAL, 8, epochs=1)
    changes = [
        {},
        {"source": corpus(seed=1)},
        {"source": glmjax.Mixture([corpus(), corpus(seed=1)])},
        {"config": CAUSAL.replace(eod_mask_loss=True)},
        *({name: 4} for name in ("batch_size", "seed", "blank_seed", "accumulation", "pass_number")),
        {"pack": 32},
        {"order": "random"},
        {"split": "1,1,0"},
        {"split": "1,1,0", "part": "valid"},
    ]
    assert len({repr(loader.replace(**change)) for change in changes}) == len(changes)
    assert repr(loader.replace(source=corpus(), rank=1, world_size=2, epochs=2)) == repr(loader)
    assert repr(loader) == "<loader: batch_size=8, seed=0, run 59677df58b5fdc58>"  # Grain's stored states hold it
