"""Chat templates in a model's folder, marked special tokens, GLM-4's tokenizer.model, and tiktoken's exactness."""

import base64
import json
import pickle
import types

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, normalizers, pre_tokenizers

from glmjax import load_tokenizer
from glmjax.host.tokenizers import tokenizer_json
from glmjax.host.tokenizers.base import MARK
from glmjax.host.tokenizers.byte_pairs import GLM4_SPLIT, spelled
from tests.corpus.tools import TEXTS
from tests.tokenizers.tools import save, word_level

PIECES = [bytes([byte]) for byte in range(256)] + [b"12", b"34", b"123", b"ab", b" ab"]
AS_BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
SPLITS = {
    "gpt2": pre_tokenizers.ByteLevel(add_prefix_space=False),
    "digits": pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]),
    "glm": pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(GLM4_SPLIT), "isolated"), AS_BYTES]),
}
PARTS = [
    "a",
    "b",
    "'S",
    "'ll",
    " ",
    "  ",
    "\n",
    "\r",
    "\t",
    "1",
    "23",
    "你",
    "。",
    "é",
    "e\u0301",
    "\u3000",
    "½",
    "😀",
    "<t>",
    "<e>",
]
TEXT = st.lists(st.sampled_from([*PARTS, MARK + "<e>"]) | st.characters(codec="utf-8"), max_size=30).map("".join)


def test_templates_come_from_where_transformers_reads_them(tmp_path):
    word_level(tmp_path)
    assert load_tokenizer(tmp_path).chat_templates == {}
    settings = {
        "chat_template": [{"name": "rag", "template": "A"}],
        "eos_token": {"content": "</s>"},
        "add_bos_token": True,
    }
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    tokenizer = pickle.loads(pickle.dumps(load_tokenizer(tmp_path)))
    assert tokenizer.chat_templates == {"rag": "A"} and tokenizer.token_variables == {"eos_token": "</s>"}
    (tmp_path / "chat_template.jinja").write_text("B")
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates/tool_use.jinja").write_text("C")
    assert load_tokenizer(tmp_path / "tokenizer.json").chat_templates == {"default": "B", "tool_use": "C"}


def test_marked_tokens_keep_their_ways_with_spaces(tmp_path):
    model = tokenizers.Tokenizer(tokenizers.models.BPE({piece: id_ for id_, piece in enumerate("▁a<e>")}, []))
    model.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    model.add_special_tokens([AddedToken("<e>", lstrip=True)])
    wanted = model.encode("a <e>a").ids
    model.save(str(tmp_path / "tokenizer.json"))
    marked, plain = load_tokenizer(tmp_path).encode_marked([f"a {MARK}<e>a", "a<e>"])
    assert marked.tolist() == wanted == [0, 1, 5, 1] and plain.tolist() == [0, 1, 2, 3, 4]


def rank_file(folder, pieces=PIECES, **settings):
    pytest.importorskip("tiktoken")
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.model").write_bytes(
        b"".join(b"%s %d\n" % (base64.b64encode(each), at) for at, each in enumerate(pieces))
    )
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "tokenization_chatglm.py").write_text("raise SystemExit")
    return folder


def test_glm4s_model_is_read_with_its_added_tokens_and_split(tmp_path):
    added = {261: ("<|endoftext|>", True), 263: ("[gMASK]", True), 264: ("<t>", False)}
    listed = {id_: {"content": text, "special": special} for id_, (text, special) in added.items()}
    tokenizer = pickle.loads(pickle.dumps(load_tokenizer(rank_file(tmp_path, added_tokens_decoder=listed))))
    assert tokenizer.encode(["1234 ab<t>", "[gMASK]"]) == [[258, 52, 260, 264], [*b"[gMASK]"]]
    assert tokenizer.encode_marked([f"{MARK}[gMASK]ab"])[0].tolist() == [263, 259] and tokenizer.opening_ids == [263]
    assert tokenizer.decode([263, *"é".encode(), 262]) == "[gMASK]é<262>" and tokenizer.vocabulary.size == 265
    assert load_tokenizer(rank_file(tmp_path, tokenizer_class="ChatGLM4Tokenizer")).specials["<|user|>"] == 261 + 7
    given = types.SimpleNamespace(
        name_or_path="glm-4",
        special_tokens_map={},
        get_vocab=dict,
        mergeable_ranks={piece: rank for rank, piece in enumerate(PIECES)},
        added_tokens_decoder={id_: AddedToken(text, special=special) for id_, (text, special) in added.items()},
    )
    assert load_tokenizer(given).digest == tokenizer.digest and load_tokenizer(given).specials == tokenizer.specials


@pytest.mark.parametrize(
    ("pieces", "settings", "cause"),
    [
        (PIECES, {}, "not known to be GLM-4's"),
        (PIECES[:200], {}, "cut short"),
        ([*PIECES, b"ab"], {}, "line 262: a new token"),
        (PIECES, {"added_tokens_decoder": {"3": {"content": "[gMASK]"}}}, "the ids from 261"),
        (PIECES, {"added_tokens_decoder": [1]}, "the ids from 261"),
    ],
)
def test_other_rank_files_are_refused(tmp_path, pieces, settings, cause):
    with pytest.raises(ValueError, match=cause):
        load_tokenizer(rank_file(tmp_path, pieces, **settings))


@given(st.integers(0, 2200), st.binary(max_size=6))
def test_a_damaged_rank_file_loads_or_is_refused_by_name(tmp_path_factory, at, noise):
    file = rank_file(tmp_path_factory.getbasetemp() / "ranks", tokenizer_class="ChatGLM4Tokenizer") / "tokenizer.model"
    file.write_bytes(file.read_bytes()[:at] + noise + file.read_bytes()[at:])
    try:
        assert load_tokenizer(file).encode(["a"]) == [[97]]
    except ValueError as error:
        assert "tokenizer.model" in str(error)


@pytest.fixture(scope="module", params=SPLITS)
def trained(request, tmp_path_factory):
    """A model that tiktoken may copy. One has a normalizer, and one lacks the bytes that its text lacks."""
    pytest.importorskip("tiktoken")
    model = tokenizers.Tokenizer(tokenizers.models.BPE())
    model.pre_tokenizer, model.normalizer = SPLITS["gpt2"], normalizers.NFC() if request.param == "glm" else None
    alphabet = [] if request.param == "digits" else pre_tokenizers.ByteLevel.alphabet()
    texts = [*TEXTS, *(first + second + third for first in PARTS for second in PARTS for third in PARTS[:9])]
    model.train_from_iterator(
        texts, tokenizers.trainers.BpeTrainer(vocab_size=900, initial_alphabet=alphabet, show_progress=False)
    )
    model.pre_tokenizer = SPLITS[request.param]
    model.add_tokens(["<t>"])
    return load_tokenizer(save(tmp_path_factory.mktemp("trained"), model, "<e>"))


@given(texts=st.lists(TEXT, min_size=1, max_size=8))
def test_ids_do_not_depend_on_tiktoken(trained, texts):
    assert trained._byte_pairs.encode("a b") is not None
    found = []
    for worth in (10**9, 0):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tokenizer_json, "WORTH_TIKTOKEN", worth)
            found.append([ids.tolist() for ids in trained.encode_marked(texts)])
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("merges", "changes", "admitted"),
    [
        (["b c", "a b", "a bc"], {}, True),
        (["b c", "a b", "ab c"], {}, True),  # abc is never reached, and is left out
        (["b c", "a b", "ab c"], {"ignore_merges": True}, False),
        (["a b", "b c", "ab c"], {}, False),
        (["b c", "a b", "a bc"], {"normalizer": normalizers.Lowercase()}, False),
        (["b c", "a b", "a bc"], {"pre_tokenizer": pre_tokenizers.ByteLevel(add_prefix_space=True)}, False),
        (["b c", "a b", "a bc"], {"added": [AddedToken("<t>", rstrip=True)]}, False),
        (["b c", "a b", "a bc"], {"added": ["<t>", "<t>>"]}, False),
    ],
)
def test_tiktoken_is_used_only_where_every_step_is_the_same(tmp_path, monkeypatch, merges, changes, admitted):
    pytest.importorskip("tiktoken")
    monkeypatch.setattr(tokenizer_json, "WORTH_TIKTOKEN", 0)
    vocabulary = {spelled(piece): id_ for id_, piece in enumerate([*PIECES[:256], b"bc", b"ab", b"abc"])}
    pairs = [tuple(merge.split()) for merge in merges]
    model = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, pairs, ignore_merges="ignore_merges" in changes))
    model.normalizer, model.pre_tokenizer = changes.get("normalizer"), changes.get("pre_tokenizer", SPLITS["glm"])
    model.add_tokens(changes.get("added", []))
    wanted = model.encode(text := "abc Abcabc<t>> <t> ").ids
    tokenizer = load_tokenizer(save(tmp_path, model, "<e>"))
    assert tokenizer.encode_marked([text])[0].tolist() == wanted and bool(tokenizer._byte_pairs) == admitted
