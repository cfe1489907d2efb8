"""The fork guard rests on a private name of JAX's. These tests fail if a release of JAX renames it."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import os
import jax
from glmjax.core.forks import check_not_forked, jax_is_running


def child_refuses():
    if not (child := os.fork()):
        try:
            check_not_forked()
        except RuntimeError:
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1


print(jax_is_running(), child_refuses())
jax.devices()
print(jax_is_running(), child_refuses())
check_not_forked()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_only_a_child_forked_after_jax_started_is_refused():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == ["False False", "True True"]
