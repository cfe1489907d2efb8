"""Prints pip requirements that pin glmjax's dependencies, and those of the given extras, to their declared minimum."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [requirement for name in sys.argv[1:] for requirement in project["optional-dependencies"][name]]
for requirement in (*project["dependencies"], *extras):
    print(requirement.replace(">=", "=="))
