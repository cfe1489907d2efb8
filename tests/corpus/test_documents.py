"""Which columns of a record make a document, and which of its ids are scored."""

import csv
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glmjax
from glmjax.host.corpus import long_texts, preparing
from glmjax.host.corpus.chunks import ChunkEncoder, RawDocument
from glmjax.host.corpus.documents import InputOptions, as_documents, read_document_records
from glmjax.host.corpus.tokenized import spelled
from glmjax.host.files import BadRecord, BadRecords
from tests.corpus.tools import TEXTS, documents, jsonl

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
IDS, NO = [11, 12, 21, 22], -100
PADDED = {"input_ids": [*IDS, 0, 0], "attention_mask": [1, 1, 1, 1, 0, 0], "labels": [NO, NO, 21, 22, NO, NO]}


def read(path, skip_bad=False, **columns):
    """Return each document as (prompt, text), or as (ids, loss mask)."""
    options = InputOptions(glmjax.load_tokenizer(), None, columns or None, "utf-8", None)
    bad = BadRecords(skip_bad)
    found = as_documents(read_document_records(path, options, bad), options, bad, True)
    return [
        (prompt, text) if isinstance(text, str) else (text.tolist(), None if mask is None else mask.tolist())
        for _, text, prompt, mask in found
    ]


def table(path, record, spell=str, separator=","):
    with path.open("w", encoding="utf-8", newline="") as file:
        cells = [spell(cell) if isinstance(cell, list) else cell for cell in record.values()]
        csv.writer(file, delimiter=separator).writerows([record, cells])
    return path


def parquet(path, record):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([record]), path)
    return path


def tfrecord(path, record):
    import tfrecord

    writer = tfrecord.TFRecordWriter(str(path))
    writer.write({name: (v.encode(), "byte") if isinstance(v, str) else (v, "int") for name, v in record.items()})
    writer.close()
    return path


WRITERS = {
    "a.jsonl": lambda path, record: jsonl(path, [record]),
    "lists.csv": table,
    "spaces.csv": lambda path, record: table(path, record, lambda ids: " ".join(map(str, ids))),
    "numpy.csv": lambda path, record: table(path, record, lambda ids: np.array2string(np.array(ids), 12)),
    "commas.txt": lambda path, record: table(path, record, lambda ids: ",".join(map(str, ids)), "\t"),
    "a.parquet": parquet,
    "in memory": lambda _, record: [record],
    "arrays": lambda _, record: [{key: np.array(v) if isinstance(v, list) else v for key, v in record.items()}],
    "a.tfrecord": tfrecord,
}


@pytest.mark.parametrize("name", WRITERS)
def test_only_the_answer_is_scored_in_any_format(tmp_path, name):
    for record in (
        PADDED,
        {"input_ids": [0, *IDS], "attention_mask": [0, 1, 1, 1, 1], "labels": [0, NO, NO, 21, 22]},
        {"input_ids": IDS, "completion_mask": [0, 1, 1, 1], "assistant_masks": [1, 0, 1, 1]},
        {"input_ids": IDS, "completion_mask": [0, 0, 0, 1], "labels": [NO, NO, 21, 22]},
        {"input_ids": IDS, "loss_mask": [1, 0, 1, 1], "labels": [NO, 12, 21, 22]},
        {"Input Ids": IDS, "Completion Mask": [0, 0, 1, 1]},
        {"input_ids": IDS, "label_ids": [NO, NO, 21, 22]},
        {"input_ids": IDS, "label": 1, "label_mask": [0, 0, 1, 1]},
        {"text": IDS, "labels": [NO, NO, 21, 22]},
        {"text": "as it was", "prompt": "Why?", "completion": "So.", **PADDED},
    ):
        assert read(WRITERS[name](tmp_path / name, record)) == [(IDS, [0, 0, 1, 1])], record
    assert read(WRITERS[name](tmp_path / name, {"input_ids": IDS, "labels": 1})) == [(IDS, None)]  # a class
    path = WRITERS[name](tmp_path / name, {"body": "It rained.", "tokens": 3})
    assert read(path, text="body") == [("", "It rained.")]
    with pytest.raises(BadRecord, match=r"'tokens' holds a count.*--column text=NAME"):
        read(path)


def test_a_corpus_keeps_the_mask_and_loses_the_padding(tmp_path):
    corpus = glmjax.prepare(WRITERS["spaces.csv"](tmp_path / "a.csv", PADDED), tmp_path / "out")
    assert (documents(corpus), corpus.loss_mask.tolist(), corpus.vocabulary) == ([IDS], [0, 0, 1, 1], None)


@pytest.mark.parametrize("labels", [[12, 21, 22, NO], [NO, 77, NO, NO], [21, 22]])
def test_labels_that_are_not_the_ids_are_refused_until_left_out(tmp_path, labels):
    path = jsonl(tmp_path / "a.jsonl", [{"input_ids": IDS, "labels": labels}])
    with pytest.raises(BadRecord, match=r"line 1: .*labels.*--column labels=$"):
        read(path)
    assert read(path, labels="") == [(IDS, None)]


@pytest.mark.parametrize("lacking", [{}, {"labels": None}, {"labels": "nan"}, {"text": "Why? So.", "labels": ""}])
def test_a_record_without_labels_among_others_is_not_scored_whole(tmp_path, lacking):
    good, bad = PADDED, {"input_ids": IDS} | lacking
    with pytest.raises(BadRecord, match="line 2: labels is missing, but line 1 has it"):
        read(path := jsonl(tmp_path / "a.jsonl", [good, bad, good]))
    assert read(path, skip_bad=True) == [(IDS, [0, 0, 1, 1])] * 2
    with pytest.raises(BadRecord, match="line 1: labels is missing, but line 2 has it"):
        read(jsonl(path, [bad, good]), skip_bad=True)


def test_cells_are_ids_only_where_the_column_says_so(tmp_path):
    assert read(table(tmp_path / "a.csv", {"text": [11, 12]})) == [("", "[11, 12]")]
    assert read(table(tmp_path / "a.csv", {"seq": [11, 12]}), text="seq") == [([11, 12], None)]
    assert read(table(tmp_path / "a.csv", {"token_ids": "11"}), text="token_ids") == [([11], None)]
    assert read(table(tmp_path / "a.csv", {"tokens": "a b"}), text="tokens") == [("", "a b")]
    assert read(table(tmp_path / "a.csv", {"prompt": "11 12", "tokens": "21 22"})) == [(IDS, [0, 0, 1, 1])]
    assert read(jsonl(tmp_path / "a.jsonl", [{"tokens": [11.0], "loss_mask": [1.0]}])) == [([11], [1])]
    for record in ({"input_ids": "[11 12 ... 22]"}, {"input_ids": "1.5 2"}, {"tokens": "1,024"}):
        with pytest.raises(BadRecord, match=r"list of integers|a count"):
            read(table(tmp_path / "a.csv", record))


@quick
@given(st.lists(st.integers(-100, 2**31)), st.text("01 ,[]-.e"))
def test_spelled_integers_are_read_exactly_or_not_at_all(ids, junk):
    for cell in (json.dumps(ids), " ".join(map(str, ids)), str(np.array(ids, int))):
        assert spelled(cell).tolist() == ids
    if (found := spelled(junk)) is not None:
        assert found.tolist() == list(map(float, junk.strip("[] ").replace(",", " ").split()))


def test_half_of_an_example_is_never_lost_but_metadata_is_passed_over(tmp_path):
    path = jsonl(tmp_path / "a.jsonl", [{"content": "red, long", "Summary": "A dress."}])
    with pytest.raises(BadRecord, match=r"line 1: the column 'Summary' would be lost.*--column prompt=NAME"):
        read(path, skip_bad=True)
    assert read(path, prompt="content", text="summary") == [("red, long", "A dress.")]
    assert read(path, text="content") == [("", "red, long")]
    with pytest.raises(BadRecord, match="'target_ids' would be lost"):
        read(jsonl(path, [{"input_ids": IDS, "target_ids": [5, 6]}]))
    alpaca = {"instruction": "Why?", "input": "", "output": "So. ", "target": "True", "text": "Q: Why? A: So."}
    assert read(table(tmp_path / "a.csv", alpaca)) == [("", "Q: Why? A: So.")]
    with pytest.raises(BadRecord, match="'instruction' would be lost"):
        read(jsonl(path, [alpaca | {"prompt": "Q: Why?"}]))
    usual = {"id": 1, "url": "u", "title": "T", "meta": {}, "tokens": 2, "target": 0, "labels": [3, 4], "summary": ""}
    assert read(jsonl(path, [{"text": "It rained.", **usual}])) == [("", "It rained.")]
    assert read(jsonl(path, [{"text": "7", "input_ids": IDS, "attention_mask": [1] * 4}])) == [("", "7")]


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    import sentencepiece

    folder, library = tmp_path_factory.mktemp("tokenizers"), pytest.importorskip("tokenizers")
    for kind in ("bpe", "unigram"):
        options = {"vocab_size": 700, "minloglevel": 2, "num_threads": 1, "model_prefix": str(folder / kind)}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(TEXTS), model_type=kind, **options)
    for name, model in (("bytes", library.ByteLevelBPETokenizer()), ("words", library.BertWordPieceTokenizer())):
        model.train_from_iterator([*TEXTS, "a" * 64], vocab_size=900, min_frequency=1, show_progress=False)
        model.save(str(folder / f"{name}.json"))
    files = [*folder.glob("*.model"), *folder.glob("*.json")]
    return {"built-in": glmjax.load_tokenizer()} | {file.stem: glmjax.load_tokenizer(file) for file in files}


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(long_texts, "WINDOW", 300)
    monkeypatch.setattr(long_texts, "_OVERLAP", 64)
    monkeypatch.setattr(long_texts, "MAX_UNBROKEN", 5000)


@pytest.mark.usefixtures("small_windows")
def test_a_long_text_has_the_ids_of_the_whole_text(tokenizers):
    random = np.random.default_rng(0)
    runs = [character * count for character in "a 1\n的😀" for count in (1, 7, 333)]
    for name, tokenizer in tokenizers.items():
        longest = long_texts.MAX_UNBROKEN if name == "unigram" else None
        texts = ["".join(random.choice([*TEXTS, *runs], count))[:longest] for count in (1, 9, 90)]
        chunk = ChunkEncoder(tokenizer, None, "<u2")([RawDocument(1, text) for text in ["Hi.", *texts, "Bye."]])
        tokens, lengths = tokenizer.encode_joined(["Hi.", *texts, "Bye."])
        assert (chunk.tokens.tolist(), chunk.lengths.tolist()) == (tokens.tolist(), lengths[lengths > 0].tolist()), name


@pytest.mark.usefixtures("small_windows")
def test_a_text_that_cannot_be_tokenized_in_parts_has_a_limit(tokenizers, tmp_path, monkeypatch):
    path = jsonl(tmp_path / "a.jsonl", ["Short.", "a" * 9000])
    with pytest.raises(BadRecord, match=r"line 2: with a SentencePiece unigram model .* 5,000 characters"):
        glmjax.prepare(path, tmp_path / "out", tokenizer=tokenizers["unigram"])
    monkeypatch.setattr(preparing, "CHUNK", 1000)
    jsonl(path, ["Short.", "a" * 9000, "Short."])
    with pytest.raises(BadRecord, match=r"a\.jsonl, line 2: the text has a long run .* 5,000 characters"):
        glmjax.prepare(path, tmp_path / "out", tokenizer=tokenizers["words"])
