"""Checks each source against a config, and opens the reader and the order that they ask for."""

import dataclasses
import warnings

import numpy as np

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH, BaseConfig
from glmjax.core.draws import Stream
from glmjax.core.recipe import Recipe, recipe_of
from glmjax.host.corpus import Corpus
from glmjax.host.cuts import report_cuts
from glmjax.host.examples import Examples
from glmjax.host.loader import ids, split
from glmjax.host.loader.arguments import BatchShape, Pack
from glmjax.host.loader.cursors import OpenSource, ReadFrom
from glmjax.host.loader.documents import Documents
from glmjax.host.loader.mixture import DataSource, Mixture
from glmjax.host.loader.order import SampledOrder
from glmjax.host.loader.packed import PackedRows
from glmjax.host.loader.readers import ExampleRows, InexactReader, Reader
from glmjax.host.ragged import Ragged


@dataclasses.dataclass
class Sources:
    """The sources of a pipeline, and how all of its stages read them.

    `Loader` documents the fields, but for `purpose`, which keeps the draws of two pipelines apart, and those of
    `Order`.

    Attributes:
        names: Those of the mixture, or else one None.
        sampled: Whether the rows are drawn at random.
        made_exact: Whether they could be, but hold each token once.
    """

    source: DataSource | Mixture
    fractions: tuple[float, ...] | None
    seed: int
    purpose: str
    order: str
    shards: int
    evaluation: bool = False
    epochs: int | None = None
    first_epoch: int = 0
    part: str = "train"

    def __post_init__(self) -> None:
        self.mixture = self.source if isinstance(self.source, Mixture) else Mixture([self.source])
        self.names = self.mixture.names if self.mixture is self.source else (None,)
        self.sampled = self.made_exact = False
        self._parts: dict[int, split.Subset] = {}
        self._opened: dict[tuple[int, BaseConfig, Pack], tuple[OpenSource, int]] = {}

    @property
    def may_cut_epochs_anew(self) -> bool:
        """Whether an epoch keeps its meaning when the config or `pack` changes."""
        return len(self.names) == 1 and not self.sampled and self.order != "random"

    def open(self, number: int, shape: BatchShape) -> OpenSource:
        """Return a source at its beginning. Stages with the same config and `pack` get the same object."""
        return self._open(number, shape)[0]

    def stated_size(self, number: int, shape: BatchShape) -> int:
        """Return the count of full rows, by which a state names a mixture even where a reader cuts shorter ones."""
        return self._open(number, shape)[1]

    def text_from(self, number: int, config: BaseConfig) -> ReadFrom | None:
        """Return what opens the end of a corpus's text, or None for examples."""
        corpus = self.mixture.sources[number]
        if not isinstance(corpus, Corpus):
            return None

        def read_from(document: int, token: int) -> Reader:
            rest = self._parts[number].starting_at(document, token)
            return self._exact(recipe_of(config).reader(Documents(corpus, rest, self._stream(number), self.shards)))

        return read_from

    def unread_by_packing(self, shape: BatchShape) -> set[str]:
        """Name the options that `pack` takes the place of."""
        documents = shape.pack is not None and isinstance(self.mixture.sources[0], Corpus)
        return {"seq_length"} & shape.config.defaults().keys() if documents else set()

    def check_lengths(self, shapes: list[BatchShape]) -> None:
        """Object to a `seq_length` that `pack` overrules. It may leave out a row's last id, which is only a target."""
        if not self.unread_by_packing(shapes[0]):
            return
        lengths, packs = {shape.config.as_dict()["seq_length"] for shape in shapes}, {shape.pack for shape in shapes}
        if not (unmet := max((length for length in lengths if not {length, length + 1} & packs), default=0)):
            return
        message = "seq_length has no effect, since pack= gives the length of packed rows"
        if len(lengths) > 1:
            raise ValueError(f"{message}; omit it, and give the stages in pack=, as in pack={{0: 512, 1000: 4096}}")
        if unmet != shapes[0].config.defaults()["seq_length"] and unmet > np.max(list(packs)):
            warnings.warn(
                f"{message}; omit it, which changes no batch, or give pack={unmet} for rows that long", stacklevel=5
            )

    def _stream(self, number: int) -> Stream:
        return Stream.from_seed(self.seed).fork(self.purpose, number)

    def _open(self, number: int, shape: BatchShape) -> tuple[OpenSource, int]:
        if (key := (number, shape.config, shape.pack)) not in self._opened:
            recipe, stream = recipe_of(shape.config), self._stream(number)
            rows = self._reader(number, recipe, shape.pack, stream)
            self.sampled = rows.order is SampledOrder
            if self.order == "sampled" and self.purpose == "source" and not self.sampled:
                raise ValueError("order='sampled' applies only to training on GLM's own rows; omit it, or use 'random'")
            settings = self.epochs, self.shards, shape.batch_size // self.shards, self.first_epoch
            order = rows.order(self.order, rows.size, stream.fork("order"), *settings)
            checked = ids.checked_reader(rows, self.mixture.sources[number], shape.config)
            self._opened[key] = OpenSource(self.names[number], number, checked, order), recipe.stated_size(rows)
        return self._opened[key]

    def _reader(self, number: int, recipe: Recipe[BaseConfig], pack: Pack, stream: Stream) -> Reader:
        name, source = self.names[number], self.mixture.sources[number]
        called = "the source" if name is None else f"source {name}"
        if not len(source):
            raise ValueError(f"{called} is empty")
        if isinstance(source, Examples):
            ids.check_made_for(recipe, source, called)
            recipe.unread_options(source)  # it refuses those that were set
            report_cuts(source, recipe.config)
        if number not in self._parts:
            self._parts[number] = self._part(source, called)
            if isinstance(source, Corpus):
                source.spot_check()
        part = self._parts[number]
        if isinstance(source, Corpus):
            rows = self._corpus_reader(Documents(source, part, stream, self.shards), recipe, pack)
        elif pack is not None:
            rows = PackedRows(source, part, recipe.config, stream, pack)
        else:
            if isinstance(source, Ragged):
                source.check_limits(recipe.limits())
            rows = ExampleRows(source, part)
        if rows.size < self.shards:
            wanted = "a row" if self.shards == 1 else f"a row in each of loader_scatter={self.shards} shards"
            raise ValueError(f"{called} has too little data for {wanted}")
        return rows

    def _corpus_reader(self, documents: Documents, recipe: Recipe[BaseConfig], pack: Pack) -> Reader:
        corpus = documents.corpus
        if corpus.vocabulary is not None:
            owner = f"the tokenizer of {corpus.path or 'the corpus'}"
            recipe.check_vocabulary(corpus.vocabulary, owner, "give the preset this corpus as corpus=")
        if pack is None or "corpus" not in recipe.reads:
            return self._exact(recipe.reader(documents))
        return recipe.packed_reader(documents, checks.integer("pack", pack, 2, MAX_LENGTH))

    def _exact(self, reader: Reader) -> Reader:
        """Change to rows that hold each token once, if the part, the order or the epochs promise that."""
        by_chance = self.order in ("sampled", "random") or (self.order == "shuffle" and self.epochs is None)
        if (by_chance and not self.evaluation) or not isinstance(reader, InexactReader):
            return reader
        exact = reader.exact(self.evaluation)
        self.made_exact = exact is not reader
        return exact

    def _part(self, source: Corpus | Examples, called: str) -> split.Subset:
        """Split by record, so that no text is in two parts under another pattern or question."""
        if self.fractions is None:
            return split.Subset.whole(len(source))
        starts = None if isinstance(source, Corpus) else source.record_starts
        count = len(source) if starts is None else len(starts) - 1
        part = split.Subset.of(count, self.fractions, self.part)
        if not len(part):
            unit = "documents" if isinstance(source, Corpus) else "records"
            own = "" if self.part == "train" else f", or give {self.part}_data="
            raise ValueError(
                f"the split gives part={self.part!r} none of the {count:,} {unit} of {called}; "
                f"raise its share in split, for the training run too{own}"
            )
        return part if starts is None else split.Subset(starts[part.first], starts[part.stop])
