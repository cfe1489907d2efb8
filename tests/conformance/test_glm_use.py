"""Prompts, decoding steps and the hub's batches are those of the original GLM, but for its faults.

The files beside this one replay its fine-tuning, choices and scoring.
"""

import jax
import numpy as np
import pytest

import glmjax
from glmjax import generate, glm
from glmjax.interop import to_numpy
from tests import reference


def config_of(record, name, **options):
    return generate.preset(name, special_ids=glm.SpecialIds(**record["ids"]), **options)


def steps_of(batch, record):
    """Decode with the record's scripted tokens. Return the final state, and each step as the vectors list it."""
    state, steps = generate.Decoding.start(batch), []
    scripts = [[*fill, record["ids"][end]] for fill, end in zip(record["fills"], record["ends"], strict=True)]
    while not state.done.item():
        feed = state.next
        steps.append([feed.tokens.item(), *np.ravel(feed.positions).tolist(), np.sum(np.asarray(feed.visible))])
        state = state.advance(np.array([scripts[state.blank.item()].pop(0)]))
    return state, steps


def right_steps(record, prompt, blanks):
    """Every token is fed and stays visible, but for the last of a final answer that is cut."""
    options, fed = record["options"], []
    for blank, fill in zip(blanks, record["fills"], strict=True):
        tokens = [record["ids"]["sop"], *fill][: options["out_seq_length"] + (blank != blanks[-1])]
        fed += [[token, blank, 1 + step * options["block_position_encoding"]] for step, token in enumerate(tokens)]
    return [[*step, len(prompt) + seen] for seen, step in enumerate(fed, 1)]


def test_prompts_and_their_steps():
    records = reference.vectors("glm-use/generation", "prompt")
    longest, most = max(len(each["tokens"]) for each in records), max(len(each["fills"]) for each in records)
    for record in records:
        config, expected = config_of(record, "glm", **record["options"], max_blanks=most), record["expected"]
        batch = glmjax.collate(config, glmjax.Pairs.from_lists([record["tokens"]], length=longest))
        if expected is None and "fault" not in record:
            assert batch.has(glmjax.Status.BAD_LENGTH).all()
            with pytest.raises(ValueError, match="more than seq_length"):
                generate.encode([record["tokens"]], config)
            continue
        columns = {name: column[0].tolist() for name, column in to_numpy(batch, "glm-generate").items()}
        state, steps = steps_of(batch, record)
        blanks = [blank for blank in columns["mask_positions"] if blank >= 0]
        assert steps == right_steps(record, columns["tokens"], blanks), record["id"]
        assert generate.fills(state) == [[fill[: config.out_seq_length] for fill in record["fills"]]], record["id"]
        if expected is not None:
            found = columns["tokens"], columns["position_ids"], columns["attention_mask"]
            assert found == (expected["prompt"], expected["position_id"], expected["separator"]), record["id"]
            output = [id_ for fill in generate.fills(state)[0] for id_ in (config.ids.sop, *fill)]
            assert output == expected["output"], record["id"]
            assert "fault" in record or steps == expected["steps"], record["id"]


@pytest.mark.parametrize(("kind", "phase"), [("hub", "eval"), ("hub_train", "train")])
def test_the_hubs_batches(kind, phase):
    records = reference.vectors("glm-use/generation", kind)
    longest = max(len(ids) for each in records for ids in each["prompts"] + each.get("targets", [])) + 1
    count, steps = max(len(each["prompts"]) for each in records), max(e["options"]["max_gen_length"] for e in records)
    for record in records:
        config = config_of(record, "hub", task_mask=True, phase=phase, seq_length=longest, out_seq_length=steps)
        spare, expected = count - len(record["prompts"]), record["expected"]  # one shape compiles once
        texts, targets = [prompt[1:-1] for prompt in record["prompts"]], record.get("targets")
        rows = glmjax.Pairs.from_lists(texts + [[]] * spare, targets and targets + [[]] * spare, longest)
        batch = jax.device_get(glmjax.collate(config, rows))[: len(texts)]
        if expected is None:
            with pytest.raises(ValueError, match="has no blank"):
                to_numpy(batch, "glm-hub", **record["options"])
            continue
        text, positions, mask, *labels = to_numpy(batch, "glm-hub", **record["options"]).values()
        dense = [["".join(map(str, query)) for query in row] for row in mask[:, 0]]
        found = {"text": text.tolist(), "position_id": positions.tolist(), "dense_mask": dense}
        assert found | ({"labels": labels[0].tolist()} if labels else {}) == expected, record["id"]
