"""Files of documents, WikiText and last words, in Python and on the command line."""

import contextlib
import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import Loader, scoring
from glmjax.cli import main
from glmjax.host.cuts import CutWarning

TOKENIZER = glmjax.load_tokenizer()
WIKI = " \n = Mill = \n \n The mill ( built 1 @,@ 200 ) is well @-@ kept . \n \n It turns . \n \n \n"
DETOKENIZED = "\n= Mill =\n\nThe mill (built 1,200) is well-kept.\n\nIt turns.\n\n\n"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, text):
    Path(name).write_bytes(text.encode())
    return name


def pairs_of(source, **reading):
    examples = scoring.load(source, scoring.preset("lambada"), **reading)
    rows = examples.take(np.arange(len(examples)))
    sides = (rows.prompts, rows.prompt_lengths), (rows.answers, rows.answer_lengths)
    return [tuple(TOKENIZER.decode(ids[row, : sizes[row]]) for ids, sizes in sides) for row in range(len(rows))]


def test_a_file_gives_the_windows_of_its_corpus():
    records = [{"text": "It rained\nall day."}, {"text": ""}, {"text": "a"}, {"prompt": "So:", "text": " it stopped."}]
    path = written("news.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    config = scoring.preset("text", seq_length=12)
    with pytest.warns(CutWarning, match=r"1 of under two tokens \(first at news.jsonl, line 3"):
        windows = scoring.load(path, config)
    loaders = Loader(windows, config, 6), Loader(glmjax.prepare(path, "corpus"), config, 6)
    np.testing.assert_equal(*(vars(loader[0][0]) for loader in loaders))
    assert windows.words == 3 + 2
    assert str(loaders[0].origins(0)[3][0]) == "news.jsonl, line 4, tokens 0:11"
    assert str(loaders[1].origins(0)[3][0]) == "news.jsonl, line 4 (document 2, tokens 0:11)"
    with pytest.raises(ValueError, match="words is None, as it is for a corpus or ids"):
        scoring.word_perplexity(glmjax.LossTotals(np.ones(1), np.ones(1), ()), scoring.load([[1, 2, 3]], config).words)
    with pytest.raises(ValueError, match="was loaded for overlapping_eval=6"):
        Loader(windows, config.replace(overlapping_eval=2), 1)


def test_wikitext_is_one_document_in_every_form():
    rows = [{"text": line if line.strip() else ""} for line in WIKI.splitlines(keepends=True)]
    Path("wiki").mkdir()
    written("wiki/wiki.train.tokens", " Other text . \n")
    Path("wiki.gz").write_bytes(gzip.compress(WIKI.encode()))
    config = scoring.preset("wikitext", seq_length=16)
    for source in (
        written("wiki/wiki.test.tokens", WIKI),
        "wiki",
        "wiki.gz",
        written("edited.txt", "\ufeff" + WIKI.replace(" \n", "\r\n")),
        written("rows", "".join(json.dumps(row) + "\n" for row in rows)),
        rows,
    ):
        windows = scoring.load(source, config)
        assert TOKENIZER.decode(windows.corpus[0]) == DETOKENIZED and len(windows.corpus) == 1
        assert windows.words == len(WIKI.strip().split(" ")) - 1
    assert scoring.load("wiki.gz", config).origin(2) == "wiki.gz, tokens 16:31"
    Path("bad.tokens").write_bytes(b" \n caf\xe9 . \n")
    with pytest.raises(ValueError, match=r"bad.tokens, line 2: this is not utf-8"):
        scoring.load("bad.tokens", config)
    with pytest.raises(ValueError, match="holds no example"):
        scoring.load(written("blank.tokens", " \n \n"), config)


def test_last_words_from_lines_records_and_pairs():
    expected = [("She saw the saw, and the", " saw")]
    assert pairs_of(written("a.txt", "She saw the saw, and the saw \n\n")) == expected
    assert pairs_of([{"text": "She saw the saw, and the\n\nsaw", "domain": "x"}]) == expected
    assert pairs_of(written("a.csv", 'context,word\n"She saw the saw, and the",saw\n')) == expected
    assert pairs_of([{"q": expected[0][0], "a": " saw"}], columns={"context": "q", "word": "a"}) == expected
    assert pairs_of([{"text": "It is late", "target": "late"}], columns={"text": "text"}) == [("It is", " late")]
    assert pairs_of([{"context": "今天下", "word": "雨"}]) == [("今天下", "雨")]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": "Alone"}, "only one word"),
        ({"text": "It is", "target": "late"}, "unclear whether the column 'text' ends in the word"),
        ({"context": "It is"}, "unclear whether the column 'context' ends in the word"),
        ({"context": "It is", "word": None}, "word is blank"),
        ({"text": "It is " + "z" * 20}, "the word has 21 tokens, and needs seq_length=24"),
    ],
)
def test_a_bad_last_word_is_refused_or_skipped(record, message):
    path = written("a.jsonl", f'{{"text": "It is late"}}\n{json.dumps(record)}\n')
    config = scoring.preset("lambada", seq_length=16)
    with pytest.raises(ValueError, match=f"a.jsonl, line 2: .*{message}"):
        scoring.load(path, config)
    with pytest.warns(UserWarning, match="skipped 1 bad record"):
        assert len(scoring.load(path, config, skip_bad=True)) == 1


@given(st.text("ab é中\n\t", max_size=12))
def test_any_text_is_divided_at_its_last_word_or_refused(text):
    words = text.split()
    with contextlib.nullcontext() if len(words) > 1 else pytest.raises(ValueError, match="record 1"):
        ((context, word),) = pairs_of([{"text": text}])
        assert (context.split(), word) == (words[:-1], " " + words[-1])


def test_a_long_context_keeps_its_end():
    config = scoring.preset("lambada_causal", seq_length=8)
    with pytest.warns(CutWarning, match="seq_length=16 would keep them whole"):
        examples = scoring.load([{"text": "0123456789abcde f"}], config)
    batch = glmjax.collate(config, *Loader(examples, config, 1)[0])
    assert TOKENIZER.decode(batch.tokens[0]) == "89abcde " and batch.status.tolist() == [glmjax.Status.CUT]


@pytest.mark.parametrize(
    ("preset", "origin"),
    [("text_causal", "a.txt, line 1 (document 0"), ("wikitext", "a.txt, tokens"), ("lambada", "a.txt, line 1")],
)
def test_the_commands(preset, origin, capsys):
    run = [
        written("a.txt", "It rained all day\nIt stopped\n"),
        "--preset",
        f"scoring-{preset}",
        "--set",
        "seq_length=24",
    ]
    for command in (["show", *run], ["export", *run, "--trainer", "glm-perplexity", "--steps", "0:1", "--out", "out"]):
        with pytest.raises(SystemExit) as stop:
            main(command)
        assert stop.value.code == 0
    assert origin in capsys.readouterr().out
    with np.load(next(Path("out").glob("*.npz"))) as columns:
        assert columns["loss_mask"].sum() == {"text_causal": 25, "wikitext": 29, "lambada": 12}[preset]


def test_a_tokenizer_that_opens_each_text_with_an_id_and_a_space():
    tokenizers = pytest.importorskip("tokenizers")
    vocab = {piece: id_ for id_, piece in enumerate(["<s>", "▁", ".", "a", "b", "▁a", "▁b"])}
    model = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, [("▁", "a"), ("▁", "b")]))
    steps = tokenizers.normalizers
    model.normalizer = steps.Sequence([steps.Prepend("▁"), steps.Replace(" ", "▁")])  # as Llama 2's does
    model.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    model.save("tokenizer.json")
    config = scoring.preset("lambada_causal", tokenizer="tokenizer.json", seq_length=4)
    batch = glmjax.collate(config, *Loader(scoring.load([{"text": "a b"}], config, "tokenizer.json"), config, 1)[0])
    assert (config.bos_id, batch.targets.tolist(), batch.weights.tolist()) == (0, [[5, 6, 0, 0]], [[0, 1, 0, 0]])

    corpus, bare = (
        glmjax.prepare([{"text": "a b"}], "corpus", tokenizer="tokenizer.json"),
        scoring.preset("text_causal"),
    )
    for without_tokenizer in (
        lambda: scoring.preset("text_causal", corpus=corpus),
        lambda: Loader(corpus, bare, 1),
        lambda: scoring.load([{"text": "a b"}], bare, "tokenizer.json"),
    ):
        with pytest.raises(ValueError, match="only a tokenizer tells"):
            without_tokenizer()
    for options in ({"bos_id": None}, {"bos_id": None, "corpus": corpus}):
        assert len(Loader(corpus, scoring.preset("text_causal", **options), 1)) == 1
    with pytest.raises(ValueError, match="already opens with bos_id=0"):
        scoring.load([[0, 5, 6]], scoring.preset("text_causal", tokenizer="tokenizer.json"), "tokenizer.json")
