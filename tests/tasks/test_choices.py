"""Choices from files and lists, their scores, and the mistakes that are refused."""

import contextlib
import json

import jax
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import NamedSharding

import glmjax
from glmjax import Status, cloze, glm
from glmjax.cloze import choices
from glmjax.cloze.choices import Questions
from glmjax.host.cuts import CutWarning
from glmjax.host.files import BadRecord
from glmjax.interop import TRAINERS, to_numpy, to_torch

TOKENIZER = glmjax.load_tokenizer()
CONFIG = choices.Config(special_ids=glm.SpecialIds.after(12), seq_length=10, length_penalty=1.0)
ROWS = Questions.from_lists(
    [[1, 2, 3, 4, 5, 6, 7], [8], [9]], [[[1, 2, 3], [4]], [[5], [6], [7, 8]], [[9], [1]]], [1, [1, 2], None]
)


def ids(*texts):
    return [id_ for each in TOKENIZER.encode(list(texts)) for id_ in each]


def texts_of(examples, number):
    """Return an example's parts and choices as ids, and which are right."""
    row = jax.tree.map(lambda leaf: leaf[0], examples.take(np.array([number])))
    parts = np.split(row.text, row.parts.cumsum())[:-1]
    options = np.split(row.choices, row.choice_lengths[: row.choice_counts].cumsum())[:-1]
    return [[each.tolist() for each in both] for both in (parts, options)] + [row.right[: len(options)].tolist()]


@pytest.fixture(scope="module")
def batch():
    with pytest.warns(CutWarning, match="seq_length=13 would keep them whole"):
        return glmjax.collate(CONFIG, *glmjax.Loader(ROWS, CONFIG, 4)[0])


def test_a_row_holds_the_end_of_its_context_and_every_choice(batch):
    eos, enc, mask, sop = CONFIG.added_ids[:4]
    assert batch.tokens[0, : batch.lengths[0]].tolist() == [enc, 4, 5, 6, 7, mask, eos, sop, 1, 2, sop]
    assert batch.mask.dense()[0, 10, :12].tolist() == [True] * 7 + [False] * 3 + [True, False]
    assert batch.status.tolist() == [Status.CUT, 0, 0, Status.FILLER]
    assert (batch.extras["labels"].tolist(), batch.extras["uid"].tolist()) == ([1, 1, -1, -1], [0, 1, 2, -1])


def test_a_width_cuts_the_context_and_never_a_choice():
    batch = glmjax.collate(CONFIG.replace(width=8), ROWS)
    assert batch.tokens[0].tolist() == [13, 7, 14, 12, 15, 1, 2, 15] and batch.weights.sum(1).tolist() == [4, 4, 2]


def test_scores_accuracy_and_loss_in_sharded_jax_and_in_torch(batch):
    logits = np.random.default_rng(0).normal(size=(*batch.tokens.shape, 20)).astype(np.float32)
    logs = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
    chosen, answers = (
        np.take_along_axis(logs, np.asarray(batch.targets)[..., None], -1)[..., 0],
        batch.extras["answers"],
    )
    expected = np.full((4, 3), -np.inf, np.float32)
    expected[3, 0] = 0
    for row, count in enumerate([2, 3, 2]):
        expected[row, :count] = [chosen[row, np.asarray(answers)[row] == number].mean() for number in range(count)]
    chances = np.exp(expected) / np.exp(expected).sum(1, keepdims=True)
    loss = -np.log([chances[0, 1], chances[1, 1:].sum()]).mean()
    counts = [int(expected[0].argmax() == 1) + int(expected[1].argmax() > 0), 2]

    def step(logits, batch):
        scores = choices.scores(batch, logits)
        return choices.loss(batch, scores), (scores, choices.count_right(batch, choices.predict(batch, logits)))

    sharding = NamedSharding(jax.make_mesh((2,), ("data",)), jax.P("data"))
    with jax.set_mesh(sharding.mesh):
        in_jax, slope = jax.jit(jax.value_and_grad(step, has_aux=True))(*jax.device_put((logits, batch), sharding))
    tensor = torch.tensor(logits, requires_grad=True)
    in_torch = step(tensor, to_torch(batch))
    in_torch[0].backward()
    for found, (scores, right) in (in_jax, in_torch):
        np.testing.assert_allclose(scores.tolist(), expected, rtol=1e-5)
        assert found.item() == pytest.approx(loss, rel=1e-5) and list(map(int, right)) == counts
    np.testing.assert_allclose(slope, tensor.grad, atol=1e-6, equal_nan=False)
    assert tensor.grad[:2].any() and not tensor.grad[2:].any()


def test_only_the_trainers_for_choices_take_them(batch):
    taken = set()
    for name in TRAINERS:
        with contextlib.suppress(ValueError):
            taken.add(name if to_numpy(batch, name, own_loss=True) else None)
    assert taken == {"glm-choices", "glm-choices-fast"}
    columns = to_numpy(batch, "glm-choices")
    assert columns["label"].tolist() == [1, 1, -100, -100] and columns["loss_mask"].sum(1).tolist() == [2, 3, 2, 0]
    assert columns["uid"] == ["0", "1", "2", "-1"]


def test_every_batch_of_a_pass_has_one_shape_with_room_for_one_context():
    config = choices.preset(tokenizer=TOKENIZER, seq_length=32)
    records = [{"context": [1] * 40, "choices": [[2, 3]] * count} for count in (2, 50, 3)]
    loader = glmjax.Loader(choices.load(records, config), config, 2)
    shapes = {jax.eval_shape(glmjax.collate, config, rows).tokens.shape for rows, _ in loader}
    assert shapes == {(2, 30 + 50 * 3)}  # one cut context, and each choice with room for eop


def test_a_task_with_and_without_labels(tmp_path):
    (tmp_path / "dev.tsv").write_text("sentence\tlabel\nA warm film.\t1\n")
    (tmp_path / "test.tsv").write_text("index\tsentence\n0\tDull.\n")
    config = choices.preset("sst2", tokenizer=TOKENIZER, pattern=1)
    parts, options, right = texts_of(choices.load(tmp_path, config, TOKENIZER), 0)
    assert parts[:4] == [ids("A warm film."), ids(" It was"), [], ids(".")]
    assert (options, right) == ([ids(" bad"), ids(" good")], [False, True])
    examples = choices.load(tmp_path, config.replace(data_split="test"), TOKENIZER)
    assert texts_of(examples, 0)[2] == [False, False]
    for split in ("dev", "train"):
        with pytest.raises(BadRecord, match=r"line 2: label is missing; .*data_split='test'"):
            choices.load(tmp_path / "test.tsv", config.replace(data_split=split), TOKENIZER)
    closed = cloze.load(tmp_path, cloze.preset("sst2", tokenizer=TOKENIZER, split="dev"), TOKENIZER).closed[1]
    assert examples.examples.closed.tolist() == [closed]


def test_a_nested_task_has_its_own_candidates_and_several_right_ones():
    queries = [{"query": "@placeholder won.", "answers": [{"text": "Al"}, {"text": "Bo"}], "idx": 7}]
    passage = {"text": "Al Bo Cy", "entities": [{"start": at, "end": at + 1} for at in (0, 3, 6)]}
    config = choices.preset("record", tokenizer=TOKENIZER)
    examples = choices.load([{"passage": passage, "qas": queries, "idx": 3}], config)
    assert texts_of(examples, 0)[1:] == [[ids(" Al"), ids(" Bo"), ids(" Cy")], [True, True, False]]
    assert (examples.choices, examples.right) == ([[" Al", " Bo", " Cy"]], [[True, True, False]])
    assert examples.idx == [{"passage": 3, "query": 7}] and examples.examples.closed.all()
    assert len(choices.load([{"passage": passage, "qas": queries}], config.replace(data_split="train"))) == 2
    with pytest.raises(BadRecord, match="label is missing"):
        choices.load([{"passage": passage, "qas": [{"query": "@placeholder won."}]}], config)


def schema(label, *rivals):
    target = {"span1_text": "Al", "span2_text": "he", "span2_index": 2}
    return {"text": "Al said he won.", "target": target, "label": label, "candidates": list(rivals)}


def test_wsc_is_true_if_the_model_writes_the_noun_or_prefers_it_to_its_rivals():
    config = choices.preset("wsc", tokenizer=TOKENIZER)
    records = [schema(True), schema(False), schema(True), schema(False), schema(False, "Bo", "Cy")]
    batch = glmjax.collate(config, *glmjax.Loader(choices.load(records, config), config, 6)[0])
    written, answers = np.array(batch.targets), np.asarray(batch.extras["answers"])
    written[2:4][written[2:4] == config.ids.eop] = written[4, answers[4] < 2] = 0  # the noun goes on; Cy wins
    logits = torch.nn.functional.one_hot(torch.tensor(written).long(), config.vocab_size).float()
    predictions = choices.predict(batch, logits)
    assert predictions[:5].tolist() == [0, 0, -1, -1, 2] and config.length_penalty == 1
    assert list(map(int, choices.count_right(batch, predictions))) == [3, 5]
    assert to_numpy(batch, "glm-choices")["label"].tolist() == [1, 0, 1, 0, 0, -100]  # as the original compares them
    with pytest.raises(ValueError, match="needs logits with a vocabulary"):
        choices.predict(batch, logits[..., 0])
    with pytest.raises(ValueError, match=r"must be what choices\.predict returns"):
        choices.count_right(batch, choices.scores(batch, logits))


@pytest.mark.parametrize("split", ["train", "dev"])
def test_a_false_wsc_example_has_no_answer_to_learn(split):
    config = cloze.preset("wsc", tokenizer=TOKENIZER, split=split)
    examples = cloze.load([schema(False, "Bo"), schema(True, "Bo"), schema(False)], config)
    assert examples.digest == cloze.load([schema(True)], config).digest


def test_own_records_hold_texts_or_ids_and_a_marker_counts_only_on_request(tmp_path):
    records = [
        {"inputs_pretokenized": "A [MASK] b", "choices_pretokenized": [" x", 7], "label": 1, "idx": "q1"},
        {"context": [5, 6], "choices": [[7, 8], " y", [9]], "after": [4]},
    ]
    (path := tmp_path / "own.jsonl").write_text("\n".join(map(json.dumps, records)))
    plain, marked = (
        choices.load(path, choices.preset(name, tokenizer=TOKENIZER)) for name in ("zero-shot", "multichoice")
    )
    assert texts_of(plain, 0) == [[ids("A [MASK] b"), [], []], [ids(" x"), ids("7")], [False, True]]
    assert texts_of(marked, 0)[0] == [ids("A"), [], ids(" b")] and marked.idx == ["q1", None]
    assert texts_of(marked, 1) == [[[5, 6], [], [4]], [[7, 8], ids(" y"), [9]], [False] * 3]


def test_load_cuts_as_collate_does_and_numbers_what_it_keeps():
    config = choices.preset(tokenizer=TOKENIZER, seq_length=8)
    records = [
        {"context": [1], "choices": [[2] * 6]},
        {"context": [1, 2, 3, 4], "choices": [[5], [6, 7]], "after": [8]},
    ]
    with pytest.warns(CutWarning, match="seq_length=10"), pytest.warns(UserWarning, match="raise seq_length"):
        examples = choices.load(records, config, skip_bad=True)
    assert texts_of(examples, 0)[0] == [[3, 4], [], [8]] and examples.examples.uid.tolist() == [0]
    assert examples.origin(0).endswith("2")


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"choices": []}, {}, "choices is empty"),
        ({"choices": "a"}, {}, "choices must be a list"),
        ({"choices": ["a", ""]}, {}, "a choice is empty"),
        ({"choices": [[-1]]}, {}, "a text or a list of ids"),
        ({"label": 2}, {}, "count from 1"),
        ({"label": [1, 0]}, {}, "not a flag for each"),
        ({}, {"data_split": "train"}, "no choice is labelled right"),
        ({"choices": ["a"], "label": 0}, {"data_split": "train"}, "no other"),
        ({"context": "_ a _"}, {"marker": "_"}, "one blank"),
        ({"after": "b"}, {"unidirectional": True}, "cannot see text after the blank"),
        ({}, {"width": 4}, "take 5 tokens; raise width"),
    ],
)
def test_a_bad_record_is_named(fields, options, message):
    with pytest.raises(BadRecord, match=f" 1: .*{message}"):
        choices.load([{"context": "a", "choices": [[1], [2]]} | fields], choices.preset(tokenizer=TOKENIZER, **options))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Questions.from_lists([[1]], [[]]), "at least one choice"),
        (lambda: Questions.from_lists([[1]], [[[2]]], [1]), r"labels\[0\]"),
        (lambda: Questions.from_lists([[1]], [[[2]]], [0, 0]), "labels needs an entry"),
        (lambda: Questions.from_lists([[1]], [[[2], [3], [4]]], [[0, 0, 1]]), "not a flag for each"),
        (lambda: glmjax.Loader(ROWS, CONFIG.replace(seq_length=5), 1), "example 0: .* take 6 tokens"),
        (lambda: glmjax.Loader(ROWS, CONFIG.replace(data_split="train"), 1), "example 2: no choice is labelled right"),
        (lambda: choices.preset("sst2", pattern=2), "pattern"),
        (lambda: choices.preset("sst2", unidirectional=True), "place the blank"),
        (lambda: choices.preset("squad"), "free text"),
        (lambda: choices.preset(blank="gMASK"), "task_mask"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call()


VALUES = st.recursive(
    st.none() | st.integers(-2, 2**32) | st.text("a _", max_size=4) | st.floats(), st.lists, max_leaves=4
)


@given(st.fixed_dictionaries({"context": VALUES, "choices": st.lists(VALUES, max_size=3)}, optional={"label": VALUES}))
def test_any_record_is_read_or_named(record):
    with contextlib.suppress(BadRecord):
        examples = choices.load([record], choices.preset(tokenizer=TOKENIZER, marker="_"), TOKENIZER)
        assert len(texts_of(examples, 0)[1]) == len(record["choices"])
