"""The tables in the docstrings of GLM's sampler and layout are those of a real run."""

import re

import jax
import numpy as np

import glmjax
from glmjax import glm
from glmjax.core.draws import Stream
from glmjax.device import blanks
from glmjax.glm import layout, objectives, parts, placement, sampler

IDS = glm.SpecialIds(eos=1, ENC=2, MASK=3, sop=4, eop=5)


def tables_in(module):
    """Read the indented lines that hold a name and then numbers."""
    lines = re.findall(r"^    ([a-z][\w. ]*?) +(\d[\d ]*)$", module.__doc__, re.MULTILINE)
    return [(name, list(map(int, numbers.split()))) for name, numbers in lines]


def spy(monkeypatch, module, name):
    """Return a list that will hold the arguments of a call, and then its result."""
    function, seen = getattr(module, name), []

    def record(*arguments):
        seen[:] = *arguments, function(*arguments)
        return seen[-1]

    monkeypatch.setattr(module, name, record)
    return seen


def one_row(tokens):
    return jax.tree.map(lambda leaf: leaf[0], glmjax.Rows.from_lists([tokens]))


def listed(tables):
    return [(name, np.asarray(values, int).tolist()) for name, values in tables.items()]


def test_the_samplers_row(monkeypatch):
    config = glm.Config(special_ids=IDS, seq_length=20, bert_ratio=0.4, average_block_length=2, max_documents=2)
    row = one_row([2, *range(11, 21), 1, 2, *range(21, 28)])
    drawn, placed = spy(monkeypatch, objectives, "_draw_lengths"), spy(monkeypatch, objectives, "place")
    documents, assigned = spy(monkeypatch, objectives, "regions_of"), spy(monkeypatch, placement, "_assign")
    bounded = spy(monkeypatch, objectives, "below")

    @jax.jit
    def run(row, key):
        spans = sampler.sample_row(config, row, Stream(*key)).spans
        found, regions, (first, stop) = documents[1], documents[-1], assigned[-1]
        by_document = [found.start, found.stop, found.open, regions.start, regions.size, regions.turn, first, stop]
        by_span = [drawn[-1][0], placed[3], bounded[1] - 1, bounded[-1], spans.start, spans.length, spans.order]
        return by_document, by_span, spans.counts[0]

    by_document, by_span, count = jax.device_get(run(row, jax.random.key_data(jax.random.key(5))))
    start, stop, is_open, region_start, size, turn, first, last = by_document
    lengths, shuffled, slack, shift, span_start, span_length, order = (values[:count] for values in by_span)
    assert tables_in(sampler) == listed(
        {
            "index": range(20),
            "tokens": row.tokens,
            "documents.start": start,
            "documents.stop": stop,
            "documents.open": is_open,
            "regions.start": region_start,
            "regions.size": size,
            "regions.turn": turn,
            "lengths": lengths,
            "shuffled": shuffled,
            "first": first,
            "stop": last,
            "slack": slack,
            "shift": shift,
            "spans.start": span_start,
            "spans.length": span_length,
            "spans.order": order,
        }
    )


def test_the_layouts_row(monkeypatch):
    config, row = glm.Config(special_ids=IDS, seq_length=8, width=14), one_row([2, *range(11, 17), 1])
    chosen = jax.tree.map(lambda leaf: leaf[0], glm.Blanks.from_lists([[(5, 7), (2, 3)]]))
    pieces, arranged = spy(monkeypatch, blanks, "_spread_columns"), spy(monkeypatch, parts, "arrange")

    @jax.jit
    def run(row, chosen):
        batch, (starts, _, (kinds, _, sources, positions, *_), _) = layout.lay_out_row(config, row, chosen), pieces
        return batch, arranged[-1], starts, kinds[1:], sources[1:], positions[1:]

    batch, tokens, *columns = jax.device_get(run(row, chosen))
    start, kind, source, position = (
        np.concatenate([np.resize(values, len(starts)) for values, starts in zip(column, columns[0], strict=True)])
        for column in columns
    )
    present = (start > 0) & (start <= config.width)  # the table counts from 1, because the row has a margin
    assert tables_in(layout) == listed(
        {
            "input": row.tokens,
            "spans.start": chosen.spans.start,
            "spans.length": chosen.spans.length,
            "spans.order": chosen.spans.order,
            "piece kind": kind[present],
            "piece start": start[present] - 1,
            "piece source": source[present],
            "piece position": position[present],
            "index": range(14),
            "kind": tokens.kind,
            "offset": tokens.offset,
            "source": tokens.source,
            "token": tokens.token,
            "tokens": batch.tokens,
            "targets": batch.targets,
            "weights": batch.weights,
            "position": batch.positions[0],
            "block position": batch.positions[1],
            "mask.start": batch.mask.start,
            "mask.stop": batch.mask.stop,
        }
    )
