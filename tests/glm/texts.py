"""Small configs and awkward rows for the GLM tests, and a reader that takes a batch apart again."""

import dataclasses
import hashlib

import jax
import numpy as np
from hypothesis import strategies as st

import glmjax
from glmjax import glm

IDS = glm.SpecialIds.after(1000)
STOP = 5
LENGTH = 96
SPANS = glm.Config(special_ids=IDS, seq_length=LENGTH)
MIXTURE = glm.preset(
    "large_chinese", special_ids=IDS, sentence_ends=[STOP], seq_length=LENGTH, short_seq_prob=0.4, single_span_prob=0.1
)
KEY = np.array([0, 7], np.uint32)


def random_rows(seed, count=64, length=LENGTH, width=None):
    """Return rows of any length, from one long document to dozens of empty ones."""
    rng = np.random.default_rng(seed)
    lists = []
    for _ in range(count):
        size = rng.choice([length, rng.integers(1, length + 1), rng.integers(1, 8)], p=[0.4, 0.5, 0.1])
        row = rng.integers(10, 1000, size)
        row[rng.random(size) < rng.choice([0, 0.05, 0.3])] = STOP
        ends = np.flatnonzero(rng.random(size) < rng.choice([0, 0.02, 0.2]))
        row[ends[ends + 1 < size] + 1] = IDS.ENC
        row[ends], row[0] = IDS.eos, IDS.ENC
        lists.append(row)
    return glmjax.Rows.from_lists(lists, width or length, loss_masks=[rng.random(len(row)) < 0.9 for row in lists])


seeds = st.integers(0, 2**32 - 1)


def digest(batch):
    return hashlib.sha256(b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(batch))).hexdigest()[:16]


@dataclasses.dataclass
class Segment:
    """One example of a decoder-only row, read from the batch alone."""

    row: int
    start: int
    separator: int
    stop: int
    text: list
    blanks: list


def segments_of(batch):
    """Yield each segment with the text that putting Part B back into Part A gives."""
    batch = jax.device_get(batch)
    for row, numbers in enumerate(np.asarray(batch.segments)):
        for number in range(1, numbers.max() + 1):
            (own,) = np.nonzero(numbers == number)
            start, separator, stop = own[0], batch.mask.stop[row, own[0]], own[-1] + 1
            targets, (positions, blocks) = batch.targets[row], batch.positions[row]
            filled = {}
            for index in range(separator, stop):
                blank = filled.setdefault(positions[index] - positions[start], [])
                assert blocks[index] == len(blank) + 1
                blank.append(targets[index])
            blanks = {at: blank[:-1] if blank[-1] == IDS.eop else blank for at, blank in filled.items()}
            text = [token for at, shown in enumerate(targets[start:separator]) for token in blanks.get(at, [shown])]
            yield Segment(row, start, separator, stop, text, list(filled.values()))


def corpus_of(shortest, longest, count=2000, stops=0.06):
    """Return documents of these lengths, in which that share of the tokens end a sentence."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(shortest, longest + 1, count)
    return glmjax.Corpus.from_lists(np.where(rng.random(n) < stops, STOP, rng.integers(10, 1000, n)) for n in sizes)


def blanked_tokens(blanks, width):
    """Return bool [rows, width]: the input tokens that lie in a span."""
    start, stop = (
        np.asarray(edge)[..., None] for edge in (blanks.spans.start, blanks.spans.start + blanks.spans.length)
    )
    return ((start <= np.arange(width)) & (np.arange(width) < stop)).any(1)
