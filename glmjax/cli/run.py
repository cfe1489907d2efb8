"""Turns a command's source, preset and options into a config, a tokenizer and a loader."""

from __future__ import annotations

import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import glmjax
from glmjax.cli import presets
from glmjax.cli.options import RunOptions, parse_pairs, parse_source, parse_stages, parse_value
from glmjax.cli.terminal import note

if TYPE_CHECKING:
    from glmjax import Corpus, Loader, Mixture, glm
    from glmjax.core.batch import AnyBatch
    from glmjax.core.config import BaseConfig
    from glmjax.host.examples import Examples
    from glmjax.host.files import BadRecords
    from glmjax.host.tokenizers import Tokenizer

_OF_THE_LOADER = ("weights", "batch_size", "pack")
"""The names that `--stage` takes beside the preset's options."""


def _parse_pack(text: str) -> object:
    return parse_value(text, tuple[int, ...] if "," in text else int)


class Run:
    """A run as the command line describes it. Each part is opened when it is first used.

    Args:
        bad: Takes the bad records, to be reported by the caller. By default `--skip-bad` decides.

    Attributes:
        recipe: The preset's type of `Recipe`.
        config: The preset under `--set`.
        configs: That at step 0, and those of `--stage` by their steps.
        tokenizer: The tokenizer, or None if the source holds ids and none was named.
        sources: The corpus or examples of SOURCE and of each `--mix`, by path.
        loader: A `Loader` of whole batches, as one rank sees them.
    """

    def __init__(self, options: RunOptions, bad: BadRecords | None = None) -> None:
        from glmjax.host.files import BadRecords

        self.options, (self.recipe, _) = options, presets.find_preset(options.preset)
        self._stages = parse_stages(options.stages)
        self._reads_corpus = "corpus" in self.recipe.reads
        self._notes_bad = bad is None
        self._bad = BadRecords(options.skip_bad, keep=1) if bad is None else bad
        self._reading: dict[str, Any] = {"columns": parse_pairs("--column", options.columns), "skip_bad": self._bad}

    @functools.cached_property
    def _named_tokenizer(self) -> Tokenizer | None:
        return None if self.options.tokenizer is None else glmjax.load_tokenizer(self.options.tokenizer)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer | None:
        if self._named_tokenizer is not None or self._is_stored(self.options.source):
            return self._named_tokenizer
        built_in = glmjax.load_tokenizer()
        return built_in if self._corpus is None or self._corpus.tokenizer_digest == built_in.digest else None

    @functools.cached_property
    def config(self) -> BaseConfig:
        return self._config_with(self.options.settings)

    @functools.cached_property
    def configs(self) -> dict[int, BaseConfig]:
        configs = {0: self.config}
        settings = {name.replace("-", "_"): text for name, text in parse_pairs("--set", self.options.settings).items()}
        for step, changes in self._stages.items():
            if own := {name: text for name, text in changes.items() if name not in _OF_THE_LOADER}:
                settings |= own
                configs[step] = self._config_with(map("=".join, settings.items()))
        return configs

    def _config_with(self, settings: Iterable[str] | None) -> BaseConfig:
        return presets.config_of(self.options.preset, settings, corpus=self._corpus, tokenizer=self.tokenizer)

    def _staged(self, name: str, first: str | None, parse: Callable[[str], Any]) -> dict[int, Any]:
        """Return the values of one of the loader's arguments by step."""
        texts = {0: first} | {step: changes[name] for step, changes in self._stages.items() if name in changes}
        return {step: None if text is None else parse(text) for step, text in texts.items()}

    @functools.cached_property
    def sources(self) -> dict[str, Corpus | Examples]:
        paths = [self.options.source, *(self.options.mix or ())]
        if len(set(map(os.path.realpath, paths))) < len(paths):
            raise ValueError("--mix names a source twice; give it once, with --weights")
        sources = {path: self._open(parse_source(path)) for path in paths}
        if self._bad.count and self._notes_bad:
            note(self._bad)
        return sources

    @functools.cached_property
    def loader(self) -> Loader:
        options, sources = self.options, list(self.sources.values())
        source: Corpus | Examples | Mixture = sources[0]
        weights = self._staged("weights", options.weights, lambda text: parse_value(text, tuple[float, ...]))
        if options.mix and len(weights) > 1:
            source = glmjax.Mixture(sources, stages=weights, temperature=options.temperature)
        elif options.mix:
            source = glmjax.Mixture(sources, weights[0], temperature=options.temperature)
        elif weights != {0: None} or options.temperature is not None:
            raise ValueError("--weights and --temperature weigh several sources; name the others with --mix")
        if (options.split or "").isalpha():
            raise ValueError("--split takes shares such as 949,50,1; use --part or, for a task, --set data_split=NAME")
        arguments = {name: getattr(options, name) for name in ("blank_seed", "part", "split", "order", "epochs")}
        if (packs := self._staged("pack", options.pack, _parse_pack)) != {0: None}:
            arguments["pack"] = packs
        sizes = self._staged("batch_size", str(options.batch_size), parse_value)
        if options.tasks is not None or options.task_folder is not None:
            arguments["tasks"] = self._tasks()
        given = {name: value for name, value in arguments.items() if value is not None}
        return glmjax.Loader(source, self.configs, sizes, seed=options.seed, **given)

    def batch(self, step: int) -> AnyBatch:
        """Build the batch of a step."""
        from glmjax.cli import programs

        users_own = ":" in self.options.preset
        return (glmjax.collate if users_own else programs.collate)(self.loader.config_at(step), *self.loader[step])

    def _tasks(self) -> tuple[Examples | Mixture, BaseConfig]:
        from glmjax import cloze

        options = self.options
        share = self.recipe(self.config).loader_settings().task_share
        if options.tasks is None or options.task_folder is None or not share:
            raise ValueError("--tasks needs --task-folder and a GLM preset with --set multi_task_ratio above 0")
        if self.tokenizer is None:
            raise ValueError("--tasks needs the --tokenizer that made the corpus")
        try:
            config = cloze.preset(like=cast("glm.Config", self.config))
        except TypeError:
            raise ValueError(
                f"--tasks names cloze tasks, which {options.preset} cannot mix in; use tasks= in Python"
            ) from None
        names = options.tasks.replace(",", " ").split()
        reading: dict[str, Any] = {"encoding": options.encoding, "skip_bad": options.skip_bad}
        return cloze.load_tasks(options.task_folder, names, config, self.tokenizer, **reading), config

    @property
    def _corpus(self) -> Corpus | None:
        """SOURCE, if it is a corpus. Other sources need the config first, so they are not opened here."""
        if not self._reads_corpus or self._is_stored(self.options.source):
            return None
        source = self.sources[self.options.source]
        return source if isinstance(source, glmjax.Corpus) else None

    def _is_stored(self, path: str | Path) -> bool:
        """Say whether a source holds this recipe's finished rows, as MindRecord."""
        from glmjax.host.files import is_mindrecord

        return "mindrecord" in self.recipe.reads and is_mindrecord(path)

    def _open(self, path: str | Path) -> Corpus | Examples:
        from glmjax.host.files import source_name

        options, shown = self.options, source_name(path)
        for name, value in (("--eod-id", options.eod_id), ("--dtype", options.dtype)):
            if value is not None and (self._is_stored(path) or not self._reads_corpus):
                raise ValueError(
                    f"{name} is for stored documents, but {options.preset} reads {shown} as whole examples"
                )
        if self._is_stored(path):
            return glmjax.load_mindrecord(path, self.config, data_start_index=options.data_start_index, **self._reading)
        if options.data_start_index:
            raise ValueError(f"--data-start-index counts MindRecord files of finished rows, and {shown} holds none")
        if glmjax.Corpus.is_at(path):
            if not self._reads_corpus:
                raise ValueError(f"{shown} is a corpus of documents, but {options.preset} reads a file of examples")
            if options.columns or options.encoding != "utf-8":
                self._refuse_unless_text_is_read("--column" if options.columns else "--encoding", shown)
            return glmjax.Corpus.open(path, self._named_tokenizer, eod_id=options.eod_id, dtype=options.dtype)
        if self._reads_corpus:
            return self._prepare(path)
        longest = max(map(self.recipe, self.configs.values()), key=lambda recipe: sum(recipe.limits().values()))
        examples = longest.load(path, self.tokenizer, encoding=options.encoding, **self._reading)
        self._note_default_tokenizer()
        return examples

    def _refuse_unless_text_is_read(self, option: str, shown: str) -> None:
        options = self.options
        if options.tasks is None and all(map(glmjax.Corpus.is_at, [options.source, *(options.mix or ())])):
            raise ValueError(f"{option} is for files of records, but {shown} is a corpus already; leave it out")

    def _prepare(self, path: str | Path) -> Corpus:
        """Tokenize a file into a corpus that lasts as long as the run, so that file and corpus give equal batches."""
        folder = tempfile.mkdtemp(prefix="glmjax-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        given = {name: getattr(self.options, name) for name in ("eod_id", "dtype", "encoding")}
        corpus = glmjax.prepare(path, folder, tokenizer=self._named_tokenizer, **given, **self._reading)
        if corpus.vocabulary is not None:
            self._note_default_tokenizer()
        return corpus

    def _note_default_tokenizer(self) -> None:
        if self.options.tokenizer is None:
            note("note: text is read with the built-in tokenizer; for a published model's ids, give --tokenizer")
