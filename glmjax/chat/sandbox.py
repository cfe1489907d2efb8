"""Jinja's sandbox, with what the transformers library gives a chat template.

A template sees only plain data, reaches no private attribute and changes nothing. This module needs jinja2, so it
is imported only when a template is compiled.
"""

import datetime
import json
from collections.abc import Mapping
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from glmjax.chat.limits import Meter, Metering, fail

MAX_SOURCE = 2**18
"""The most characters in a template. Usual ones have under 30,000."""

# These are random, or pad to any width in a single call. The usual templates need none of them.
_WITHHELD_FILTERS = ("batch", "center", "pprint", "random", "round", "slice", "sum", "urlize", "wordwrap")
_WITHHELD_METHODS = {"center", "expandtabs", "ljust", "rjust", "to_bytes", "translate", "zfill"}
_TEXT_METHODS = {"endswith", "lstrip", "rstrip", "split", "startswith", "strip"}
_LOOP_FIELDS = {"first", "index", "index0", "last"}
_DICT_ATTRIBUTES = frozenset(dir(dict))


class _Generation(Extension):
    """Accepts `{% generation %}`, which marks replies for transformers, and renders its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _Variables(Namespace):
    """Jinja's `namespace`, which here holds no private name and does not print its content."""

    def __init__(self, /, *args: Any, **values: Any) -> None:
        super().__init__()
        for name, value in dict(*args, **values).items():
            self[name] = value

    def __setitem__(self, name: str, value: object) -> None:
        if str(name).startswith("_"):
            fail(f"a namespace cannot hold the private name {name!r}")
        super().__setitem__(name, value)

    def __repr__(self) -> str:
        return "<Namespace>"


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

        self._meter = Meter()
        self.concat = self._meter.concat  # type: ignore[method-assign]
        kept = {name: each for name, each in self.filters.items() if name not in _WITHHELD_FILTERS}
        self.filters = self._meter.filters(kept | {"tojson": _to_json})
        del self.globals["lipsum"]
        self.globals |= {
            "dict": _new_dict,
            "namespace": _Variables,
            "raise_exception": fail,
            "strftime_now": today,
        }
        try:
            tree = self.parse(source)
            self.variables = {name.name for name in tree.find_all(nodes.Name) if name.ctx == "load"}
            self._template = self.from_string(Metering().visit(tree).set_environment(self))  # type: ignore[arg-type]
        except jinja2.TemplateSyntaxError as error:
            raise ValueError(f"its line {error.lineno} is not valid: {error.message}") from None
        except (RecursionError, SyntaxError, MemoryError):
            raise ValueError("it is nested too deeply, or leaves a loop from outside one") from None
        self._template.globals = dict(self._template.globals)  # each rendering copies them, and a ChainMap is slow

    def render(self, variables: Mapping[str, object]) -> str:
        """Return the text. Whatever goes wrong in the template is raised as a ValueError."""
        self._meter.restart()
        try:
            return self._template.render(variables)
        except Exception as error:  # a template's expression can raise anything
            raise ValueError(f"the chat template failed: {str(error)[:300]!r}") from None

    def call(self, context: Context, function: Any, /, *args: Any, **options: Any) -> object:
        self._meter.spend(8)
        for name in ("_loop_vars", "_block_vars"):  # for functions that take Jinja's context, which none here does
            options.pop(name, None)
        if type(function) is Macro:
            return function(context.eval_ctx, *args, **options)
        subject = getattr(getattr(function, "__wrapped__", function), "__self__", None)
        if not isinstance(subject, (str, bytes)):
            return self._meter.built(super().call(context, function, *args, **options))
        return self._meter.call_method(subject, function, *args, **options)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> object:
        self._meter.foresee_operator(operator, left, right)
        return self._meter.built(self.binop_table[operator](left, right))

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
