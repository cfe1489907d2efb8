"""A state resumes under any plan that agrees with it so far, and a refusal spells out such a plan."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmjax import Loader, Mixture, mlm
from tests.loader.sources import GLM, PLAIN, Numbered, assert_same, corpus

pytestmark = pytest.mark.filterwarnings("ignore:the rows of the new length")

A, B, C = (corpus(seed=seed) for seed in range(3))
TWO, THREE = {"web": A, "books.txt": B}, {"web": A, "books.txt": B, "code": C}
SHORT, LONG = PLAIN.replace(seq_length=8), PLAIN.replace(seq_length=32)


def saved(loader, step, released=False):
    """Return a state as it comes back from a file. Released states had no "mixtures"."""
    state = json.loads(json.dumps(loader.state(step), sort_keys=True))
    return {key: value for key, value in state.items() if not (released and key == "mixtures")}


def assert_agree(earlier, later, step):
    for each in range(step):
        assert_same(*(loader[each][0].replace(source_index=None) for loader in (earlier, later)))


def follow_advice(loader, state):
    with pytest.raises(ValueError, match="make the change from step") as refusal:
        loader.resume(state)
    written = re.findall(r"(\w+)=(\{.*?\})", str(refusal.value).partition("Restore that")[2])
    options = {name: eval(text, {"config": loader.config_at(state["step"])}) for name, text in written}
    if stages := options.pop("stages", None):
        sources = dict(zip(loader.source.names, loader.source.sources, strict=True))
        options["source"] = Mixture(sources, stages=stages, temperature=loader.source.temperature)
    if "steps= in place of any epochs=" in str(refusal.value):
        options |= {"epochs": None, "steps": 99}
    return loader.replace(**options), str(refusal.value)


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("order", ["shuffle", "random"])
@pytest.mark.parametrize(
    ("source", "first"),
    [
        (A, [1, 0, 0]),
        (Mixture(TWO, [3, 1]), [3, 1, 0]),
        (Mixture(TWO, [0, 1]), [0, 1, 0]),
        (Mixture(TWO), [None, None, 0]),
    ],
)
def test_a_source_and_stages_join_a_run(source, first, order, released):
    earlier = Loader(source, SHORT, 4, order=order)
    later = Loader(Mixture(THREE, stages={0: first, 5: [1, 1, 2]}), {0: SHORT, 7: LONG}, {0: 4, 5: 8}, order=order)
    assert later.resume(saved(earlier, 5, released)) == 5 == earlier.resume(saved(later, 5))
    assert_agree(earlier, later, 5)
    for loader, state, word in ((later, saved(earlier, 6, released), "new"), (earlier, saved(later, 6), "gone")):
        with pytest.raises(ValueError, match=f"the stage at step 5 is {word}"):
            loader.resume(state)


def test_a_step_that_has_begun_counts():
    earlier = Loader(A, SHORT, 4, accumulation=2)
    later = earlier.replace(batch_size={0: 4, 5: 8})
    assert later.resume_index(earlier.state(index=10)) == 10
    with pytest.raises(ValueError, match=r"batch_size=\{0: 4, 6: 8\}"):
        later.resume_index(earlier.state(index=11))


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize(
    ("then", "now", "advice"),
    [
        ({"source": Mixture(TWO, [3, 1])}, {"source": Mixture(TWO, [1, 3])}, "stages={0: [3, 1], 5: [1, 3]}"),
        ({"source": Mixture(TWO)}, {"source": Mixture(THREE, [1, 1, 0.5])}, "{0: [None, None, 0], 5: [1, 1, 0.5]}"),
        (
            {"source": Mixture(TWO, temperature=0.3)},
            {"source": Mixture(THREE, temperature=0.3)},
            "5: [None, None, None]",
        ),
        ({}, {"source": Mixture(TWO, stages={0: [1, 1], 9: [0, 1]})}, "stages={0: [1, 0], 5: [1, 1], 9: [0, 1]}"),
        (
            {},
            {"batch_size": 8, "config": LONG},
            "config={0: config.replace(seq_length=8), 5: config} and batch_size={0: 4, 5: 8}",
        ),
        ({"epochs": 2}, {"source": Mixture(TWO), "epochs": 2}, "weights and steps= in place of any epochs="),
        ({"source": Mixture(TWO)}, {"source": Mixture(TWO), "config": LONG, "epochs": 1}, "in place of any epochs="),
        ({"pack": 16}, {"pack": 64}, "with pack={0: 16, 5: 64}"),
    ],
)
def test_a_refusal_says_what_to_write(then, now, advice, released):
    earlier, changed = (Loader(A, SHORT, 4).replace(**options) for options in (then, now))
    later, message = follow_advice(changed, saved(earlier, 5, released))
    assert advice in message and later.resume(saved(earlier, 5, released)) == 5
    assert_agree(earlier, later, 5)


WEIGHTS = st.lists(st.sampled_from([0, 1, 3, 0.1, 1e-4, 2**0.5]), min_size=9, max_size=9).filter(
    lambda each: any(each[:7])
)
PLANS = st.tuples(WEIGHTS, st.dictionaries(st.integers(1, 8), WEIGHTS, max_size=2)).map(
    lambda plan: {0: plan[0]} | plan[1]
)


@settings(max_examples=15, deadline=None)
@given(PLANS, PLANS)
def test_the_advice_always_resumes(then, now):
    sources = [Numbered(50, 100 * number) for number in range(9)]
    earlier = Loader(Mixture(sources[:7], stages={step: each[:7] for step, each in then.items()}), PLAIN, {0: 4, 2: 6})
    later, _ = follow_advice(Loader(Mixture(sources, stages=now), PLAIN, 8), saved(earlier, 5))
    assert later.resume(saved(earlier, 5)) == 5 and later.batch_size_at(5) == 8
    assert_agree(earlier, later, 5)


def test_a_released_state_that_hashed_its_weights_asks_for_them():
    sources = {f"source number {number}": A for number in range(4)}
    state = saved(Loader(Mixture(sources, [1, 2, 3, 4]), SHORT, 4), 5, released=True)
    with pytest.raises(ValueError, match=r"stages=\{0: \[the weights it had, 0\], 5: \[1, 1, 1, 1, 1\]\}"):
        Loader(Mixture(sources | {"new": B}, [1] * 5), SHORT, 4).resume(state)
    assert Loader(Mixture(sources | {"new": B}, stages={0: [1, 2, 3, 4, 0], 5: None}), SHORT, 4).resume(state) == 5


@pytest.mark.parametrize("released", [False, True])
def test_a_source_that_displaces_others_is_refused_with_the_remedy(released):
    stages = {0: [3, 0, 1], 5: [1, 1, 1]}
    with pytest.raises(ValueError, match=r"books.txt was number 1 and is number 2.*put new ones last"):
        Loader(Mixture({"web": A, "code": C, "books.txt": B}, stages=stages), SHORT, 4).resume(
            saved(Loader(Mixture(TWO, [3, 1]), SHORT, 4), 5, released)
        )
    for then, now in ((Mixture([A, B], [3, 1]), Mixture([A, C, B], stages=stages)), (A, Mixture([C, A], [0, 1]))):
        with pytest.raises(ValueError, match="joins a Mixture goes last"):
            Loader(now, SHORT, 4).resume(saved(Loader(then, SHORT, 4), 5, released))


@pytest.mark.parametrize("options", [{"seed": 1, "batch_size": 8}, {"config": GLM.replace(split="1")}, {"source": B}])
def test_no_stage_is_advised_where_none_would_help(options):
    with pytest.raises(ValueError, match=r"Restore that, or start a new run$"):
        Loader(A, GLM, 4).replace(**options).resume(Loader(A, GLM, 4).state(5))


def test_the_tasks_weights_change_too():
    def run(**weights):
        return Loader(
            A, GLM.replace(multi_task_ratio=0.5), 4, tasks=(Mixture([Numbered(9), Numbered(8)], **weights), PLAIN)
        )

    state = saved(run(weights=[3, 1]), 5)
    assert run(stages={0: [3, 1], 5: [1, 3]}).resume(state) == 5
    with pytest.raises(ValueError, match=r"the tasks' stages=\{0: \[3, 1\], 5: \[1, 3\]\}"):
        run(weights=[1, 3]).resume(state)


def as_released(state, **settings):
    """Return a state with the settings that the last release stated otherwise."""
    return state | {"run": {name: value for name, value in state["run"].items() if name != "blanks"} | settings}


def test_an_evaluation_packs_by_blank_seed_which_restores_a_released_one():
    valid = Loader(A, SHORT.replace(seq_length=64), 4, pack=64, split="1,1", part="valid")
    reseeded, restored = valid.replace(seed=5), valid.replace(seed=5, blank_seed=5)
    assert_same(list(reseeded), list(valid))
    assert reseeded.resume(valid.state(2)) == 2
    state = as_released(valid.state(2), seed=5, blank_seed=7)
    with pytest.raises(ValueError, match="give blank_seed=5"):
        reseeded.resume(state)
    assert restored.resume(state) == 2 and restored.origins(0) != valid.origins(0)
    trained = Loader(A, PLAIN, 4, pack=64, seed=5, order="sequential")  # as an evaluation was
    assert restored.replace(valid_data=A).origins(0) == trained.origins(0)


def test_a_released_evaluation_resumes_if_only_its_blanks_change():
    valid = Loader(A, mlm.preset("bert", seq_length=64), 4, seed=5, split="1,1", part="valid")
    with pytest.warns(UserWarning, match="an evaluation's blanks are now the same in every run"):
        assert valid.resume(as_released(valid.state(2), seed=5)) == 2
    shuffled, cut_anew = valid.replace(order="shuffle"), valid.replace(config=GLM)
    with pytest.raises(ValueError, match="differ: seed was 6 and is 5"):
        shuffled.resume(as_released(shuffled.state(2), seed=6))
    with pytest.raises(ValueError, match="start it again at step 0"):
        cut_anew.resume(as_released(cut_anew.state(2), seed=5))


def test_a_released_run_of_sampled_text_and_tasks_in_order_is_restored():
    tasks = Numbered(99), PLAIN
    usual = Loader(A, GLM.replace(multi_task_ratio=0.5), 4, tasks=tasks, steps=9)
    in_order = usual.replace(order="sequential")
    state = as_released(in_order.state(5), order="sequential")
    for loader in (in_order, usual.replace(order="sampled")):
        with pytest.raises(ValueError, match=r"tasks=\(source, config, 'sequential'\)"):
            loader.resume(state)
    restored = usual.replace(order="sampled", tasks=(*tasks, "sequential"))
    assert restored.resume(state) == 5
    assert_same(list(restored), [(in_order if usual.config_at(n) == PLAIN else usual)[n] for n in range(9)])


JSON = st.recursive(
    st.none() | st.integers(-1, 3) | st.text("0a", max_size=1), lambda inner: st.lists(inner, max_size=2), max_leaves=4
)


@settings(max_examples=40, deadline=None)
@given(JSON, JSON, JSON)
def test_a_damaged_mixture_is_refused_with_a_message(sources, quotas, stated):
    loader = Loader(Mixture([Numbered(9), Numbered(8)], [3, 1]), PLAIN, 4)
    state = saved(loader, 5)
    state["run"]["mixture"] = stated
    for mixtures in ({"": {"sources": sources, "quotas": {"0": quotas}}}, {"": sources}, sources):
        with pytest.raises(ValueError, match=r"damaged|cannot resume"):
            loader.resume(state | {"mixtures": mixtures})
