"""How a corpus becomes rows. Where documents are short, a row holds less text, to leave room for their markers."""

import math

import numpy as np

from glmjax.core.draws import Stream, chance
from glmjax.core.flat import boundaries, exclusive_sum
from glmjax.denoise.config import FIM_IDS, Config
from glmjax.denoise.rows import CrowdedRows
from glmjax.host.loader.documents import Documents
from glmjax.host.loader.excerpts import Excerpts, JoinedText
from glmjax.host.loader.joined import EvenCuts, JoinedRows, closed_documents

_SAMPLED_ROWS, _SAMPLED_TOKENS = 1024, 2**22
_TOLERATED_LOSS = 0.05
"""The share of the documents drawn for rearranging that full rows may leave as they are.

These three numbers decide how a corpus is cut, so changing one changes batches.
"""


class SpacedRows(EvenCuts):
    """Cuts rows as if `room` empty places followed each document, and then closes the gaps.

    So a row is shorter by `room` for each document in it, and finding it still takes no index.
    """

    def __init__(self, documents: Documents, end_id: int, width: int, room: int, size_if_full: int) -> None:
        self.end_id, self.added = end_id, int(not documents.corpus.closed_by(end_id))
        self.size_if_full = size_if_full
        text = JoinedText(documents.corpus, documents.part, gap=self.added + room)
        super().__init__(text, width, width, -(-(text.size - room) // width))

    def plan(self, numbers: np.ndarray) -> Excerpts:
        spaced = super().plan(numbers)
        row, column = np.divmod(spaced.at, self.width)
        rest = self.text.starts[spaced.document + 1] - spaced.offset + self.added
        taken = np.minimum(rest, spaced.lengths[row] - column)
        kept = taken > 0  # a row may begin in a gap
        row, rest, taken = row[kept], rest[kept], taken[kept]
        bounds = boundaries(np.bincount(row, minlength=len(numbers)))
        row_starts = boundaries(taken)[bounds]
        return Excerpts(
            self.width,
            bounds,
            lengths=np.diff(row_starts).astype(np.int32),
            document=spaced.document[kept],
            at=row * self.width + exclusive_sum(taken) - row_starts[row],
            offset=spaced.offset[kept],
            size=np.minimum(taken, rest - self.added),
            ends=taken == rest,
        )

    def read(self, excerpts: Excerpts) -> CrowdedRows:
        """Copy the planned rows out of the corpus."""
        return CrowdedRows(**vars(closed_documents(self.corpus, excerpts, self.end_id, stored=1 - self.added)))


def _lack_room(config: Config, rows: JoinedRows, rate: float) -> bool:
    """Toss a coin for each document of some evenly spaced rows, and say whether too many winners find no room."""
    count = min(rows.size, _SAMPLED_ROWS, _SAMPLED_TOKENS // rows.width)
    sample = rows.plan(np.arange(count) * rows.size // count)
    coins = chance(Stream.from_seed(0).bits("infill", np.arange(len(sample.size))), rate)
    wanted = boundaries(coins & (sample.size > 0))
    first, stop = sample.bounds[:-1], sample.bounds[1:]
    listed = wanted[np.minimum(stop, first + config.listed_documents())] - wanted[first]
    mode = max(len(config.mode_ids(each)) for each in config.denoisers if each.kind == "fim")
    served = np.minimum(listed, (config.seq_length - mode - sample.lengths) // len(FIM_IDS))
    return bool(wanted[-1] - served.sum() > _TOLERATED_LOSS * wanted[-1])


def reader(config: Config, documents: Documents) -> JoinedRows | SpacedRows:
    """Cut full rows, unless their documents are too many for fill-in-the-middle's markers."""
    full = documents.joined(config.row_length, config.eos_id)
    rate = max(each.fim_rate * (each.kind == "fim") for each in config.denoisers)
    room = min(math.ceil(len(FIM_IDS) * rate), config.row_length - 1)
    if config.encoder_decoder or not (room and full.size and _lack_room(config, full, rate)):
        return full
    return SpacedRows(documents, config.eos_id, config.row_length, room, full.size)
