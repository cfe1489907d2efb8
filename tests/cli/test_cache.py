"""The compile cache of the real command line."""

import os
import subprocess
import sys
import warnings

import pytest

from glmjax.cli import cache

pytestmark = pytest.mark.skipif(not hasattr(os, "getuid"), reason="the cache needs POSIX permissions")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Give `switch_on` an environment of its own, with an empty home and no cache settings."""
    settings = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    monkeypatch.setattr(os, "environ", settings | {"HOME": str(tmp_path)})
    monkeypatch.setattr(cache, "folder", None)
    with warnings.catch_warnings():
        yield tmp_path.resolve()


def folder_in_use():
    cache.switch_on()
    return os.environ.get("JAX_COMPILATION_CACHE_DIR")


@pytest.mark.parametrize(("base", "expected"), [("", ".cache"), ("relative", ".cache"), ("{home}/a/b", "a/b")])
def test_the_folder_is_made_for_the_user_alone(home, base, expected):
    os.environ["XDG_CACHE_HOME"] = base.format(home=home)
    assert folder_in_use() == str(home / expected / "glmjax")
    assert cache.folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("parent", "own", "used"),
    [(0o755, 0o755, True), (0o1777, 0o700, True), (0o700, 0o770, False), (0o700, 0o1777, False), (0o777, 0o700, False)],
)
def test_a_folder_that_others_could_change_is_not_used(home, parent, own, used):
    folder = home / ".cache/glmjax"
    folder.mkdir(parents=True)
    folder.chmod(own)
    folder.parent.chmod(parent)
    assert bool(folder_in_use()) == used
    assert folder.stat().st_mode & 0o7777 == (0o700 if used else own)


def test_another_users_folder_is_not_used(home, monkeypatch):
    (home / ".cache/glmjax").mkdir(0o700, parents=True)
    other = os.getuid() + 1
    monkeypatch.setattr(os, "getuid", lambda: other)
    assert folder_in_use() is None


def test_a_folder_that_cannot_be_made_is_passed_over(home):
    (home / ".cache").touch()
    assert folder_in_use() is None


@pytest.mark.parametrize(
    "setting",
    ["JAX_ENABLE_COMPILATION_CACHE=False", "JAX_COMPILATION_CACHE_MAX_SIZE=0", "JAX_COMPILATION_CACHE_DIR=elsewhere"],
)
def test_the_users_own_settings_hold(home, setting):
    os.environ.update([setting.split("=")])
    before = dict(os.environ)
    cache.switch_on()
    assert os.environ == before and not list(home.iterdir())


def test_the_entries_used_last_are_kept(home):
    folder = home / ".cache/glmjax"
    folder.mkdir(0o700, parents=True)
    folder.parent.chmod(0o700)
    for name, times in {"read": (9, 1), "old": (2, 2), "new": (8, 8)}.items():
        (folder / f"{name}-cache").write_bytes(bytes(100))
        os.utime(folder / f"{name}-cache", times)
    os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = "250"
    cache.switch_on()
    assert sorted(entry.name for entry in folder.iterdir()) == ["new-cache", "read-cache"]


def test_a_program_that_calls_main_gets_no_cache(home, run, documents):
    run(f"show {documents}")
    assert cache.folder is None and not (home / ".cache").exists()


def command(line, **settings):
    arguments = [sys.executable, "-m", "glmjax", *line.split()]
    return subprocess.run(arguments, env=os.environ | settings, capture_output=True, text=True, check=True)


@pytest.mark.slow
def test_the_command_fills_the_cache_and_bears_damaged_entries_in_silence(home, run, documents):
    expected = run(f"show {documents}")
    assert command(f"show {documents}").stdout == expected.out
    entries = list((home / ".cache/glmjax").iterdir())
    assert entries
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:100])
    again = command(f"show {documents}")
    assert (again.stdout, again.stderr) == (expected.out, expected.err)
