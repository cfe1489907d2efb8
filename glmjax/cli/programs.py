"""`collate` without tracing, for a command that has run before.

JAX finds an entry of its cache by the traced program, and tracing takes longer than all the rest of `show`. These
entries are found by everything that the tracing and the compiling depend on.
"""

import contextlib
import hashlib
import os
import pickle
import platform
import re
import sys
import zlib
from pathlib import Path

import jax
import jaxlib
import numpy as np
from jax.experimental import serialize_executable

import glmjax
from glmjax.cli import cache
from glmjax.core.batch import AnyBatch
from glmjax.core.config import BaseConfig
from glmjax.core.rows import BaseRows
from glmjax.host.atomic import replacing

_LEAST_COMPILE_TIME = "jax_persistent_cache_min_compile_time_secs"


def _processor() -> object:
    """Return what tells processors apart, since machines that share a home may have other instructions."""
    with contextlib.suppress(OSError):
        if features := re.search(r"^(flags|Features).*", Path("/proc/cpuinfo").read_text("ascii"), re.MULTILINE):
            return features[0]
    return platform.node()


def _entry_name(config: BaseConfig, rows: BaseRows, key: np.ndarray) -> str:
    """Hash glmjax's source, the libraries' versions and settings, the machine, the config and the arrays' types."""
    leaves, structure = jax.tree.flatten((rows, key))
    facts = (
        (sys.version, jax.__version__, jaxlib.__version__, np.__version__),
        sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_", "LIBTPU_"))),
        (_processor(), [(device.device_kind, device.client.platform_version) for device in jax.devices()]),
        (type(config), config.as_dict(), structure, [(leaf.shape, leaf.dtype) for leaf in leaves]),
    )
    digest = hashlib.sha256(repr(facts).encode())
    for path in sorted(Path(glmjax.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return f"collate-{digest.hexdigest()}-cache"


def _compile(config: BaseConfig, rows: BaseRows, key: np.ndarray) -> jax.stages.Compiled:
    """Keep the program out of JAX's cache: one that comes from there loses its machine code when it is saved again."""

    def stored_collate(rows: BaseRows, key: np.ndarray) -> AnyBatch:
        return glmjax.collate(config, rows, key)

    least = jax.config.values[_LEAST_COMPILE_TIME]
    jax.config.update(_LEAST_COMPILE_TIME, float("inf"))
    try:
        return jax.jit(stored_collate).lower(rows, key).compile()
    finally:
        jax.config.update(_LEAST_COMPILE_TIME, least)


def collate(config: BaseConfig, rows: BaseRows, key: np.ndarray) -> AnyBatch:
    """Return `glmjax.collate(config, rows, key)`. Only for glmjax's own recipes, since no other source is hashed."""
    if cache.folder is None:
        return glmjax.collate(config, rows, key)
    entry = cache.folder / _entry_name(config, rows, key)
    with contextlib.suppress(Exception):  # whatever is wrong with an entry, it is made anew
        code, inputs, outputs = pickle.loads(zlib.decompress(entry.read_bytes()))
        program = serialize_executable.deserialize_and_load(code, inputs, outputs, execution_devices=jax.devices()[:1])
        return jax.block_until_ready(program(rows, key))
    program = _compile(config, rows, key)
    with contextlib.suppress(OSError, NotImplementedError, ValueError), replacing(entry) as file:
        file.write(zlib.compress(pickle.dumps(serialize_executable.serialize(program)), 1))
    return program(rows, key)
