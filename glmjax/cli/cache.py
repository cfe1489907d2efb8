"""The command's folder of compiled programs. Its entries are run as code, so only the user may be able to change it."""

import contextlib
import os
import stat
import warnings
from pathlib import Path

MAX_BYTES = 256 * 2**20
_OFF = ("0", "f", "false", "n", "no", "off")
"""What JAX reads as false."""

folder: Path | None = None
"""The folder, once `switch_on` has accepted it."""


def _others_can_replace_entries(parent: Path) -> bool:
    found = parent.stat()
    return found.st_uid not in (0, os.getuid()) or bool(found.st_mode & 0o022 and not found.st_mode & stat.S_ISVTX)


def _private_folder() -> Path | None:
    """Make or find the folder. Return None if another user could change it, or any folder above it."""
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    path = ((base if base.is_absolute() else Path.home() / ".cache") / "glmjax").resolve()
    for each in (*reversed(path.parents[:-1]), path):
        if _others_can_replace_entries(each.parent):
            return None
        each.mkdir(0o700, exist_ok=True)
    found = path.stat()
    if found.st_uid != os.getuid() or found.st_mode & 0o022:
        return None
    if found.st_mode & 0o077:
        path.chmod(0o700)
    return path


def _trim(path: Path, most: int) -> None:
    """Keep the entries that were used last, up to `most` bytes. JAX's own eviction would need `filelock`."""
    entries = {entry: entry.stat() for entry in path.glob("*-cache")}
    for entry in sorted(entries, key=lambda entry: -max(entries[entry].st_atime, entries[entry].st_mtime)):
        most -= entries[entry].st_size
        if most < 0:
            entry.unlink(missing_ok=True)


def switch_on() -> None:
    """Point JAX's persistent cache at the folder, before JAX is imported. Where that cannot be done, do nothing."""
    global folder
    settings = os.environ
    chosen = "JAX_COMPILATION_CACHE_DIR" in settings or settings.get("JAX_ENABLE_COMPILATION_CACHE", "").lower() in _OFF
    if chosen or not hasattr(os, "getuid"):
        return
    with contextlib.suppress(OSError, RuntimeError, ValueError):  # a read-only home, none at all, or a misspelt size
        most = int(settings.get("JAX_COMPILATION_CACHE_MAX_SIZE", MAX_BYTES))
        folder = _private_folder() if most else None
    if folder is None:
        return
    if most > 0:
        with contextlib.suppress(OSError):  # the folder may be read-only, or another command may be trimming it
            _trim(folder, most)
    settings.update(JAX_COMPILATION_CACHE_DIR=str(folder), JAX_COMPILATION_CACHE_MAX_SIZE="-1")
    settings.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # A full disk or a half-written entry only means that JAX compiles.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
