"""`glmjax prepare`: text to a corpus."""

import contextlib
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import glmjax
from glmjax.cli import options, presets
from glmjax.cli.terminal import note
from glmjax.core.text import printable

if TYPE_CHECKING:
    from glmjax import Corpus
    from glmjax.core.vocabulary import Vocabulary
    from glmjax.host.corpus.preparing import PrepareProgress
    from glmjax.host.tokenizers import Tokenizer


def _filter(name: str | None) -> Callable[[str], bool] | None:
    if name is None:
        return None
    if name == "english":
        name = "glmjax.host.corpus:filter_english"
    if ":" not in name:
        raise ValueError(f"--filter takes english, or MODULE:FUNCTION for one of your own, got {name!r}")
    if not callable(function := presets.import_users("--filter", name)):
        raise TypeError(f"--filter {name} must be a function of a document's text, got {function!r:.80}")
    return function


def _special_ids(
    preset: str | None, settings: list[str] | None, tokenizer: "Tokenizer"
) -> "Callable[[Vocabulary | None], dict[str, object]] | None":
    """Return what gives the preset's special ids, once the corpus's vocabulary is known."""
    if preset is None:
        if settings:
            raise ValueError("--set changes the options of a preset; name it with --preset")
        return None
    recipe, _ = presets.find_preset(preset)
    if "corpus" not in recipe.reads:
        raise ValueError(f"{preset} reads its file of examples directly, with no corpus; try: glmjax check FILE")

    def read(vocabulary: "Vocabulary | None") -> dict[str, object]:
        # A file of ids, or a corpus that is copied, may not come from the default tokenizer.
        own = tokenizer if tokenizer.vocabulary == vocabulary else None
        config = presets.config_of(preset, settings, corpus=types.SimpleNamespace(vocabulary=vocabulary), tokenizer=own)
        return recipe(config).special_ids()

    return read


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[["PrepareProgress"], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("reading", total=1)
        yield lambda done: bar.update(
            task, completed=done.share, description=f"{done.documents:,} documents, {done.tokens:,} tokens"
        )


def _summary(out: object, corpus: "Corpus") -> str:
    manifest = corpus.manifest
    assert manifest is not None  # prepare has just written it
    tokenizer = f"tokenizer {manifest.tokenizer['name']}" if manifest.tokenizer else "no tokenizer"
    text = f"{out}: {len(corpus):,} documents, {len(corpus.tokens):,} tokens, {tokenizer}"
    if corpus.loss_mask is not None:
        text += f"; {len(corpus.tokens) - int(corpus.loss_mask.sum(dtype=int)):,} tokens are not scored"
    dropped = ", ".join(f"{count:,} {cause}" for cause, count in manifest.dropped.items() if count)
    return f"{text}; left out: {dropped}" if dropped else text


def prepare(
    files: Annotated[
        list[str],
        Argument(metavar="FILE...", help="Files of text, records or ids; corpora; or folders, globs or URLs."),
    ],
    out: Annotated[str, Option(metavar="DIR", help="The folder for the corpus, or its URL.")],
    preset: Annotated[
        str | None, Option(metavar="NAME", help="Record the special ids of this preset: NAME or MODULE:NAME.")
    ] = None,
    tokenizer: options.Tokenizer = None,
    settings: options.Settings = None,
    filter_: Annotated[
        str | None, Option("--filter", metavar="NAME", help="Keep only some documents: english, or MODULE:FUNCTION.")
    ] = None,
    filter_version: Annotated[
        str | None, Option(metavar="NAME", help="Lets work with your filter resume. Change it when the filter changes.")
    ] = None,
    columns: options.Columns = None,
    encoding: options.Encoding = "utf-8",
    skip_bad: options.SkipBad = False,
    eod_id: Annotated[
        int | None, Option(metavar="ID", help="The id that ends stored documents; it is taken off.")
    ] = None,
    dtype: options.Dtype = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace another corpus in the folder.")] = False,
    workers: Annotated[int | None, Option(metavar="N", help="By default, one for each core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Tokenize on this Dask cluster.")] = None,
) -> None:
    """Tokenize documents into a corpus. Run it again to resume."""
    from glmjax.host import corpus
    from glmjax.host.files import BadRecords
    from glmjax.host.files.remote import as_path

    bad, loaded = BadRecords(skip_bad, keep=1), glmjax.load_tokenizer(tokenizer)
    with _progress_bar() as progress:
        made = corpus.prepare(
            [options.parse_source(text) for text in files],
            out,
            tokenizer=None if tokenizer is None else loaded,
            special_ids=_special_ids(preset, settings, loaded),
            keep=_filter(filter_),
            keep_version=filter_version,
            columns=options.parse_pairs("--column", columns),
            encoding=encoding,
            skip_bad=bad,
            eod_id=eod_id,
            dtype=dtype,
            overwrite=overwrite,
            workers=workers,
            processes=None,
            scheduler=scheduler,
            progress=progress,
        )
    if bad.count:
        note(bad)
    print(printable(_summary(as_path(out), made)))
