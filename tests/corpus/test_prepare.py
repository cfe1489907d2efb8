"""What `prepare` writes, and what it refuses."""

import gzip
import os
import threading
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import glmjax
from glmjax import Corpus, filter_english, prepare
from glmjax.cli import main
from glmjax.host.corpus import preparing
from glmjax.host.files import BadRecord
from tests.corpus.tools import TEXTS, contents, documents, jsonl, megatron_pair, texts

TOKENIZER = glmjax.load_tokenizer()


@given(st.lists(st.tuples(st.text(max_size=4), st.text(min_size=1).filter(str.strip)), min_size=1), st.integers(1, 200))
def test_documents_come_back_with_their_prompts_unscored(tmp_path_factory, pairs, chunk):
    folder = tmp_path_factory.mktemp("pairs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(preparing, "CHUNK", chunk)
        corpus = prepare(jsonl(folder / "a.jsonl", [{"prompt": p, "text": t} for p, t in pairs]), folder / "out")
    assert texts(corpus) == [prompt + text for prompt, text in pairs]
    mask = [scored for pair in pairs for scored, ids in enumerate(TOKENIZER.encode(pair)) for _ in ids]
    assert corpus.loss_mask is None if all(mask) else corpus.loss_mask.tolist() == mask
    corpus.verify()


def test_bytes_do_not_depend_on_workers_or_chunks(tmp_path, monkeypatch):
    source = jsonl(tmp_path / "a.jsonl", [*TEXTS, {"prompt": "Why? ", "text": TEXTS[0]}, *TEXTS])
    prepare(source, tmp_path / "one", workers=1, keep=filter_english)
    monkeypatch.setattr(preparing, "CHUNK", 300)
    prepare(source, tmp_path / "threads", workers=5, keep=filter_english)
    prepare(source, tmp_path / "processes", workers=2, processes=True, keep=filter_english)
    assert contents(tmp_path / "one") == contents(tmp_path / "threads") == contents(tmp_path / "processes")


def test_a_dask_cluster_gives_the_same_bytes(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(preparing, "CHUNK", 300)
    arguments = ["prepare", str(glmjax.sample_text()), "--filter", "english", "--out"]
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
        local_directory=str(tmp_path / "dask"),
    ) as cluster:
        for more in ([str(tmp_path / "there"), "--scheduler", cluster.scheduler_address], [str(tmp_path / "here")]):
            with pytest.raises(SystemExit, match="0"):
                main([*arguments, *more])
        with distributed.Client(cluster, set_as_default=False) as client:
            assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


def test_memory_does_not_grow_with_the_input(tmp_path, monkeypatch):
    monkeypatch.setattr(preparing, "CHUNK", 2**13)
    peaks = []
    for copies in (300, 1200):
        source = jsonl(tmp_path / f"{copies}.jsonl", TEXTS * copies)
        tracemalloc.start()
        prepare(source, tmp_path / str(copies), workers=2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_origins_and_counts_survive_files_filters_and_blanks(tmp_path):
    (data := tmp_path / "data" / "more").mkdir(parents=True)
    jsonl(data.parent / "a.jsonl", ["one", " ", "drop", {"title": "no text"}, "five"])
    (data / "b.txt.gz").write_bytes(gzip.compress(b"\nsecond line\r\n"))
    seen = []
    with pytest.warns(UserWarning, match="skipped 1 bad record.*line 4"):
        corpus = prepare(data.parent, tmp_path / "out", keep=lambda t: t != "drop", skip_bad=True, progress=seen.append)
    assert texts(corpus) == ["one", "five", "second line"]
    assert list(map(corpus.origin, range(3))) == ["a.jsonl, line 1", "a.jsonl, line 5", "more/b.txt.gz, line 2"]
    assert corpus.manifest.dropped == {"filtered": 1, "empty": 1, "bad": 1}
    assert 0 < seen[0].share < 1
    assert seen[-1] == (1, 3, len(corpus.tokens))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("a", {"text": {"a": 1}}, "text must be text"),
        ("a", "\ud83d", "surrogate|half"),
        ("a", {"text": "b", "loss_mask": [1]}, "loss_mask goes with ids"),
        ("a", {"text": [70000]}, "holds the id 70000"),
        ({"tokens": [1]}, "b", "name the tokenizer"),
        ({"tokens": [1]}, {"tokens": [1, -100]}, "between 0 and"),
        ({"tokens": [1]}, {"tokens": [2**70]}, "between 0 and"),
        ({"tokens": [1]}, {"tokens": [1.5]}, "list of integers"),
        ({"tokens": [1]}, {"tokens": [1, 2], "loss_mask": [1]}, "2 ids, but loss_mask has 1"),
    ],
)
def test_a_bad_record_is_named(tmp_path, first, second, message):
    with pytest.raises(BadRecord, match=rf"a\.jsonl, line 2: .*({message})"):
        prepare(jsonl(tmp_path / "a.jsonl", [first, second]), tmp_path / "out")


def test_nothing_left_is_an_error_that_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match=r"no document is left of a.jsonl \(1 filtered, 0 empty"):
        prepare(jsonl(tmp_path / "a.jsonl", ["你好。"]), tmp_path / "out", keep=filter_english)
    assert contents(tmp_path / "out") == {}


def test_ids_keep_their_values_and_masks(tmp_path):
    records = [{"input_ids": [70000, 1, 9]}, {"input_ids": [4, 5, 9], "loss_mask": [0, 1, 1]}]
    corpus = prepare(jsonl(tmp_path / "a.jsonl", records), tmp_path / "out", eod_id=9)
    assert (documents(corpus), corpus.loss_mask.tolist()) == ([[70000, 1], [4, 5]], [1, 1, 0, 1])
    assert corpus.vocabulary is None


def test_stored_corpora_can_be_joined_and_filtered(tmp_path):
    first = prepare(jsonl(tmp_path / "a.jsonl", [{"prompt": "a", "text": "b"}, "你好"]), tmp_path / "first")
    pair = megatron_pair(tmp_path / "plain", [[[99, 4201]]])
    corpus = prepare([first.path, pair], tmp_path / "out", tokenizer=TOKENIZER, eod_id=4201, keep=filter_english)
    assert (texts(corpus), corpus.loss_mask.tolist()) == (["ab", "c"], [0, 1, 1])
    assert corpus.origin(1) == "plain, document 0"
    copy = prepare(first.path, tmp_path / "copy")
    assert (copy.digest, copy.vocabulary) == (first.digest, first.vocabulary)


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_is_read_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=jsonl, args=(pipe, TEXTS), daemon=True).start()
    assert texts(prepare(pipe, tmp_path / "out")) == TEXTS


def test_a_corpus_among_its_sources_is_not_read_as_data(tmp_path):
    jsonl(tmp_path / "a.jsonl", TEXTS)
    assert prepare(tmp_path, tmp_path / "out").digest == prepare(tmp_path, tmp_path / "out").digest


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "workers must be between 1"),
        ({"keep": "english"}, "keep must be a function"),
        ({"keep": lambda text: True, "processes": True}, "top of a module"),
        ({"overwrite": "no"}, "overwrite must be True or False"),
        ({"tokenizer": "missing.model"}, "no tokenizer at missing.model"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        prepare(glmjax.sample_text(), tmp_path / "out", **options)


@pytest.mark.parametrize(
    "text",
    [
        "Der Zug hält an jedem kleinen Bahnhof, und ich will eigentlich schlafen, aber ich zähle die Lampen am Gleis.",
        "Le train de nuit s'arrête dans chaque petite gare, et je compte les lampes au lieu de dormir un peu.",
        "El tren de noche se detiene en cada estación y yo cuento las luces en vez de dormir un poco.",
        "De nachttrein stopt bij elk station, of we nu willen of niet, en ik tel de lampen in plaats van te slapen.",
        "Kereta malam berhenti di setiap stasiun kecil dan saya menghitung lampu sampai pagi tiba di kota.",
        "Ночной поезд останавливается на каждой станции.",
        "12345 67890",
    ],
)
def test_filter_english_drops_other_languages(text):
    assert not filter_english(text)


def test_filter_english_keeps_english():
    assert list(filter(filter_english, TEXTS)) == TEXTS[::2]
    assert filter_english("Thank you.")
    assert filter_english("We met at the café near the station, and she told me about her new job in Zürich.")


def test_the_command_records_the_preset_and_reports(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*os.sys.path])
    (tmp_path / "my_corpus_rules.py").write_text("def long(text):\n    return len(text) > 1\n")
    jsonl(tmp_path / "a.jsonl", [{"body": "abc", "title": "T"}, {"body": "x", "title": ""}, {}])
    line = "prepare a.jsonl --out c --preset glm-large_chinese --column text=body --column prompt=title --skip-bad"
    with pytest.raises(SystemExit, match="0"):
        main([*line.split(), "--filter", "my_corpus_rules:long"])
    out, err = capsys.readouterr()
    assert out == "c: 1 documents, 4 tokens, tokenizer built-in; 1 tokens are not scored; left out: 1 filtered, 1 bad\n"
    assert "a.jsonl, line 3" in err
    corpus = Corpus.open("c")
    assert corpus.manifest.special_ids["eos"] == glmjax.glm.preset("large_chinese", corpus=corpus).ids.eos
    assert corpus.manifest.tokenizer["sha256"] == TOKENIZER.digest
    assert corpus.vocabulary == TOKENIZER.vocabulary


def test_an_empty_first_file_does_not_make_ids_text(tmp_path):
    files = [jsonl(tmp_path / "a.jsonl", []), jsonl(tmp_path / "b.jsonl", [{"input_ids": [5, 90000]}])]
    corpus = glmjax.prepare(files, tmp_path / "out")
    assert (corpus.vocabulary, corpus[0].tolist()) == (None, [5, 90000])


def test_a_corpus_s_manifest_is_never_read_as_text(tmp_path):
    jsonl(tmp_path / "a.jsonl", ["one", "two"])
    first = glmjax.prepare(tmp_path, tmp_path / "first")
    assert texts(glmjax.prepare(tmp_path, tmp_path / "second")) == ["one", "two"]
    assert glmjax.Corpus.is_at(manifest := tmp_path / "first" / "manifest.json")
    assert glmjax.Corpus.open(manifest).digest == first.digest
