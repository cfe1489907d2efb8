"""GLM's layouts and padded batches, given the original's random choices."""

import collections

import jax
import numpy as np

import glmjax
from glmjax import glm
from glmjax.interop import to_numpy
from tests.reference import vectors

NAMES = ("eos", "ENC", "MASK", "sop", "eop", "gMASK", "sMASK", "dBLOCK")
SPECIAL = 10**6
"""Each case's special ids are renamed to ids from here on, so that cases share compiled layouts."""


def renaming(case, sentinels):
    """Return shared special ids, and a map from them to the case's. Input tokens keep their ids."""
    names = [*NAMES, *((f"sentinel_{name}", j) for j in range(1, sentinels) for name in ("MASK", "sop"))]
    back = {}
    for id_, name in enumerate(names, SPECIAL):
        if isinstance(name, str):
            back[id_] = case["ids"].get(name)
        elif name[1] < len(case["ids"].get(name[0], ())):
            back[id_] = case["ids"][name[0]][name[1]]
    return glm.SpecialIds.after(SPECIAL).with_sentinels(sentinels), back


def part_a_to_input(case):
    """Return the input index of each Part A token."""
    inner = {index for start, stop in case["spans"] for index in range(start + 1, stop)}
    return [index for index in range(len(case["tokens"])) if index not in inner]


def lay_out(cases, ids, length, **options):
    config = glm.Config(special_ids=ids, seq_length=length, width=3 * length, **options)
    hidden, context = np.zeros((len(cases), 3 * length), bool), np.zeros((len(cases), length), bool)
    for row, case in enumerate(cases):
        part_a = part_a_to_input(case)
        part_b = [index for start, stop in case["spans"] for index in (None, *range(start, stop))]
        hidden[row, [len(part_a) + part_b.index(index) for index in case["hidden"]]] = True
        context[row, [part_a[index] for index in case["hidden_context"]]] = True
    rows = glmjax.Rows.from_lists([c["tokens"] for c in cases], length, loss_masks=[c["loss_mask"] for c in cases])
    blanks = glm.Blanks.from_lists(
        [case["spans"] for case in cases],
        [case["objective"].replace("masked_lm", "bert") for case in cases],
        position_offset=[case["position_offset"] for case in cases],
        hidden=hidden,
        hidden_context=context,
    )
    return glm.lay_out(config, rows, blanks)


def laid_out(cases):
    """Yield each case with its one-row batch and a function that restores its special ids."""
    groups = collections.defaultdict(list)
    for case in cases:
        options = {name: value for name, value in case["options"].items() if name != "max_seq_length"}
        groups[tuple({**options, "masked_lm": case["objective"] == "masked_lm"}.items())].append(case)
    for options, group in groups.items():
        sentinels = max(1, *(len(case["spans"]) for case in group))
        length = max(case["options"]["max_seq_length"] for case in group)
        batch = jax.device_get(lay_out(group, renaming(group[0], sentinels)[0], length, **dict(options)))
        for row, case in enumerate(group):
            back = renaming(case, sentinels)[1]
            yield case, batch[row], np.vectorize(lambda id_, back=back: back.get(id_, id_))


def test_layouts():
    for case, batch, restore in laid_out(vectors("glm/layout")):
        expected, size = case["expected"], batch.lengths[0]
        positions = batch.positions[0][..., :size].copy()
        if case["options"]["sentinel_token"]:  # Part B's position is L, which the cases do not share
            positions[positions == batch.config.seq_length] = case["options"]["max_seq_length"]
        assert restore(batch.tokens[0, :size]).tolist() == expected["text"], case["id"]
        assert restore(batch.targets[0, :size]).tolist() == expected["target"], case["id"]
        assert batch.weights[0, :size].tolist() == expected["loss_mask"], case["id"]
        assert positions.tolist() == expected["position_id"], case["id"]
        assert batch.mask.stop[0, 0] == expected["separator"], case["id"]
        assert not any(
            array[0][..., size:].any() for array in (batch.tokens, batch.targets, batch.weights, batch.positions)
        )


def test_batches():
    cases = vectors("glm/batches")
    rows = iter(
        sorted(
            laid_out([{**row, "n": (n, i)} for n, case in enumerate(cases) for i, row in enumerate(case["rows"])]),
            key=lambda item: item[0]["n"],
        )
    )
    for case in cases:
        mine = [next(rows) for _ in case["rows"]]
        restore, expected = mine[0][2], case["expected"]
        batch = jax.tree.map(lambda *leaves: np.concatenate(leaves), *(batch for _, batch, _ in mine))
        exported = to_numpy(batch, "glm")
        for name in ("text", "target"):
            assert restore(exported[name]).tolist() == expected[name], (case["id"], name)
        for name in ("loss_mask", "position_id", "attention_mask"):
            assert exported[name].tolist() == expected[name], (case["id"], name)
        for dense, size, wanted in zip(
            np.asarray(batch.mask.dense()), batch.lengths, expected["dense_mask"], strict=True
        ):
            # The original lets padding queries see the text; here they see only themselves.
            assert ["".join(map(str, query[: len(wanted)] * 1)) for query in dense[:size]] == wanted[:size], case["id"]


def test_special_ids_and_vocabulary_sizes():
    cases = vectors("glm/config", "tokenizer")
    assert cases
    for case in cases:
        config = glm.Config(
            special_ids=case["tokenizer"],
            task_mask=case["task_mask"],
            block_mask_prob=0.1 * case["decoder_mask"],
            sentinel_token=case["sentinels"] > 0,
            max_position_embeddings=case["sentinels"] or 512,
            make_vocab_size_divisible_by=case["divisible_by"],
        )
        ids = config.ids
        names = {name: getattr(ids, name) for name in (*NAMES, "pad", "sep", "unk") if getattr(ids, name) is not None}
        names |= {
            f"{name}{j}": id_ for name in ("MASK", "sop") for j, id_ in enumerate(getattr(ids, f"sentinel_{name}")) if j
        }
        assert {"ids": names, "num_tokens": ids.size, "padded": config.vocab_size} == case["expected"], case["id"]
