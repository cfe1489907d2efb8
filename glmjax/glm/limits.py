"""Which traced values fit the tables that a GLM config has sized for its own."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from glmjax.core.draws import AnyArray

if TYPE_CHECKING:
    from glmjax.glm.config import Config

SHARES = ("bert_prob", "gap_sentence_prob", "single_span_prob")
LONGEST_MEAN = 1024
TOLERANCE = 4e-7
"""Traced probabilities whose sum is this near 1 total 1."""


def _has_short_decoder(config: "Config") -> bool:
    return config.room.decoder < config.room.tokens


def gpt_fits(config: "Config") -> bool:
    """Say whether the tables and the decoder hold one long span for each segment."""
    crowded = config.full_rows and config.room.spans < config.room.segments
    return not (config.masked_lm or crowded or _has_short_decoder(config))


def ranges(config: "Config") -> dict[str, tuple[float, float]]:
    """Return the least and the greatest value of each option. Lower ratios and longer spans make fewer spans."""
    mean = config.average_block_length
    return {
        **{name: (0, getattr(config, name)) for name in ("bert_ratio", "gap_sentence_ratio", "short_seq_prob")},
        "average_block_length": (mean, mean if _has_short_decoder(config) else LONGEST_MEAN),
        **dict.fromkeys((*SHARES, "gpt_min_ratio", "gpt_infill_prob", "block_mask_prob", "context_mask_ratio"), (0, 1)),
    }


def share_misfits(config: "Config", values: Mapping[str, AnyArray]) -> Iterator[tuple[AnyArray, str]]:
    """Yield whether the shares total more than 1, and whether they give rows to an objective that has no room."""
    if values.keys().isdisjoint(SHARES):
        return
    bert, sentence, single = (values.get(name, getattr(config, name)) for name in SHARES)
    yield bert + sentence > 1 + TOLERANCE, "bert_prob and gap_sentence_prob total more than 1; lower either"
    shares, remedy = config.glm_shares, "but the config has no room for them; make it with"
    if not shares["bert"]:
        yield single > 0, f"some rows have a single span, {remedy} single_span_prob above 0"
    if not (config.bert_prob and config.single_span_prob < 1):
        yield (single < 1) & (bert > 0), f"some rows have span blanks, {remedy} bert_prob above 0"
    if not shares["sentence"]:
        yield (single < 1) & (sentence > 0), f"some rows have sentence blanks, {remedy} gap_sentence_prob above 0"
    if not gpt_fits(config):
        rest = bert + sentence < 1 - TOLERANCE
        yield (single < 1) & rest, f"some rows are left to gpt, {remedy} a lower bert_prob, and without masked_lm"
