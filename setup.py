"""Finds the packages. pyproject.toml has everything else.

`interop` is another project's import name, so that folder installs as `glmjax.interop`. The link glmjax/interop
lets type checkers follow it; the build does not rely on the link, which a Windows clone lacks.
"""

from setuptools import find_packages, setup

own = find_packages(include=["glmjax", "glmjax.*"], exclude=["glmjax.interop", "glmjax.interop.*"])
interop = [f"glmjax.{name}" for name in find_packages(include=["interop", "interop.*"])]
setup(packages=own + interop, package_dir={"glmjax.interop": "interop"})
