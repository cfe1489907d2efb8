"""Writes users' text to a terminal as text."""

import sys
from collections.abc import Container, Iterable, Sequence

from glmjax.core.text import printable


def note(message: object) -> None:
    """Write one line to standard error, which leaves standard output to the result."""
    print(printable(str(message)), file=sys.stderr)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: Container[int] = (0,)) -> list[str]:
    """Return the lines of a table. The columns in `left` hold text, in which a Chinese character is two cells wide.

    rich's own `Table` takes about 100 times as long, which is many seconds for the tokens of a long row.
    """
    from rich.cells import cell_len

    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    sizes = [list(map(cell_len, row)) for row in cells]
    widths = [max(column) for column in zip(*sizes, strict=True)]

    def line(row: list[str], size: list[int]) -> str:
        gaps = [" " * (width - own) for width, own in zip(widths, size, strict=True)]
        return "  ".join(cell + gaps[n] if n in left else gaps[n] + cell for n, cell in enumerate(row)).rstrip()

    return list(map(line, cells, sizes))
