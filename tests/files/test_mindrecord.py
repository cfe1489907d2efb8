"""MindRecord files: decoding, damage, and the rows that they give the loader."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glmjax
from glmjax import causal, chatglm
from glmjax.host.files import BadRecord, BadRecords, MindRecord, is_mindrecord, mindrecord_files
from tests.files.writers import HEADER, write_mindrecord

PANGU = causal.preset("pangu")
IDS = np.random.default_rng(0).integers(0, 40000, (40, 17))
quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)


def stored(path, ids=IDS, **options):
    return write_mindrecord(path, [{"input_ids": row} for row in ids], page=512, **options)


@quick
@given(st.sampled_from([32, 64]), st.integers(0, 9), st.data())
def test_integers_of_every_width_are_read_back(tmp_path_factory, bits, count, data):
    number = st.sampled_from([7, 15, bits - 1]).flatmap(lambda n: st.integers(-(2**n), 2**n - 1))
    rows = data.draw(st.lists(st.lists(number, min_size=count, max_size=count), min_size=1, max_size=8))
    path = tmp_path_factory.getbasetemp() / "any.mindrecord"
    write_mindrecord(path, [{"a": row, "b": row[::-1]} for row in rows], f"int{bits}", page=512)
    numbers = data.draw(st.lists(st.integers(0, len(rows) - 1), min_size=1))
    arrays = MindRecord(path).read(np.array(numbers), {"a": None, "b": None})
    assert arrays["a"].tolist() == arrays["b"][:, ::-1].tolist() == [rows[number] for number in numbers]


def test_rows_come_from_any_file_and_page_with_filler(tmp_path):
    stored(tmp_path / "p.mindrecord10", IDS[25:])
    stored(tmp_path / "p.mindrecord2", IDS[:25])
    examples = pickle.loads(pickle.dumps(glmjax.load_mindrecord(tmp_path, PANGU)))
    rows = examples.take(np.array([39, -1, 0, 24, 25]))
    assert rows.lengths.tolist() == [17, 0, 17, 17, 17]
    assert np.array_equal(rows.tokens[[0, 2, 3, 4]], IDS[[39, 0, 24, 25]])
    assert examples.origin(39).endswith("p.mindrecord10, row 15")
    later = glmjax.load_mindrecord(tmp_path, PANGU, data_start_index=1)
    assert later.digest == glmjax.load_mindrecord(stored(tmp_path / "copy", IDS[25:]), PANGU).digest != examples.digest
    loader = glmjax.Loader(examples, PANGU, batch_size=8)
    epoch = np.concatenate([loader[step][0].tokens for step in range(5)])
    assert sorted(epoch.tolist()) == sorted(IDS.tolist())


def test_one_shard_stands_for_its_set_and_a_list_for_itself(tmp_path):
    names = ["p.mindrecord0", "p.mindrecord1"]
    first, second = (stored(tmp_path / name, shards=[f"/elsewhere/{each}" for each in names]) for name in names)
    assert mindrecord_files(second) == [first, second]
    assert mindrecord_files([second]) == [second]
    first.unlink()
    with pytest.raises(FileNotFoundError, match="mindrecord0, which is missing"):
        mindrecord_files(second)


def test_chatglm_folders_are_searched_to_any_depth(tmp_path):
    paths = [tmp_path / name for name in ("a/x.mindrecord0", "a/x.mindrecord1", "b10.mindrecord", "b2.mindrecord")]
    (tmp_path / "a").mkdir()
    assert not is_mindrecord(tmp_path)
    for path in paths:
        path.touch()
    assert is_mindrecord(tmp_path)
    assert mindrecord_files(tmp_path, nested=True) == paths


def test_a_file_cut_anywhere_is_refused_on_opening(tmp_path):
    whole = stored(path := tmp_path / "p.mindrecord").read_bytes()
    for size in (0, 5, 100, HEADER, HEADER + 600, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"p\.mindrecord is cut or damaged"):
            MindRecord(path)


@quick
@given(st.integers(0, 700) | st.integers(HEADER, HEADER + 120), st.integers(0, 255))
def test_a_changed_byte_gives_a_clear_error_or_touches_one_row(tmp_path_factory, at, byte):
    path = stored(tmp_path_factory.getbasetemp() / "p.mindrecord", IDS[:20])
    whole = path.read_bytes()
    path.write_bytes(whole[:at] + bytes([byte]) + whole[at + 1 :])
    try:
        tokens = glmjax.load_mindrecord(path, PANGU).take(np.arange(20)).tokens
    except ValueError as error:
        assert "p.mindrecord" in str(error)
    else:
        assert (tokens != IDS[:20]).any(1).sum() <= 1


@pytest.mark.parametrize(("row", "cause"), [([1, 2], "2 values, but the first row has 17"), ([-1] * 17, "got -1")])
def test_a_bad_row_is_named_before_training(tmp_path, row, cause):
    with pytest.raises(BadRecord, match=f"row 31: .*{cause}"):
        glmjax.load_mindrecord(stored(tmp_path / "p.mindrecord", [*IDS[:30], row]), PANGU)


def finished(config, rows):
    """Return the columns that MindFormers stores for these rows."""
    batch = glmjax.collate(config, rows)
    labels = batch.extras["references"] if config.phase == "eval" else np.where(batch.weights, batch.targets, -100)
    columns = {"input_ids": np.asarray(batch.tokens), "labels": np.asarray(labels)}
    if config.version == 1:
        columns["position_ids"] = np.asarray(batch.positions)
    return [{name: array[row].copy() for name, array in columns.items()} for row in range(len(batch))]


PAIRS = glmjax.Pairs.from_lists([[11, 12], [], list(range(20, 40))], [[21, 22], [23], list(range(40, 60))])
USER, ASSISTANT = chatglm.preset("v4").role_ids[1:3]
TURNS = [([USER, 11], False), ([ASSISTANT, 21], True), ([USER, 12, 13], False), ([ASSISTANT, 22, 23, 24], True)]
TALKS = chatglm.Conversations.from_lists([TURNS[:2], TURNS[:3], TURNS])


@pytest.mark.parametrize(
    ("name", "options", "rows"),
    [
        ("v1", {}, PAIRS),
        ("v1", {"phase": "eval"}, PAIRS),
        ("v2", {"ignore_pad_token_for_loss": False}, PAIRS),
        ("v4", {"seq_length": 11}, TALKS),
    ],
)
def test_finished_rows_come_out_as_they_were_stored(tmp_path, name, options, rows):
    lengths = {"max_source_length": 6, "max_target_length": 6} if rows is PAIRS else {}
    config = chatglm.preset(name, **lengths, **options)
    path = write_mindrecord(tmp_path / "t.mindrecord", expected := finished(config, rows))
    np.testing.assert_equal(finished(config, glmjax.load_mindrecord(path, config).take(np.arange(3))), expected)


def test_finished_rows_that_would_change_are_refused(tmp_path):
    config = chatglm.preset("v1", max_source_length=6, max_target_length=6)
    rows = finished(config, PAIRS)
    path = write_mindrecord(tmp_path / "t.mindrecord", rows)
    with pytest.raises(BadRecord, match=r"row 3: .*raise max_source_length to 6"):
        glmjax.load_mindrecord(path, config.replace(max_source_length=4))
    with pytest.raises(BadRecord, match=r"row 1: .*another version"):
        glmjax.load_mindrecord(path, chatglm.preset("v2"))
    with pytest.raises(ValueError, match="has labels, which the causal recipe would ignore"):
        glmjax.load_mindrecord(path, PANGU)
    rows[0]["labels"] = np.roll(rows[0]["labels"], 1)
    rows[1]["position_ids"] += 1
    examples = glmjax.load_mindrecord(write_mindrecord(path, rows), config, skip_bad=(bad := BadRecords()))
    assert (len(examples), [error.line for error in bad.errors]) == (1, [1, 2])
    assert examples.origin(0).endswith("row 3")
