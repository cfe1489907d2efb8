"""Tiny tokenizer files."""

import sentencepiece
import tokenizers


def save(folder, model, *specials):
    """Save a tokenizer with all the settings that glmjax must ignore."""
    model.add_special_tokens(list(specials))
    model.enable_truncation(2)
    model.enable_padding(length=50)
    end = (specials[0], model.token_to_id(specials[0]))
    model.post_processor = tokenizers.processors.TemplateProcessing(f"$A {specials[0]}", special_tokens=[end])
    model.save(str(folder / "tokenizer.json"))
    return folder / "tokenizer.json"


def word_level(folder):
    model = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<unk>": 0, "</s>": 1, "a": 2, ".": 3}, "<unk>"))
    model.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return save(folder, model, "</s>", "<unk>")


def named_tokens(folder, *specials, words=("a", "b", ".")):
    """Save a tokenizer whose first ids are these special tokens."""
    pieces = {piece: id_ for id_, piece in enumerate([*specials, *words])}
    model = tokenizers.Tokenizer(tokenizers.models.WordLevel(pieces, words[0]))
    model.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return save(folder, model, *specials)


def with_line_breaks(folder):
    """Save a SentencePiece model of single characters which, like GLM's, has the piece `<n>` at id 3."""
    with (folder / "glm.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(["春风秋雨。"]),
            model_writer=file,
            model_type="char",
            user_defined_symbols=["<n>"],
            minloglevel=3,
        )
    return folder / "glm.model"
