"""Takes finished ChatGLM rows apart into the examples from which the recipe builds the same rows again.

They can then be packed, checked and exported to any trainer. A row that would come out otherwise is refused.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from glmjax.chatglm.config import MARKERS, Config
from glmjax.chatglm.conversations import Conversations
from glmjax.core.pairs import Pairs
from glmjax.host.files import BadRecords, MindRecord, skipping
from glmjax.host.ragged import Ragged

IGNORED = -100
_BLOCK_BYTES = 2**22
_WRONG_CONFIG = "was it made with another version, phase or ids than the config's?"


def _unpadded(config: Config, ids: np.ndarray) -> np.ndarray:
    return ids[: np.flatnonzero(ids != config.pad_id).max(initial=-1) + 1]


def _unmarked(config: Config, ids: np.ndarray) -> np.ndarray:
    """Return a prompt or a reference without gMASK and sop."""
    text, markers = (ids[:-MARKERS], ids[-MARKERS:]) if config.version == 1 else (ids[MARKERS:], ids[:MARKERS])
    if markers.tolist() != [config.gmask_id, config.sop_id]:
        raise ValueError(f"it has {markers.tolist()} in place of gMASK and sop; {_WRONG_CONFIG}")
    return text


def _check_labels(ids: np.ndarray, labels: np.ndarray, scored: np.ndarray) -> None:
    if len(labels) != len(ids) or (labels[:-1] != ids[1:])[scored[:-1]].any():
        raise ValueError(f"its labels are not its next ids or {IGNORED}; {_WRONG_CONFIG}")


def _pair(config: Config, ids: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if config.phase == "eval":
        prompt, answer = (_unmarked(config, _unpadded(config, side)) for side in (ids, labels))
    else:
        # Some writers fill the labels of the prompt with padding too; it is never meant to be learnt.
        scored = labels != IGNORED
        _check_labels(ids, labels, learnt := scored & (labels != config.pad_id))
        places = np.flatnonzero(learnt)
        if not len(places) or labels[places[-1]] != config.eos_id or not scored[places[0] : places[-1]].all():
            raise ValueError(f"its labels are not one answer that ends in {config.eos_id}; {_WRONG_CONFIG}")
        if config.ignore_pad_token_for_loss and scored[places[-1] + 1 :].any():
            raise ValueError("its padding has labels; set ignore_pad_token_for_loss=False")
        context = places[0] + 1
        prompt, answer = _unmarked(config, ids[:context]), ids[context : places[-1] + 1]
    for side, option, text in (("prompt", "max_source_length", prompt), ("answer", "max_target_length", answer)):
        if (over := len(text) - config.limits[f"{side}_lengths"]) > 0:
            raise ValueError(f"its {side} would be cut; raise {option} to {getattr(config, option) + over} or more")
    return prompt, answer


def _conversation(config: Config, ids: np.ndarray, labels: np.ndarray) -> list[tuple[Any, Any]]:
    _check_labels(ids, labels, scored := labels != IGNORED)
    if len(ids) != config.conversation_width:
        raise ValueError(f"it has {len(ids)} ids; set seq_length={len(ids)}")
    ids = _unpadded(config, ids)
    if len(ids) == len(labels) and (ids[-1] != config.eos_id or scored[-1]):  # a cut row: one more id lies past its end
        ids, scored = np.append(ids, labels[-1] if scored[-1] else config.pad_id), np.append(scored, False)
    elif ids[-1:].tolist() == [config.eos_id]:
        ids = ids[:-1]
    else:
        raise ValueError(f"it does not end in {config.eos_id}; {_WRONG_CONFIG}")
    text, scored = _unmarked(config, ids), scored[MARKERS : len(ids)]
    starts = np.flatnonzero(np.diff(scored)) + 1
    return [(part, flags.any()) for part, flags in zip(np.split(text, starts), np.split(scored, starts), strict=True)]


def _check_layout(row: dict[str, np.ndarray], gmask: int) -> None:
    """Refuse version 1 positions and masks of the user's own design, since the recipe builds them anew."""
    if (positions := row.get("position_ids")) is not None:
        index = np.arange(positions.size // 2)
        if not np.array_equal(positions, np.append(index.clip(0, gmask), (index - gmask).clip(0))):
            raise ValueError("its position_ids are not those of ChatGLM version 1")
    if (mask := row.get("attention_mask")) is not None:
        index = np.arange(int(mask.size**0.5))
        if not np.array_equal(mask, (index > index.clip(gmask)[:, None]).ravel()):
            raise ValueError("its attention_mask is not that of ChatGLM version 1")


def finished_examples(
    table: MindRecord, config: Config, columns: Mapping[str, str] | None, skip_bad: bool | BadRecords
) -> Ragged:
    """Read every row of `table` into memory."""
    names, first = table.id_columns(["input_ids", "labels"], columns), table[0]
    training = config.phase == "train"
    talks = training and np.isin(first[names["input_ids"]].ravel()[MARKERS : MARKERS + 1], config.role_ids).any()
    layout = [name for name in ("position_ids", "attention_mask") if name in first and training and config.version == 1]
    sizes = {name: first[name].size for name in [*names.values(), *layout]}
    parts: list[Any] = []
    origins: list[str] = []
    with skipping(skip_bad) as bad:
        for numbers in table.blocks(_BLOCK_BYTES * len(table) // table.nbytes):
            arrays = table.read(numbers, sizes)
            examples: list[Any] = []
            for place, number in enumerate(numbers.tolist()):
                row, record = {name: array[place].ravel() for name, array in arrays.items()}, table.place(number)
                with bad.at(record):
                    if (ids := row[names["input_ids"]]).min(initial=0) < 0:
                        raise ValueError(f"it holds the negative id {ids.min()}")
                    example: Any = (_conversation if talks else _pair)(config, ids, row[names["labels"]])
                    if layout:
                        _check_layout(row, len(example[0]))
                    examples.append(example)
                    origins.append(record.origin)
            if examples and talks:
                parts.append(Conversations.joined(examples))
            elif examples:
                parts.append(Pairs.joined([pair[0] for pair in examples], [pair[1] for pair in examples]))
        if not parts:
            raise ValueError(f"no row of {table.files[0].path} fits the config: {bad}")
    return Ragged.join(parts, config.limits, origins)
