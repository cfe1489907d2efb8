"""Settings for all tests: eight host devices, quick compiles and seeded property tests."""

import atexit
import os
import shutil
import tempfile
from importlib.metadata import version

os.environ.setdefault("JAX_PLATFORMS", "cpu")
# Most of the suite's time goes into compiling programs that run once, and this nearly halves it.
# `make test-slow` repeats the pinned batches with every optimization on.
if os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1") == "1" and version("jaxlib").startswith("0.10."):
    # The older code generator halves it again. XLA aborts on a flag that it does not know, hence the version.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1")
# The commands under test keep out of the user's cache, but downloaded models stay in it.
os.environ.setdefault("HF_HOME", os.path.expanduser(os.environ.get("XDG_CACHE_HOME", "~/.cache") + "/huggingface"))
os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp()

import jax
from hypothesis import HealthCheck, settings

jax.config.update("jax_num_cpu_devices", 8)
atexit.register(shutil.rmtree, os.environ["XDG_CACHE_HOME"])

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
