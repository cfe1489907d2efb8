"""The layers of docs/architecture.md hold, and no shared code knows a recipe."""

import ast
import collections
import re
import subprocess
import sys
from pathlib import Path

import pytest

import glmjax

ROOT = Path(__file__).parents[2]
MAY_IMPORT = {
    "core": set(),
    "host": {"core"},
    "device": {"core"},
    "recipes": {"core", "host", "device"},
    "interop": {"core", "host", "device"},
    "study": {"core", "host", "device"},
    "public": {"core", "host", "device", "interop", "study"},
    "cli": {"core", "host", "device", "interop", "study", "public"},
}
EXCEPTIONS = {
    "glmjax.core.batch": "glmjax.study.html",  # batch.show
    "glmjax.interop.collator": "glmjax.glm",  # collate_fn stands in for GLM's own collator
    "glmjax.cli.run": "glmjax.cloze",  # --tasks names cloze tasks
}
BUILDS_ON = dict.fromkeys(("cloze", "generate", "scoring", "seq2seq", "xl"), "glm")
LIBRARIES = {"core": {"jax", "numpy", "jaxtyping"}, "device": {"jax", "numpy", "jaxtyping"}}
"""All that these layers may import from outside the standard library."""


def modules():
    """Map each module's name to its file. glmjax/interop is a link to interop/, which rglob does not follow."""
    files = {path.relative_to(ROOT): path for path in ROOT.glob("glmjax/**/*.py")}
    files |= {"glmjax" / path.relative_to(ROOT): path for path in ROOT.glob("interop/**/*.py")}
    return {".".join(name.with_suffix("").parts): path for name, path in files.items()}


def layer(name):
    part = [*name.split("."), ""][1]
    if part in glmjax.RECIPE_MODULES:
        return "recipes"
    return "cli" if part == "__main__" else part if part in MAY_IMPORT else "public"


def imports(path):
    """Yield the full name of all that a file imports when it runs, inside functions too."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    tree.body = [
        node for node in tree.body if not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test))
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name != "glmjax")
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path}, line {node.lineno}: a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "glmjax":
            yield f"glmjax.{node.attr}"  # a lazy import


def imports_of(wanted):
    found = [(module, name) for module, path in modules().items() if layer(module) == wanted for name in imports(path)]
    assert found
    return found


@pytest.mark.parametrize("own", MAY_IMPORT)
def test_imports_point_one_way(own):
    ours = [(module, name) for module, name in imports_of(own) if re.match(r"glmjax\.(?!__version__)", name)]
    crossing = [(module, name) for module, name in ours if layer(name) not in {own, *MAY_IMPORT[own]}]
    assert [(module, name) for module, name in crossing if not name.startswith(EXCEPTIONS.get(module, "-"))] == []


def test_a_recipe_knows_only_the_one_that_it_builds_on():
    pairs = {
        (module.split(".")[1], name.split(".")[1])
        for module, name in imports_of("recipes")
        if name.startswith("glmjax.")
    }
    assert {(own, other) for own, other in pairs if other in glmjax.RECIPE_MODULES and other != own} == {
        *BUILDS_ON.items()
    }


def test_shared_code_does_not_probe_a_config():
    probe = re.compile(r"\b(getattr|hasattr|isinstance)\((\w+\.)?config\b")
    shared = [path for name, path in modules().items() if layer(name) != "recipes"]
    assert [path for path in shared if probe.search(path.read_text(encoding="utf-8"))] == []


def test_no_class_name_has_two_meanings():
    homes = collections.defaultdict(list)
    for module, path in modules().items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef):
                recipe = path.parent.name if layer(module) == "recipes" and node.name in ("Config", "Task") else ""
                homes[recipe, node.name.lstrip("_")].append(module)
    assert homes and {name: found for name, found in homes.items() if len(found) > 1} == {}


@pytest.mark.parametrize("own", LIBRARIES)
def test_the_core_needs_few_libraries(own):
    allowed = {"glmjax", *LIBRARIES[own], *sys.stdlib_module_names}
    assert [(module, name) for module, name in imports_of(own) if name.split(".")[0] not in allowed] == []


HOST_JOB = """
import importlib, sys
import glmjax

for name in sys.argv[1:]:
    importlib.import_module(name)
from glmjax import chatglm, glm

corpus = glmjax.prepare(glmjax.sample_text(), "corpus")
glmjax.Loader(corpus, glm.preset("large_chinese", corpus=corpus), batch_size=2)[5]
config = chatglm.preset("v1")
glmjax.Loader(chatglm.load("pairs.csv", config), config, batch_size=2, pack=128)[5]

import jax
jax.config.update("jax_num_cpu_devices", 3)  # raises if a back end has started
"""


def test_the_host_starts_no_back_end(tmp_path):
    (tmp_path / "pairs.csv").write_text("prompt,answer\none,two\n")
    names = [name.removesuffix(".__init__") for name in modules() if layer(name) in ("recipes", "host")]
    done = subprocess.run([sys.executable, "-c", HOST_JOB, *names], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
