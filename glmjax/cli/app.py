"""Gathers the commands, and turns bad input into one line and an exit status."""

import functools
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

import glmjax
from glmjax.cli import process
from glmjax.cli.terminal import note

COMMANDS = ("prepare", "show", "check", "export", "fingerprint")
"""Each is the function of that name in the module of that name."""

BAD_INPUT = (ValueError, TypeError, IndexError, OverflowError, OSError, ImportError, MemoryError, RuntimeError)
"""JAX raises a RuntimeError when a batch does not fit in memory."""


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"glmjax {glmjax.__version__}")
        raise typer.Exit


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
    traceback: Annotated[bool, typer.Option("--traceback", help="Show where an error was raised.")] = False,
) -> None:
    """Prepare, inspect and export training batches for GLM, ChatGLM, CPM-2, PanGu, T5 and other recipes."""
    context.obj["traceback"] = traceback
    if context.obj["owns_process"]:
        process.set_up(context.invoked_subcommand)


def _build() -> typer.Typer:
    # Plain help: importing rich for it would double the time.
    app = typer.Typer(rich_markup_mode=None, add_completion=False, pretty_exceptions_enable=False)
    app.callback(no_args_is_help=True, context_settings={"help_option_names": ["-h", "--help"]})(_root)
    for name in COMMANDS:
        app.command()(getattr(import_module(f"glmjax.cli.{name}"), name))
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with 0, with 1 for bad data or settings, or with 2 for bad usage.

    Without `arguments` this is the process's own command line, and the process is tuned for it. A program that
    passes `arguments` gets its process back as it was.
    """
    shared, path = {"traceback": False, "owns_process": arguments is None}, sys.path.copy()
    try:
        with warnings.catch_warnings():
            once = functools.cache(note)
            warnings.showwarning = lambda message, *_, **__: once(f"warning: {message}")
            _build()(arguments, prog_name="glmjax", obj=shared)
    except BAD_INPUT as error:
        if shared["traceback"]:
            raise
        note(f"error: {str(error) or type(error).__name__}")
        sys.exit(1)
    finally:
        sys.path[:] = path  # MODULE:NAME adds the working folder
