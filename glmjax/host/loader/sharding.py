"""Makes a process's rows its part of global JAX arrays."""

import jax
import numpy as np

from glmjax.core.rows import BaseRows
from glmjax.core.sharded import rows_only


def to_global(rows: BaseRows, sharding: jax.sharding.Sharding, count: int) -> BaseRows:
    """Put this process's rows on its devices, as their part of a batch of `count` rows. Nothing is sent.

    `collate` reads a row whole, and its ids seldom line up with the batch's columns. So if the spec also shards the
    sequence, the devices along that axis each get the row, and `batch.shard` keeps each one's part of the result.

    For a step's stacked micro-batches, `sharding` is still that of one, and the new first axis stays whole.
    """
    stacked, size = rows.index.shape[:-1], rows.index.shape[-1]
    if isinstance(sharding, jax.NamedSharding):
        spec = tuple(sharding.spec)
        if stacked and len(spec) > 1 and spec[0] is None:
            raise ValueError(f"give the spec of one micro-batch, such as jax.P('data'), not {sharding.spec}")
        sharding = rows_only(sharding)
    elif stacked:
        raise TypeError(f"stacked rows need a jax.NamedSharding, got {sharding!r:.80}")
    first = int(rows.index.ravel()[0]) % count
    held, used = range(first, first + size), np.zeros(size, bool)
    # JAX checks only how many rows a process gives, so it would take those of a wrong rank.
    for device, index in sharding.addressable_devices_indices_map((count,)).items():
        start, stop, _ = index[0].indices(count) if index else (0, count, 1)
        if start not in held or stop - 1 not in held:
            raise ValueError(
                f"{device} takes the rows {start}:{stop}, but this loader reads {held.start}:{held.stop}; set rank and "
                "world_size to this process's place along the mesh's batch axis, usually jax.process_index() and "
                "jax.process_count(); processes that differ only along other axes share a rank"
            )
        used[start - first : stop - first] = True
    if stacked and isinstance(sharding, jax.NamedSharding):
        sharding = sharding.update(spec=jax.P(None, *sharding.spec))

    def put(leaf: np.ndarray) -> jax.Array:
        own = leaf if used.all() else np.compress(used, leaf, len(stacked))
        return jax.make_array_from_process_local_data(sharding, own, (*stacked, count, *leaf.shape[len(stacked) + 1 :]))

    return jax.tree.map(put, rows)
