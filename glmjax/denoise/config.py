"""The options of T5's, UL2's and fill-in-the-middle's denoising, and the arithmetic of their lengths."""

import bisect
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH
from glmjax.core.draws import AnyArray
from glmjax.core.fitted import SizedConfig
from glmjax.denoise import limits
from glmjax.denoise.denoisers import Denoiser, mixture

_T5_SENTINELS = tuple(range(32099, 31999, -1))
_T5_MODES = (("R", (784, 567, 9138, 908)), ("S", (784, 134, 357, 134, 908)), ("X", (784, 18207, 517, 908)))
"""UL2 spells its modes as text. These are [NLU], [S2S] and [NLG] in T5's vocabulary."""
FIM_IDS = ("fim_prefix_id", "fim_suffix_id", "fim_middle_id")


def _modes(name: str, given: Iterable[tuple[str, object]]) -> tuple[tuple[str, tuple[int, ...]], ...]:
    try:
        pairs = dict(given).items()
    except (TypeError, ValueError):
        raise TypeError(f"{name} must map names to ids, as {{'R': [5, 6]}} does, got {given!r}") from None
    return tuple(sorted((str(mode), checks.ids(f"{name}[{mode!r}]", ids)) for mode, ids in pairs))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Config(SizedConfig):
    """Denoising of plain text. The defaults are T5's; see docs/denoisers.md.

    Attributes:
        denoisers: What rows draw from: presets' names, `Denoiser`s, or a dict from presets' names to shares.
        encoder_decoder: Whether `collate` gives a `Seq2SeqBatch`, or a `Batch` with a two-way prefix.
        seq_length: The width of the encoder, or of a decoder-only batch.
        target_length: The width of the decoder. By default, what the text needs, up to `seq_length`.
        text_length: The most text in a row. By default, the most that fits under every denoiser.
        max_infills: How many documents of a full decoder-only row fill-in-the-middle keeps room for. By default,
            `seq_length // 64`, and at least 2.
        loss_per: "objective" gives each denoiser of a mixture its share of the loss; "token" keeps weights 0 or 1.
        sentinel_ids: The markers of a row's first span, its second, and so on.
        modes: The ids that open a row, by the name in its denoiser's `mode`, as in `{"R": [5], "S": [6], "X": [7]}`.
            By default they spell [NLU], [S2S] and [NLG] in T5's vocabulary.

    >>> config = Config()
    >>> config.row_length, config.seq_length, config.decoder_width  # tokens of text, encoder and decoder
    (568, 512, 114)
    """

    denoisers: Any = "t5"
    encoder_decoder: bool = True
    seq_length: int = 512
    target_length: int | None = None
    text_length: int | None = None
    max_infills: int | None = None
    loss_per: str = "objective"
    pad_id: int = 0
    eos_id: int = 1
    decoder_start_id: int = 0
    sentinel_ids: tuple[int, ...] = _T5_SENTINELS
    modes: Any = _T5_MODES
    # T5's embedding has 28 rows past its vocabulary.
    fim_prefix_id: int = 32100
    fim_suffix_id: int = 32101
    fim_middle_id: int = 32102

    def __post_init__(self) -> None:
        self._check(mixture, "denoisers")
        self._check(checks.flag, "encoder_decoder")
        given = self._given("target_length", "text_length", "max_infills")
        self._check(checks.integer, "seq_length", *given, low=1, high=MAX_LENGTH)
        self._check(checks.choice, "loss_per", choices=("objective", "token"))
        self._check(checks.integer, "pad_id", "eos_id", "decoder_start_id", *FIM_IDS)
        self._check(checks.ids, "sentinel_ids")
        self._check(_modes, "modes")
        for each in self.denoisers:
            if each.mode is not None:
                checks.choice("mode", each.mode, dict(self.modes))
        if self.target_length and not self.encoder_decoder:
            raise ValueError(f"target_length={self.target_length} is a decoder's width; it needs encoder_decoder=True")
        self._check_limits()
        super().__post_init__()

    @property
    def added_ids(self) -> tuple[int, ...]:
        modes = [id_ for each in self.denoisers for id_ in self.mode_ids(each)]
        return self.pad_id, self.decoder_start_id, *modes, *self._markers

    @property
    def _markers(self) -> list[int]:
        fim = [getattr(self, name) for name in FIM_IDS if self.has_kind("fim")]
        return [self.eos_id, *self.sentinel_ids * self.has_kind("spans"), *fim]

    def idle_options(self) -> dict[str, str]:
        return {} if self.has_kind("fim") else {"max_infills": "no denoiser fills in the middle"}

    def _check_limits(self) -> None:
        widths = f"seq_length={self.seq_length}" + f" and target_length={self.target_length}" * bool(self.target_length)
        if self._longest_text < (self.text_length or 2):
            raise ValueError(
                f"a text of {self.text_length or 2} tokens and its markers do not fit {widths}, which have room for "
                f"{self._longest_text}; raise them, or lower text_length or max_infills"
            )
        if self.most_spans > len(self.sentinel_ids):
            raise ValueError(
                f"under {widths} a row has {self.most_spans} spans, but there are {len(self.sentinel_ids)} "
                "sentinel_ids; give more, or lower seq_length"
            )
        markers = self._markers
        if len(set(markers)) < len(markers):
            twice = next(a for a, b in zip(sorted(markers), sorted(markers)[1:], strict=False) if a == b)
            raise ValueError(f"eos_id, sentinel_ids and the fim ids must all differ, but {twice} comes twice")

    @property
    def objectives(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.denoisers)

    @property
    def shares(self) -> dict[str, float]:
        """The probability of each objective."""
        whole = sum(each.share for each in self.denoisers)
        return {each.name: each.share / whole for each in self.denoisers}

    @property
    def mixed(self) -> bool:
        """Whether weights are scaled by row, so that each objective gets its share of the loss."""
        return len(self.denoisers) > 1 and self.loss_per == "objective"

    def has_kind(self, kind: str) -> bool:
        """Say whether any denoiser is of this kind."""
        return any(each.kind == kind for each in self.denoisers)

    def mode_ids(self, denoiser: Denoiser) -> tuple[int, ...]:
        """Return the ids that open a denoiser's rows."""
        return dict(self.modes).get(denoiser.mode, ())

    @property
    def infills(self) -> int:
        """How many documents of a full row can be rearranged."""
        return self.max_infills or max(self.seq_length // 64, 2)

    def listed_documents(self, crowded: bool = False) -> int:
        """Return how many documents of a row fill-in-the-middle tells apart. The loader marks `crowded` rows."""
        return max(2 * self.infills + 4, self.row_length // 6 * crowded)

    def _fits(self, denoiser: Denoiser, length: int) -> bool:
        width = self.seq_length - len(self.mode_ids(denoiser))
        if self.encoder_decoder:
            source, target = denoiser.widths(length)
            return source <= width and target <= (self.target_length or self.seq_length)
        # The closing eos is only ever a target, so it takes no place.
        markers = {"spans": 2 * int(denoiser.noise(length)[1]), "prefix": 0, "fim": 3 * self.infills}
        return length + markers[denoiser.kind] <= width

    @functools.cached_property
    def _longest_text(self) -> int:
        def overflows(length: int) -> bool:
            return not all(self._fits(each, length) for each in self.denoisers)

        return bisect.bisect(range(1, MAX_LENGTH + 1), False, key=overflows)

    @property
    def row_length(self) -> int:
        """How many tokens of text a row takes. The loader cuts rows of this length."""
        return self.text_length or self._longest_text

    @functools.cached_property
    def decoder_width(self) -> int:
        """The width of `batch.tokens`."""
        if not self.encoder_decoder:
            return self.seq_length
        return self.target_length or max(each.widths(self.row_length)[1] for each in self.denoisers)

    @functools.cached_property
    def most_spans(self) -> int:
        """The most sentinels that a row needs."""
        return max(int(each.noise(self.row_length)[1]) * (each.kind == "spans") for each in self.denoisers)

    @functools.cached_property
    def most_noise(self) -> int:
        """The most tokens that a row's spans hold."""
        return max(int(each.noise(self.row_length)[0]) * (each.kind == "spans") for each in self.denoisers)

    @functools.cached_property
    def amounts(self) -> limits.Amounts:
        """The denoisers' ratios, side by side."""
        return limits.Amounts.of(self)

    @property
    def traceable(self) -> Mapping[str, tuple[float, float]]:
        """Each takes one number for all the denoisers that read it, or one for each of `objectives`."""
        return limits.RANGES

    def misfits(self, values: Mapping[str, AnyArray]) -> Iterator[tuple[AnyArray, str]]:
        return limits.misfits(self, values)

    def own_value(self, name: str) -> tuple[float, ...]:
        return tuple(self.shares.values() if name == "shares" else (getattr(each, name) for each in self.denoisers))

    def draw_options(self, traced: bool) -> tuple[str, ...]:
        """Span corruption's own ratios set the shape of `extras`, so only traced ones can differ among batches."""
        return ("denoisers",) if traced or not self.has_kind("spans") else ()

    def batch_facts(self) -> dict[str, object]:
        """Name the objectives without their ratios, as in "fim". Alike ones get their index, as in "R spans 0"."""
        kinds = [f"{each.mode or ''} {each.kind}".lstrip() for each in self.denoisers]
        names = tuple(f"{kind} {index}" if kinds.count(kind) > 1 else kind for index, kind in enumerate(kinds))
        shares = dict(zip(names, self.shares.values(), strict=True))
        return {
            "objectives": names,
            "shares": shares,
            "row_length": self.row_length,
            "decoder_width": self.decoder_width,
        }
