"""Named tokens, line breaks, WordPiece files and the objects of transformers."""

import io
import json
import pickle

import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st

from glmjax import load_tokenizer
from glmjax.core.vocabulary import Vocabulary
from glmjax.host.tokenizers.word_piece import word_piece
from tests import reference
from tests.tokenizers.tools import named_tokens, with_line_breaks

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "mill", "##s", ".", "春", "风", "[", "]"]


def vocab_file(folder, pieces=PIECES, end="\n"):
    (folder / "vocab.txt").write_bytes("".join(piece + end for piece in pieces).encode())
    return folder / "vocab.txt"


def test_a_line_break_becomes_its_piece_and_ends_a_sentence(tmp_path):
    tokenizer = load_tokenizer(with_line_breaks(tmp_path))
    for each in (tokenizer, pickle.loads(pickle.dumps(tokenizer))):
        for text in ("春风\n秋雨", "春风\r\n秋雨"):
            [ids] = each.encode([text])
            assert [*map(each.piece, ids)] == ["▁", "春", "风", "<n>", "秋", "雨"]
            assert each.encode_joined([text])[0].tolist() == ids
    assert tokenizer.decode(ids) == "春风\n秋雨"
    assert [*map(tokenizer.piece, tokenizer.vocabulary.sentence_ends)] == ["<n>", "。"]
    assert tokenizer.rules == "line breaks"


def test_a_model_without_that_piece_is_read_as_it_is(tmp_path):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a<n>b"]), model_writer=model, model_type="char", minloglevel=3
    )
    (tmp_path / "a.model").write_bytes(model.getvalue())
    tokenizer = load_tokenizer(tmp_path)
    assert (tokenizer.rules, tokenizer.decode(tokenizer.encode(["a\nb<n>"])[0])) == ("", "a b<n>")


@pytest.mark.parametrize(
    ("file", "text", "line_break"),
    [("glm/cog-pretrain.model", "春风\n\n秋雨", 3), ("chatglm/ice_text.model", "春风\n\t秋雨\n    a", 4)],
)
def test_the_published_models_keep_white_space(file, text, line_break):
    tokenizer = load_tokenizer(reference.data(file))
    [ids] = tokenizer.encode([text])
    assert (ids.count(line_break), tokenizer.decode(ids)) == (2, text)
    assert tokenizer.vocabulary.sentence_ends[0] == line_break


def test_a_vocabulary_is_stored_whole_and_matches_the_first_release_s_entry(tmp_path):
    tokenizer = load_tokenizer(with_line_breaks(tmp_path))
    now = tokenizer.vocabulary
    again = Vocabulary.from_entry(json.loads(json.dumps(now.to_entry())))
    assert (again, again.named, again.name) == (now, now.named, now.name)
    then = Vocabulary.from_entry({"size": now.size, "family": None, "sentence_ends": now.sentence_ends[1:]})
    assert then.is_named(now.name)
    assert (then.end_of_text, now.end_of_text) == (now.size, 2)


def test_the_end_of_a_text_goes_before_the_end_of_a_turn(tmp_path):
    file = named_tokens(tmp_path, "<|im_end|>", "<|endoftext|>")
    (tmp_path / "tokenizer_config.json").write_text(
        '{"eos_token": "<|im_end|>", "pad_token": {"content": "<|im_end|>"}}'
    )
    vocabulary = pickle.loads(pickle.dumps(load_tokenizer(file))).vocabulary
    assert (vocabulary.end_of_text, vocabulary.find("pad_token"), vocabulary.padding) == (1, 0, None)
    assert load_tokenizer(named_tokens(tmp_path, "<x>", "<y>", "<|im_end|>")).vocabulary.end_of_text == 2
    (tmp_path / "tokenizer_config.json").write_text("[1]")
    with pytest.raises(ValueError, match=r"tokenizer_config\.json is no JSON object"):
        load_tokenizer(tmp_path)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_word_piece(tmp_path, end):
    tokenizer = load_tokenizer(vocab_file(tmp_path, end=end))
    assert tokenizer.encode(["The Mills.春风", "[MASK]"]) == [[5, 6, 7, 8, 9, 10], [11, 1, 12]]
    assert tokenizer.decode([2, 5, 6, 7, 8]) == "[CLS] the mills."
    assert (tokenizer.vocabulary.sentence_ends, tokenizer.vocabulary.find("[MASK]")) == ((8,), 4)
    assert pickle.loads(pickle.dumps(tokenizer)).digest == tokenizer.digest


def test_word_piece_keeps_capitals_if_its_vocabulary_or_settings_do(tmp_path):
    assert load_tokenizer(vocab_file(tmp_path, [*PIECES, "A"])).encode(["A The"]) == [[13, 1]]
    lower = load_tokenizer(vocab_file(tmp_path))
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    assert load_tokenizer(tmp_path).encode(["The the"]) == [[1, 5]]
    assert load_tokenizer(tmp_path).digest != lower.digest
    (tmp_path / "vocab.txt").write_bytes(b"[UNK]\na\n\xff\n")
    with pytest.raises(ValueError, match=r"vocab\.txt, line 3: not UTF-8"):
        load_tokenizer(tmp_path)


@given(st.lists(st.text("ab#{ \u2028\x85", max_size=3), unique=True, max_size=8))
def test_each_line_of_a_word_piece_file_has_its_number(pieces):
    tokenizer = word_piece("".join(f"{piece}\n" for piece in [*pieces, "[UNK]"]).encode(), "vocab.txt", {})
    assert tokenizer.spellings == [*pieces, "[UNK]"]


@pytest.mark.slow
def test_a_transformers_tokenizer_is_its_folder_s(tmp_path):
    transformers = pytest.importorskip("transformers")
    vocab_file(tmp_path)
    theirs, text = transformers.BertTokenizer.from_pretrained(tmp_path), "The Mills.春风 by"
    ours, from_file = load_tokenizer(theirs), load_tokenizer(tmp_path)
    assert ours.encode([text]) == from_file.encode([text]) == [theirs.encode(text, add_special_tokens=False)]
    assert ours.made({"sha256": from_file.digest, **from_file.vocabulary.to_entry()})
    theirs([text], truncation=True, max_length=3, padding=True)
    assert load_tokenizer(theirs).digest == ours.digest
    theirs.add_special_tokens({"eos_token": "<stop>"})
    assert load_tokenizer(theirs).vocabulary.end_of_text == len(PIECES)
