"""The Flax example, killed and resumed on another device count, trains as if it had never stopped."""

import os
import subprocess
import sys
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

from tests.examples.test_train import losses


@pytest.mark.slow
def test_a_killed_run_resumes_on_more_devices(tmp_path, capsys):
    import orbax.checkpoint as ocp  # slow to import, like Flax

    from examples import flax_train

    command = [sys.executable, "-m", "examples.flax_train", tmp_path / "killed", "--steps=9999", "--save-every=2"]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "TMPDIR": str(tmp_path)}
    printed = ""
    with subprocess.Popen(
        [*command, "--accumulation=4"],
        cwd=Path(__file__).parents[2],
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
    ) as run:
        try:
            for line in run.stdout:  # the save of step 4 begins only when that of step 2 is complete
                printed += line
                if len(losses(printed)) == 5:
                    break
        finally:
            run.kill()
    saved = max(int(path.name) for path in (tmp_path / "killed").iterdir() if path.name.isdigit())
    steps = saved + 4

    results = {}
    for name in ("killed", "whole"):
        flax_train.main(tmp_path / name, steps, accumulation=2)
        with ocp.StandardCheckpointer() as reader:
            state = reader.restore(tmp_path / name / str(steps) / "state")
        results[name] = losses(capsys.readouterr().out), jax.device_get(state)
    (resumed, state), (whole, whole_state) = results.values()
    assert jax.device_count() == 8 and len(resumed) == 4 and whole[-1] < 0.8 * whole[0]
    np.testing.assert_allclose(losses(printed), whole[:5], atol=1e-4)
    np.testing.assert_allclose(resumed, whole[saved:], atol=1e-4)
    chex.assert_trees_all_close(state, whole_state, atol=1e-3)  # a tenth of one update
