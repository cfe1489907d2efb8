"""The manual lists exactly the public names, with arguments and fields that exist.

A module's names are a table under the heading "## `glmjax.NAME`", in any page.
"""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import pytest

import glmjax
from glmjax.recipe import Recipe

SECTIONS = [
    (title.strip("`"), body)
    for page in sorted(Path(__file__).parents[2].glob("docs/*.md"))
    for title, body in re.findall(r"^##+ (.*)\n((?:(?!##).*\n)*)", page.read_text(encoding="utf-8"), re.MULTILINE)
]
MODULES = ["glmjax", *(f"glmjax.{name}" for name in glmjax._MODULES)]


def listed_in(title):
    """Map each name in the first column of a section's table to the arguments shown with it."""
    cells = re.findall(r"^\| (`.*?`) \|", dict(SECTIONS)[title], re.MULTILINE)
    return dict(re.findall(r"`(\w+)(?:\((.*?)\))?`", " ".join(cells)))


def test_each_public_module_has_one_section():
    assert sorted(title for title, _ in SECTIONS if title.startswith("glmjax")) == sorted(MODULES)


@pytest.mark.parametrize("title", MODULES)
def test_a_section_lists_its_module(title):
    module = importlib.import_module(title)
    # Names that need an extra are left out of __all__, so that `import *` works without it.
    needs_extra = ["TorchBatches", "LoaderMixin"] if title == "glmjax.interop" else []
    assert set(listed_in(title)) == {*module.__all__, *needs_extra}
    for name, arguments in listed_in(title).items():
        value = getattr(module, name)
        if listed := re.findall(r"\w+", arguments):
            real = list(inspect.signature(value).parameters)
            assert set(listed) <= set(real), name
            positional = re.findall(r"(?:^|, )(\w+)(?=,|$)", arguments)
            assert positional == real[: len(positional)], name


def test_the_fields_of_a_batch():
    fields = {field.name for field in dataclasses.fields(glmjax.Batch)}
    assert set(listed_in("The fields of a batch")) == {*fields, "segments"}


def test_the_members_of_the_protocol():
    members = {name for name in [*vars(Recipe), *Recipe.__annotations__] if not name.startswith("_")}
    assert set(listed_in("The protocol")) == members
