"""A seed gives the batches and exports that it gave in the first release, and that release's states resume.

Each line of pins.jsonl was written with `describe`, by the first release that had the run. Change a line only together
with the changelog. The batches of GLM's mixtures hold rows without a terminator, and are pinned as it describes them.
The ChatGLM runs in `REVISED` are pinned as it describes them too, with the first release's state as "first_state".
"""

import hashlib
import json

import numpy as np
import pytest

import glmjax
from glmjax import interop, study
from tests.released.runs import FOLDER, RUNS

TRAINERS = ("glm", "mindformers", "chatglm-hf", "pangu", "megatron", "cpm2", "hf")
REVISED = {
    "chatglm v4": "gives v4 pairs GLM-4's template",
    "chatglm v1 eval": "keeps references whole",
    "chatglm v2 eval": "keeps references whole",
    "chatglm v3 messages": "cuts the oldest turns first",
    "chatglm v4 messages packed": "cuts the oldest turns first",
}


def exported(batches, trainer, **options):
    """Hash a trainer's columns, or return None if it refuses the batches."""
    content = hashlib.sha256()
    try:
        for batch in batches:
            for name, column in interop.to_numpy(batch, trainer, **options).items():
                array = np.asarray(column)
                content.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    except ValueError as error:
        assert "cannot express" in str(error)
        # What the first release unpacked or masked unasked is the same on request.
        if trainer == "megatron" and "packing='square'" in str(error):
            return exported(batches, trainer, packing="square")
        return exported(batches, trainer, unpack=True) if "(--unpack)" in str(error) else None
    return content.hexdigest()[:12]


def describe(loader):
    steps = (0, 1, 1000) if loader.endless else (0, len(loader) - 1)
    batches = [glmjax.collate(loader.config_at(step), *loader[step]) for step in steps]
    return {
        "batches": [study.fingerprint(batch) for batch in batches],
        "exports": {trainer: digest for trainer in TRAINERS if (digest := exported(batches, trainer))},
        "state": loader.state(1),
    }


def pinned(name):
    lines = (FOLDER / "pins.jsonl").read_text(encoding="utf-8").splitlines()
    return next(pin for pin in map(json.loads, lines) if pin["run"] == name)


@pytest.mark.pinned
@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * ("10B" in name)) for name in RUNS])
def test_a_run_is_as_released(name, tmp_path):
    loader, pin = RUNS[name](tmp_path), pinned(name)
    found = describe(loader)
    assert found["batches"] == pin["batches"]
    assert found["exports"] == pin["exports"]
    assert loader.resume(pin["state"]) == 1


@pytest.mark.parametrize(("name", "change"), REVISED.items())
def test_a_state_whose_examples_were_corrected_resumes_and_says_so(name, change, tmp_path):
    loader, pin = RUNS[name](tmp_path), pinned(name)
    with pytest.warns(UserWarning, match=f"chatglm.load now {change}. The run goes on with the corrected examples"):
        assert loader.resume(pin["first_state"]) == 1
    with pytest.raises(ValueError, match="differ: seed was"):
        loader.replace(seed=99).resume(pin["first_state"])
    with pytest.raises(ValueError, match="Restore that, or start a new run"):
        loader.resume(pin["state"] | {"run": pin["state"]["run"] | {"data.digest": "other"}})
