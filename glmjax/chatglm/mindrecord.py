"""Takes finished ChatGLM rows apart into the examples from which the recipe builds the same rows again.

They can then be packed, checked and exported to any trainer. A row that would come out otherwise is refused.
"""

from collections.abc import Iterator
from typing import Unpack

import numpy as np

from glmjax.chatglm.config import MARKERS, Config
from glmjax.chatglm.conversations import Conversation, Conversations
from glmjax.core.pairs import Pairs
from glmjax.host.files import MindRecord, Paths, ReadOptions, Record, skipping
from glmjax.host.loading import load_examples
from glmjax.host.ragged import Ragged
from glmjax.host.stored import open_table

IGNORED = -100
_BLOCK_BYTES = 2**22
_WRONG_CONFIG = "was it made with another version, phase or ids than the config's?"


def _without_padding(config: Config, ids: np.ndarray) -> np.ndarray:
    return ids[: np.flatnonzero(ids != config.pad_id).max(initial=-1) + 1]


def _without_markers(config: Config, ids: np.ndarray) -> np.ndarray:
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
        prompt, answer = (_without_markers(config, _without_padding(config, side)) for side in (ids, labels))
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
        prompt, answer = _without_markers(config, ids[:context]), ids[context : places[-1] + 1]
    for side, option, text in (("prompt", "max_source_length", prompt), ("answer", "max_target_length", answer)):
        if (over := len(text) - config.limits[f"{side}_lengths"]) > 0:
            raise ValueError(f"its {side} would be cut; raise {option} to {getattr(config, option) + over} or more")
    return prompt, answer


def _conversation(config: Config, ids: np.ndarray, labels: np.ndarray) -> Conversation:
    _check_labels(ids, labels, scored := labels != IGNORED)
    if len(ids) != config.conversation_width:
        raise ValueError(f"it has {len(ids)} ids; set seq_length={len(ids)}")
    ids = _without_padding(config, ids)
    if len(ids) == len(labels) and (ids[-1] != config.eos_id or scored[-1]):  # a cut row: one more id lies past its end
        ids = np.concatenate([ids, [labels[-1] if scored[-1] else config.pad_id]])
        scored = np.concatenate([scored, [False]])
    elif ids[-1:].tolist() == [config.eos_id]:
        ids = ids[:-1]
    else:
        raise ValueError(f"it does not end in {config.eos_id}; {_WRONG_CONFIG}")
    text, scored = _without_markers(config, ids), scored[MARKERS : len(ids)]
    starts = np.flatnonzero(np.diff(scored)) + 1
    messages = zip(np.split(text, starts), np.split(scored, starts), strict=True)
    return [(message, bool(flags.any())) for message, flags in messages]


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


def _records(table: MindRecord, sizes: dict[str, int], block_rows: int) -> Iterator[Record]:
    """Yield each row as flat arrays by column, reading a block at a time."""
    for numbers in table.blocks(block_rows):
        arrays = table.read(numbers, sizes)
        for place, number in enumerate(numbers.tolist()):
            yield table.place(number)._replace(value={name: array[place].ravel() for name, array in arrays.items()})


def finished_examples(
    path: Paths, config: Config, data_start_index: int = 0, **reading: Unpack[ReadOptions]
) -> Ragged[Pairs] | Ragged[Conversations]:
    """Read every row into memory. The first row decides whether they are pairs or conversations."""
    table = open_table(path, data_start_index, reading, nested=True)
    names, first = table.id_columns(["input_ids", "labels"], reading.get("columns")), table[0]
    training = config.phase == "train"
    has_roles = np.isin(first[names["input_ids"]].ravel()[MARKERS : MARKERS + 1], config.role_ids).any()
    layout = [name for name in ("position_ids", "attention_mask") if name in first and training and config.version == 1]
    block_rows = max(_BLOCK_BYTES * len(table) // table.nbytes, 1)
    records = _records(table, {name: first[name].size for name in [*names.values(), *layout]}, block_rows)

    def ids_and_labels(record: Record) -> tuple[np.ndarray, np.ndarray]:
        if (ids := record.value[names["input_ids"]]).min(initial=0) < 0:
            raise ValueError(f"it holds the negative id {ids.min()}")
        return ids, record.value[names["labels"]]

    def conversation(record: Record) -> Conversation:
        return _conversation(config, *ids_and_labels(record))

    def pair(record: Record) -> tuple[np.ndarray, np.ndarray]:
        prompt, answer = _pair(config, *ids_and_labels(record))
        _check_layout(record.value, len(prompt))
        return prompt, answer

    def join_pairs(pairs: list[tuple[np.ndarray, np.ndarray]]) -> Pairs:
        return Pairs.joined([prompt for prompt, _ in pairs], [answer for _, answer in pairs])

    with skipping(reading.get("skip_bad", False)) as bad:
        if training and has_roles:
            return load_examples(path, records, conversation, Conversations.joined, bad, config.limits, block_rows)
        return load_examples(path, records, pair, join_pairs, bad, config.limits, block_rows)
