"""Recipes register themselves when their public module is imported."""

import subprocess
import sys

PROGRAM = """
import importlib, jax
for name in ("causal", "chat", "chatglm", "cloze", "cpm2", "denoise", "glm", "xl"):
    config = object.__new__(importlib.import_module("glmjax." + name).Config)
    assert jax.tree.leaves(config) == [], name
"""


def test_a_config_can_pass_through_jit_before_collate_is_imported():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
