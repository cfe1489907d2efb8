"""How many spans a GLM row can draw, which fixes the batch's static width."""

import functools
import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from glmjax.glm.config import Config

RISK = 1e-9
"""The default width overflows with less than this probability a row."""
SHORTEST_CROP = 32
SHORT_SENTENCE = 4
"""The default width holds the blanks of text whose sentences average at least this many tokens."""
MAX_SEGMENTS = 2**15 - 1
"""A segment's number and a 16-bit key share one int32 when tables are shuffled."""
_NEGLIGIBLE = 1e-24


class Sizes(NamedTuple):
    """The static sizes of a row and of its tables.

    Attributes:
        tokens: The width of both parts together.
        encoder, decoder: The widths of a batch's `encoder_tokens`, if any, and of its `tokens`.
        input: The tokens before blanking. Each crop adds an ENC.
        crops: The most crops of a shortened row.
        segments: The most separate examples in a row: its crops or, with `isolate_documents`, their documents.
        documents, sentences: The most that can get blanks, over all segments.
        spans: The most blanks in a row.
        span_tokens: The most tokens that the span objective can draw.
    """

    tokens: int
    encoder: int
    decoder: int
    input: int
    crops: int
    segments: int
    documents: int
    sentences: int
    spans: int
    span_tokens: int


class SpanBound(NamedTuple):
    """The output tokens and the spans that a row exceeds with probability under `RISK`."""

    tokens: int
    spans: int


def span_length_weights(mean: float, limit: int) -> np.ndarray:
    """Return the probabilities of the lengths 1 .. limit - 1 under a truncated Poisson distribution."""
    logs = np.array([length * math.log(mean) - math.lgamma(length + 1) for length in range(1, limit)])
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def drawn_length_weights(mean: float, limit: int) -> list[float]:
    """Return `span_length_weights` up to the last length that a 31-bit draw can give."""
    weights = span_length_weights(mean, limit)
    return weights[weights[::-1].cumsum()[::-1] > 2**-32].tolist()


def _trim(first: int, pmf: np.ndarray) -> tuple[int, np.ndarray]:
    """Drop the negligible ends of a probability mass function over first, first + 1, ..."""
    kept = np.flatnonzero(pmf > _NEGLIGIBLE)
    return first + int(kept[0]), pmf[kept[0] : kept[-1] + 1]


def _count_distributions(weights: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """Return [quota, k]: the probability that k lengths are the fewest to reach each quota.

    More than k are needed exactly when the sum of k falls short, and that sum's distribution is a convolution.
    """
    shortest, weights = _trim(1, weights)
    first, pmf, short_of = 0, np.ones(1), []
    while first < quotas.max():
        short_of.append(np.append(0, pmf.cumsum())[np.clip(quotas - first, 0, len(pmf))])
        first, pmf = _trim(first + shortest, np.convolve(pmf, weights))
    return -np.diff(np.stack(short_of, 1), prepend=1, append=0)


def _quantile(cases: list[tuple[float, np.ndarray, np.ndarray]]) -> int:
    """Return the least value that a mixture of (chance, values, pmf) exceeds with under `RISK`."""
    values = np.concatenate([values for _, values, _ in cases])
    mass = np.bincount(values, np.concatenate([chance * pmf for chance, _, pmf in cases]))
    return int(np.flatnonzero(mass[::-1].cumsum()[::-1] >= RISK)[-1])


@functools.cache
def span_bound(length: int, ratio: float, mean: float, limit: int, short_prob: float) -> SpanBound:
    """Return the sizes that span blanks exceed with probability under `RISK`."""
    shapes = [(1 - short_prob, 1, length)]  # chance, segments, tokens in each
    if short_prob:
        # Crop lengths that give the same number of crops count as the longest of them.
        crops = (length - 1) // np.arange(SHORTEST_CROP, length - 1)
        coarse = np.maximum(np.frexp(crops)[1] - 6, 0)  # above 63, round up to 6 bits: long rows have thousands
        crops, often = np.unique(np.minimum(-(-crops >> coarse) << coarse, crops[0]), return_counts=True)
        chances = short_prob * often / often.sum()
        shapes += [
            (p, int(c), min((length - 1) // int(c), length - 2) + 1) for p, c in zip(chances, crops, strict=True)
        ]
    quotas = np.array([max(1, int(ratio * size)) for _, _, size in shapes])
    tokens, spans = [], []
    for (chance, segments, size), pmf in zip(
        shapes, _count_distributions(span_length_weights(mean, limit), quotas), strict=True
    ):
        first, pmf = _trim(0, pmf)
        points = segments * (len(pmf) - 1) + 1
        summed = np.fft.irfft(np.fft.rfft(pmf, 2 * points) ** segments)[:points]
        counts = segments * first + np.arange(points)
        spans.append((chance, counts, summed))
        tokens.append((chance, segments * size + 2 * counts, summed))
    return SpanBound(_quantile(tokens), _quantile(spans))


def _round_up(size: int, step: int = 64) -> int:
    return -(-size // step) * step


def _isolated_documents(config: "Config", crops: int) -> int:
    """Return the most segments under `isolate_documents`. By default they hold a row of documents of one token."""
    return max(config.max_documents or min(_round_up(config.seq_length // 3 + 2 * crops, 8), MAX_SEGMENTS), crops)


def _input_sizes(config: "Config") -> tuple[int, int, int, int]:
    """Return the most crops, input tokens, documents and segments of a row."""
    crops = (config.seq_length - 1) // SHORTEST_CROP if config.short_seq_prob else 1
    documents = max(config.max_documents or _round_up(max(32, config.seq_length // 16) + crops - 1, 8), crops)
    return crops, config.seq_length - 1 + crops, documents, documents if config.isolate_documents else crops


def least_width(config: "Config") -> int:
    """Return the width that holds the text and one span for each segment."""
    if config.full_rows:
        return config.seq_length
    _, size, _, segments = _input_sizes(config)
    return size + (0 if config.masked_lm else 2 * segments)


def _full_sizes(config: "Config") -> Sizes:
    """Full rows have no table of documents or sentences, and one of spans that serves all objectives."""
    length = config.seq_length
    crops = _round_up(length // SHORTEST_CROP, 8) if config.short_seq_prob else 1
    segments = _isolated_documents(config, crops) if config.isolates else crops
    spans = segments if config.glm_shares["gpt"] else 1
    if config.glm_shares["bert"]:
        lengths = config.average_block_length, config.max_block_length
        spans = max(spans, span_bound(length, config.bert_ratio, *lengths, 0.0).spans + 1)
    if config.glm_shares["sentence"]:  # sentences are drawn with replacement, so a high ratio takes many draws
        draws = -math.log(1 - min(config.gap_sentence_ratio, 0.99)) * length / SHORT_SENTENCE
        spans = max(spans, int(draws + 4 * math.sqrt(draws)) + 1)
    spans, decoder = _round_up(spans, 8), length
    if config.encoder_decoder and config.glm_shares["bert"] == 1:
        decoder = min(length, _round_up(int(config.bert_ratio * length) + len(config.span_length_weights) + spans, 8))
    return Sizes(length, length, decoder, length, crops, segments, 0, 0, spans, 0)


def sizes_for(config: "Config") -> Sizes:
    """Size the row and the tables of a `glm.Config`."""
    if config.full_rows:
        return _full_sizes(config)
    crops, size, documents, segments = _input_sizes(config)
    extra = segments - crops  # each isolated document may draw one span beyond its share
    spans, tokens, worst = segments, least_width(config), segments
    if config.bert_prob and config.single_span_prob < 1:
        lengths = config.average_block_length, config.max_block_length
        bound = span_bound(config.seq_length, config.bert_ratio, *lengths, config.short_seq_prob)
        spans, tokens = max(spans, bound.spans + extra), max(tokens, bound.tokens + 2 * extra)
        worst += int(config.bert_ratio * size)
    if config.glm_shares["sentence"]:
        quota = int(config.gap_sentence_ratio * size)
        tokens, worst = max(tokens, size + 2 * (segments + quota // SHORT_SENTENCE)), max(worst, segments + quota)
    default = _round_up(size if config.masked_lm else tokens)
    width = config.width or default
    if width > default or config.glm_shares["sentence"]:
        spans = max(spans, (width - size) // 2)
    if config.isolates:  # the width suits the usual documents, but the tables hold the shortest too
        documents = _isolated_documents(config, crops)
        spans, worst = max(spans, min((width - size) // 2, documents)), worst + documents - segments
    spans = min(_round_up(spans, 8), worst)
    span_tokens = int(config.bert_ratio * size) + segments * len(config.span_length_weights)
    short_decoder = config.encoder_decoder and config.glm_shares["bert"] == 1 and not config.width
    sentences = config.max_sentences or max(64, config.seq_length // SHORT_SENTENCE)
    if config.isolate_documents:
        sentences += documents
    crops = crops if crops < 8 else _round_up(crops, 8)  # tables of whole vectors run faster
    return Sizes(
        tokens=width,
        encoder=min(width, _round_up(size)),
        decoder=min(width, _round_up(span_tokens + spans)) if short_decoder else width,
        input=size,
        crops=crops,
        segments=documents if config.isolate_documents else crops,
        documents=documents,
        sentences=max(sentences, documents),
        spans=spans,
        span_tokens=max(span_tokens, size) if config.isolates else span_tokens,
    )
