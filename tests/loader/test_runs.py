"""A batch is a function of the data, the config, the seed and the step, and of nothing else."""

import hashlib
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import glmjax
from glmjax import Loader, Mixture, causal, chatglm, xl
from tests.loader.sources import GLM, PLAIN, Numbered, assert_same, corpus, documents, joined, numbers

CHAT = chatglm.preset("v1", max_source_length=16, max_target_length=16)
CAUSAL = causal.Config(eod_id=9, seq_length=16)


def pairs(count=90, seed=0, longest=14):
    return glmjax.Pairs.from_lists(*([[10, *ids] for ids in documents(count, longest, seed + k)] for k in (0, 1)))


RUNS = {
    "glm": lambda: Loader(corpus(), GLM, 24),
    "scatter": lambda: Loader(corpus(), GLM.replace(loader_scatter=8), 24),
    "causal": lambda: Loader(corpus(), CAUSAL, 24),
    "xl": lambda: Loader(corpus(), xl.Config(eos_id=1, seq_length=8), 24),
    "examples": lambda: Loader(pairs(), CHAT, 24),
    "packed": lambda: Loader(pairs(), CHAT, 24, pack=48),
    "packed documents": lambda: Loader(corpus(), CAUSAL, 24, pack=48),
    "mixture": lambda: Loader(Mixture([corpus(), corpus(seed=1)], [3, 1]), GLM, 24),
    "random": lambda: Loader(Mixture([pairs(), pairs(seed=2, longest=5)], temperature=0.8), CHAT, 24, order="random"),
    "tasks": lambda: Loader(corpus(), GLM.replace(multi_task_ratio=0.5), 24, tasks=(pairs(), CHAT)),
}


@pytest.mark.parametrize("name", RUNS)
def test_ranks_and_micro_batches_only_divide_the_batch(name):
    loader = RUNS[name]()
    for world_size, accumulation, step in ((4, 1, 0), (3, 2, 2**33 + 1)):
        ranks = [loader.replace(rank=r, world_size=world_size, accumulation=accumulation) for r in range(world_size)]
        parts = [rank[step * accumulation + micro] for micro in range(accumulation) for rank in ranks]
        rows, key = loader[step]
        assert_same(joined([part for part, _ in parts]), rows)
        assert rows.index.tolist() == list(range(24))
        assert all((other == key).all() and other.dtype == np.uint32 for _, other in parts)


@pytest.mark.parametrize("name", RUNS)
def test_a_step_does_not_depend_on_earlier_reads(name):
    loader, fresh = RUNS[name](), pickle.loads(pickle.dumps(RUNS[name]()))
    with ThreadPoolExecutor(3) as pool:
        threaded = list(pool.map(loader.__getitem__, range(12)))
    in_order = [loader[step] for step in range(12)]
    for step in (11, 4, 5):
        assert_same((in_order[step], threaded[step]), (fresh[step],) * 2)
        for leaf in jax.tree.leaves(in_order[step]):
            leaf[...] = 1
        assert_same(loader[step], fresh[step])
        assert loader.origins(step) == fresh.origins(step)


PINNED = {
    "glm": "961602ebdc8b",
    "scatter": "b69c506336c3",
    "causal": "5dcca31c8cab",
    "xl": "5dc83ef86cbc",
    "examples": "cff726e70eb8",
    "packed": "079333ef574c",
    "packed documents": "7ef6fa55b764",
    "mixture": "7378c769ca50",
    "random": "15bbfdc25c14",
    "tasks": "4d704be4eff6",
}


@pytest.mark.parametrize("name", RUNS)
def test_seeds_are_frozen(name):
    loader = RUNS[name]().replace(seed=2**63 + 5)
    read = [(loader.origins(step), loader[step][1].tolist()) for step in (0, 2**40 + 1)]
    plain = [([[origin[1:] for origin in row] for row in rows], key) for rows, key in read]
    assert hashlib.sha256(json.dumps(plain).encode()).hexdigest()[:12] == PINNED[name]


def test_order_and_blanks_are_seeded_apart():
    loader = RUNS["glm"]().replace(seed=1, blank_seed=2)
    (rows, key), (same_rows, other_key) = loader[5], loader.replace(blank_seed=3)[5]
    other_rows, same_key = loader.replace(seed=4)[5]
    assert_same((rows, key), (same_rows, same_key))
    assert (key != other_key).any() and (rows.tokens != other_rows.tokens).any()
    assert len({tuple(loader[step][1]) for step in (0, 1, 2**32, 2**32 + 1)}) == 4


def test_stop_on_four_ranks_and_resume_on_three():
    whole = Loader(corpus(), GLM.replace(sentence_ends=range(5, 900)), 24)
    saved = json.dumps(whole.replace(rank=1, world_size=4).state(3))
    assert len(saved) < 2000
    ranks = [whole.replace(rank=rank, world_size=3, accumulation=2) for rank in range(3)]
    assert [rank.resume_index(json.loads(saved)) for rank in ranks] == [6] * 3
    assert_same(joined([rank[step][0] for step in (6, 7) for rank in ranks]), whole[3][0])
    assert whole.replace(accumulation=4).resume_index(ranks[0].state(index=7)) == 14
    with pytest.raises(ValueError, match="12 rows into a step"):
        whole.resume(ranks[0].state(index=7))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": corpus(seed=1)}, "data.digest was"),
        ({"config": GLM.replace(bert_ratio=0.2)}, "config.bert_ratio was 0.15 and is 0.2"),
        ({"config": GLM.replace(sentence_ends=range(900))}, "config.sentence_ends was"),
        ({"seed": 1}, "seed was 0 and is 1"),
        ({"blank_seed": 1}, "blank_seed was None and is 1"),
        ({"batch_size": 12}, "batch_size was 24 and is 12"),
        ({"split": "9,1"}, "split was"),
    ],
)
def test_resuming_another_run_says_what_changed(change, message):
    loader = RUNS["glm"]()
    with pytest.raises(ValueError, match=message):
        loader.replace(**change).resume(loader.state(3))


def test_states_of_other_releases():
    loader = RUNS["glm"]()
    saved = loader.state(3)
    del saved["run"]["config.bert_ratio"]  # as if the option came later
    assert loader.replace(steps=9).resume(saved) == 3
    with pytest.raises(ValueError, match="version 2"):
        loader.resume(saved | {"version": 2})
    with pytest.raises(TypeError, match=r"loader\.state"):
        loader.resume(3)


def test_evaluation_counts_each_example_once():
    config, seen = CHAT.replace(phase="eval"), []
    for rank in range(2):
        loader = Loader(pairs(10), config, 4, rank=rank, world_size=2)
        assert len(loader) == 3 and not loader.endless
        for step, (rows, _) in enumerate(loader):
            batch, origins = glmjax.collate(config, rows), loader.origins(step)
            assert batch.has(glmjax.Status.FILLER).tolist() == [not row for row in origins] and len(batch) == 2
            seen += [origin.document for row in origins for origin in row]
    assert seen == [0, 1, 4, 5, 8, 9, 2, 3, 6, 7]
    with pytest.raises(IndexError):
        loader[3]


def test_separate_validation_data():
    loader = Loader(Numbered(100), PLAIN, 100, split="8,1,1", valid_data=Numbered(7, base=1000), epochs=1)
    train, valid, test = (set(numbers(loader.replace(part=part)[0][0])) - {-1} for part in ("train", "valid", "test"))
    assert valid == set(range(1000, 1007)) and train | test == set(range(100)) and len(train) + len(test) == 100


@pytest.mark.parametrize("split", [None, "8,2"])
def test_packed_epochs_hold_every_example_once(split):
    loader = Loader(pairs(300), CHAT, 1, pack=48, split=split, epochs=2)
    rows = [frozenset(origin.document for origin in loader.origins(step)[0]) for step in range(len(loader))]
    epochs = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    unpacked = loader.replace(pack=None, batch_size=300)
    expected = sorted({origin.document for row in unpacked.origins(0) for origin in row})
    assert [sorted(number for row in epoch for number in row) for epoch in epochs] == [expected] * 2
    assert set(epochs[0]) != set(epochs[1])


def test_a_packed_mixture_adds_no_example():
    loader = Loader(Mixture([pairs(longest=2), pairs(longest=30)]), CHAT, 8, pack=128)
    batch = glmjax.collate(CHAT, *loader[0])
    assert batch.segments.max(1).tolist() == list(map(len, loader.origins(0)))


@pytest.mark.parametrize(("order", "error"), [("shuffle", 2), ("random", 200)])
def test_mixture_shares(order, error):
    sources = {name: Numbered(50, 1000 * number) for number, name in enumerate("abcd")}
    loader = Loader(Mixture(sources, {"b": 3, "a": 6, "c": 0, "d": 1}), PLAIN, 10_000, order=order)
    items = numbers(loader[2**33][0])
    assert np.abs(np.bincount(items // 1000) - [6000, 3000, 0, 1000]).max() <= error
    assert [row[0].source for row in loader.origins(2**33)] == ["abcd"[item // 1000] for item in items]


def test_evaluating_a_mixture_ignores_its_weights():
    mixture = Mixture([Numbered(5), Numbered(12, 100)], [9, 1])
    items = np.concatenate([numbers(rows) for rows, _ in Loader(mixture, CHAT.replace(phase="eval"), 4)])
    assert sorted(items) == [-1] * 3 + [*range(5), *range(100, 112)]


def test_corpora_with_and_without_a_loss_mask_mix():
    masked = glmjax.Corpus.from_lists([[20] * 99], [[0] * 99])
    rows, _ = Loader(Mixture([glmjax.Corpus.from_lists([[30] * 99]), masked]), CAUSAL, 8)[0]
    assert rows.loss_mask[rows.tokens == 30].all() and not rows.loss_mask[rows.tokens == 20].any()
    assert {20, 30} <= set(rows.tokens.ravel())


def test_multi_task_steps():
    loader = Loader(corpus(), GLM.replace(multi_task_ratio=0.25), 4, tasks=(Numbered(40), PLAIN))
    steps = [step for step in range(40) if loader.config_at(step) == PLAIN]
    assert sorted(np.concatenate([numbers(loader[step][0]) for step in steps])) == list(range(40))
    assert loader.replace(part="valid").config_at(0) == loader.config


SLURM_SCRIPT = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "4"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, (0, 1)),
        ({"RANK": "2", "WORLD_SIZE": "4"}, (2, 4)),
        ({"RANK_ID": "1", "RANK_SIZE": "2"}, (1, 2)),
        ({"RANK_ID": "0"}, (0, 1)),
        ({"RANK_SIZE": "8"}, "RANK_ID=''"),
        ({"RANK": "4", "WORLD_SIZE": "4"}, "RANK='4'"),
        ({"RANK": "0", "WORLD_SIZE": "4", "RANK_ID": "1", "RANK_SIZE": "4"}, "but also"),
        ({"SLURM_PROCID": "2", "SLURM_NTASKS": "4"}, (2, 4)),
        (SLURM_SCRIPT, (0, 1)),
        (SLURM_SCRIPT | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}, (0, 2)),
        (SLURM_SCRIPT | {"SLURM_PROCID": "1", "RANK": "5", "WORLD_SIZE": "8"}, (5, 8)),
        (SLURM_SCRIPT | {"OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_SIZE": "4", "PMIX_RANK": "3"}, (3, 4)),
        ({"PMI_RANK": "1", "PMI_SIZE": "2"}, (1, 2)),
        ({"SLURM_PROCID": "3", "SLURM_NTASKS": "4", "WORLD_SIZE": "4"}, (3, 4)),
        ({"SLURM_PROCID": "1", "SLURM_NTASKS": "2", "WORLD_SIZE": "8"}, "WORLD_SIZE='8'"),
        (SLURM_SCRIPT | {"PMIX_RANK": "1"}, "no count of ranks"),
        ({"SLURM_PROCID": "3"}, "SLURM_PROCID='3'"),
        ({"PALS_RANKID": "0"}, "no count of ranks"),
    ],
)
def test_ranks_from_the_environment(monkeypatch, variables, expected):
    monkeypatch.setattr("os.environ", {"RANK": " "} | variables)
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            Loader(Numbered(9), PLAIN, 8, rank="env")
    else:
        loader = Loader(Numbered(9), PLAIN, 8, rank="env")
        assert (loader.rank, loader.world_size) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"world_size": 5}, "multiple of world_size=5; the next one is 25"),
        ({"world_size": 2, "config": GLM.replace(group_size=8)}, "world_size=2 × group_size=8"),
        ({"rank": 1}, "rank"),
        ({"seed": 2**64}, "seed"),
        ({"order": "shufle"}, "Did you mean 'shuffle'"),
        ({"source": "data/zh"}, "open it first"),
        ({"source": glmjax.Corpus.from_lists([[], []])}, "too little data"),
        ({"source": glmjax.Corpus.from_lists([[7]] * 3), "part": "valid"}, "none of the 3 documents"),
        ({"config": CHAT}, "chatglm.load"),
        ({"config": CAUSAL, "part": "valid"}, "needs a split"),
        ({"config": GLM.replace(loader_scatter=5)}, "loader_scatter=5"),
        ({"config": GLM.replace(multi_task_ratio=0.1)}, "needs tasks="),
        ({"config": xl.Config(eos_id=1)}, "24 lanes"),
        ({"tasks": (Numbered(3), PLAIN)}, "multi_task_ratio"),
        ({"pack": 64}, "isolate_documents=True"),
        ({"source": Mixture([corpus()], [1]), "epochs": 2}, "give steps="),
        ({"source": Mixture([Numbered(3), pairs()]), "config": CHAT}, "same kind of rows"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        RUNS["glm"]().replace(**options)


@pytest.mark.parametrize(
    "options",
    [
        {"weights": [1]},
        {"weights": [0, 0]},
        {"weights": [1, -1]},
        {"weights": {"a": 1}},
        {"weights": [1, 1], "temperature": 1},
    ],
)
def test_bad_weights(options):
    with pytest.raises(ValueError, match="weight"):
        Mixture([Numbered(1), Numbered(2)], **options)
