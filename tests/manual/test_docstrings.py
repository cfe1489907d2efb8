"""Every public function has an example in its docstring, and every example in a docstring runs."""

import doctest
import importlib
import inspect
import pkgutil

import pytest

import glmjax

NAMES = [
    module.name for module in pkgutil.walk_packages(glmjax.__path__, "glmjax.") if module.name != "glmjax.__main__"
]
EXAMPLES = [
    test for name in NAMES for test in doctest.DocTestFinder().find(importlib.import_module(name)) if test.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_prints_what_it_says(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = []
    failed, _ = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example, out=report.append)
    assert not failed, "".join(report)


@pytest.mark.parametrize("name", ["glmjax", *(f"glmjax.{name}" for name in glmjax._MODULES)])
def test_each_public_function_has_an_example(name):
    module = importlib.import_module(name)
    values = {public: inspect.unwrap(getattr(module, public)) for public in module.__all__}
    assert [name for name, value in values.items() if inspect.isfunction(value) and ">>>" not in value.__doc__] == []
