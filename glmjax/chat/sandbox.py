"""Jinja's sandbox, with what the transformers library gives a chat template, and limits of time and memory.

A template sees only plain data, reaches no private attribute and changes nothing. This module needs jinja2, so it
is imported only when a template is compiled.
"""

import datetime
import functools
import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

MAX_SOURCE = 2**18
"""The most characters in a template. Published ones stay under 30,000."""
MAX_SECONDS = 10.0
"""The most CPU time for one conversation, after its first second."""
MAX_BUILT = 2**28
"""The most characters that a template may build for one conversation, in all. A list's item counts as eight."""
_MAX_BITS = 2**12

# These are random, or pad to any width in a single call. No published template needs them.
_WITHHELD_FILTERS = ("batch", "center", "pprint", "random", "round", "slice", "sum", "urlize", "wordwrap")
_WITHHELD_METHODS = {"center", "expandtabs", "ljust", "rjust", "to_bytes", "translate", "zfill"}
_TEXT_METHODS = {"endswith", "lstrip", "rstrip", "split", "startswith", "strip"}
_LOOP_FIELDS = {"first", "index", "index0", "last"}
_DICT_ATTRIBUTES = frozenset(dir(dict))
_GROWING = {"format", "format_map", "indent", "join", "replace", "tojson"}
_WIDE_FIELD = re.compile(r"%[-+ #.\d]*(\d{4}|\*)|%\([^)]*\)[-+ #.\d]*\d{4}|\{[^{}]*:[^{}]*(\d{4}|\{)")


class _Generation(Extension):
    """Accepts `{% generation %}`, which marks replies for transformers, and renders its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _Metering(NodeTransformer):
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


class _Variables(Namespace):
    """Jinja's `namespace`, which here holds no private name and does not print its content."""

    def __init__(self, /, *args: Any, **values: Any) -> None:
        super().__init__()
        for name, value in dict(*args, **values).items():
            self[name] = value

    def __setitem__(self, name: str, value: object) -> None:
        if str(name).startswith("_"):
            _raise(f"a namespace cannot hold the private name {name!r}")
        super().__setitem__(name, value)

    def __repr__(self) -> str:
        return "<Namespace>"


def _raise(message: object) -> NoReturn:
    raise jinja2.TemplateError(str(message))


def _new_dict(*args: Any, **values: object) -> dict[object, object]:
    """Stand in for the class, through whose methods a template could change a message."""
    return dict(*args, **values)


def _to_json(
    value: object, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


class Sandbox(ImmutableSandboxedEnvironment):
    """One compiled template, for one thread. `date` is what the template takes for today.

    Attributes:
        variables: The names that the template reads.

    >>> Sandbox("{% for m in messages %}{{ m | tojson }}{% endfor %}", datetime.date.min).render({"messages": ["<é>"]})
    '"<é>"'
    """

    intercepted_binops = frozenset(("+", "*", "**", "%"))

    def __init__(self, source: str, date: datetime.date) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols], optimized=False)
        if len(source) > MAX_SOURCE:
            raise ValueError(f"it has {len(source):,} characters, but a template may have at most {MAX_SOURCE:,}")

        def today(form: str) -> str:
            return date.strftime(form[:100])

        given = self.filters | {"tojson": _to_json}
        self.filters = {
            name: self._metered(name, each) for name, each in given.items() if name not in _WITHHELD_FILTERS
        }
        self.filters |= {"each item": self._each, "joined text": self._join, "built value": self._built}
        self.filters["sliced value"] = self._sliced
        del self.globals["lipsum"]
        self.globals |= {
            "dict": _new_dict,
            "namespace": _Variables,
            "raise_exception": _raise,
            "strftime_now": today,
        }
        self._restart()
        try:
            tree = self.parse(source)
            self.variables = {name.name for name in tree.find_all(nodes.Name) if name.ctx == "load"}
            self._template = self.from_string(_Metering().visit(tree).set_environment(self))  # type: ignore[arg-type]
        except jinja2.TemplateSyntaxError as error:
            raise ValueError(f"its line {error.lineno} is not valid: {error.message}") from None
        except (RecursionError, SyntaxError, MemoryError):
            raise ValueError("it is nested too deeply, or leaves a loop from outside one") from None
        self._template.globals = dict(self._template.globals)  # each rendering copies them, and a ChainMap is slow

    def render(self, variables: Mapping[str, object]) -> str:
        """Return the text. Whatever goes wrong in the template is raised as a ValueError."""
        self._restart()
        try:
            return self._template.render(variables)
        except Exception as error:  # a template's expression can raise anything
            raise ValueError(f"the chat template failed: {str(error)[:300]!r}") from None

    def _restart(self) -> None:
        self._left, self._watch_from, self._deadline = MAX_BUILT, time.monotonic() + min(1, MAX_SECONDS), 0.0

    def _spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            _raise(f"it builds more than {MAX_BUILT:,} characters")
        if time.monotonic() > self._watch_from:  # the CPU's clock is slow to read
            self._deadline = self._deadline or time.thread_time() + MAX_SECONDS
            if time.thread_time() > self._deadline:
                _raise(f"it runs for more than {MAX_SECONDS:g} seconds")

    def _built(self, value: Any) -> Any:
        """Count a value as it would be printed, so that a list which holds another twice counts it twice."""
        if isinstance(value, (str, bytes)):
            self._spend(len(value))
        elif isinstance(value, (list, tuple, dict)):
            self._spend(8 * len(value))
            for item in (*value, *value.values()) if isinstance(value, dict) else value:
                self._built(item)
        return value

    def _sliced(self, value: Sized) -> Sized:
        self._spend(len(value) * (1 if isinstance(value, str) else 8))
        return value

    def _each(self, items: Iterable[object]) -> Iterator[object]:
        for item in items:
            self._spend(8)
            yield item

    def _join(self, parts: Iterable[object]) -> str:
        return self.concat(map(str, parts))

    def concat(self, parts: Iterable[str]) -> str:
        texts = []
        for text in parts:
            self._left -= len(text)
            if self._left < 0:
                self._spend(0)
            texts.append(text)
        return "".join(texts)

    def _foresee(self, name: str, subject: Any, arguments: list[Any]) -> None:
        """Count beforehand what a call adds to its subject, if that can be far more than it is given."""
        sizes = [abs(each) if isinstance(each, int) and "format" not in name else len(str(each)) for each in arguments]
        if not (widest := max(sizes, default=0)):
            return
        text = str(subject)
        if "format" in name and _WIDE_FIELD.search(text):
            _raise("it pads a field to 1,000 characters or more")
        places = {"format": text.count("%") + text.count("{"), "replace": text.count(str(arguments[0]))}
        self._spend(widest * (len(subject) if name == "join" else places.get(name.removesuffix("_map"), len(text))))

    def _metered(self, name: str, function: Callable[..., object]) -> Callable[..., object]:
        first = int(hasattr(function, "jinja_pass_arg"))  # Jinja passes some filters its context

        @functools.wraps(function)
        def metered(*args: Any, **options: Any) -> object:
            if name in _GROWING:
                if name == "join":
                    args = (*args[:first], list(args[first]), *args[first + 1 :])
                self._foresee(name, args[first], [*args[first + 1 :], *options.values()])
            return self._built(function(*args, **options))

        return metered

    def call(self, context: Context, function: Any, /, *args: Any, **options: Any) -> object:
        self._spend(8)
        for name in ("_loop_vars", "_block_vars"):  # for functions that take Jinja's context, which none here does
            options.pop(name, None)
        if type(function) is Macro:
            return function(context.eval_ctx, *args, **options)
        subject = getattr(getattr(function, "__wrapped__", function), "__self__", None)
        if not isinstance(subject, (str, bytes)):
            return self._built(super().call(context, function, *args, **options))
        if function.__name__ == "join" and args:
            args = (list(args[0]),)
            self._foresee("join", args[0], [subject])
        elif function.__name__ in _GROWING:
            self._foresee(function.__name__, subject, [*args, *options.values()])
        return self._built(function(*args, **options))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> object:
        if isinstance(left, int) and isinstance(right, int):
            if (left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()) > _MAX_BITS:
                _raise(f"it computes a number of more than {_MAX_BITS:,} bits")
        elif operator == "*" and isinstance(times := left if isinstance(left, int) else right, int):
            self._spend(max(times, 0) * len(str(right if times is left else left)))
        elif operator == "%" and isinstance(left, str | bytes):
            self._foresee("format", left, [right])
        return self._built(self.binop_table[operator](left, right))

    def is_safe_attribute(self, obj: object, attr: str, value: object) -> bool:
        return attr not in _WITHHELD_METHODS and super().is_safe_attribute(obj, attr, value)

    def getattr(self, obj: Any, attribute: str) -> object:
        # Most of a template's time goes here, so the usual harmless cases skip the sandbox's checks.
        kind = type(obj)
        if kind is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if (kind is str and attribute in _TEXT_METHODS) or (kind is LoopContext and attribute in _LOOP_FIELDS):
            return getattr(obj, attribute)
        if kind is _Variables and attribute[:1] != "_" and (value := getattr(obj, attribute, None)) is not None:
            return value
        return super().getattr(obj, attribute)
