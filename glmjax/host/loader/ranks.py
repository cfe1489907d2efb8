"""Which rows of the global batch a process reads."""

import os

from glmjax.core import checks

_VARIABLES = (("RANK", "WORLD_SIZE"), ("RANK_ID", "RANK_SIZE"))


def from_environment() -> tuple[int, int]:
    """Return the rank and the count of ranks that torchrun or an Ascend launcher set; without them, 0 and 1."""
    found = {}
    for names in _VARIABLES:
        texts = [os.environ.get(name, "").strip() for name in names]
        if any(texts):
            setting = f"{names[0]}={texts[0]!r} and {names[1]}={texts[1]!r}"
            texts = [texts[0] or ("0" if texts[1] == "1" else ""), texts[1] or ("1" if texts[0] == "0" else "")]
            if not all(text.isdecimal() for text in texts) or int(texts[0]) >= int(texts[1]):
                raise ValueError(f"the environment has {setting}; set both to integers, the first below the second")
            found[int(texts[0]), int(texts[1])] = setting
    if len(found) > 1:
        raise ValueError(f"the environment has {', but also '.join(found.values())}; pass rank= and world_size=")
    return next(iter(found), (0, 1))


def resolve(rank: int | str, world_size: int) -> tuple[int, int]:
    """Check a rank and a count of ranks, or read both from the environment if `rank` is "env"."""
    if isinstance(rank, str):
        if rank != "env" or world_size != 1:
            raise ValueError(f"rank must be an integer, or 'env' without world_size; got {rank!r} of {world_size}")
        return from_environment()
    world_size = checks.integer("world_size", world_size, 1)
    return checks.integer(f"rank (with world_size={world_size})", rank, high=world_size - 1), world_size


def local_size(batch_size: int, world_size: int, accumulation: int, group_size: int) -> int:
    """Return how many rows a rank gets at a time, refusing any division that would lose rows or split a group."""
    factors = {"world_size": world_size, "accumulation": accumulation, "group_size": group_size}
    if batch_size % (unit := world_size * accumulation * group_size):
        named = " × ".join(f"{name}={value}" for name, value in factors.items() if value > 1)
        raise ValueError(
            f"batch_size={batch_size} is the global batch, and must be a multiple of {named}; "
            f"the next one is {batch_size + -batch_size % unit}"
        )
    return batch_size // (world_size * accumulation)
