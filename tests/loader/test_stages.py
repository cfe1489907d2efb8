"""Weights, batch sizes and lengths change at given steps, and each source goes on where it stopped."""

import collections
import itertools
import pickle

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glmjax
from glmjax import Corpus, Loader, Mixture, causal, chatglm, mlm
from glmjax.host.loader.interleave import dealt, interleave
from glmjax.host.runs import stacked
from tests.loader.sources import GLM, PLAIN, Numbered, assert_same, corpus, joined, numbers

SOURCES = {"a": Numbered(23), "b": Numbered(17, 100), "c": Numbered(11, 200)}
WEIGHTS = {0: [3, 1, 0], 3: [1, 3, 0], 5: {"c": 2, "b": 0, "a": 1}, 6: [0, 1, 0], 9: None}
SIZES = {0: 4, 4: 12, 7: 8}
TEXT = Corpus.from_lists(np.split(np.arange(10, 610), np.cumsum([40, 3, 77, 1, 20, 130, 9, 9, 16, 55, 2, 100, 31, 5])))
LENGTHS = np.random.default_rng(0).integers(1, 7, 80)
PAIRS = glmjax.Pairs.from_lists([[10 + n] * size for n, size in enumerate(LENGTHS)], [[7]] * 80)


def by_source(loader, steps):
    found = collections.defaultdict(list)
    for step in range(steps):
        for row in loader.origins(step):
            found[row[0].source].append([origin._replace(source=None) for origin in row])
    return found


@settings(max_examples=30, deadline=None)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=7), st.integers(0, 200))
def test_dealt_counts_what_interleave_gives(quota, count):
    assert dealt(count, quota) == np.bincount(interleave(np.arange(count), quota)[0], minlength=len(quota)).tolist()


@pytest.mark.parametrize("order", ["shuffle", "sequential"])
@pytest.mark.parametrize(
    ("sources", "config", "pack"),
    [
        (SOURCES, PLAIN, None),
        (dict.fromkeys("abc", PAIRS), chatglm.preset("v1"), 24),
        (dict.fromkeys("abc", corpus()), GLM, None),
    ],
)
def test_each_source_gives_the_rows_that_it_would_give_alone(sources, config, pack, order):
    loader = Loader(Mixture(sources, stages=WEIGHTS), config, SIZES, order=order, pack=pack, steps=14)
    found = by_source(loader, 14)
    for name in sources:
        alone = loader.replace(source=Mixture(sources, {each: int(each == name) for each in sources}), batch_size=200)
        assert len(found[name]) > 10 and found[name] == by_source(alone, 1)[name][: len(found[name])]


def test_weights_and_sizes_change_at_their_steps():
    loader = Loader(Mixture(SOURCES, stages=WEIGHTS), PLAIN, SIZES)
    counts = [np.bincount(loader[step][0].source_index, minlength=3).tolist() for step in range(9)]
    assert counts == [[3, 1, 0]] * 3 + [[1, 3, 0], [3, 9, 0], [4, 0, 8], [0, 12, 0], [0, 8, 0], [0, 8, 0]]
    assert [loader.batch_size_at(step) for step in (0, 3, 4, 7, 10**9)] == [4, 4, 12, 8, 8]
    assert all((numbers(rows) // 100 == rows.source_index).all() for rows, _ in itertools.islice(loader, 12))


def test_each_shard_goes_on_where_it_stopped():
    config, sources = GLM.replace(loader_scatter=2), dict.fromkeys("abc", corpus())
    loader = Loader(Mixture(sources, stages=WEIGHTS), config, SIZES)
    alone = Loader(Mixture(sources, [0, 1, 0]), config, 200)[0][0].tokens.reshape(2, 100, -1)
    for shard in range(2):
        halves = [rows[np.split(np.arange(len(rows)), 2)[shard]] for rows, _ in itertools.islice(loader, 12)]
        own = np.concatenate([rows.tokens[rows.source_index == 1] for rows in halves])
        assert len(own) > 20 and (own == alone[shard, : len(own)]).all()


def test_random_rows_use_no_draw_twice():
    wide = [Numbered(2**40), Numbered(2**40, 2**40)]
    loader = Loader(Mixture(wide, stages={0: [1, 1], 3: [1, 0], 6: [1, 1]}), PLAIN, SIZES, order="random")
    read = [numbers(rows) for rows, _ in itertools.islice(loader, 10)]
    assert len(set(np.concatenate(read))) == 76 and np.concatenate(read[3:6]).max() < 2**40 < read[6].max()


@pytest.mark.parametrize("order", ["shuffle", "sequential", "random"])
def test_a_batch_size_only_regroups_the_rows_and_epochs_end_with_them(order):
    loader = Loader(Mixture(SOURCES), PLAIN, SIZES, order=order, epochs=2)
    read = np.concatenate([numbers(rows) for rows, _ in loader])
    assert len(loader) == 14 and (read[:102] == numbers(loader.replace(batch_size=102)[0][0])).all()
    assert len(loader.replace(batch_size={0: 51, 2: 1, 50: 4})) == 2


def test_ranks_accumulation_passes_and_pickles_only_divide_the_run():
    configs = {0: PLAIN.replace(seq_length=8), 5: PLAIN.replace(seq_length=20)}
    whole = Loader(Mixture([TEXT, corpus()], stages={0: [1, 1], 2: [1, 3]}), configs, SIZES, order="sequential")
    ranks = [pickle.loads(pickle.dumps(whole.replace(rank=rank, world_size=2, accumulation=2))) for rank in range(2)]
    for step in range(10):
        parts = [rank[2 * step + micro][0] for micro in range(2) for rank in ranks]
        assert_same(joined(parts), whole.replace()[step][0])
        assert ranks[1].by_step.config_at(step) == whole.config_at(step) == configs[5 * (step >= 5)]
        assert ranks[0].resume_index(ranks[1].state(index=2 * step + 1)) == 2 * step + 1
    second = whole.replace(steps=4, pass_number=1)
    assert_same(list(second), [whole[step] for step in range(4, 8)])
    assert second.config_at(1) == configs[5] and second.batch_size_at(0) == 12


def test_global_rows_have_their_stages_size():
    loader = Loader(TEXT, PLAIN.replace(seq_length=8), SIZES, accumulation=2)
    by_row = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:2], ("data",)), jax.P("data"))
    for rows, shape in ((loader[0][0], (2, 9)), (loader[9][0], (6, 9)), (loader.by_step[7][0], (2, 4, 9))):
        assert loader.to_global(rows, by_row).tokens.shape == shape
        assert_same(loader.to_global(rows, by_row), rows)


def test_one_stage_or_a_stage_that_changes_nothing_is_the_plain_loader():
    plain = Loader(Mixture(SOURCES, [3, 0, 1]), PLAIN, 4)
    staged = Loader(Mixture(SOURCES, stages={0: [3, 0, 1], 2: [6, 0, 2]}), {0: PLAIN}, {0: 4, 3: 4}, pack={0: None})
    assert_same([staged[step] for step in range(6)], [plain[step] for step in range(6)])
    assert repr(staged) == repr(plain) != repr(plain.replace(batch_size={0: 4, 10**6: 8}))
    for count in (1, 2):
        sources, rest = [TEXT] * count, [0] * (count - 1)
        alone = Loader(Mixture(sources, stages={0: [*rest, 1], 2: [*rest, None]}), PLAIN, {0: 4, 3: 8})
        assert alone.replace(source=Mixture(sources, [*rest, 1])).resume(alone.state(5)) == 5


def test_tasks_and_text_each_go_on_through_the_stages():
    text, tasks = (
        Mixture(SOURCES, stages=WEIGHTS),
        Mixture([Numbered(9, 300), Numbered(9, 400)], stages={0: [1, 0], 6: [0, 1]}),
    )
    loader = Loader(text, GLM.replace(multi_task_ratio=0.3, split="1"), SIZES, order="sequential", tasks=(tasks, PLAIN))
    steps = [numbers(loader[step][0]) for step in range(14)]
    assert [len(each) for each in steps] == list(map(loader.batch_size_at, range(14)))
    assert all((each >= 300).all() == (loader.config_at(step) == PLAIN) for step, each in enumerate(steps))
    assert max(np.concatenate(steps[:6])) < 400 and not (np.concatenate(steps[6:]) // 100 == 3).any()
    read = np.concatenate(steps)
    for hundred, size in enumerate([23, 17, 11, 9, 9]):
        own = read[read // 100 == hundred] % 100
        assert len(own) and (own == np.arange(len(own)) % size).all()


def test_a_far_step_of_many_stages_is_exact():
    stages = {n * 10**7: [1, 3] if n % 2 else [3, 1] for n in range(100)}
    loader = Loader(Mixture([Numbered(2**50), Numbered(2**50, 2**50)], stages=stages), PLAIN, 4, order="sequential")
    assert sorted(numbers(loader[10**9][0])) == [2 * 10**9, *range(2**50 + 2 * 10**9, 2**50 + 2 * 10**9 + 3)]


def text_of(loader, steps):
    """Return the ids of `TEXT` that each step's rows hold, found through their origins."""
    stretches = ([origin for row in loader.origins(step) for origin in row] for step in steps)
    return [id_ for step in stretches for each in step for id_ in TEXT[each.document][each.start : each.stop].tolist()]


@pytest.mark.parametrize(
    "config", [PLAIN, GLM.replace(split="1", sentence_ends=tuple(range(10, 600, 3))), mlm.preset("bert")]
)
def test_text_in_order_goes_on_at_the_next_token_when_the_length_changes(config):
    configs = {step: config.replace(seq_length=length) for step, length in {0: 37, 2: 48, 3: 35, 5: 64}.items()}
    loader = Loader(TEXT, configs, 2, order="sequential", epochs=2)
    read = text_of(loader, range(len(loader)))
    if config is PLAIN:  # a row's last id opens the next
        read = [id_ for id_, _ in itertools.groupby(read)]
    assert read == list(range(10, 610)) * 2
    assert [loader[step][0].tokens.shape[1] - (config is PLAIN) for step in range(6)] == [37, 37, 48, 35, 35, 64]


def test_shuffled_text_goes_on_at_the_same_fraction_of_its_epoch():
    short, long = PLAIN.replace(seq_length=10), PLAIN.replace(seq_length=20)
    with pytest.warns(UserWarning, match="at step 20 repeat about 32% of their text"):
        loader = Loader(TEXT, {0: short, 20: long}, 1)
    plain = Loader(TEXT, long, 1)
    assert_same([loader[step][0] for step in range(20, 50)], [plain[step][0] for step in range(10, 40)])
    assert_same(Loader(TEXT, {0: short, 62: long}, 1, epochs=2)[62][0], plain[31][0])  # an epoch's border
    Loader(TEXT, {0: short, 82: long}, 1)  # all text is a repeat by then, so there is no warning


@settings(max_examples=40, deadline=None)
@given(
    st.dictionaries(st.integers(1, 25), st.sampled_from([1, 2, 3]), min_size=1, max_size=3),
    st.integers(0, 99),
    st.integers(1, 3),
)
def test_shuffled_text_goes_on_exactly_in_rows_that_divide_the_old_ones(divisors, seed, size):
    configs = {0: (config := PLAIN.replace(seq_length=216))}
    for step in sorted(divisors):
        config = config.replace(seq_length=config.seq_length // divisors[step], eod_mask_loss=not config.eod_mask_loss)
        configs[step] = config
    loader = Loader(Corpus.from_lists([range(1, 2000 + seed)]), configs, size, seed=seed, epochs=2)
    rows = [row[1:length] for rows, _ in loader for row, length in zip(rows.tokens, rows.lengths, strict=True)]
    assert (np.sort(np.concatenate(rows).reshape(2, -1)) == [0, *range(2, 2000 + seed)]).all()
    assert min(map(len, rows[:-size])) > 0


def test_a_length_that_pack_overrules_is_not_dropped_in_silence():
    with pytest.raises(ValueError, match="give the stages in pack="):
        Loader(TEXT, {0: PLAIN.replace(seq_length=16), 5: PLAIN}, 2, pack=16)
    with pytest.warns(UserWarning, match="seq_length has no effect.* or give pack=64"):
        saved = Loader(TEXT, PLAIN.replace(seq_length=64), 2, pack=16).state(3)
    configs = {0: PLAIN.replace(seq_length=15), 5: PLAIN.replace(seq_length=64)}
    assert (
        Loader(TEXT, PLAIN, 2, pack=16).resume(saved)
        == 3
        == Loader(TEXT, configs, 2, pack={0: 16, 5: 64}).resume(saved)
    )


def test_sampled_rows_draw_anew_when_the_length_changes():
    loader = Loader(corpus(), {0: GLM, 3: GLM.replace(seq_length=128)}, 4)
    assert_same(loader[3], Loader(corpus(), GLM.replace(seq_length=128), 4)[3])


@pytest.mark.parametrize("order", ["shuffle", "sequential"])
def test_packing_holds_each_example_once_an_epoch_through_changes_of_length(order):
    loader = Loader(PAIRS, chatglm.preset("v1"), 2, pack={0: 12, 5: 40, 7: 16, 28: 64}, order=order, epochs=3)
    read = np.concatenate([rows.examples.index.ravel() for rows, _ in loader])
    named = [origin.document for step in range(len(loader)) for row in loader.origins(step) for origin in row]
    assert len(loader) > 29 and (read >= 0).sum() == 240
    assert (np.sort(np.reshape(named, (3, 80))) == np.arange(80)).all()
    assert [loader[step][0].widths for step in (4, 5, 7, 28)] == [(12,), (40,), (16,), (64,)]


def test_packed_documents_lose_and_repeat_no_target_through_changes_of_length():
    loader = Loader(TEXT, PLAIN, 2, pack={0: 16, 6: 50, 8: 11, 30: 64}, epochs=2)
    targets = []
    for rows, _ in loader:
        for tokens, lengths in zip(rows.examples.tokens, rows.examples.lengths, strict=True):
            targets += [id_ for each in np.split(tokens, lengths.cumsum())[:-1] for id_ in each[1:].tolist()]
    wanted = sorted(id_ for document in TEXT for id_ in [*document[1:].tolist(), 0])
    assert sorted(targets[:600]) == sorted(targets[600:]) == wanted


def test_seeds_that_leave_other_examples_to_pack_stack():
    loaders = [Loader(PAIRS, chatglm.preset("v1"), 1, pack={0: 12, 25: 46}, seed=seed) for seed in range(4)]
    each = [loader[25][0].examples.index[0].tolist() for loader in loaders]
    assert set(map(len, each)) == {8, 16}
    assert stacked(loaders, 25)[0].examples.index[:, 0].tolist() == [own + [-1] * (16 - len(own)) for own in each]


def test_a_source_is_only_held_to_the_stages_that_read_it():
    long = glmjax.Pairs.from_lists([[11] * 30], [[7]])
    mixture = Mixture([PAIRS, long], stages={0: [1, 0], 2: [1, 1]})
    assert Loader(mixture, chatglm.preset("v1"), 2, pack={0: 12, 2: 40})[2][0].source_index.tolist() == [0, 1]
    with pytest.raises(ValueError, match="more than length=12"):
        Loader(mixture, chatglm.preset("v1"), 2, pack={0: 12, 3: 40})


def test_an_evaluation_is_one_set_with_the_first_stages_shape():
    short = PLAIN.replace(seq_length=8)
    mixture = Mixture([TEXT, corpus()], stages={0: [1, 0], 1: [1, 3]})
    staged = Loader(mixture, {0: short, 2: PLAIN}, SIZES, split="0.8").replace(part="valid")
    assert_same(list(staged), list(Loader(Mixture([TEXT, corpus()]), short, 4, split="0.8", part="valid")))
    assert len(staged) > 7 and staged.config_at(7) == short


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stages": {5: [1, 1, 1]}}, "add a stage at step 0"),
        ({"stages": {0: [1, 1, 1], "5": [1, 0, 0]}}, "a stage's first step, must be an integer"),
        ({"stages": {0: [1, 1, 1], 5: [0, 0, 0]}}, "not all 0"),
        ({"stages": {0: {"a": 1}}}, "but the sources are"),
        ({"stages": {0: [1, None, 0]}}, "by numbers or by size"),
        ({"stages": [[1, 1, 1]]}, "stages must be a dict"),
        ({"stages": dict.fromkeys(range(1025))}, "between 0 and 1024"),
        ({"stages": WEIGHTS, "weights": [1, 1, 1]}, "weights or stages"),
        ({"stages": {0: [1, 1, 1]}, "temperature": 0.5}, "there is none"),
        ({"weights": WEIGHTS}, "give stages="),
    ],
)
def test_bad_weights_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Mixture(SOURCES, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": {0: 4, 9: 6}, "world_size": 4}, "batch_size=6 is the global batch"),
        ({"batch_size": {0: 4, 9: 3}, "config": GLM.replace(loader_scatter=2)}, "multiple of loader_scatter"),
        ({"batch_size": {0: 4, 2**61: 8}}, r"after the 2\*\*62 rows"),
        ({"batch_size": SIZES, "order": "lanes"}, "'lanes' has no stages"),
        ({"batch_size": SIZES, "epochs": 1, "pass_number": 1}, "only one pass"),
        ({"config": {0: PLAIN, 5: GLM}}, "of one recipe"),
        ({"config": {0: GLM, 5: GLM.replace(split="1")}}, "split must be the same"),
        ({"config": {0: PLAIN, 5: causal}}, "must be a recipe's config"),
        ({"pack": {0: None, 5: 64}}, "in all of its stages or in none"),
        ({"pack": {0: 32, 5: 64}, "epochs": 1, "source": Mixture([TEXT, TEXT])}, "give steps="),
    ],
)
def test_bad_stages_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Loader(**{"source": TEXT, "config": PLAIN.replace(seq_length=8), "batch_size": 4} | options)
