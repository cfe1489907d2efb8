"""One of two JAX processes. Run as `python -m tests.loader.host_process PORT RANK FOLDER`."""

import sys

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import glmjax
import glmjax.attention
from tests.loader.sources import GLM, corpus

CONFIG = GLM.replace(bert_prob=1, gap_sentence_prob=0, short_seq_prob=0)
BATCH, STEP = 8, 2**33


def check_a_sequence_axis_across_the_processes():
    """Both processes hold a part of every row, so they share a rank."""
    loader = glmjax.Loader(corpus(), glmjax.causal.Config(eod_id=3, seq_length=16), BATCH)
    mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("sequence", "data"))
    sharding = NamedSharding(mesh, PartitionSpec("data", "sequence"))
    rows, _ = loader[0]
    batch = glmjax.collate(loader.config, loader.to_global(rows, sharding)).shard(sharding)
    for shard in batch.targets.addressable_shards:
        assert shard.data.shape == (BATCH // 2, 8) and np.array_equal(shard.data, rows.tokens[:, 1:][shard.index])
    assert glmjax.attention.segment_ids(batch).query.shape == (BATCH, 16)


def main(port, rank, folder):
    loader = glmjax.Loader(corpus(), CONFIG, BATCH, rank=int(rank), world_size=2)
    rows, key = loader[STEP]
    # Both calls below raise if loading has started a back end.
    jax.config.update("jax_num_cpu_devices", 2)
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address, 2, int(rank), coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    sharding = NamedSharding(Mesh(np.array(jax.devices()), ("data",)), PartitionSpec("data"))
    rows = loader.to_global(rows, sharding)
    compiled = jax.jit(glmjax.collate).lower(CONFIG, rows, key).compile()
    tokens = compiled(CONFIG, rows, key).tokens
    own = np.concatenate([shard.data for shard in tokens.addressable_shards])
    check_a_sequence_axis_across_the_processes()
    np.savez(f"{folder}/{rank}.npz", own=own, total=jax.jit(jax.numpy.sum)(tokens), program=compiled.as_text())
    jax.distributed.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
