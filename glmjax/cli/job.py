"""Turns a command's source, preset and options into a config, a tokenizer and a loader."""

import functools
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import glmjax
from glmjax.cli import presets
from glmjax.cli.options import Request, parse_pairs, parse_value
from glmjax.cli.terminal import note


class Job:
    """A run as the command line describes it. Each part is opened when it is first used.

    Args:
        bad: Takes the bad records, to be reported by the caller. By default `--skip-bad` decides.

    Attributes:
        recipe: The preset's type of `Recipe`.
        config: The preset under `--set`.
        tokenizer: The tokenizer, or None if the source holds ids and none was named.
        sources: The corpus or examples of SOURCE and of each `--mix`, by path.
        loader: A `Loader` of whole batches, as one rank sees them.
    """

    def __init__(self, request: Request, bad: Any = None) -> None:
        from glmjax.host.files import BadRecords

        self.request, (self.recipe, _) = request, presets.find_preset(request.preset)
        self._documents = "corpus" in self.recipe.reads
        self._reports = bad is None
        self._bad = BadRecords(request.skip_bad, keep=1) if bad is None else bad
        self._reading: dict[str, Any] = {
            "columns": parse_pairs("--column", request.columns),
            "encoding": request.encoding,
            "skip_bad": self._bad,
        }

    @functools.cached_property
    def _named_tokenizer(self) -> Any:
        return None if self.request.tokenizer is None else glmjax.load_tokenizer(self.request.tokenizer)

    @functools.cached_property
    def tokenizer(self) -> Any:
        if self._named_tokenizer is not None or self._is_stored(self.request.source):
            return self._named_tokenizer
        built_in = glmjax.load_tokenizer()
        return built_in if not self._documents or self._first.tokenizer_digest == built_in.digest else None

    @functools.cached_property
    def config(self) -> Any:
        from_corpus = self._documents and not self._is_stored(self.request.source)
        corpus = self._first if from_corpus else None
        return presets.config_of(self.request.preset, self.request.settings, corpus=corpus, tokenizer=self.tokenizer)

    @functools.cached_property
    def sources(self) -> dict[str, Any]:
        paths = [self.request.source, *(self.request.mix or ())]
        if len(set(paths)) < len(paths):
            raise ValueError("--mix names a source twice; give it once, with --weights")
        sources = {str(path): self._open(path) for path in paths}
        if self._bad.count and self._reports:
            note(self._bad)
        return sources

    @functools.cached_property
    def loader(self) -> Any:
        request, source = self.request, self._first
        if request.mix:
            weights = None if request.weights is None else parse_value(request.weights, tuple[float, ...])
            source = glmjax.Mixture(list(self.sources.values()), weights, temperature=request.temperature)
        elif request.weights is not None or request.temperature is not None:
            raise ValueError("--weights and --temperature weigh several sources; name the others with --mix")
        options = {name: getattr(request, name) for name in ("blank_seed", "part", "split", "order", "epochs")}
        if request.pack is not None:
            options["pack"] = parse_value(request.pack, tuple[int, ...] if "," in request.pack else int)
        if request.tasks is not None or request.task_folder is not None:
            options["tasks"] = self._tasks()
        given = {name: value for name, value in options.items() if value is not None}
        return glmjax.Loader(source, self.config, request.batch_size, seed=request.seed, **given)

    def batch(self, step: int) -> Any:
        """Build the batch of a step."""
        return glmjax.collate(self.loader.config_at(step), *self.loader[step])

    def _tasks(self) -> tuple[Any, Any]:
        from glmjax import cloze

        request = self.request
        share = self.recipe(self.config).loader_settings().task_share
        if request.tasks is None or request.task_folder is None or not share:
            raise ValueError("--tasks needs --task-folder and a GLM preset with --set multi_task_ratio above 0")
        if self.tokenizer is None:
            raise ValueError("--tasks needs the --tokenizer that made the corpus")
        config, names = cloze.preset(like=self.config), request.tasks.replace(",", " ").split()
        reading = {"encoding": request.encoding, "skip_bad": request.skip_bad}
        return cloze.load_tasks(request.task_folder, names, config, self.tokenizer, **reading), config

    @property
    def _first(self) -> Any:
        return next(iter(self.sources.values()))

    def _is_stored(self, path: Path) -> bool:
        """Say whether a source holds this recipe's finished rows, as MindRecord."""
        from glmjax.host.files import is_mindrecord

        return "mindrecord" in self.recipe.reads and is_mindrecord(path)

    def _open(self, path: Path) -> Any:
        request = self.request
        if request.eod_id is not None and (self._is_stored(path) or not self._documents):
            raise ValueError(f"--eod-id is for stored documents, but {request.preset} reads {path} as whole examples")
        if self._is_stored(path):
            options = {"columns": self._reading["columns"], "skip_bad": self._bad}
            return glmjax.load_mindrecord(path, self.config, data_start_index=request.data_start_index, **options)
        if request.data_start_index:
            raise ValueError(f"--data-start-index counts MindRecord files of finished rows, and {path} holds none")
        if glmjax.Corpus.is_at(path):
            if not self._documents:
                raise ValueError(f"{path} is a corpus of documents, but {request.preset} reads a file of examples")
            return glmjax.Corpus.open(path, self._named_tokenizer, eod_id=request.eod_id)
        if self._documents:
            return self._prepare(path)
        examples = self.recipe(self.config).load(path, self.tokenizer, **self._reading)
        self._note_default_tokenizer()
        return examples

    def _prepare(self, path: Path) -> Any:
        """Tokenize a file into a corpus that lasts as long as the job, so that both give the same batches."""
        folder = tempfile.mkdtemp(prefix="glmjax-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        options = {"tokenizer": self._named_tokenizer, "eod_id": self.request.eod_id, **self._reading}
        corpus = glmjax.prepare(path, folder, **options)
        if corpus.vocabulary is not None:
            self._note_default_tokenizer()
        return corpus

    def _note_default_tokenizer(self) -> None:
        if self.request.tokenizer is None:
            note("note: text is read with the built-in tokenizer; for a published model's ids, give --tokenizer")
