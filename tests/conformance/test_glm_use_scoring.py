"""Replays the scoring vectors: from documents, or a context and its word, to the rows of GLM's evaluation."""

import numpy as np
import pytest

import glmjax
from glmjax import Status, glm, scoring
from glmjax.interop import to_numpy
from tests import reference


def options(case):
    return case["options"] | {"special_ids": glm.SpecialIds(**case["ids"])}


def rows_of(batch):
    columns = to_numpy(batch, "glm-perplexity", trim=False)
    columns["separator"] = columns.pop("attention_mask")
    return [{name: column[row].tolist() for name, column in columns.items()} for row in range(len(batch))]


def test_windows():
    for case in reference.vectors("glm-use/scoring", "windows"):
        given, documents = case["options"], case["documents"]
        if given["overlapping_eval"] > given["seq_length"] - 1 - given["unidirectional"]:
            with pytest.raises(ValueError, match="would skip tokens"):
                scoring.WindowConfig(**options(case))
            continue
        config = scoring.WindowConfig(**options(case))
        expected = [row for row in case["expected"]["rows"] if any(row["loss_mask"])]
        # One more document, so that something is left where all are skipped.
        loader = glmjax.Loader(glmjax.Corpus.from_lists([*documents, [1, 2]]), config, 8)
        any_stride = config.replace(overlapping_eval=1)  # only the loader reads it, and this compiles less
        *rows, _ = (row for rows, _ in loader for row in rows_of(glmjax.collate(any_stride, rows)) if row["separator"])
        assert rows == expected, case["id"]
        assert sum(sum(row["loss_mask"]) for row in rows) == case["expected"]["scored"], case["id"]


def test_last_words():
    for case in reference.vectors("glm-use/scoring", "last_word"):
        config, context, word = scoring.LastWordConfig(**options(case)), case["context"], case["word"]
        batch = glmjax.collate(config, glmjax.Pairs.from_lists([context], [word]))
        (row,) = rows_of(batch)
        if case["expected"] is not None and "fault" not in case:
            assert row == case["expected"], case["id"]
        elif len(word) > config.seq_length - 3:
            assert batch.has(Status.BAD_LENGTH).all() and not any(row["loss_mask"]), case["id"]
        else:
            assert batch.has(Status.CUT).all() and config.blank_id("gMASK") in row["text"], case["id"]
            assert np.compress(row["loss_mask"], row["target"]).tolist() == word, case["id"]
