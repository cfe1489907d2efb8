"""Makes a process's rows its part of global JAX arrays."""

import jax
import numpy as np

from glmjax.core.rows import BaseRows
from glmjax.core.sharded import rows_only


def to_global(rows: BaseRows, sharding: jax.sharding.Sharding, count: int) -> BaseRows:
    """Put this process's rows on its devices, as their part of a batch of `count` rows. Nothing is sent.

    `collate` reads a row whole, and its ids seldom line up with the batch's columns. So if the spec also shards the
    sequence, the devices along that axis each get the row, and `batch.shard` keeps each one's part of the result.
    """
    if isinstance(sharding, jax.NamedSharding):
        sharding = rows_only(sharding)
    first = int(rows.index[0]) % count
    held, used = range(first, first + len(rows)), np.zeros(len(rows), bool)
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
    return jax.tree.map(
        lambda leaf: jax.make_array_from_process_local_data(sharding, leaf, (count, *leaf.shape[1:])),
        rows if used.all() else rows[used],
    )
