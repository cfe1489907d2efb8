"""Which rows of the global batch a process reads."""

import os

from glmjax.core import checks

_LAUNCHERS = (
    (("RANK", "WORLD_SIZE"), ("RANK_ID", "RANK_SIZE")),  # torchrun and its like; Ascend
    (("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE")),
    (("PMI_RANK", "PMI_SIZE"),),  # MPICH and Intel MPI
    (("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),),
)
"""The variables that hold a rank and the count of ranks. A later launcher may start an earlier one, as srun starts
torchrun, so the first that is found holds."""


def _variables() -> dict[str, str]:
    """Return the environment's variables that are not blank, but for those that tell no rank."""
    variables = {name: text.strip() for name, text in os.environ.items() if text.strip()}
    # A batch script is a single process, though it sees SLURM_PROCID=0 and the whole job's count of tasks.
    in_step = variables.keys() & {"SLURM_STEP_ID", "SLURM_STEP_NUM_TASKS"}
    if variables.get("SLURM_PROCID") == "0" and "SLURM_JOB_ID" in variables and not in_step:
        del variables["SLURM_PROCID"]
    elif "SLURM_PROCID" in variables and "SLURM_NTASKS" in variables:
        variables.setdefault("SLURM_STEP_NUM_TASKS", variables["SLURM_NTASKS"])
    # Job scripts often export WORLD_SIZE, and leave the rank to srun or mpirun.
    counts = [variables.get(size) for launchers in _LAUNCHERS[1:] for _, size in launchers]
    if "RANK" not in variables and variables.get("WORLD_SIZE", "") in counts:
        del variables["WORLD_SIZE"]
    return variables


def _read(variables: dict[str, str], rank_name: str, size_name: str) -> tuple[int, int]:
    """Read one launcher's pair of variables. A lone process may set only one of them."""
    rank, size = variables.get(rank_name, ""), variables.get(size_name, "")
    texts = rank or ("0" if size == "1" else ""), size or ("1" if rank == "0" else "")
    if not all(map(str.isdecimal, texts)) or int(texts[0]) >= int(texts[1]):
        raise ValueError(
            f"the environment has {rank_name}={rank!r} and {size_name}={size!r}; "
            "set both to integers, the first below the second"
        )
    return int(texts[0]), int(texts[1])


def from_environment() -> tuple[int, int]:
    """Return the rank and the count of ranks that torchrun, Ascend, MPI or Slurm set; without them, 0 and 1."""
    variables = _variables()
    for launchers in _LAUNCHERS:
        found = {_read(variables, *names): names[0] for names in launchers if variables.keys() & names}
        if len(found) > 1:
            places = (f"rank {rank} of {size} by {name}" for (rank, size), name in found.items())
            raise ValueError(f"the environment has {', but also '.join(places)}; pass rank= and world_size=")
        if found:
            return next(iter(found))
    for name in ("PMIX_RANK", "PALS_RANKID"):
        if name in variables:
            raise ValueError(f"the environment has {name}, but no count of ranks; pass rank= and world_size=")
    return 0, 1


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
