"""Replays the vectors of GLM's multiple choice: from texts and choices to the original's rows and scores.

The original cuts a context anew for each choice, and its fast form for none. Here the longest choice decides, so a
record is replayed as a whole where that is the same, and always for each choice alone.
"""

import dataclasses

import jax
import numpy as np
import pytest

import glmjax
from glmjax import Status, glm
from glmjax.cloze import choices
from glmjax.cloze.choices import Questions
from glmjax.host.templates.template import BLANK, FIRST, FIXED, SECOND
from glmjax.interop import to_numpy
from tests import reference

NAMES = {"text": "text", "target": "target", "loss_mask": "logit_mask", "position_id": "position", "separator": "mask"}
ROWS, LENGTH, COUNT, PARTS = 8, 64, 8, 10


def records(kind):
    return [pytest.param(record, id=record["id"]) for record in reference.vectors("glm-use/choices", kind)]


def config_of(record, **options):
    given = {
        name: value for name, value in record["options"].items() if name not in ("segment_length", "length_penalty")
    }
    return choices.Config(special_ids=glm.SpecialIds(**record["ids"]), task_mask=True, **given | options)


def repeated(rows, count):
    """Repeat rows up to one number of them, so that JAX compiles for one shape."""
    return jax.tree.map(lambda leaf: np.asarray(leaf)[np.arange(ROWS) % count], rows)


def collate(config, rows):
    """Compile for one `seq_length` only: an added, longest choice uses up the difference, and is then dropped."""
    widths = {"text": LENGTH, "choices": 2 * LENGTH, "choice_lengths": COUNT, "right": COUNT}
    arrays = {name: (getattr(rows, name), width) for name, width in (widths | {"parts": PARTS, "roles": PARTS}).items()}
    wide = {name: np.pad(each, [(0, 0), (0, width - each.shape[1])]) for name, (each, width) in arrays.items()}
    count, last = len(rows), rows.choice_counts[:, None]
    wide["choice_lengths"][np.arange(COUNT) == last] = rows.choice_lengths.max(1) + LENGTH - config.seq_length
    rows = repeated(rows.replace(**wide, choice_counts=rows.choice_counts + 1), count)
    batch = jax.tree.map(lambda leaf: np.asarray(leaf)[:count], glmjax.collate(config.replace(seq_length=LENGTH), rows))
    extra = batch.extras["answers"] == last
    numbers = {
        name: np.where(batch.extras[name] == last, -1, batch.extras[name]) for name in ("answers", "answer_orders")
    }
    kept = {"lengths": batch.lengths - extra.sum(1), "weights": batch.weights * ~extra}
    return dataclasses.replace(batch, config=config, extras=batch.extras | numbers, **kept)


def pattern_rows(record, groups, closed):
    """Return a row for each group of choices. The blank is the part that is MASK alone."""
    sides = [(part, side) for name, side in (("parts_a", FIRST), ("parts_b", SECOND)) for part in record[name]]
    roles = [
        BLANK if part["tokens"] == [record["ids"]["MASK"]] else side if part["cut"] else FIXED for part, side in sides
    ]
    parts = [part["tokens"] * (role != BLANK) for (part, _), role in zip(sides, roles, strict=True)]
    rows = Questions.from_lists([[id_ for part in parts for id_ in part]] * len(groups), groups)
    tables = {"parts": list(map(len, parts)), "roles": roles}
    tables = {name: np.tile(np.int32(each), (len(groups), 1)) for name, each in tables.items()}
    return rows.replace(**tables, closed=np.full(len(groups), closed))


def around_the_blank(record, texts, groups, blank="MASK"):
    places = [text.index(record["ids"][blank]) if record["ids"][blank] in text else len(text) for text in texts]
    split = list(zip(texts, places, strict=True))
    return Questions.from_lists(
        [text[:at] for text, at in split], groups, after_ids=[text[at + 1 :] for text, at in split]
    )


def model(tokens, positions):
    state = 7 * tokens + 3 * positions[..., 0, :] + 5 * positions[..., 1, :] + 11
    return (np.asarray(state)[..., None] * np.arange(1, 129) % 31 / 4).astype(np.float32)


def scores(record, batch):
    """Score the stand-in's log-probabilities, which spares compiling the softmax for each shape."""
    columns = isinstance(batch, dict)
    count = len(batch["text"] if columns else batch.tokens)
    batch = repeated({name: batch[name] for name in batch.keys() - {"uid"}} if columns else batch, count)
    logits = model(*((batch["text"], batch["position"]) if columns else (batch.tokens, batch.positions)))
    logs = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
    chosen = np.take_along_axis(logs, np.asarray(batch["target"] if columns else batch.targets)[..., None], -1)
    return np.asarray(choices.scores(batch, chosen[..., 0], record["options"].get("length_penalty", 0)))[:count]


def assert_rows(columns, expected, at, of=..., prefix=""):
    for name, own in NAMES.items():
        np.testing.assert_array_equal(columns[prefix + own][at], np.array(expected[name])[of], name)


def refused(batch):
    return bool(batch.has(Status.BAD_LENGTH).all()) and not batch.weights.any()


@pytest.mark.parametrize("record", records("single"))
def test_single(record):
    batch, expected = collate(config_of(record), pattern_rows(record, [record["choices"]], False)), record["expected"]
    if expected is None:
        assert refused(batch)
        return
    columns, count = to_numpy(batch, "glm-choices-single", trim=False), len(record["choices"])
    assert_rows(columns | {"target": columns["target"][:, :count]}, expected, 0)
    # The original's raw logits differ from log-probabilities by one number a row.
    assert np.ptp(scores(record, batch)[0, :count] - expected["scores"]) < 1e-4


@pytest.mark.parametrize("record", records("rows"))
def test_rows(record):
    texts, expected, size = record["choices"], record["expected"], record["options"]["segment_length"]
    batch = collate(config_of(record), pattern_rows(record, [texts, *([text] for text in texts)], True))
    if expected is None:
        assert refused(batch[0])
        return
    owners = np.array(expected.get("choice_of_row", range(len(texts))))
    columns = to_numpy(batch, "glm-choices", trim=False, segment_length=size)
    wanted, found = np.bincount(owners, expected["scores"]), scores(record, columns if size else batch)
    for number in range(len(texts)):
        assert_rows(columns, expected, np.s_[1 + number, : (owners == number).sum()], owners == number)
    np.testing.assert_allclose(found[1:, 0], wanted, atol=1e-4)
    assert np.isneginf(found[1:, 1:]).all()
    contexts = columns["mask"][:, 0]
    assert contexts[0] == contexts[1:].min()
    same = contexts[1:] == contexts[0]
    np.testing.assert_allclose(found[0, : len(texts)][same], wanted[same], atol=1e-4)
    if same.all():
        assert_rows(columns, expected, np.s_[0, : len(owners)])


@pytest.mark.parametrize("record", records("fast"))
def test_fast(record):
    texts, expected = record["choices"], record["expected"]
    config = config_of(record, seq_length=record["options"]["seq_length"] + max(map(len, texts)))
    batch = collate(config, pattern_rows(record, [texts], True))
    columns = {name: column[0] for name, column in to_numpy(batch, "glm-choices-fast").items()}
    assert columns["dec_logit_mask"].sum(1).tolist() == [len(text) + 1 for text in texts]
    assert columns["loss_mask"].all() and columns["text"][columns["dec_position"][0, 0, 0]] == record["ids"]["MASK"]
    length = expected["context"]["separator"]
    assert (columns["text"].tolist(), columns["mask"]) == (expected["context"]["text"][:length], length)
    np.testing.assert_array_equal(columns["position"], np.array(expected["context"]["position_id"])[:, :length])
    if not config.block_position_encoding:
        np.testing.assert_array_equal(columns["dec_position"][:, 1], columns["dec_logit_mask"])
    elif record.get("fault") == 5:
        assert columns["dec_position"][0, 0, 0] == max(np.flatnonzero(columns["text"] == record["ids"]["MASK"]))
    elif not record.get("fault"):
        width = columns["dec_text"].shape[1]
        cut = {name: np.array(expected[name])[..., :width] for name in NAMES} | {"separator": expected["separator"]}
        assert_rows(columns, cut, slice(None), prefix="dec_")
        np.testing.assert_allclose(scores(record, batch)[0, : len(texts)], expected["scores"], atol=1e-4)


@pytest.mark.parametrize("record", records("zero_shot"))
def test_zero_shot(record):
    config, texts, expected = config_of(record), record["choices"], record["expected"]
    rows = around_the_blank(record, [record["tokens"]], [texts], "gMASK" if config.unidirectional else "MASK")
    batch = collate(config, rows)
    if expected is not None:
        assert_rows(to_numpy(batch, "glm-choices", trim=False), expected, np.s_[0, : len(texts)])
        np.testing.assert_allclose(scores(record, batch)[0, : len(texts)], expected["scores"], atol=1e-4)
    elif min(map(len, texts)) and max(map(len, texts)) + 3 <= config.seq_length:
        columns = to_numpy(batch, "glm-choices")
        assert batch.status[0] == Status.CUT and columns["text"].shape[-1] == config.seq_length
        assert columns["text"][0, 0, columns["position"][0, 0, 0, columns["mask"][0, 0]]] == record["ids"]["MASK"]
    else:
        assert refused(batch)


@pytest.mark.parametrize("record", records("batch"))
def test_batch(record):
    texts, groups = ([item[name] for item in record["items"]] for name in ("tokens", "choices"))
    columns = to_numpy(collate(config_of(record), around_the_blank(record, texts, groups)), "glm-choices", trim=False)
    first = np.s_[:, : max(map(len, groups))]
    assert_rows(columns, record["expected"], first)
    assert columns["loss_mask"][first].tolist() == record["expected"]["choice_mask"]


@pytest.mark.parametrize("record", records("packed"))
def test_packed(record):
    """The hub pads between the prompt and the choices, and after them. Here they follow each other."""
    prompts, groups, expected = record["prompts"], record["choices"], record["expected"]
    blank = next(name for name in ("MASK", "sMASK", "gMASK") if record["ids"][name] in prompts[0])
    rows = around_the_blank(record, [prompt[1:-1] for prompt in prompts], groups, blank)
    batch = collate(config_of(record, seq_length=LENGTH, blank=blank), rows)
    found, columns = scores(record, batch), to_numpy(batch, "glm-choices", packing="square")
    assert columns["mask"].any(-1).all()
    for row, (prompt, group) in enumerate(zip(prompts, groups, strict=True)):
        assert columns["text"][row, : len(prompt)].tolist() == prompt
        assert np.isfinite(found[row]).sum() == len(group)
        if expected is not None:
            real = [*range(len(prompt)), *(at for each in expected["choice_indices"][row] for at in each)]
            dense = np.array([list(map(int, line)) for line in expected["dense_mask"][row]])[real][:, real]
            own = slice(batch.lengths[row])
            assert columns["text"][row, own].tolist() == np.array(expected["text"][row])[real].tolist()
            np.testing.assert_array_equal(
                columns["position"][row, :, own], np.array(expected["position_id"][row])[:, real]
            )
            np.testing.assert_array_equal(columns["mask"][row, 0, own, own], dense)
            np.testing.assert_allclose(found[row, : len(group)], expected["scores"][row], atol=1e-4)
