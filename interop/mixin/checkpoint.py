"""The loader's state in a trainer's checkpoint."""

import json
from pathlib import Path

from glmjax.host.loader import Loader
from glmjax.host.runs import on_pass, resume_pass

NAME = "loader_state.json"


def save_state(loader: Loader, steps_done: int, folder: Path) -> None:
    """Write the state after so many optimizer steps, counted over all passes."""
    number = max(steps_done - 1, 0) // loader.steps
    state = on_pass(loader, number).by_step.state(steps_done - number * loader.steps)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / NAME).write_text(json.dumps(state), encoding="utf-8")


def check_state(loader: Loader, folder: Path) -> None:
    """Refuse a checkpoint of another run. In the same run, the trainer's own step says where to go on."""
    path = folder / NAME
    try:
        resume_pass(loader, json.loads(path.read_bytes()))
    except (FileNotFoundError, TypeError, ValueError) as error:
        cause, _, remedy = str(error).partition(". Restore that, or ")
        if "stages=" in remedy or "from step" in remedy:
            raise ValueError(f"{path}: {error}") from error
        raise ValueError(
            f"{path}: {cause}. Resume with a checkpoint that LoaderMixin saved from this run, or load the weights "
            "with from_pretrained and start a new one"
        ) from error
