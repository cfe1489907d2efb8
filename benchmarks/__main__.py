"""Prints the table of speeds: every recipe through every interface, beside its peers."""

import argparse
import importlib
import pkgutil
import platform
import re
from pathlib import Path

import jax

from benchmarks.harness import SIZES, Result, measure
from glmjax.cli.process import keep_freed_memory

HEADER = (
    "| recipe | interface | shape | µs a batch | times faster than | target | ÷ writing | first call, s | peak MB |\n"
    "|---|---|---|--:|---|---|--:|--:|--:|"
)


def areas() -> list[str]:
    """List the modules of this folder that define `cases`."""
    folder = Path(__file__).parent
    names = [module.name for module in pkgutil.iter_modules([str(folder)]) if not module.ispkg]
    return [name for name in names if "\ndef cases(" in (folder / f"{name}.py").read_text(encoding="utf-8")]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}" if value >= 2 else f"{value:.2f}"


def line(result: Result) -> str:
    """Format one row of the Markdown table."""
    case = result.case
    ratios = {name: seconds / result.ours for name, seconds in result.peers.items()}
    target = ""
    if case.target:
        target = f"{round(case.target, 2):g}× {'met' if next(iter(ratios.values())) >= case.target else 'MISSED'}"
    cells = (
        *(case.recipe, case.interface, case.shape, _figure(result.ours * 1e6)),
        ", ".join(f"{name} {_figure(ratio)}×" for name, ratio in ratios.items()),
        target,
        _figure(result.ours / result.floor) if result.floor else "",
        f"{result.first_call:.1f}",
        _figure(result.memory / 1e6),
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    """Run the chosen cases and print each as it finishes."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", help=f"any of {', '.join(areas())}; by default all")
    parser.add_argument("--size", choices=SIZES, action="append", help="by default all three")
    parser.add_argument("--only", default="", help='a regular expression to find in "recipe interface shape"')
    parser.add_argument("--seconds", type=float, default=0.3, help="how long to time each side of a case")
    options = parser.parse_args()
    if unknown := set(options.areas) - set(areas()):
        parser.error(f"unknown area {unknown.pop()!r}; choose from {', '.join(areas())}")
    keep_freed_memory()
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}, Python {platform.python_version()}")
    for area in options.areas or areas():
        print(f"\n### {area}\n\n{HEADER}", flush=True)
        for size in options.size or SIZES:
            for case in importlib.import_module(f"benchmarks.{area}").cases(size):
                if re.search(options.only, f"{case.recipe} {case.interface} {case.shape}"):
                    print(line(measure(case, options.seconds)), flush=True)


if __name__ == "__main__":
    main()
