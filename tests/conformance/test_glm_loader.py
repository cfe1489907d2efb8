"""GLM's row drawing, splits, mixtures, samplers and Transformer-XL rows, replayed through the loader."""

import numpy as np
import pytest

import glmjax
from glmjax import glm, xl
from glmjax.core.draws import Stream
from glmjax.glm.ids import SpecialIds
from glmjax.glm.source import COINS, FIRST_PICK, START, GlmRows
from glmjax.host.loader import split
from tests.loader.sources import PLAIN, Numbered, numbers
from tests.reference import vectors


def cases(name, kind):
    found = vectors(name, kind)
    assert found
    return found


def corpus_of(documents):
    return glmjax.Corpus.from_lists(
        [document["prompt"] + document["text"] for document in documents],
        [[0] * len(document["prompt"]) + [1] * len(document["text"]) for document in documents],
    )


class Replayed(GlmRows):
    """Takes each row's draws from a table [slots, rows]."""

    def draws(self, numbers, slots):
        return self.table[slots][:, numbers]


def test_corpus_rows():
    for case in cases("glm/steps", "corpus_rows"):
        corpus, ids = corpus_of(case["documents"]), SpecialIds(**case["ids"])
        config = glm.Config(special_ids=ids, sentence_ends=case["sentence_end"], **case["options"])
        reader = Replayed(corpus, split.Subset.whole(len(corpus)), config, Stream.from_seed(0))
        reader.table = np.zeros((FIRST_PICK + config.seq_length, len(case["expected"])), np.uint64)
        for row, expected in enumerate(case["expected"]):
            picks = expected["draws"]
            if len(corpus[corpus.starts.searchsorted(picks[0], "right") - 1]) + 1 >= config.seq_length:
                picks, start, (move, side) = picks[:1], picks[1], [*picks[2:], 0][:2]
                reader.table[START, row] = start
                reader.table[COINS, row] = int(move * 2**32) << 32 | int(side * 2**32)
            reader.table[FIRST_PICK : FIRST_PICK + len(picks), row] = picks
        rows = reader.read(reader.plan(np.arange(len(case["expected"]))))
        for row, expected in enumerate(case["expected"]):
            assert rows.tokens[row, : rows.lengths[row]].tolist() == expected["tokens"], (case["id"], row)
            assert rows.loss_mask[row, : rows.lengths[row]].tolist() == expected["loss_mask"], (case["id"], row)


def test_split():
    for case in cases("glm/config", "split"):
        own = {"valid_data": case["has_valid_data"], "test_data": case["has_test_data"]}
        if case["expected"] is None:
            with pytest.raises(ValueError, match="split"):
                split.fractions(case["split"], **own)
        else:
            assert split.fractions(case["split"], **own) == pytest.approx(case["expected"], abs=1e-12), case["id"]


def test_split_documents():
    for case in cases("glm/config", "split_documents"):
        count, expected = case["count"], case["expected"]
        parts = [split.Subset.of(count, tuple(case["fractions"]), name) for name in split.PARTS]
        members = [part[np.arange(len(part))].tolist() if len(part) else [] for part in parts]
        assert sorted(members[0] + members[1] + members[2]) == list(range(count)), case["id"]
        if not case["faulty"]:
            assert list(map(len, parts)) == expected["sizes"], case["id"]
            shuffled = np.split(split.shuffled_tail(count, count), np.cumsum(expected["sizes"][:2]))
            for ours, order, first in zip(members, shuffled, expected["first"], strict=True):
                assert order[: len(first)].tolist() == first, case["id"]
                assert ours == sorted(order), case["id"]


def test_mixture():
    for case in cases("glm/config", "mixture"):
        tasks = [Numbered(size) for size in case["sizes"]]
        mixture = glmjax.Mixture(tasks, temperature=case["temperature"], max_limit=case["max_limit"])
        assert mixture.shares(case["sizes"]) == pytest.approx(case["expected"]["weights"], abs=1e-12), case["id"]
        one_pass = glmjax.Loader(glmjax.Mixture(tasks), PLAIN, 1, epochs=1)
        assert 1000 * len(one_pass) == case["expected"]["length"]  # the original claims 1000 passes


def test_sampler():
    """The original's rank r reads shard r mod S. Here a shard's ranks are neighbours, so ranks are renumbered."""
    for case in cases("glm/config", "sampler"):
        size, world, shards = case["dataset_length"], case["world_size"], case["loader_scatter"] or 1
        lanes = case["sampler"] == "transformer_xl"
        accumulation = 1 if lanes else case["gradient_accumulation_steps"]
        config = xl.Config(eos_id=0, loader_scatter=case["loader_scatter"])
        rows = case["batch_size"] * world
        options = {"part": "all", "order": "lanes" if lanes else "sequential", "world_size": world}
        for rank, expected in enumerate(case["expected"]):
            shard, place = rank % shards, rank // shards
            ours = shard * (world // shards) + place
            loader = glmjax.Loader(Numbered(size * shards), config, rows, rank=ours, **options)
            first = case["start_iter"] * accumulation
            for step, indices in enumerate(expected, first):
                read = numbers(loader[step][0])
                assert (read[read >= 0] - shard * size).tolist() == indices, (case["id"], rank, step)


@pytest.mark.parametrize("same_length", [False, True])
def test_xl_rows(same_length):
    for case in cases("glm/config", "xl_rows"):
        width, memory, expected = case["seq_length"], case["mem_length"], case["expected"]
        config = xl.Config(eos_id=case["eos"], seq_length=width, mem_length=memory, same_length=same_length)
        loader = glmjax.Loader(corpus_of(case["documents"]), config, len(expected), part="all", epochs=1)
        assert len(loader) == 1
        batch = glmjax.collate(config, *loader[0])
        for ours, name in ((batch.tokens, "text"), (batch.targets, "target"), (batch.weights, "loss_mask")):
            assert ours.tolist() == [row[name] for row in expected], (case["id"], name)
        for mask, length, row in zip(np.asarray(batch.mask.dense()), batch.lengths.tolist(), expected, strict=True):
            allowed = np.tril([[flag == "1" for flag in query] for query in row["attention_mask"]], memory)
            allowed = np.triu(allowed, 1 - width + memory) if same_length else allowed
            np.testing.assert_array_equal(mask[:length], allowed[:length], case["id"])
