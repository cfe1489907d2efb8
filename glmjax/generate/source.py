"""From text with blanks, in memory or in a file, to prompts as ids."""

import enum
import itertools
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Unpack

import numpy as np

from glmjax.core import checks
from glmjax.core.flat import boundaries
from glmjax.core.pairs import Pairs
from glmjax.core.rows import row_index
from glmjax.generate.config import Config, PromptFrame
from glmjax.host.files import ReadOptions, Record, Source, read_records, skipping
from glmjax.host.loading import TokenizerOrPath, finish, no_example, parse_records, tokenizer_for
from glmjax.host.origins import RecordOrigins, place_of
from glmjax.host.ragged import Ragged
from glmjax.host.tokenizers import Tokenizer


class BlankKind(enum.Enum):
    """Marks a blank among a prompt's parts: a span, a sentence, or a passage to generate."""

    MASK = "MASK"
    SMASK = "sMASK"
    GMASK = "gMASK"


MASK, SMASK, GMASK = BlankKind
Prompt = str | Sequence[str | int | BlankKind]
_Parts = list[str | int]
_SPELLED = re.compile(r"\[([sg]?MASK)\]")
_COLUMNS = {"prompt": ("prompt", "text", "input", "source"), "answer": ("answer", "target", "output")}
_CHUNK = 4096


def _marker(config: Config, part: object) -> int:
    """Return the id of a part that is not text."""
    if isinstance(part, int | np.integer) and not isinstance(part, bool):
        return checks.integer("an id", part, high=(config.id_bound or checks.INT32_MAX) - 1)
    if isinstance(part, dict) and part.keys() == {"blank"}:
        part = BlankKind(checks.choice("blank", part["blank"], [kind.value for kind in BlankKind]))
    if not isinstance(part, BlankKind):
        raise ValueError(f'a part is text, an id, generate.MASK or {{"blank": "MASK"}}, got {reprlib.repr(part)}')
    if part is not MASK and not config.task_mask:
        raise ValueError(f"{part.value} needs a model trained with task_mask; set task_mask=True, or use MASK")
    return config.blank_id(part.value)


def parts_of(config: Config, prompt: object) -> _Parts:
    """Return a prompt as ids and whole runs of text. A ValueError says what is wrong with it."""
    if not isinstance(prompt, str | list | tuple | np.ndarray):
        raise ValueError(f"a prompt is text or a list of parts, got {reprlib.repr(prompt)}")
    parts: _Parts = []
    given = [prompt] if isinstance(prompt, str) else prompt
    for is_text, group in itertools.groupby(given, lambda part: isinstance(part, str)):
        run = list(group)
        if not is_text:
            parts += [_marker(config, part) for part in run]
            continue
        pieces = _SPELLED.split("".join(run)) if config.spelled_blanks else ["".join(run)]
        parts += [_marker(config, BlankKind(each)) if at % 2 else each for at, each in enumerate(pieces) if each]
    return parts


def _encoded(config: Config, tokenizer: Tokenizer, prompts: list[_Parts]) -> Iterator[list[int] | None]:
    """Yield each prompt's ids, or None if the tokenizer turns some of its text into a blank."""
    # Where a word's token holds the space before it, that space belongs to the blank's answer.
    spaced, bare = tokenizer.encode([" a", "a"])
    texts = []
    for parts in prompts:
        marks = [not isinstance(part, str) and config.is_blank(part) for part in parts]
        for part, before_blank in zip(parts, [*marks, not any(marks)][1:], strict=True):
            if isinstance(part, str):
                texts.append(part.rstrip(" ") if before_blank and len(spaced) == len(bare) else part)
    encoded, blank_ids = iter(tokenizer.encode(texts)), {config.blank_id(kind.value) for kind in BlankKind}
    for parts in prompts:
        runs = [next(encoded) if isinstance(part, str) else [part] for part in parts]
        plain = all(blank_ids.isdisjoint(run) for part, run in zip(parts, runs, strict=True) if isinstance(part, str))
        yield list(itertools.chain.from_iterable(runs)) if plain else None


def frames_of(config: Config, tokens: np.ndarray, lengths: np.ndarray) -> tuple[PromptFrame, np.ndarray]:
    """Return the frames of prompts whose `tokens` lie end to end, and how many blanks each then has."""
    bounds = boundaries(lengths)
    blanks = np.diff(np.flatnonzero(config.is_blank(tokens)).searchsorted(bounds))
    frame = config.frame(lengths, blanks, np.where(lengths > 0, np.pad(tokens, (1, 0))[bounds[1:]], -1))
    return frame, blanks + frame.appended


def unfit_prompts(config: Config, tokens: np.ndarray, lengths: np.ndarray) -> Iterator[tuple[int, str]]:
    """Yield the number of each such prompt that no row can hold, with the cause."""
    frame, blanks = frames_of(config, tokens, lengths)
    long = frame.length >= config.seq_length
    for at in np.flatnonzero(long | (blanks == 0) | (blanks > config.answered_blanks)).tolist():
        if long[at]:
            size = frame.length[at] + 1
            yield at, f"the prompt takes {size:,} tokens, more than seq_length={config.seq_length}; shorten or raise it"
        elif not blanks[at]:
            yield at, "the prompt has no blank, which layout='hub' needs; mark one, or set spelled_blanks=True"
        elif config.phase == "train":
            yield at, f"the prompt has {blanks[at]} blanks but one answer; keep one blank"
        else:
            yield at, f"the prompt has {blanks[at]} blanks, more than max_blanks={config.max_blanks}; raise it"


def _pairs(
    config: Config, tokenizer: Tokenizer, prompts: list[_Parts], answers: list[str] | None
) -> tuple[Pairs, dict[int, str]]:
    """Return the good pairs with their tokens end to end, and by number the cause that refuses each other one."""
    ids = list(_encoded(config, tokenizer, prompts))
    pairs = Pairs.joined([each or [] for each in ids], None if answers is None else tokenizer.encode(answers))
    spelled = "the tokenizer reads some of the prompt's text as a blank; remove that, or set spelled_blanks=True"
    refused = dict(unfit_prompts(config, pairs.prompts, pairs.prompt_lengths))
    refused |= {at: spelled for at, each in enumerate(ids) if each is None}
    if refused:
        kept = np.isin(np.arange(len(ids)), list(refused), invert=True)
        pairs = Pairs(
            pairs.prompts[kept.repeat(pairs.prompt_lengths)],
            pairs.prompt_lengths[kept],
            pairs.answers[kept.repeat(pairs.answer_lengths)],
            pairs.answer_lengths[kept],
            row_index(kept.sum()),
        )
    return pairs, dict(sorted(refused.items()))


def encode(
    prompts: Iterable[Prompt],
    config: Config,
    tokenizer: TokenizerOrPath = None,
    *,
    answers: Iterable[str] | None = None,
) -> Pairs:
    """Tokenize prompts for `collate`, and refuse any that the config's rows cannot hold.

    Args:
        prompts: Each is a text to continue, or a list of texts, ids and the blanks `MASK`, `SMASK` and `GMASK`.
            If the tokenizer keeps a space with the word after it, spaces before a blank are left to its answer.
            As in the original, each text is tokenized alone, so SentencePiece may put a space after a blank.
        tokenizer: A tokenizer or its path. None takes the built-in one, for trials.
        answers: With `phase="train"`, the text of each prompt's blank.

    >>> from glmjax import generate
    >>> config = generate.preset()
    >>> rows = encode([["a", MASK, "b"], "[MASK]"], config)
    >>> rows.prompts[0, :3].tolist() == [97, config.ids.MASK, 98], rows.prompt_lengths.tolist()
    (True, [3, 6])
    """
    checks.made_by("config", config, Config, "generate.preset")
    given = list(prompts)
    if isinstance(prompts, str | Mapping) or any(isinstance(each, BlankKind) for each in given):
        raise TypeError("prompts must be a list of prompts; for one, call encode([prompt], ...), and for records, load")
    if (answers is None) == (config.phase == "train") or isinstance(answers, str):
        raise ValueError(f"phase={config.phase!r} takes {'a list of' if config.phase == 'train' else 'no'} answers")
    parts = []
    for number, prompt in enumerate(given):
        try:
            parts.append(parts_of(config, prompt))
        except ValueError as error:
            raise ValueError(f"prompts[{number}]: {error}") from None
    tokenizer = tokenizer_for(config, tokenizer)
    pairs, refused = _pairs(config, tokenizer, parts, None if answers is None else list(answers))
    for number, cause in refused.items():
        raise ValueError(f"prompts[{number}]: {cause}")
    return pairs.padded(None, round_up=True)


def load(
    path: Source, config: Config, tokenizer: TokenizerOrPath = None, **reading: Unpack[ReadOptions]
) -> Ragged[Pairs]:
    """Read and tokenize prompts, for `Loader`.

    A record's `prompt` is a text, or a list of texts, ids and blanks such as `{"blank": "MASK"}`. In a file of
    plain text, only `spelled_blanks` can mark blanks. With `phase="train"`, a record also has an `answer`.

    Args:
        path: Any source.
        tokenizer: A tokenizer or its path. None takes the built-in one, for trials.
        reading: The options of `read_records`, such as `columns`. A bad record is an error, unless `skip_bad` is set.

    >>> from glmjax import generate
    >>> examples = load([{"prompt": ["Paris is in ", {"blank": "MASK"}, "."]}], generate.preset())
    >>> examples.take(np.array([0])).prompt_lengths.tolist()
    [14]
    """
    checks.made_by("config", config, Config, "generate.preset")
    tokenizer, trains, origins = tokenizer_for(config, tokenizer), config.phase == "train", RecordOrigins()

    def parse(record: Record) -> tuple[_Parts, str]:
        prompt = record.value["prompt"]
        prompt = prompt if isinstance(prompt, list | tuple | np.ndarray) else record.text("prompt", blank=False)
        return parts_of(config, prompt), record.text("answer", blank=not trains)

    with skipping(reading.get("skip_bad", False)) as bad:
        reading["skip_bad"] = bad
        records = read_records(path, _COLUMNS if trains else {"prompt": _COLUMNS["prompt"]}, **reading)
        good = parse_records(records, parse, bad)

        def chunks() -> Iterator[Pairs]:
            while chunk := list(itertools.islice(good, _CHUNK)):
                prompts, answers = map(list, zip(*(parsed for _, parsed in chunk), strict=True))
                pairs, refused = _pairs(config, tokenizer, prompts, answers if trains else None)
                for number, cause in refused.items():
                    bad.add(chunk[number][0].error(cause))
                origins.extend(place_of(record) for number, (record, _) in enumerate(chunk) if number not in refused)
                yield pairs
            if not origins:
                raise no_example(path, bad)

        return finish(Ragged.join(chunks(), None, origins), config, tokenizer)
