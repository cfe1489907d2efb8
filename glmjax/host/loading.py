"""The steps that every recipe's `load` takes from a source to examples."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from glmjax.core.config import BaseConfig
from glmjax.core.recipe import recipe_of
from glmjax.host.cuts import report_cuts
from glmjax.host.examples import Examples
from glmjax.host.files import BadRecords, Record, source_name
from glmjax.host.origins import RecordOrigins, place_of
from glmjax.host.ragged import Ragged, RowsType
from glmjax.host.tokenizers import AnyTokenizer, Tokenizer, load_tokenizer

TokenizerOrPath = AnyTokenizer | None
"""What `load_tokenizer` takes."""
_Parsed = TypeVar("_Parsed")
_Loaded = TypeVar("_Loaded", bound=Examples)


class WrongData(Exception):
    """Carries the error of a record which shows that the others are misread too, so that it is never skipped."""


def parse_records(
    records: Iterable[Record], parse: Callable[[Record], _Parsed], bad: BadRecords
) -> Iterator[tuple[Record, _Parsed]]:
    """Yield each record with what `parse` makes of it. One on which it raises a ValueError goes to `bad` instead."""
    try:
        for record in records:
            with bad.at(record):
                yield record, parse(record)
    except WrongData as error:
        raise error.args[0] from None


def tokenizer_for(config: BaseConfig, source: TokenizerOrPath) -> Tokenizer:
    """Load a tokenizer, and refuse it if the config was made for another."""
    tokenizer = load_tokenizer(source)
    remedy = "give the config's own tokenizer, or give the preset this one as tokenizer="
    recipe_of(config).check_vocabulary(tokenizer.vocabulary, tokenizer.name, remedy)
    return tokenizer


def finish(examples: _Loaded, config: BaseConfig, tokenizer: Tokenizer) -> _Loaded:
    """Record on the examples what they were made with, so that a loader can check it, and report their cuts."""
    vars(examples).update(tokenizer_digest=tokenizer.digest, made_for=recipe_of(config).made_for())
    if tokenizer.rules and not examples.revised:
        vars(examples).update(revised=f"the tokenizer now keeps {tokenizer.rules:.40}")
    report_cuts(examples, config)
    return examples


def no_example(path: object, bad: BadRecords, *causes: str) -> ValueError:
    """Return the error for data of which nothing is left, with the causes that are not empty."""
    why = "; ".join(filter(None, [*causes, str(bad) if bad.count else ""]))
    return ValueError(f"{source_name(path)} holds no example" + (f": {why}" if why else ""))


def load_examples(
    path: object,
    records: Iterable[Record],
    parse: Callable[[Record], _Parsed],
    encode: Callable[[list[_Parsed]], RowsType],
    bad: BadRecords,
    limits: Mapping[str, int] | None = None,
    chunk_size: int = 4096,
) -> Ragged[RowsType]:
    """Make one example of each good record. It works by chunks, so that the text never lies in memory whole.

    Args:
        path: Names the data if it holds no example.
        parse: Checks a record, and returns what `encode` needs of it. A ValueError marks the record as bad.
        encode: Turns a chunk of those into rows whose tokens are flat, as `Pairs.joined` does.
        limits: As for `Ragged`.
    """
    good, origins = parse_records(records, parse, bad), RecordOrigins()

    def parts() -> Iterator[RowsType]:
        while chunk := [(place_of(record), parsed) for record, parsed in itertools.islice(good, chunk_size)]:
            origins.extend(place for place, _ in chunk)
            yield encode([parsed for _, parsed in chunk])
        if not origins:
            raise no_example(path, bad)

    return Ragged.join(parts(), limits, origins)
