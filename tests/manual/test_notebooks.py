"""The notebooks run, and are stored with their outputs. REFRESH_NOTEBOOKS=1 stores this run's outputs."""

import copy
import os
import re
import tempfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[2] / "notebooks"
each_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def shown(cell):
    """Return the text that a reader sees below a cell."""
    data = [output.get("data") or {"text/plain": output.text} for output in cell.outputs]
    return "".join(forms.get("text/html", forms["text/plain"]) for forms in data)


@pytest.mark.slow
@each_notebook
def test_it_runs_and_its_exact_cells_show_what_is_stored(path):
    stored = nbformat.read(path, as_version=4)
    fresh = copy.deepcopy(stored)
    NotebookClient(fresh, timeout=300, record_timing=False, coalesce_streams=True).execute(cwd=FOLDER)
    if os.environ.get("REFRESH_NOTEBOOKS"):
        nbformat.write(fresh, path)
        return
    # A model's floating-point results vary between machines, so only the cells tagged "exact" are compared.
    for old, new in zip(code_cells(stored), code_cells(fresh), strict=True):
        if "exact" in old.metadata.get("tags", ()):
            assert shown(new) == shown(old), "the stored output is out of date; see notebooks/README.md"


@each_notebook
def test_it_is_stored_with_pictures_and_without_paths_or_warnings(path):
    cells = code_cells(nbformat.read(path, as_version=4))
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in output.get("data", ()) for cell in cells for output in cell.outputs)
    text = re.sub(r'base64,[^"]*', "", "".join(map(shown, cells)))
    for unwanted in (f"{FOLDER.parent}/", f"{tempfile.gettempdir()}/", "site-packages", "/home/", "Warning"):
        assert unwanted not in text
