"""Small tokenizers of each kind, trained on a few model-written sentences."""

import io

import pytest
import sentencepiece
import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, trainers

import glmjax

TEXT = [
    "the cat sat on the mat, and a dog (it was old) barked at 12 birds.",
    "unhappy readers rebuild tables; we believe in able workers 3 times over.",
    "我 们 喜 欢 猫 ， 他 们 在 学 校 读 书 。",
]
ANGLED = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def word_piece(chinese_apart):
    """The vocabulary is listed, because the library's trainer breaks ties at random."""
    letters = sorted(set("".join(TEXT)) - {" "})
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[E1]"]
    pieces = [*special, "[unused0]", *letters, *(f"##{letter}" for letter in letters), "un", "##able", "the", "cat"]
    model = tokenizers.Tokenizer(models.WordPiece({piece: id_ for id_, piece in enumerate(pieces)}))
    model.add_special_tokens(special)
    model.normalizer = normalizers.BertNormalizer(handle_chinese_chars=chinese_apart)
    model.pre_tokenizer, model.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    return model.to_str().encode()


def bpe(pre_tokenizer, decoder, size, alphabet=()):
    model = tokenizers.Tokenizer(models.BPE(unk_token="<unk>"))
    model.pre_tokenizer, model.decoder = pre_tokenizer, decoder
    options = {"special_tokens": ANGLED, "initial_alphabet": list(alphabet), "show_progress": False}
    model.train_from_iterator(TEXT, trainers.BpeTrainer(vocab_size=size, **options))
    return model.to_str().encode()


def sentence_piece():
    file = io.BytesIO()
    options = {"vocab_size": 320, "model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(TEXT), model_writer=file, minloglevel=2, **options)
    return file.getvalue()


@pytest.fixture(scope="session")
def kinds(tmp_path_factory):
    """The tokenizers by kind."""
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False)
    files = {
        "wordpiece": word_piece(chinese_apart=True),
        "wordpiece with ##中": word_piece(chinese_apart=False),
        "byte-level": bpe(byte_level, decoders.ByteLevel(), 290, byte_level.alphabet()),
        "metaspace": bpe(pre_tokenizers.Metaspace(), decoders.Metaspace(), 70),
        "sentencepiece": sentence_piece(),
        "unmarked": bpe(pre_tokenizers.Whitespace(), None, 70),
    }
    found = {"built-in": glmjax.load_tokenizer()}
    for kind, data in files.items():
        path = tmp_path_factory.mktemp("tokenizer") / "file"
        path.write_bytes(data)
        found[kind] = glmjax.load_tokenizer(path)
    return found
