"""Small sources for the loader's tests."""

import jax
import numpy as np

import glmjax
from glmjax import causal, glm
from glmjax.host.examples import Examples

PLAIN = causal.Config(eod_id=0)
GLM = glm.preset("large_chinese", seq_length=64, sentence_ends=(5, 6))


class Numbered(Examples):
    """Examples that hold their own number, plus `base`, and so can be as many as any test wants."""

    def __init__(self, count, base=0):
        self.count, self.base = count, base

    @property
    def digest(self):
        return f"{self.count} from {self.base}"

    def __len__(self):
        return self.count

    def take(self, numbers):
        assert ((numbers >= -1) & (numbers < self.count)).all()
        tokens = np.stack(np.divmod(numbers + self.base, 2**31), 1).astype(np.int32)
        return glmjax.Rows(tokens, (numbers >= 0) * np.int32(2), np.arange(len(numbers), dtype=np.int32))

    def origin(self, number):
        return f"example {number}"


def numbers(rows):
    """Return which `Numbered` examples some rows hold, with -1 for filler."""
    return np.where(rows.lengths > 0, rows.tokens[:, 0].astype(np.int64) * 2**31 + rows.tokens[:, 1], -1)


def documents(count=200, longest=150, seed=0):
    """Return documents of varied length in which about one token in ten ends a sentence."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(0, longest, count) // rng.integers(1, 8, count)
    return [np.where(rng.random(size) < 0.1, 5, rng.integers(10, 9000, size)).tolist() for size in sizes]


def corpus(**options):
    return glmjax.Corpus.from_lists(documents(**options))


def joined(parts):
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def assert_same(ours, theirs):
    jax.tree.map(np.testing.assert_array_equal, ours, theirs)
