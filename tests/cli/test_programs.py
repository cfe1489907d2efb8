"""The programs that the command keeps, so that it need not trace them again."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import glmjax
from glmjax import causal
from glmjax.cli import cache, programs
from glmjax.study import fingerprint

CONFIG, KEY = causal.Config(eod_id=9), np.zeros(2, np.uint32)
ROWS = glmjax.Rows.from_lists([[11, 9, 12, 13], [21, 22]])


@pytest.fixture
def traced(tmp_path, monkeypatch):
    """List the configs that had to be traced."""
    configs, collate = [], glmjax.collate
    monkeypatch.setattr(cache, "folder", tmp_path)
    monkeypatch.setattr(glmjax, "collate", lambda config, *inputs: configs.append(config) or collate(config, *inputs))
    return configs


def test_a_kept_program_serves_other_rows_of_the_same_shape(traced):
    programs.collate(CONFIG, ROWS, KEY)
    batch = programs.collate(CONFIG, ROWS[::-1], KEY)
    assert len(traced) == 1 and batch.config == CONFIG
    assert fingerprint(batch) == fingerprint(glmjax.collate(CONFIG, ROWS[::-1]))


def test_a_program_is_not_used_after_anything_changes(traced, tmp_path, monkeypatch):
    source = shutil.copytree(Path(glmjax.__file__).parent / "causal", tmp_path / "source")
    monkeypatch.setattr(glmjax, "__file__", str(source / "__init__.py"))
    changes = [
        lambda: None,
        lambda: (source / "builder.py").write_text("# another release"),
        lambda: monkeypatch.setattr("jaxlib.__version__", "99"),
        lambda: monkeypatch.setenv("XLA_FLAGS", " "),
        lambda: monkeypatch.setattr(programs, "_processor", lambda: "another"),
        lambda: [entry.write_bytes(b"damaged") for entry in tmp_path.glob("*-cache")],
    ]
    for change in changes:
        change()
        programs.collate(CONFIG, ROWS, KEY)
    programs.collate(CONFIG.replace(eod_id=12), ROWS, KEY)
    assert len(traced) == len(changes) + 1


@pytest.mark.slow
def test_a_second_show_compiles_no_batch_even_after_an_eviction(tmp_path, blanks):
    settings = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    settings |= {"XDG_CACHE_HOME": str(tmp_path / "cache"), "JAX_LOG_COMPILES": "1"}
    arguments = [sys.executable, "-m", "glmjax", "show", *blanks.split()]
    for _ in range(2):
        first, second = (subprocess.run(arguments, env=settings, capture_output=True, text=True) for _ in range(2))
        assert "collate" in first.stderr and "collate" not in second.stderr
        assert second.stdout == first.stdout != "", second.stderr[-2000:]
        [entry] = (tmp_path / "cache" / "glmjax").glob("collate-*")
        entry.unlink()
