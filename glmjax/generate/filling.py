"""Reads what a model wrote out of a `Decoding`, on the host: each blank's fill, and the filled text."""

from collections.abc import Iterator
from typing import overload

import jax
import numpy as np

from glmjax.core import checks
from glmjax.core.recipe import recipe_of
from glmjax.core.sharded import is_readable
from glmjax.core.status import Status
from glmjax.generate.decoding import Decoding
from glmjax.host.loading import tokenizer_for
from glmjax.host.tokenizers import AnyTokenizer, Tokenizer

_UNDECODED = Status.BAD_LENGTH | Status.BAD_ID


def _rows(state: Decoding) -> Iterator[tuple[list[int], list[int], list[list[int]]]]:
    """Yield each row's tokens, the index of each of its blanks, and their fills."""
    checks.made_by("state", state, Decoding, "decode or Decoding.advance")
    if not is_readable(state):
        raise TypeError("fills are read outside jit, from a state whose rows this process holds; return or gather it")
    state = jax.device_get(state)
    batch = state.batch
    batch.check(allow=~_UNDECODED)
    blanks = np.asarray(batch.extras.get("blanks", batch.lengths[:, None]))
    for row, length in enumerate(batch.lengths.tolist()):
        places = [place for place in blanks[row].tolist() if place >= 0 and length]
        written = [state.sampled[row][state.answers[row] == blank].tolist() for blank in range(len(places))]
        yield batch.tokens[row, :length].tolist(), places, written


def _text(state: Decoding, tokenizer: Tokenizer, ids: list[int]) -> str:
    return tokenizer.decode(map(recipe_of(state.batch.config).tokenizer_id, ids))


@overload
def fills(state: Decoding, tokenizer: None = None) -> list[list[list[int]]]: ...
@overload
def fills(state: Decoding, tokenizer: AnyTokenizer) -> list[list[str]]: ...
def fills(state: Decoding, tokenizer: AnyTokenizer | None = None) -> list[list[list[int]]] | list[list[str]]:
    """Return, by row and then by blank, the ids that were written, or with a tokenizer their text.

    A filler row has no blank. A row that `collate` could not build is an error.

    >>> import glmjax
    >>> state = Decoding.start(glmjax.collate(glmjax.generate.preset(), glmjax.Pairs.from_lists([[97]])))
    >>> fills(state.advance(np.array([98])), glmjax.load_tokenizer())
    [['b']]
    """
    rows = [written for _, _, written in _rows(state)]
    if tokenizer is None:
        return rows
    loaded = tokenizer_for(state.batch.config, tokenizer)
    return [[_text(state, loaded, ids) for ids in written] for written in rows]


@overload
def filled(state: Decoding, tokenizer: None = None) -> list[list[int]]: ...
@overload
def filled(state: Decoding, tokenizer: AnyTokenizer) -> list[str]: ...
def filled(state: Decoding, tokenizer: AnyTokenizer | None = None) -> list[list[int]] | list[str]:
    """Return each prompt with its fills in place of its blanks, as ids or, with a tokenizer, as text.

    The markers around the text are left out. A prompt of a recipe without blanks is followed by its answer.

    >>> import glmjax
    >>> state = Decoding.start(glmjax.collate(glmjax.generate.preset(), glmjax.Pairs.from_lists([[97]])))
    >>> filled(state.advance(np.array([98])), glmjax.load_tokenizer())
    ['ab']
    """
    rows, frame = [], {*state.settings.frame_ids, state.settings.sop_id}
    for tokens, places, written in _rows(state):
        by_place = dict(zip(places, written, strict=True))
        text = [place for place, token in enumerate(tokens) if token not in frame or place in by_place]
        inside = range(text[0], text[-1] + 1) if text else ()
        ids = [id_ for place in inside for id_ in by_place.get(place, [tokens[place]])]
        rows.append(ids + by_place.get(len(tokens), []))
    if tokenizer is None:
        return rows
    loaded = tokenizer_for(state.batch.config, tokenizer)
    return [_text(state, loaded, ids) for ids in rows]
