"""Every example in the README and the manual runs, its links lead somewhere, and it stays short.

A page's `python` blocks and the `$ glmjax` lines of its `console` blocks run in order, in one empty folder.
A `text` block that comes directly after an example is what the example must print.
A `python` block whose first line is `# NAME.py` is saved under that name, for later examples to import.
"""

import contextlib
import importlib
import io
import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

import glmjax
from glmjax import cloze, cpm2, interop
from glmjax.cli import main
from glmjax.core.recipe import RECIPES

ROOT = Path(__file__).parents[2]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", *MANUAL]
MOST_WORDS, LONGEST_CELL = 25_000, 130
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Example(NamedTuple):
    language: str
    code: str
    line: int
    output: str | None


def examples(text):
    for block in FENCE.finditer(text):
        if block[1] in ("python", "console"):
            after = FENCE.match(text[block.end() :].lstrip("\n"))
            output = after[2] if after and after[1] == "text" else None
            yield Example(block[1], block[2], text.count("\n", 0, block.start(2)), output)


def run_commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        if line.startswith("$ glmjax"):
            with pytest.raises(SystemExit) as stop:
                main(shlex.split(line, comments=True)[2:])
            assert stop.value.code == 0, line


def run_page(page):
    """Run in this process, so that the pages share their imports and compiled code."""
    names = {"__name__": "__main__"}
    for example in examples(page.read_text(encoding="utf-8")):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if module := re.match(r"# (\w+\.py)\n", example.code):
                Path(module[1]).write_text(example.code, encoding="utf-8")
                importlib.invalidate_caches()
            elif example.language == "python":
                exec(compile("\n" * example.line + example.code, page, "exec"), names)  # errors name the page's line
            else:
                run_commands(example.code)
        if example.output is not None:
            assert printed.getvalue() == example.output, f"{page.name}, line {example.line}"


@pytest.fixture(autouse=True)
def empty_folder_and_restored_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name in glmjax.RECIPE_MODULES:
        getattr(glmjax, name)  # a recipe registers itself on import, which must come before the table is saved
    with contextlib.ExitStack() as stack:
        for table in (cloze.TASKS, cpm2.TASKS, interop.TRAINERS, RECIPES):  # examples add entries of their own
            stack.enter_context(mock.patch.dict(table))
        yield
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page):
    run_page(page)


@pytest.mark.parametrize(
    "text",
    [
        "```python\nx = 1\n```\n\nThen:\n\n```python\nassert x == 2\n```\n",
        "```python\nprint(1)\n```\n\n```text\n2\n```\n",
        "```python\nx = 2\n```\n\n```text\n2\n```\n",  # it has stopped printing
        "```python\n# saved.py\nassert False\n```\n\n```python\nimport saved\n```\n",
        "```console\n$ glmjax show absent.jsonl --preset chatglm-v1\n```\n",
    ],
)
def test_a_wrong_page_fails(text):
    Path("page.md").write_text(text)
    with pytest.raises(AssertionError):
        run_page(Path("page.md"))


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "notebooks" / "README.md"], ids=lambda page: page.name
)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`.*?`", "", prose(page))):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_links_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)", prose(ROOT / "README.md"))) == {page.name for page in MANUAL}


def test_the_pages_that_code_and_notebooks_cite_exist():
    files = [
        path for pattern in ("glmjax/**/*.py", "interop/**/*.py", "notebooks/*.ipynb") for path in ROOT.glob(pattern)
    ]
    cited = {name for path in files for name in re.findall(r"docs/([\w-]+\.md)", path.read_text(encoding="utf-8"))}
    assert cited and cited <= {page.name for page in MANUAL}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_table_cell_holds_a_paragraph(page):
    visible = re.sub(r"\[([^][]*)\]\([^)]*\)", r"\1", prose(page)).replace("`", "")
    rows = [line for line in visible.splitlines() if line.startswith("|")]
    assert [cell for row in rows for cell in re.split(r"(?<!\\)\|", row) if len(cell.strip()) > LONGEST_CELL] == []


def test_the_manual_keeps_to_its_budget():
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in MANUAL) <= MOST_WORDS


def test_the_paths_in_the_architecture_exist():
    paths = re.findall(r"`(\w[\w/]*(?:/|\.py))`", prose(ROOT / "docs" / "architecture.md"))
    folders = [ROOT, ROOT / "glmjax", *(ROOT / "glmjax" / name for name in glmjax.RECIPE_MODULES)]
    assert paths and [path for path in paths if not any((folder / path).exists() for folder in folders)] == []
