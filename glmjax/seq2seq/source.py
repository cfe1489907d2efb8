"""From files or data sets to tokenized examples."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Unpack

import numpy as np

from glmjax.core import checks
from glmjax.core.recipe import recipe_of
from glmjax.host.cuts import NOTHING_TO_LEARN, LeftOut, describe_left_out
from glmjax.host.files import BadRecords, ReadOptions, Record, Source, skipping, source_name
from glmjax.host.loading import TokenizerOrPath, finish, no_example, parse_records, tokenizer_for
from glmjax.host.origins import RecordOrigins, place_of
from glmjax.host.ragged import Ragged
from glmjax.host.templates.template import fields_of
from glmjax.host.tokenizers import Tokenizer
from glmjax.seq2seq.config import Config, SharedConfig
from glmjax.seq2seq.framing import FramedSource, join
from glmjax.seq2seq.published import encode_with
from glmjax.seq2seq.records import ExampleTexts, dataset_of, questions_of, records_of, texts_of
from glmjax.seq2seq.rows import FramedPairs, Words
from glmjax.seq2seq.tasks import TASKS
from glmjax.seq2seq.windows import Example, Windows

BLANK_MARK = "<blank>"
_SPACED_MARK = re.compile(rf"\s*{BLANK_MARK}")
_UNSPACED = re.compile("[\\u0e00-\\u0eff\\u3040-\\u30ff\\u3400-\\u9fff]")
"""Thai, Lao, Japanese and Chinese, which put no spaces between words."""
_CHUNK = 4096
_Chunk = list[tuple[Record, ExampleTexts]]


class Seq2SeqExamples(Ragged[FramedPairs | Words]):
    """What `load` returns.

    Attributes:
        references: For rows to generate from, the right answers of each example as text, by `extras["numbers"]`.
        questions: Beside those, the number of each example's question. The windows of a long source share one, so
            keep only the likeliest of their answers.
    """

    references: Sequence[tuple[str, ...]] = ()
    questions: Sequence[int] = ()


class _Reading:
    """One call of `load`. It makes flat rows of each chunk of examples in turn."""

    def __init__(self, config: SharedConfig, tokenizer: Tokenizer, bad: BadRecords) -> None:
        self.config, self.tokenizer, self.bad = config, tokenizer, bad
        self.origins, self.left_out = RecordOrigins(), LeftOut()
        self.references: list[tuple[str, ...]] = []
        self.questions: list[int] = []
        self.decode = functools.cache(tokenizer.decode)
        find, ids = tokenizer.vocabulary.find, config.ids
        known = {"[SEP]": (ids.sep, find("[SEP]", "sep_token")), "[UNK]": (ids.unk, find("[UNK]", "unk_token"))}
        self.tokens = {
            text: id_ for text in dataset_of(config).tokens for id_ in reversed(known[text]) if id_ is not None
        }

    def parts(
        self,
        records: Iterator[Record],
        parse: Callable[[Record], list[ExampleTexts]],
        encode: Callable[[_Chunk], FramedPairs | Words],
    ) -> Iterator[FramedPairs | Words]:
        def examples() -> Iterator[tuple[Record, ExampleTexts]]:
            for record, found in parse_records(records, parse, self.bad):
                if not found:
                    self.left_out.add(NOTHING_TO_LEARN, place_of(record))
                yield from ((record._replace(value=None), each) for each in found)

        parsed = examples()
        while chunk := list(itertools.islice(parsed, _CHUNK)):
            first, rows = len(self.origins), encode(chunk)
            if len(rows.index):
                yield rows if self.config.training else rows.replace(numbers=rows.index + np.int32(first))

    def keep(self, record: Record, texts: ExampleTexts, count: int = 1) -> None:
        self.origins.extend([place_of(record)] * count)
        if not self.config.training:
            self.references += [tuple(answer.strip() for answer in texts.answers)] * count
            self.questions += [self.questions[-1] + 1 if self.questions else 0] * count

    def pairs(self, chunk: _Chunk, frame: Callable[[list[list[int]], list[int]], list[Example]]) -> FramedPairs:
        texts = [text for _, each in chunk for text in (*each.parts, *(each.answers[:1] or [""]))]
        encoded, examples = iter(encode_with(self.tokenizer, texts, self.tokens)), []
        for record, each in chunk:
            *parts, answer = itertools.islice(encoded, len(each.parts) + 1)
            with self.bad.at(record):
                examples += (own := frame(parts, answer))
                self.keep(record, each, len(own))
        return join([source for source, _ in examples], [answer for _, answer in examples])

    def short_words(self, ids: list[int]) -> Iterator[list[int]]:
        """Make each token a word, but keep together those of one character, which has 4 bytes at most."""
        first = 0
        for stop in range(1, len(ids) + 1):
            text = self.decode(tuple(ids[first:stop])).strip()
            if (text and "\ufffd" not in text) or stop == len(ids) or stop - first > 4:
                yield ids[first:stop]
                first = stop

    def words(self, chunk: _Chunk) -> Words:
        texts = [each.parts[0].split() for _, each in chunk]
        distinct = list(dict.fromkeys(itertools.chain.from_iterable(texts)))
        encoded = encode_with(self.tokenizer, [f" {word}" for word in distinct], self.tokens)
        pairs, kept = zip(distinct, encoded, strict=True), []
        found = {word: list(self.short_words(ids)) if _UNSPACED.search(word) else [ids] for word, ids in pairs}
        for (record, each), text in zip(chunk, texts, strict=True):
            if any(words := [ids for word in text for ids in found[word]]):
                kept.append(words)
                self.keep(record, each)
            else:
                self.bad.add(record.error("the tokenizer gives no token for this text"))
        return Words.joined(kept)

    def task(self, path: Source, config: Config, reading: ReadOptions) -> Iterator[FramedPairs | Words]:
        task = TASKS[config.task]
        inputs, frame = list(fields_of(task.parts)), Windows(config, self.tokenizer)
        outputs = [field for field in fields_of(task.target) if field not in inputs]
        records = records_of(path, config, inputs + outputs, () if config.training else outputs, self.bad, reading)
        questions = (each for _, found in parse_records(records, questions_of, self.bad) for each in found)
        return self.parts(questions, lambda each: texts_of(each, task, config), lambda c: self.pairs(c, frame))

    def texts(self, path: Source, reading: ReadOptions) -> Iterator[FramedPairs | Words]:
        def parse(record: Record) -> list[ExampleTexts]:
            text = dataset_of(self.config).clean(record.text("source", blank=False))
            return [ExampleTexts((text,), [text])]

        return self.parts(records_of(path, self.config, ["source"], (), self.bad, reading), parse, self.words)

    def marked_texts(self, path: Source, reading: ReadOptions) -> Iterator[FramedPairs | Words]:
        clean, mask, has_blanks = dataset_of(self.config).clean, self.config.ids.MASK, False
        self.tokens[BLANK_MARK] = mask

        def parse(record: Record) -> list[ExampleTexts]:
            text, whole = clean(record.text("source", blank=False)), clean(record.text("target"))
            return [ExampleTexts((_SPACED_MARK.sub(BLANK_MARK, f" {text}"),), [f" {whole}"] if whole else [])]

        def encode(chunk: _Chunk) -> FramedPairs:
            return self.pairs(chunk, lambda parts, whole: [(FramedSource(parts[0], 0, 0), whole)]).replace(blank=None)

        records = records_of(path, self.config, ["source", "target"], ["target"], self.bad, reading)
        for rows in self.parts(records, parse, encode):
            has_blanks |= bool((rows.id_fields()[0][0] == mask).any())
            yield rows
        if self.origins and not has_blanks:
            raise ValueError(f"no text of {source_name(path)} holds {BLANK_MARK}; to draw blanks, set data_split='dev'")


def load(
    path: Source, config: SharedConfig, tokenizer: TokenizerOrPath = None, **reading: Unpack[ReadOptions]
) -> Seq2SeqExamples:
    """Read and tokenize the examples of a task or of infilling, for `Loader` or `pack`.

    A task reads the fields of its pattern: "source" and "target", or "source", "question" and "answer". Infilling
    reads a "source". For its "test" split, that marks each blank by `<blank>`, and "target" is the whole text.

    Args:
        path: Any source of records, SQuAD's or CMRC's JSON, a .source file beside its .target, or a folder
            of these. Of a source with splits, the config's is read.
        tokenizer: A tokenizer or its path. None takes the built-in one, for trials.
        reading: The options of `read_records`, such as `columns`. A bad record is an error, unless `skip_bad` is set.

    >>> from pathlib import Path
    >>> from glmjax import seq2seq
    >>> _ = Path("dev.csv").write_text("article,summary\\nIt rained all day.,Rain.\\n")
    >>> examples = load("dev.csv", seq2seq.preset("summary", split="dev"))
    >>> examples.references, examples.origin(0)
    ([('Rain.',)], 'dev.csv, line 2')
    """
    checks.made_by("config", config, SharedConfig, "seq2seq.preset")
    tokenizer = tokenizer_for(config, tokenizer)
    with skipping(reading.get("skip_bad", False)) as bad:
        state = _Reading(config, tokenizer, bad)
        if isinstance(config, Config):
            parts = state.task(path, config, reading)
        else:
            parts = state.marked_texts(path, reading) if config.data_split == "test" else state.texts(path, reading)
        if (first := next(parts, None)) is None:
            raise no_example(path, bad, describe_left_out(state.left_out))
        examples = Seq2SeqExamples.join(itertools.chain([first], parts), recipe_of(config).limits(), state.origins)
    assert isinstance(examples, Seq2SeqExamples)
    examples.left_out, examples.references, examples.questions = state.left_out, state.references, state.questions
    return finish(examples, config, tokenizer)
