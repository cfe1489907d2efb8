"""The exports in fresh processes, in DataLoader workers and on two ranks."""

import json
import os
import socket
import subprocess
import sys
import types
from pathlib import Path

import pytest
import torch

from glmjax.interop import TorchBatches, backend
from tests.interop.batches import assert_same, glm_loader
from tests.interop.rank_process import STEPS


def python(*arguments, **environment):
    base = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    base |= {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    command, root = [sys.executable, "-m", *map(str, arguments)], Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, env=base | environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def plugin(tmp_path):
    """A path with a JAX plugin that registers no back end, in place of the one for CUDA."""
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins" / "fake_gpu.py").write_text("def initialize():\n    pass\n")
    return os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])


def changes(out, calls, **environment):
    return json.loads(python("tests.interop.settings_process", out, *calls.split(), **environment))


@pytest.mark.parametrize(
    "calls",
    [
        "loader write_batches collate to_numpy to_torch TorchBatches collate_fn",  # JAX runs before the last two
        "AscendSource",
        "command",
    ],
)
def test_the_process_is_left_as_it_was(calls, plugin, tmp_path):
    assert changes(tmp_path, calls, PYTHONPATH=plugin) == {}


@pytest.mark.parametrize("route", ["TorchBatches", "collate_fn"])
def test_a_torch_route_keeps_jax_off_the_gpus(route, plugin, tmp_path):
    assert changes(tmp_path, route, PYTHONPATH=plugin) == {route: {"jax.config.jax_platforms": "cpu"}}


@pytest.mark.parametrize(("platforms", "has_plugin"), [("cuda,cpu", True), (None, False)])
def test_it_does_so_only_with_a_plugin_and_no_choice_of_platforms(platforms, has_plugin, monkeypatch):
    config = types.SimpleNamespace(values={"jax_platforms": platforms}, update=lambda *_: pytest.fail("it was set"))
    monkeypatch.setattr(backend, "jax", types.SimpleNamespace(config=config))
    monkeypatch.setattr(backend, "jax_is_running", lambda: False)
    monkeypatch.setattr(backend, "_has_plugin", lambda: has_plugin)
    backend.leave_gpus_to_torch()


def test_no_back_end_on_import_and_no_hang_in_workers():
    assert "finished" in python("tests.interop.worker_process")


@pytest.mark.slow
def test_two_torchrun_ranks_together_see_the_one_rank_batches(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        torch_port, jax_port = one.getsockname()[1], other.getsockname()[1]
    python(
        *("torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--local-addr", "127.0.0.1"),
        *("--master-port", torch_port, "-m", "tests.interop.rank_process", jax_port, tmp_path / "ranks.pt"),
        JAX_PLATFORMS="cpu",
        GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
    )
    ranks = torch.load(tmp_path / "ranks.pt")
    assert [own["rank"] for own in ranks] == [0, 1]
    for step, whole in enumerate(TorchBatches(glm_loader(steps=STEPS), "glm", trim=False)):
        del whole["mode"]
        assert_same({name: torch.cat([own["batches"][step][name] for own in ranks]) for name in whole}, whole)
    for own in ranks:
        assert_same(own["sharded"], own["batches"][0])
