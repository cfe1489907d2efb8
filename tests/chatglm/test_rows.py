"""ChatGLM's layout on ids, with the faults that users of such code have met."""

import chex
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import Pairs, Status, chatglm
from glmjax.interop import to_numpy

G, B, E, PAD = 101, 102, 103, 3
IDS = {"gmask_id": G, "sop_id": B, "eos_id": E, "pad_id": PAD}
V1 = chatglm.preset("v1", max_source_length=8, max_target_length=8, **IDS)
V2 = chatglm.preset("v2", max_source_length=8, max_target_length=7, **IDS)
V3 = chatglm.preset("v3", seq_length=16, **IDS)
THE_PAIR = [11, 12], [21, 22]


def collate(config, first, second=THE_PAIR, **options):
    """Always two rows, so that each config compiles once."""
    return jax.device_get(glmjax.collate(config, Pairs.from_lists(*zip(first, second, strict=True), **options)))


def learnt(batch, row=0):
    return batch.targets[row][batch.weights[row] > 0].tolist()


def test_version_1_layout():
    batch = collate(V1, THE_PAIR)
    assert batch.tokens[0, :8].tolist() == [11, 12, G, B, 21, 22, E, PAD]
    assert batch.positions[0, :, :7].tolist() == [[0, 1, 2, 2, 2, 2, 2], [0, 0, 0, 1, 2, 3, 4]]
    index = np.arange(7)
    assert (batch.mask.dense()[0, :7, :7] == ((index < 3) | (index <= index[:, None]))).all()
    assert not batch.mask.dense()[0, :7, 7:].any()


def test_labels_are_shifted_exactly_once():
    batch, _ = collate(V1, THE_PAIR), -100
    assert to_numpy(batch, "mindformers")["labels"][0, :7].tolist() == [_, _, _, 21, 22, E, _]
    assert to_numpy(batch, "chatglm-hf")["labels"][0, :7].tolist() == [_, _, _, B, 21, 22, E]


def test_version_2_scores_the_first_answer_token():
    batch = collate(V2, THE_PAIR)
    assert batch.tokens[0, :7].tolist() == [G, B, 11, 12, 21, 22, E]
    assert batch.weights[0, :8].tolist() == [0, 0, 0, 1, 1, 1, 0, 0]
    assert learnt(batch) == [21, 22, E]


texts = st.lists(st.sampled_from([G, B, E, PAD, 0, 11, 12, 2**31 - 1]), max_size=12)


@pytest.mark.parametrize(("config", "source", "target"), [(V1, 7, 6), (V2, 6, 7)])
@given(prompt=texts, answer=texts)
def test_boundaries_come_from_lengths_and_markers_survive_cuts(config, source, target, prompt, answer):
    batch = collate(config, (prompt, answer))
    context = [*prompt[:source], G, B] if config.version == 1 else [G, B, *prompt[:source]]
    row = [*context, *answer[:target], E]
    assert batch.tokens[0].tolist() == row + [PAD] * (16 - len(row))
    assert batch.targets[0].tolist() == [*batch.tokens[0, 1:], PAD]
    assert learnt(batch) == [*answer[:target], E]
    assert (batch.lengths[0], batch.extras["context_lengths"][0]) == (len(row), len(context))
    assert batch.mask.stop[0, 0] == (len(context) - 1 if config.version == 1 else 1)
    assert batch.status[0] == Status.CUT * (len(prompt) > source or len(answer) > target)
    chex.assert_trees_all_equal(batch[1], collate(config, THE_PAIR)[1])


def test_a_cut_answer_can_go_without_its_end():
    batch = collate(V1.replace(end_cut_answers=False), ([11] * 100, [21] * 100), ([11] * 100, [21] * 6))
    assert batch.tokens[0].tolist() == [11] * 7 + [G, B] + [21] * 6 + [PAD]
    assert (learnt(batch, 0), learnt(batch, 1)) == ([21] * 6, [21] * 6 + [E])


def test_the_end_is_scored_and_padding_of_the_same_id_is_not():
    assert learnt(collate(V2.replace(pad_id=2, eos_id=2), THE_PAIR)) == [21, 22, 2]


def test_a_long_prompt_leaves_room_for_the_answer():
    batch = collate(V2, ([11] * 40, [21, 22, 23]))
    assert learnt(batch) == [21, 22, 23, E]
    with pytest.raises(ValueError, match="row 0 has status CUT"):
        batch.check()


def test_a_cut_prompt_keeps_its_cue():
    batch = collate(V2, (list(range(10, 30)), [7]), cue_length=4)
    assert batch.tokens[:, :9].tolist() == [[G, B, 10, 11, 26, 27, 28, 29, 7], [G, B, 11, 12, 21, 22, E, PAD, PAD]]


def test_evaluation_hides_the_answer_and_is_not_flagged():
    batch = collate(V1.replace(phase="eval"), THE_PAIR)
    assert batch.tokens[0].tolist() == [11, 12, G, B] + [PAD] * 4
    assert batch.extras["references"][0].tolist() == [21, 22, G, B] + [PAD] * 4
    assert not batch.weights.any() and not batch.status.any()


def test_prompts_need_no_column_of_answers():
    batch = glmjax.collate(V2.replace(phase="eval"), Pairs.from_arrays([[11, 12]], np.zeros((1, 0), int)))
    assert batch.tokens[0, :5].tolist() == [G, B, 11, 12, PAD]
    assert batch.extras["references"][0, :3].tolist() == [G, B, PAD]


def test_conversations_learn_replies_and_report_rows_without_one():
    user, reply = ([50, 11], False), ([51, 21], True)
    talks = chatglm.Conversations.from_lists([[user, reply, user, reply], [([50] * 20, False), reply]])
    batch = jax.device_get(glmjax.collate(V3, talks))
    assert batch.tokens[0, :12].tolist() == [G, B, 50, 11, 51, 21, 50, 11, 51, 21, E, PAD]
    assert learnt(batch) == [21, 50, 21, E]
    assert batch.status.tolist() == [0, Status.CUT | Status.NO_LOSS]
    with pytest.raises(ValueError, match="conversations need version 3 or 4"):
        glmjax.collate(V2, talks)


def test_traced_lengths_outside_the_arrays_are_flagged():
    ids = np.full((3, 4), 11)
    build = jax.jit(lambda lengths: glmjax.collate(V1, Pairs.from_arrays(ids, ids, lengths)))
    batch = build(np.array([4, 5, -1]))
    assert batch.has(Status.BAD_LENGTH).tolist() == [False, True, True]
    assert batch.lengths.tolist() == [11, 11, 7]


def test_new_lists_compile_nothing_new():
    chex.clear_trace_counter()
    step = jax.jit(chex.assert_max_traces(lambda pairs: glmjax.collate(V1, pairs).lengths, 1))
    lengths = [int(step(Pairs.from_lists([[11] * size], [[21] * (100 - size)]))[0]) for size in (1, 5, 99)]
    assert lengths == [10, 14, 11]


def test_flags_of_jax_change_nothing():
    config = V1.replace(loss_per="example")
    plain = collate(config, THE_PAIR)
    with jax.enable_x64(), jax.numpy_rank_promotion("raise"):
        chex.assert_trees_all_equal(collate(config, THE_PAIR), plain, strict=True)


def test_the_offset_moves_every_id():
    config = chatglm.preset("v1", id_offset=20000)
    assert (config.pad_id, config.gmask_id, config.sop_id, config.eos_id) == (20003, 150001, 150004, 150005)
    assert chatglm.encode(config, None, ["a"], ["b"]).prompts[0, 0] == 20000 + ord("a")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: chatglm.preset("v5"), "unknown ChatGLM preset 'v5'"),
        (lambda: V1.replace(version=5), "version must be between 1 and 4"),
        (lambda: V1.replace(max_source_length=2), "max_source_length must be between 3"),
        (lambda: V1.replace(max_source_len=9), "Did you mean 'max_source_length'"),
        (lambda: V1.replace(phase="test"), "unknown phase"),
        (lambda: V1.replace(seq_length=64), "set max_source_length"),
        (lambda: V1.replace(id_offset=20000), "pass it to chatglm.preset"),
        (lambda: Pairs.from_lists([[1], [2]], [[1]]), "2 prompts and 1 answers"),
        (lambda: Pairs.from_lists([[1], [-100]], [[1], [1]]), "row 1 has -100"),
        (lambda: Pairs.from_lists(["text"], [[1]]), "prompt_ids must be a list of rows"),
        (lambda: Pairs.from_lists([[1]], [[1, 2, 3]], 2), "row 0 has 3 tokens, more than length=2; cut the answers"),
        (lambda: chatglm.Conversations.from_lists([[[1, 2, 3]]]), r"list of \(ids, learn\)"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
