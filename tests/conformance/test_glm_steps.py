"""GLM's placement, sentence candidates and crops, given the original's draws."""

import collections

import jax
import jax.numpy as jnp
import numpy as np

import glmjax
from glmjax import glm
from glmjax.device.blanks import Segments
from glmjax.device.partition import Partition
from glmjax.glm.objectives import sentence_candidates
from glmjax.glm.placement import place, regions_of
from glmjax.glm.text import InputRow
from tests.reference import vectors

IDS = glm.SpecialIds.after(10**6)
TERMINATOR = 10**6 - 1
WHOLE = np.zeros(1, bool)


def cases_by(kind, option=lambda case: None):
    groups = collections.defaultdict(list)
    for case in vectors("glm/steps"):
        if case["kind"] == kind:
            groups[option(case)].append(case)
    assert groups
    return groups.items()


def rows_of(cases):
    """Return the cases' rows with eos, ENC and the terminators renamed alike, to compile once."""
    names = [
        {
            **dict.fromkeys(case.get("sentence_end", ()), TERMINATOR),
            case["ids"]["eos"]: IDS.eos,
            case["ids"]["ENC"]: IDS.ENC,
        }
        for case in cases
    ]
    return glmjax.Rows.from_lists(
        [[to.get(t, t) for t in case["tokens"]] for to, case in zip(names, cases, strict=True)]
    )


def test_placement():
    for ratio, cases in cases_by("placement", lambda case: case["bert_ratio"]):
        rows, lengths = rows_of(cases), glmjax.Rows.from_lists([case["lengths"] for case in cases])
        config = glm.Config(special_ids=IDS, seq_length=rows.tokens.shape[1], bert_ratio=ratio)
        bound = int(lengths.tokens.sum(1).max()) + 1
        # The product draws for spans from left to right, the original region by region.
        draws = np.zeros_like(lengths.tokens)
        for row, case in enumerate(cases):
            spans = case["expected"]["spans"]
            draws[row, : len(spans)] = [draw for _, draw in sorted(zip(spans, case["draws"], strict=True))]

        def run(row, lengths, draws, config=config, bound=bound):
            text = InputRow.of(config, row)
            documents = text.intervals(text.document_ends, Segments.whole(text.length), WHOLE, config.room.documents)
            bounds = []
            spans, _ = place(
                config,
                regions_of(config, documents, Segments.whole(text.length)),
                Partition(lengths.lengths[None], len(draws)),
                lengths.tokens,
                bound,
                lambda bound: bounds.append(bound) or draws,
            )
            return spans, bounds[0]

        spans, bounds = jax.device_get(jax.jit(jax.vmap(run))(rows, lengths, draws))
        for row, case in enumerate(cases):
            count = spans.counts[row, 0]
            mine = np.stack([spans.start[row], spans.start[row] + spans.length[row]], 1)[:count]
            assert mine.tolist() == sorted(case["expected"]["spans"]), case["id"]
            assert (count == len(case["lengths"])) == case["expected"]["complete"], case["id"]
            assert (draws[row] < bounds[row])[:count].all(), case["id"]


def test_sentence_candidates():
    for _, cases in cases_by("sentences"):
        rows = rows_of(cases)
        size = rows.tokens.shape[1]
        config = glm.Config(special_ids=IDS, seq_length=size, sentence_ends=[TERMINATOR])

        def run(row, config=config, size=size):
            text = InputRow.of(config, row)
            return sentence_candidates(
                text, text.intervals(text.sentence_ends, Segments.whole(text.length), WHOLE, size + 1)
            )

        for case, start, length, is_sentence in zip(cases, *jax.device_get(jax.jit(jax.vmap(run))(rows)), strict=True):
            mine = np.stack([start, start + length], 1)[is_sentence & (length > 0)]
            assert mine.tolist() == case["expected"]["spans"], case["id"]


def test_crops():
    for length, cases in cases_by("crops", lambda case: case["max_seq_length"]):
        config = glm.Config(special_ids=IDS, seq_length=length, sentence_ends=[TERMINATOR], short_seq_prob=1)
        draws = glmjax.Rows.from_lists([case["draws"] for case in cases], config.room.crops).tokens
        targets = jnp.array([case["target_length"] for case in cases], jnp.int32)
        run = jax.jit(jax.vmap(lambda row, *drawn, config=config: InputRow.of(config, row).crops(*drawn)))
        crops = jax.device_get(run(rows_of(cases), targets, draws))
        for case, starts, lengths in zip(cases, crops.start, crops.length, strict=True):
            mine = [
                {
                    "tokens": [case["ids"]["ENC"], *case["tokens"][a + 1 : a + n]],
                    "loss_mask": [0, *case["loss_mask"][a + 1 : a + n]],
                }
                for a, n in zip(starts, lengths, strict=True)
                if n
            ]
            assert mine == case["expected"], case["id"]
