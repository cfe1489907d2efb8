"""Replays the multi-task vectors: from an item's text and labelled answer to the row that GLM's trainer gets."""

import dataclasses

import numpy as np

import glmjax
from glmjax import cloze
from glmjax.core.parts import Parts
from glmjax.host.templates.template import BLANK, FIXED
from glmjax.interop import to_numpy
from tests import reference


def example(item, ids):
    """Return the text around the blank, the labelled answer, and whether eop follows it."""
    label, closed = item["label"], np.ndim(item["text"]) == 2
    if closed:
        text, separator = item["text"][label], item["mask"][label]
        answer = item["target"][label][separator : separator + sum(item["logit_mask"][label]) - 1]
    else:
        text, separator, answer = item["text"], item["mask"], [item["target"][label]]
    blank = text.index(ids.MASK)
    return [text[1:blank], [], text[blank + 1 : separator - 1]], answer, closed


def test_pet_rows():
    cases = reference.vectors("glm/config", "pet")
    assert cases
    for width in {len(case["expected"]["text"]) for case in cases}:
        own, config = [case for case in cases if len(case["expected"]["text"]) == width], cloze.preset(seq_length=width)
        parts, answers, closed = zip(*(example(case["item"], config.ids) for case in own), strict=True)
        roles = np.tile(np.int32([FIXED, BLANK, FIXED]), (len(own), 1))
        rows = dataclasses.replace(Parts.from_lists(parts, answers), roles=roles, closed=np.array(closed))
        columns = to_numpy(glmjax.collate(config, rows), "glm", trim=False)
        assert columns.pop("mode") == "multi-task"
        for row, case in enumerate(own):
            assert {name: column[row].tolist() for name, column in columns.items()} == case["expected"], case["id"]
