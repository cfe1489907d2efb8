"""GLM's `.lazy` folders and TFRecord files."""

import gzip
import os
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glmjax
from glmjax.host.files import BadRecord, BadRecords, read_records, splits_of
from tests.files.writers import write_lazy, write_tfrecord

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def values(*args, **options):
    records = read_records(*args, **options)
    return [{name: np.asarray(value).tolist() for name, value in record.value.items()} for record in records]


def test_a_key_corpus_imports_with_its_loss_mask(tmp_path):
    folder = write_lazy(tmp_path / "keys.lazy", text=[[5, 6, 7, 8], [9], [4, 4]], mask=[[1, 2, 1, 0], [3], [0, 2]])
    glmjax.prepare(folder, tmp_path / "corpus", skip_bad=(bad := BadRecords()))
    corpus = glmjax.Corpus.open(tmp_path / "corpus")
    assert (corpus.tokens.tolist(), corpus.loss_mask.tolist()) == ([5, 6, 7, 8, 4, 4], [0, 1, 1, 0, 1, 1])
    assert "document 2: its mask's runs do not cover" in str(bad.errors[0])


def test_scattered_text_is_read_in_the_order_of_its_shards(tmp_path):
    for number in (10, 2):
        write_lazy(tmp_path / f"x.scatter/{number}.lazy", prompt=[""], text=[f"第{number}"])
    assert values(tmp_path / "x.scatter") == [{"prompt": "", "text": "第2"}, {"prompt": "", "text": "第10"}]


def test_pickled_code_is_not_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = write_lazy(tmp_path / "x.lazy", text=[[1]])
    (folder / "text.len.pkl").write_bytes(pickle.dumps([MakesAFolder()]))
    with pytest.raises(ValueError, match="holds more than a list of lengths"):
        values(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_lengths_of_every_size_and_protocol(tmp_path, protocol):
    lengths = [0, 300, 70000] + [1] * 2500
    folder = write_lazy(tmp_path / "x.lazy", text=["x" * length for length in lengths])
    (folder / "text.len.pkl").write_bytes(pickle.dumps(lengths, protocol))
    assert [len(record.value["text"]) for record in read_records(folder)] == lengths


@quick
@given(st.sampled_from(["text", "text.len.pkl", "prompt", "prompt.len.pkl"]), st.data())
def test_a_cut_lazy_folder_is_refused(tmp_path_factory, name, data):
    folder = write_lazy(tmp_path_factory.mktemp("cut") / "x.lazy", prompt=[[1], [2, 3]], text=[[4, 5], [6]])
    whole = (folder / name).read_bytes()
    (folder / name).write_bytes(whole[: data.draw(st.integers(0, len(whole) - 1))])
    with pytest.raises(ValueError, match=r"x\.lazy.* damaged"):
        values(folder)


def test_tfrecord_text_and_ids(tmp_path):
    path = write_tfrecord(
        tmp_path / "a.tfrecord-00000-of-00001", {"Body": "你好".encode(), "image": b"\xff"}, {"body": [7]}
    )
    (tmp_path / "b.tfrecord.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert values(tmp_path, columns={"text": "body"}) == [{"text": "你好"}, {"text": [7]}] * 2


def test_bert_records_lose_their_masks_and_padding(tmp_path):
    masked = {"masked_lm_positions": [2, 0], "masked_lm_ids": [77, 0]}
    path = write_tfrecord(
        tmp_path / "a.tfrecord", {"input_ids": [1, 5, 103, 2, 0], "input_mask": [1, 1, 1, 1, 0], **masked}
    )
    glmjax.prepare(path, tmp_path / "corpus")
    assert glmjax.Corpus.open(tmp_path / "corpus").tokens.tolist() == [1, 5, 77, 2]


def test_any_changed_byte_or_cut_of_a_tfrecord_is_named(tmp_path):
    whole = write_tfrecord(path := tmp_path / "a.tfrecord", {"text": b"one"}, {"text": b"two"}).read_bytes()
    for at in range(len(whole) // 2 + 1, len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 64]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(BadRecord, match=r"a\.tfrecord, record 2: .*(cut|damaged)"):
                values(path)


@pytest.mark.parametrize(("length", "magic"), [(35_615, b"\x1f\x8b"), (559_903, b"\x1f\x8b\x08")])
def test_a_tfrecord_whose_first_length_spells_gzip(tmp_path, length, magic):
    path = tmp_path / "part-00000"
    overhead = write_tfrecord(path, {"text": b"x" * length}).stat().st_size - 16 - length
    assert write_tfrecord(path, {"text": b"x" * (length - overhead)}).read_bytes().startswith(magic)
    assert values(path) == [{"text": "x" * (length - overhead)}]


def test_unpadding_keeps_the_fields_of_each_token_aligned(tmp_path):
    example = {"input_ids": [0, 11, 21, 22], "attention_mask": [0, 1, 1, 1], "labels": [-100, -100, 21, 22]}
    path = write_tfrecord(tmp_path / "a.tfrecord", example | {"masked_lm_weights": [1, 0, 0, 0], "label": [3]})
    assert values(path, ["input_ids", "labels", "masked_lm_weights", "label"]) == [
        {"input_ids": [11, 21, 22], "labels": [-100, 21, 22], "masked_lm_weights": [1, 0, 0, 0], "label": [3]}
    ]
    # A prompt as long as the mask is still not padded by it.
    write_tfrecord(path, example | {"prompt": [5, 6, 7, 8]})
    corpus = glmjax.prepare(path, tmp_path / "corpus")
    assert (corpus.tokens.tolist(), corpus.loss_mask.tolist()) == ([5, 6, 7, 8, 11, 21, 22], [0, 0, 0, 0, 0, 1, 1])


def test_a_tfds_folder_is_read_by_split(tmp_path):
    for name in ("dataset_info.json", "features.json", "label.labels.txt"):
        (tmp_path / name).write_text('{"splits": []}')
    for shard in range(2):
        write_tfrecord(tmp_path / f"imdb_reviews-train.tfrecord-0000{shard}-of-00002", {"text": b"train %d" % shard})
    train = [{"text": "train 0"}, {"text": "train 1"}]
    assert values(tmp_path) == train
    write_tfrecord(tmp_path / "imdb_reviews-test.tfrecord-00000-of-00001", {"text": b"test"})
    with pytest.raises(ValueError, match="holds the splits test, train, which must not be mixed") as caught:
        values(tmp_path)
    assert values(str(caught.value).split("'")[1]) == train
    assert {split: values(files) for split, files in splits_of(tmp_path).items()} == {
        "train": train,
        "test": [{"text": "test"}],
    }
    (tmp_path / "imdb_reviews-train.tfrecord-00001-of-00002").unlink()
    with pytest.raises(ValueError, match="has 1 files of the split 'train', which was written as 2"):
        values(tmp_path)
