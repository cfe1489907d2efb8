"""Two recipes as a user would write them. test_own_recipe.py copies this file to a folder outside the project."""

import dataclasses

import jax.numpy as jnp
import numpy as np

import glmjax
from glmjax.host.files import read_records
from glmjax.recipe import BaseConfig, Lengths, Ragged, Recipe, below


def batch_of(config, row, **fields):
    return glmjax.Batch(
        positions=jnp.arange(len(fields["tokens"]), dtype=jnp.int32),
        status=jnp.where(row.lengths == 0, jnp.int32(glmjax.Status.FILLER), 0),
        objective=jnp.int32(0),
        config=config,
        **fields,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SpanConfig(BaseConfig):
    mask_id: int
    end_id: int
    seq_length: int = 16
    span_length: int = 4


class OneSpan(Recipe[SpanConfig]):
    """A masked LM that hides one span of each row of a corpus."""

    name = "one_span"
    config_type = SpanConfig
    random = True
    presets = {"span": {}}  # noqa: RUF012

    @classmethod
    def preset(cls, name, *, corpus=None, tokenizer=None, **options):
        ids = {"mask_id": len(tokenizer.pieces), "end_id": len(tokenizer.pieces) + 1}
        return super().preset(name, corpus=corpus, tokenizer=tokenizer, **ids | options)

    def reader(self, documents):
        return documents.joined(self.config.seq_length, self.config.end_id)

    def build(self, row, stream):
        config, index = self.config, jnp.arange(len(row.tokens))
        start = below(stream.fork("row", row.index).bits("start"), jnp.maximum(row.lengths - config.span_length, 0) + 1)
        hidden = (start <= index) & (index < start + config.span_length) & (index < row.lengths)
        return batch_of(
            config,
            row,
            tokens=jnp.where(hidden, config.mask_id, row.tokens),
            targets=row.tokens,
            weights=hidden.astype(jnp.float32),
            mask=glmjax.Mask.of_row(len(index), row.lengths, prefix_end=row.lengths),
            lengths=row.lengths,
            labels_in_place=True,
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SentenceConfig(BaseConfig):
    start_id: int = 1


class Sentences(Recipe[SentenceConfig]):
    """A causal LM on a file of examples, one a row."""

    name = "sentences"
    config_type = SentenceConfig
    reads = ("examples",)
    presets = {"sentences": {}}  # noqa: RUF012

    def load(self, path, tokenizer, **reading):
        texts = [record.text("sentence") for record in read_records(path, ["sentence"], **reading)]
        return Ragged.from_rows(glmjax.Rows.from_lists(tokenizer.encode(texts)))

    def lengths(self, examples):
        return {"sentences": Lengths(examples.take(np.arange(len(examples))).lengths)}

    def build(self, row, stream):
        width = len(row.tokens)
        return batch_of(
            self.config,
            row,
            tokens=jnp.roll(row.tokens, 1).at[0].set(self.config.start_id),
            targets=row.tokens,
            weights=(jnp.arange(width) < row.lengths).astype(jnp.float32),
            mask=glmjax.Mask.of_row(width, row.lengths),
            lengths=row.lengths,
        )
