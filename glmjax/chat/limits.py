"""Limits on the time and memory that a chat template takes.

What a template builds and repeats is counted, so that one which would never end is stopped with a message. Jinja has
no hook inside a single operation, so a template that is written to exhaust memory in one may still do so.
"""

import functools
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.visitor import NodeTransformer

MAX_SECONDS = 10.0
"""The most CPU time for one conversation, after its first second."""
MAX_BUILT = 2**28
"""The most characters that a template may build for one conversation, in all. A list's item counts as eight."""
_MAX_BITS = 2**12
_GROWING = {"format", "format_map", "indent", "join", "replace", "tojson"}
_WIDE_FIELD = re.compile(r"%[-+ #.\d]*(\d{4}|\*)|%\([^)]*\)[-+ #.\d]*\d{4}|\{[^{}]*:[^{}]*(\d{4}|\{)")


def fail(message: object) -> NoReturn:
    """Stop the rendering."""
    raise jinja2.TemplateError(str(message))


class Metering(NodeTransformer):
    """Passes each loop, and each value that the sandbox does not see being built, through a filter that counts it."""

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = self.generic_visit(node)
        match node:
            case nodes.For():
                node.iter = self._through("each item", node.iter)
            case nodes.Concat():
                return self._through("joined text", nodes.List(node.nodes, lineno=node.lineno))
            case nodes.List() | nodes.Dict() | nodes.Tuple(ctx="load"):
                return self._through("built value", node)
            case nodes.Getitem(arg=nodes.Slice()):
                return self._through("sliced value", node)
        return node

    def _through(self, name: str, node: nodes.Node) -> nodes.Filter:
        return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


class Meter:
    """Counts the work of one rendering at a time."""

    def __init__(self) -> None:
        self.restart()

    def filters(self, given: dict[str, Callable[..., object]]) -> dict[str, Callable[..., object]]:
        """Return Jinja's filters with their work counted, and those that `Metering` inserts."""
        own = {
            "each item": self._each,
            "joined text": self._join,
            "built value": self.built,
            "sliced value": self._sliced,
        }
        return {name: self._metered(name, each) for name, each in given.items()} | own

    def restart(self) -> None:
        """Begin a rendering."""
        self._left, self._watch_from, self._deadline = MAX_BUILT, time.monotonic() + min(1, MAX_SECONDS), 0.0

    def spend(self, size: int) -> None:
        """Count `size` characters, and look at the clock."""
        self._left -= size
        if self._left < 0:
            fail(f"it builds more than {MAX_BUILT:,} characters")
        if time.monotonic() > self._watch_from:  # the CPU's clock is slow to read
            self._deadline = self._deadline or time.thread_time() + MAX_SECONDS
            if time.thread_time() > self._deadline:
                fail(f"it runs for more than {MAX_SECONDS:g} seconds")

    def built(self, value: Any) -> Any:
        """Count a value as it would be printed, so that a list which holds another twice counts it twice."""
        if isinstance(value, (str, bytes)):
            self.spend(len(value))
        elif isinstance(value, (list, tuple, dict)):
            self.spend(8 * len(value))
            for item in (*value, *value.values()) if isinstance(value, dict) else value:
                self.built(item)
        return value

    def _sliced(self, value: Sized) -> Sized:
        self.spend(len(value) * (1 if isinstance(value, str) else 8))
        return value

    def _each(self, items: Iterable[object]) -> Iterator[object]:
        for item in items:
            self.spend(8)
            yield item

    def _join(self, parts: Iterable[object]) -> str:
        return self.concat(map(str, parts))

    def concat(self, parts: Iterable[str]) -> str:
        """Join what a template or a macro writes."""
        texts = []
        for text in parts:
            self._left -= len(text)
            if self._left < 0:
                self.spend(0)
            texts.append(text)
        return "".join(texts)

    def _foresee(self, name: str, subject: Any, arguments: list[Any]) -> None:
        """Count beforehand what a call adds to its subject, if that can be far more than it is given."""
        sizes = [abs(each) if isinstance(each, int) and "format" not in name else len(str(each)) for each in arguments]
        if not (widest := max(sizes, default=0)):
            return
        text = str(subject)
        if "format" in name and _WIDE_FIELD.search(text):
            fail("it pads a field to 1,000 characters or more")
        places = {"format": text.count("%") + text.count("{"), "replace": text.count(str(arguments[0]))}
        self.spend(widest * (len(subject) if name == "join" else places.get(name.removesuffix("_map"), len(text))))

    def _metered(self, name: str, function: Callable[..., object]) -> Callable[..., object]:
        first = int(hasattr(function, "jinja_pass_arg"))  # Jinja passes some filters its context

        @functools.wraps(function)
        def metered(*args: Any, **options: Any) -> object:
            if name in _GROWING:
                if name == "join":
                    args = (*args[:first], list(args[first]), *args[first + 1 :])
                self._foresee(name, args[first], [*args[first + 1 :], *options.values()])
            return self.built(function(*args, **options))

        return metered

    def call_method(
        self, subject: str | bytes, function: Callable[..., object], /, *args: Any, **options: Any
    ) -> object:
        """Call a method of a text."""
        if function.__name__ == "join" and args:
            args = (list(args[0]),)
            self._foresee("join", args[0], [subject])
        elif function.__name__ in _GROWING:
            self._foresee(function.__name__, subject, [*args, *options.values()])
        return self.built(function(*args, **options))

    def foresee_operator(self, operator: str, left: Any, right: Any) -> None:
        """Count beforehand a repetition or a formatting, and refuse a huge number."""
        if isinstance(left, int) and isinstance(right, int):
            if (left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()) > _MAX_BITS:
                fail(f"it computes a number of more than {_MAX_BITS:,} bits")
        elif operator == "*" and isinstance(times := left if isinstance(left, int) else right, int):
            self.spend(max(times, 0) * len(str(right if times is left else left)))
        elif operator == "%" and isinstance(left, str | bytes):
            self._foresee("format", left, [right])
