"""`LoaderMixin` in two real processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.interop.mixin import assert_close
from tests.interop.mixin_process import outcome, results, saving_trainer


@pytest.mark.slow
def test_two_ranks_train_evaluate_and_resume_as_one_does(tmp_path):
    whole = outcome(saving_trainer(tmp_path / "one", gradient_accumulation_steps=2))
    command = [sys.executable, "-m", "tests.interop.mixin_process", tmp_path]
    shared = os.environ | {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
    shared |= {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen(command, cwd=Path(__file__).parents[2], env=shared | {"RANK": rank, "LOCAL_RANK": rank})
        for rank in "01"
    ]
    try:
        expected = results(tmp_path, 1)
        assert [rank.wait(300) for rank in ranks] == [-signal.SIGKILL] * 2
    finally:
        for rank in ranks:
            rank.kill()
    for rank in "01":
        found = torch.load(tmp_path / f"{rank}.pt", weights_only=False)
        for got, wanted in zip(found["results"] + found["resumed"], expected + whole, strict=True):
            assert_close(got, wanted)
        assert "cannot keep packed examples apart" in found["refusal"]
    assert max(path.name for path in (tmp_path / "killed").iterdir()) == "checkpoint-3"
    for got, wanted in zip(outcome(saving_trainer(tmp_path / "killed"), True), whole, strict=True):
        assert_close(got, wanted)
