"""What a template may do, and what stops one."""

import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glmjax.chat import limits, sandbox


def render(source, **variables):
    return sandbox.Sandbox(source, datetime.date(2024, 2, 29)).render(variables)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (
            "{{ m | tojson }}|{{ m | tojson(ensure_ascii=true, sort_keys=true) }}",
            '{"b": "<é>", "a": 1}|{"a": 1, "b": "<\\u00e9>"}',
        ),
        (
            "{% for n in range(9) %}{% if n == 1 %}{% continue %}"
            "{% elif n > 2 %}{% break %}{% endif %}{{ n }}{% endfor %}",
            "02",
        ),
        ("  {% generation %}\n{% set x = 1 %}{{ x }}{% endgeneration %}\n{{ x }}!", "1!"),
        ("{{ strftime_now('%d %b %Y') }}", "29 Feb 2024"),
        (
            "{% macro twice(x) %}{{ x ~ x }}{% endmacro %}"
            "{% for k, v in m.items() %}{{ twice(v) }}{{ loop.last }}{% endfor %}",
            "<é><é>False11True",
        ),
        (
            "{% set n = namespace(a=[1]) %}{% set n.a = n.a + [2] * 2 %}{{ n.a[1:] | join('-') }}{{ n.b }}{{ m.c }}",
            "2-2",
        ),
        ("{{ '%s.%02d' % ('a', 2 ** 3) }}{{ '{}!'.format(m.a) }}{{ ','.join(m) }}{{ dict(m, a=2).a }}", "a.081!b,a2"),
    ],
)
def test_templates_get_what_transformers_gives(source, text):
    assert render(source, m={"b": "<é>", "a": 1}) == text


@pytest.mark.parametrize(
    "source",
    [
        "{{ m.__class__.__mro__ }}",
        "{{ raise_exception.__globals__.json }}",
        "{{ (m | attr('__class__')).mro() }}",
        "{{ '{0.__class__.__name__.x}'.format(m) }}",
        "{{ m.pop('a') }}",
        "{{ dict.pop(m, 'a') }}",
        "{{ namespace(_x=1) }}",
        "{{ namespace()._Namespace__attrs.x }}",
        "{% include 'tokenizer.json' %}",
        "{{ [1, 2] | random }}",
    ],
)
def test_a_template_reaches_only_its_data_and_changes_nothing(source):
    message = {"a": 1}
    with pytest.raises(ValueError, match=r"template failed|not valid"):
        render(source, m=message)
    assert message == {"a": 1}


def doubling(first, step):
    return f"{{% set n = namespace(x={first}) %}}{{% for _ in range(99) %}}{step}{{% endfor %}}"


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("{{ 'a' * 10 ** 12 }}", "builds more than 100,000 characters"),
        ("{{ 9 ** (9 ** 9) }}", "4,096 bits"),
        (doubling("9", "{% set n.x = n.x * n.x %}"), "4,096 bits"),
        *(
            (doubling("'a'", f"{{% set n.x = {step} %}}"), "builds")
            for step in ("n.x + n.x", "n.x ~ n.x", "[n.x, n.x]", "dict(a=n.x, b=n.x)")
        ),
        (doubling("'a'", "{% set n.x %}{{ n.x }}{{ n.x }}{% endset %}"), "builds"),
        ("{% for a in range(99999) %}{% for b in range(99999) if false %}{% endfor %}{% endfor %}", "builds"),
        ("{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}", "builds"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        ("{{ 'a\nb' | indent(10 ** 12) }}", "builds"),
        ("{{ [1] | tojson(indent=10 ** 12) }}", "builds"),
        ("{{ '%999999999999d' % 1 }}", "pads a field"),
        ("{{ '{:{}}'.format(1, 10 ** 12) }}", "pads a field"),
        ("{{ 'a'.center(10 ** 12) }}", "unsafe"),
        ("a" * 2**18 + "a", "at most 262,144"),
        ("{{" + "(" * 5000, "nested too deeply"),
    ],
    ids=lambda each: each[-40:],
)
def test_a_template_cannot_grow_without_end(monkeypatch, source, limit):
    monkeypatch.setattr(limits, "MAX_BUILT", 100_000)
    with pytest.raises(ValueError, match=limit):
        render(source)


def test_a_slow_template_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SECONDS", 0.01)
    with pytest.raises(ValueError, match=r"more than 0\.01 seconds"):
        render("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}")


PIECES = [
    "{{",
    "}}",
    "{%",
    "%}",
    " for x in m ",
    " endfor ",
    " break ",
    "generation",
    " m",
    ".",
    "[",
    "]",
    "|",
    "*",
    "1",
    "'",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_source_gives_text_or_a_value_error(source):
    try:
        assert isinstance(render(source, m=[1]), str)
    except ValueError as error:
        assert str(error).startswith(("it", "the chat template failed"))
