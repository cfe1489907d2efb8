"""The loader under jax.distributed, Grain and torch's DataLoader."""

import re
import socket
import subprocess
import sys
from pathlib import Path

import grain
import jax
import numpy as np
import pytest
import torch
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import glmjax
from tests.loader.host_process import BATCH, CONFIG, STEP
from tests.loader.sources import GLM, assert_same, corpus


@pytest.mark.slow
def test_two_jax_processes(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    command = [sys.executable, "-m", "tests.loader.host_process", port]
    hosts = [subprocess.Popen([*command, rank, tmp_path], cwd=Path(__file__).parents[2]) for rank in "01"]
    try:
        whole = glmjax.collate(CONFIG, *glmjax.Loader(corpus(), CONFIG, BATCH)[STEP]).tokens
        assert [host.wait(300) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    results = [np.load(tmp_path / f"{rank}.npz") for rank in "01"]
    assert_same(np.concatenate([result["own"] for result in results]), np.asarray(whole))
    for result in results:
        assert result["total"] == whole.sum()
        assert not re.search("all-(reduce|gather|to-all)|collective-|reduce-scatter", str(result["program"]))


def test_to_global_follows_the_mesh():
    sharding = NamedSharding(Mesh(np.reshape(jax.devices(), (4, 2)), ("data", "model")), PartitionSpec("data"))
    loader = glmjax.Loader(corpus(), GLM, 16, accumulation=2)
    placed = loader.to_global(loader[1][0], sharding)
    assert_same(placed, loader[1][0])
    assert placed.tokens.sharding == sharding
    half = loader.replace(world_size=2)
    with pytest.raises(ValueError, match="takes the rows 4:6, but this loader reads 0:4"):
        half.to_global(half[0][0], sharding)


@pytest.mark.parametrize("threads", [1, 4])
def test_grain_prefetches_and_seeks(threads):
    loader = glmjax.Loader(corpus(), GLM, 8)
    batches = iter(grain.MapDataset.source(loader)[2**33 :].to_iter_dataset(grain.ReadOptions(threads, 8)))
    for step in range(2**33, 2**33 + 10):
        assert_same(next(batches), loader[step])


def test_grain_restores_a_state_on_any_rank_of_its_own_run_only():
    def batches(loader):
        sampler = grain.samplers.SequentialSampler(6, shard_options=grain.sharding.NoSharding())
        return iter(grain.DataLoader(data_source=loader, sampler=sampler, read_options=grain.ReadOptions(1, 1)))

    loader = glmjax.Loader(corpus(), GLM, 8)
    first = batches(loader)
    next(first)
    half = glmjax.Loader(corpus(), GLM, 8, rank=1, world_size=2)
    resumed = batches(half)
    resumed.set_state(first.get_state())
    assert_same(next(resumed), half[1])
    with pytest.raises(ValueError, match="DataSource in checkpoint does not match"):
        batches(loader.replace(source=glmjax.Corpus.from_lists([range(1, 30)] * 50))).set_state(first.get_state())


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_torch_workers_after_jax_has_run(method):
    jax.numpy.ones(3).block_until_ready()
    loader = glmjax.Loader(corpus(), GLM, 8)
    workers = {"num_workers": 2 if method == "fork" else 1, "multiprocessing_context": method, "timeout": 300}
    batches = torch.utils.data.DataLoader(loader, batch_size=None, sampler=range(5, 15), collate_fn=tuple, **workers)
    assert_same(list(batches), [loader[step] for step in range(5, 15)])
