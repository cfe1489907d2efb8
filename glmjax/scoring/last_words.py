"""From texts, or from contexts and their words, to tokenized pairs."""

import itertools
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Unpack

import numpy as np

from glmjax.core.flat import Ids
from glmjax.core.pairs import Pairs
from glmjax.host.files import BadRecords, ReadOptions, Record, Source, read_records
from glmjax.host.files.fields import FieldNames, FieldRules, fold
from glmjax.host.loading import no_example, parse_records
from glmjax.host.origins import RecordOrigins, place_of
from glmjax.host.ragged import Ragged
from glmjax.host.tokenizers import Tokenizer
from glmjax.scoring.config import ScoringConfig

_TEXTS, _CONTEXTS = ("text", "content"), ("context", "prompt")
_WORDS = ("word", "last_word", "target", "answer", "continuation", "completion")
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI")
_CHUNK = 1024


class _TextOrPair(FieldRules):
    """Reads a whole text, or a context and its word, as the columns' names say."""

    def settle(self, found: dict[str, str], keys: list[str]) -> dict[str, str]:
        column, word = found["text"], next((key for name in _WORDS for key in keys if fold(key) == name), None)
        if fold(column) in _CONTEXTS and word is not None:
            return {"context": column, "word": word}
        if fold(column) in _TEXTS and word is None:
            return found
        raise ValueError(
            f"it is unclear whether the column {column!r} ends in the word to score. Name the columns: "
            f"--column text={column} if it does, or else --column context={column} --column word={word or 'NAME'} "
            "(columns= in Python)"
        )


def _fields(columns: Mapping[str, str] | None) -> FieldNames:
    if not columns:
        return _TextOrPair(text=(*_CONTEXTS, *_TEXTS))
    return ["text"] if "text" in columns else {"context": (*_CONTEXTS, *_TEXTS), "word": _WORDS}


def _context_and_word(record: Record) -> tuple[str, str]:
    """The word follows a space, unless a pair has none in a script that is written without."""
    if "text" in record.value:
        *before, word = record.text("text", blank=False).strip().rsplit(None, 1)
        if not before:
            raise ValueError("text has only one word; add its context, or use the columns context and word")
        return before[0], " " + word
    context, word = record.text("context", blank=False), record.text("word", blank=False)
    joined = not context[-1].isspace() and unicodedata.name(word[0], "").startswith(_UNSPACED_SCRIPTS)
    return context.strip(), " " * (not joined) + word.strip()


def _encode_words(tokenizer: Tokenizer, words: list[str]) -> list[list[int]]:
    """Tokenize words as they stand after a full stop, since SentencePiece puts a space of its own before a text."""
    stop, *after = tokenizer.encode([".", *("." + word for word in words)])
    return [
        ids[len(stop) :] if ids[: len(stop)] == stop else tokenizer.encode([word])[0]
        for word, ids in zip(words, after, strict=True)
    ]


def _fault(config: ScoringConfig, context: Ids, word: Ids) -> str | None:
    if not (len(context) and len(word)):
        return f"the tokenizer gives the {'word' if len(context) else 'context'} no token"
    if (over := len(word) + config.needs_context - config.text_length) > 0:
        return f"the word has {len(word)} tokens, and needs seq_length={config.seq_length + over}; raise it"
    return None


def load_last_words(
    path: Source, config: ScoringConfig, tokenizer: Tokenizer, bad: BadRecords, **reading: Unpack[ReadOptions]
) -> Ragged[Pairs]:
    """Read each record as a context and its last word. A long context keeps its end."""
    good = parse_records(read_records(path, _fields(reading.get("columns")), **reading), _context_and_word, bad)
    origins = RecordOrigins()

    def parts() -> Iterator[Pairs]:
        while chunk := list(itertools.islice(good, _CHUNK)):
            contexts = tokenizer.encode([context for _, (context, _) in chunk])
            words = _encode_words(tokenizer, [word for _, (_, word) in chunk])
            fits = np.ones(len(chunk), bool)
            for number, (record, _) in enumerate(chunk):
                if cause := _fault(config, contexts[number], words[number]):
                    bad.add(record.error(cause))
                    fits[number] = False
            origins.extend(place_of(record) for record, _ in itertools.compress(chunk, fits))
            yield Pairs.joined(itertools.compress(contexts, fits), itertools.compress(words, fits), config.text_length)
        if not origins:
            raise no_example(path, bad)

    return Ragged.join(parts(), {"prompt_lengths": config.text_length}, origins)
