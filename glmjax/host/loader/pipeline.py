"""Checks a loader's source, config and options, and opens the readers that they ask for."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

from glmjax.core import checks
from glmjax.core.config import MAX_LENGTH, BaseConfig
from glmjax.core.draws import Stream
from glmjax.core.facts import LoaderSettings
from glmjax.core.recipe import Recipe
from glmjax.core.vocabulary import LINE_BREAK
from glmjax.host.corpus import Corpus
from glmjax.host.cuts import report_cuts
from glmjax.host.examples import Examples
from glmjax.host.loader import ids, split
from glmjax.host.loader.batches import BatchReader, OpenSource
from glmjax.host.loader.documents import Documents
from glmjax.host.loader.mixture import PERIOD, DataSource, Mixture, check_one_tokenizer, quotas
from glmjax.host.loader.order import ORDERS, Order, SampledOrder
from glmjax.host.loader.packed import PackedRows
from glmjax.host.loader.readers import ExampleRows, InexactReader, Reader
from glmjax.host.loader.state import EACH_TOKEN_ONCE, UNSHARDED, Loose
from glmjax.host.ragged import Ragged


def choose_part(
    source: DataSource | Mixture, part: str, shares: str | None, own: Mapping[str, DataSource | Mixture | None]
) -> tuple[DataSource | Mixture, tuple[float, ...] | None]:
    """Return the source that holds a part, and the fractions to split it by, or None to read it whole.

    `own` has the sources that the user gave for "valid" and "test", or None.
    """
    checks.choice("part", part, (*split.PARTS, "all"))
    check_one_tokenizer({"source": source} | {f"{name}_data": data for name, data in own.items()})
    if (data := own.get(part)) is not None:
        return data, None
    if shares is not None and part != "all":
        return source, split.fractions(shares, valid_data=own["valid"] is not None, test_data=own["test"] is not None)
    if part in own:
        raise ValueError(f"part={part!r} needs a split such as split='949,50,1', or {part}_data=")
    return source, None


def choose_order(
    source: DataSource | Mixture,
    settings: LoaderSettings,
    evaluation: bool,
    order: str | None,
    epochs: int | None,
    steps: int | None,
) -> tuple[str, int | None]:
    """Check the order and the epochs that a user gave, and take the defaults from the recipe and the part."""
    usual = settings.order or ("sequential" if evaluation else "shuffle")
    order = usual if order is None else checks.choice("order", order, ORDERS)
    epochs = None if epochs is None else checks.integer("epochs", epochs, 1)
    if not evaluation and isinstance(source, Mixture) and source.weighted:
        if epochs is not None:
            raise ValueError("a weighted Mixture has no epoch, as its sources repeat at their own pace; give steps=")
    elif epochs is None and (evaluation or (order == "sequential" and steps is None)):
        epochs = 1
    return order, epochs


@dataclasses.dataclass
class Pipeline:
    """All that decides the batches of one config. A loader has one, and a second for its `tasks`.

    `Loader` documents the fields, but for `purpose`, which keeps the draws of two pipelines apart.
    """

    source: DataSource | Mixture
    fractions: tuple[float, ...] | None
    recipe: Recipe[BaseConfig]
    batch_size: int
    seed: int
    purpose: str
    order: str
    epochs: int | None = None
    part: str = "train"
    pack: int | tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        self.mixture = self.source if isinstance(self.source, Mixture) else Mixture([self.source])
        asked = self.recipe.loader_settings()
        self.evaluation = self.part in ("valid", "test") or asked.evaluation
        self.shards = 1 if self.evaluation else asked.shards  # with shards, a row's place depends on the batch size
        self._made_exact = False
        if self.batch_size % self.shards:
            raise ValueError(f"batch_size={self.batch_size} must be a multiple of loader_scatter={self.shards}")
        names = self.mixture.names if self.mixture is self.source else (None,)
        streams = [Stream.from_seed(self.seed).fork(self.purpose, number) for number in range(len(names))]
        readers = list(map(self._reader, names, self.mixture.sources, streams))
        self._sampled = readers[0].order is SampledOrder
        if self.order == "sampled" and self.purpose == "source" and not self._sampled:
            raise ValueError("order='sampled' applies only to training on GLM's own rows; omit it, or use 'random'")
        if self.order == "lanes" and (len(readers) > 1 or (self.epochs is None and readers[0].size < self.batch_size)):
            raise ValueError(
                f"order='lanes' needs one source with a row for each of batch_size={self.batch_size} lanes, "
                f"got sources of {[rows.size for rows in readers]} rows"
            )
        settings = self.epochs, self.shards, self.batch_size // self.shards
        orders = [
            rows.order(self.order, rows.size, stream.fork("order"), *settings)
            for rows, stream in zip(readers, streams, strict=True)
        ]
        config = self.recipe.config
        checked = [ids.checked_reader(*each, config) for each in zip(readers, self.mixture.sources, strict=True)]
        sources = map(OpenSource, names, checked, orders, self._quotas(orders))
        self.batches = BatchReader([source for source in sources if source.quota])
        examples = [source for source in self.mixture.sources if isinstance(source, Examples)]
        unread = [set(self.recipe.unread_options(source)) for source in examples] or [set()]
        self._loose = {*config.DESCRIPTIONS, *config.idle_options(), *set.intersection(*unread)}
        # A state names a mixture by its sources' full rows, also where a reader cuts shorter ones.
        sizes = list(map(self.recipe.stated_size, readers))
        stated = self._quotas([dataclasses.replace(each, size=size) for each, size in zip(orders, sizes, strict=True)])
        self._stated_quotas = [[name, quota] for name, quota in zip(names, stated, strict=True) if quota]

    def _quotas(self, orders: list[Order]) -> tuple[int, ...]:
        """Return the sources' shares. By size they are whole rows, so that all end an epoch together."""
        sizes = tuple(order.longest_shard for order in orders)
        if self.epochs is None and (self.mixture.weighted or sum(sizes) > PERIOD):
            return quotas(self.mixture.shares([order.size for order in orders]))
        if len(sizes) > 1 and sum(sizes) > PERIOD:
            raise ValueError(f"a Mixture read by epochs can have {PERIOD:,} rows, got {sum(sizes):,}; give steps=")
        return sizes

    def _reader(self, name: str | None, source: Corpus | Examples, stream: Stream) -> Reader:
        called = "the source" if name is None else f"source {name}"
        if not len(source):
            raise ValueError(f"{called} is empty")
        if isinstance(source, Examples):
            ids.check_made_for(self.recipe, source, called)
            report_cuts(source, self.recipe.config)
        part = self._part(source, called)
        if isinstance(source, Corpus):
            rows = self._corpus_reader(Documents(source, part, stream, self.shards))
        elif self.pack is not None:
            rows = PackedRows(source, part, self.recipe.config, stream, self.pack)
        else:
            if isinstance(source, Ragged):
                source.check_limits(self.recipe.limits())
            rows = ExampleRows(source, part)
        if rows.size < self.shards:
            wanted = "a row" if self.shards == 1 else f"a row in each of loader_scatter={self.shards} shards"
            raise ValueError(f"{called} has too little data for {wanted}")
        return rows

    def _corpus_reader(self, documents: Documents) -> Reader:
        corpus = documents.corpus
        corpus.spot_check()
        if corpus.vocabulary is not None:
            owner = f"the tokenizer of {corpus.path or 'the corpus'}"
            self.recipe.check_vocabulary(corpus.vocabulary, owner, "give the preset this corpus as corpus=")
        if self.pack is None or "corpus" not in self.recipe.reads:
            return self._exact(self.recipe.reader(documents))
        return self.recipe.packed_reader(documents, checks.integer("pack", self.pack, 2, MAX_LENGTH))

    def _exact(self, reader: Reader) -> Reader:
        """Change to rows that hold each token once, if the part, the order or the epochs promise that."""
        by_chance = self.order in ("sampled", "random") or (self.order == "shuffle" and self.epochs is None)
        if not isinstance(reader, InexactReader) or (by_chance and not self.evaluation):
            return reader
        exact = reader.exact(self.evaluation)
        self._made_exact = exact is not reader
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

    def describe(self) -> dict[str, object]:
        """Return everything that the rows depend on, as plain values."""
        data = dict(zip(self.mixture.names, map(self._describe_source, self.mixture.sources), strict=True))
        mixed = self.mixture is self.source
        return {
            "data": data if mixed else data["0"],
            "mixture": self._stated_quotas if mixed else None,
            "recipe": self.recipe.name,
            "config": self._describe_config(),
            "order": self._describe_order(),
            "split": self.fractions,
            **{name: getattr(self, name) for name in ("batch_size", "seed", "part", "pack")},
        }

    def _describe_order(self) -> str | Loose:
        if self.order == "sampled":  # no order affected the sampled rows of the first releases
            return Loose("shuffle", lambda: ("sequential", "lanes", "lanes by epoch") if self._sampled else ())
        name = "lanes by epoch" if self.order == "lanes" and self.epochs else self.order
        if self.evaluation:
            return name + UNSHARDED if self.recipe.loader_settings().shards > 1 and not self.recipe.random else name
        return name + EACH_TOKEN_ONCE if self._made_exact else name

    def _describe_config(self) -> dict[str, object]:
        options = self.recipe.config.as_dict()
        if ends := options.get("sentence_ends"):
            options["sentence_ends"] = self._terminators(ends)
        return options | {name: Loose(options[name]) for name in self._loose}

    def _terminators(self, ends: Sequence[int]) -> Loose:
        """The first release took `<n>` for no terminator. That changes no batch of a text that lacks it."""
        corpora = [source for source in self.mixture.sources if isinstance(source, Corpus)]
        return Loose(ends, functools.partial(_earlier_terminators, ends, corpora))

    def _describe_source(self, source: Corpus | Examples) -> dict[str, object]:
        eod_id, vocabulary = (source.eod_id, source.vocabulary) if isinstance(source, Corpus) else (None, None)
        ends = vocabulary.sentence_ends if vocabulary and self.recipe.loader_settings().corpus_sentence_ends else None
        revised = "" if isinstance(source, Corpus) else source.revised
        digest = Loose(source.digest, list, revised) if revised else source.digest
        return {"digest": digest, "eod_id": eod_id, "sentence_ends": ends and self._terminators(ends)}


def _earlier_terminators(ends: Sequence[int], corpora: Sequence[Corpus]) -> Iterator[list[int]]:
    for vocabulary in (corpus.vocabulary for corpus in corpora if corpus.vocabulary):
        earlier = [id_ for id_ in vocabulary.sentence_ends if id_ != vocabulary.find(LINE_BREAK)]
        changed = set(ends) ^ set(earlier)
        if len(changed) == 1 and not any(ids.holds_any(corpus, changed) for corpus in corpora):
            yield earlier
