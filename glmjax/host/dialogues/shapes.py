"""Turns the columns of one record into a conversation or a completion."""

import re
import reprlib
from collections.abc import Mapping
from typing import cast

import numpy as np

from glmjax.host.corpus.columns import SCORING
from glmjax.host.corpus.tokenized import ids_and_mask, masks_in, spelled
from glmjax.host.dialogues.cells import as_text, from_json, is_empty
from glmjax.host.dialogues.columns import FIELD_OF, KNOWN, MASKS, OTHER, PACKING, TEXT_ANSWERS, DialogueFields, lost
from glmjax.host.dialogues.forms import Completion, Dialogue, Group, Json, Tokenized
from glmjax.host.dialogues.messages import Transcript, holds_messages

_MAY_SPELL_MESSAGES = frozenset(["prompt", "completion", "chosen", "rejected", "chosen_messages", "rejected_messages"])
_ROLE = re.compile(r"""["'](role|from)["']\s*+:\s*+["'](system|user|assistant|human|gpt)["']""")
_NEED_A_TEMPLATE = frozenset(["messages", "input", "system", "history", "reasoning", "tools", "chat_template_kwargs"])
_NEVER_TAKEN = ("system", "chat_template_kwargs", "labels", "attention_mask")
_VERDICTS = {"true": 1.0, "false": -1.0}
_NUMBERED_VERDICTS = {"1": 1.0, "1.0": 1.0, "0": -1.0, "0.0": -1.0, "-1": -1.0}


def _count_examples(name: str, cell: object) -> int:
    """Count the examples that a row of ids joins, by its `seq_lengths` or its `position_ids`."""
    values = np.ravel(np.asarray(spelled(cell) if isinstance(cell, str) else cell))
    return len(values) if name == "seq_lengths" else int(((values[:-1] == 0) & (values[1:] == 1)).sum())


class Shape:
    """One record, read with `fields`. Each step takes the cells that it uses, so that none is left unnoticed.

    Attributes:
        cells: By field, the cells that are not empty and not yet taken.
        names: By field, the usual name of its column.
        others: The names and cells of the other columns.
    """

    __slots__ = ("cells", "fields", "names", "others")

    def __init__(self, value: Mapping[str, object], fields: DialogueFields) -> None:
        self.fields = fields
        self.cells: dict[str, object] = {}
        self.names: dict[str, str] = {}
        self.others: list[tuple[str, object]] = []
        for key, cell in value.items():
            if is_empty(cell):
                continue
            field = FIELD_OF.get(name := key.removeprefix(KNOWN))
            if name in ("content", "input") and "prompt" not in self.cells:
                field = "prompt"
            if field is None or field in self.cells:
                self.others.append((name.removeprefix(OTHER), cell))
                continue
            if name in _MAY_SPELL_MESSAGES and isinstance(cell, str) and cell[0] in "[{" and _ROLE.search(cell):
                asks_in_text = name == "prompt" and any(map(value.get, TEXT_ANSWERS))
                cell = cell if asks_in_text else from_json(name, cell)
            self.cells[field], self.names[field] = cell, name

    def tokenized(self, preferred: bool) -> Tokenized | None:
        """Take the ids and their masks. Return them if there is no text, or if labelled ids are `preferred` to it."""
        cells = self.cells
        ids, masks = cells.pop("input_ids"), masks_in({name: cells.pop(name) for name in MASKS if name in cells})
        packing = {name: cells.pop(name) for name in PACKING if name in cells}
        if not cells.keys().isdisjoint(("messages", "prompt", "chosen")):
            if not preferred or masks.keys().isdisjoint(SCORING):
                return None
        elif "answer" in cells:
            raise lost(self.names["answer"])
        if "rejected" in cells or self.verdict() == -1:
            raise lost(self.names["rejected" if "rejected" in cells else "label"])
        self.fields.check_options(self.others)
        for name, cell in packing.items():
            if _count_examples(name, cell) > 1:
                raise lost(name, "Give each example a record of its own, and let the loader pack them. ")
        return Tokenized(*ids_and_mask(ids, masks, None))

    def verdict(self) -> float | None:
        """Take KTO's label, as 1 or -1. None stands for no label, or one that names a class."""
        label = str(self.cells.pop("label", "")).strip().lower()
        if label in _NUMBERED_VERDICTS and (self.names["label"] == "kto_tag" or "label" in self.fields.named):
            return _NUMBERED_VERDICTS[label]
        if _NUMBERED_VERDICTS.get(label) == -1:
            raise lost("label", f"If {label} marks a bad answer, pass --column label=label. ")
        return _VERDICTS.get(label)

    def is_plain(self, *answers: object) -> bool:
        """Say whether the record is one of TRL's that has only strings, and so takes no template."""
        if self.names.get("prompt", "prompt") != "prompt" or not _NEED_A_TEMPLATE.isdisjoint(self.cells):
            return False
        return not any(map(holds_messages, (self.cells.get("prompt"), *answers)))

    def text(self, field: str) -> str:
        """Take a field that holds text."""
        return as_text(field, self.cells.pop(field, ""))

    def opening(self) -> tuple[Transcript, bool]:
        """Take the messages that come before the answer's column, and say whether the question is a text."""
        cells, said = self.cells, Transcript(self.fields.ignored)
        if "tools" in cells:
            said.add_tools(cells.pop("tools"))
        if "history" in cells:
            said.add_history(cells.pop("history"))
        past = len(said.messages)
        if "messages" in cells:
            said.extend(self.names["messages"], cells.pop("messages"))
        elif isinstance(prompt := cells.get("prompt"), list | tuple) and isinstance(prompt[0], dict):
            said.extend("prompt", cells.pop("prompt"))
            said.weights = [0.0] * len(said.weights)
        elif prompt is not None:
            said.say("user", self.text("prompt") + ("\n" + self.text("input") if "input" in cells else ""))
            return said, True
        if 0 < past < len(said.messages) and said.messages[past]["role"] == "system" != said.messages[0]["role"]:
            said.messages.insert(0, said.messages.pop(past))  # it comes before the history too
            said.weights.insert(0, said.weights.pop(past))
        return said, False

    def dialogue(self, said: Transcript, paired: bool = False) -> Dialogue:
        """Give messages the record's system message and options, which stay for its other answers."""
        messages, weights = said.messages, said.weights
        if not messages:
            raise ValueError("the conversation has no message")
        if system := as_text("system", self.cells.get("system", "")):
            if messages[0]["role"] != "system":
                messages, weights = [{"role": "system", "content": system}, *messages], [0.0, *weights]
            elif messages[0]["content"].strip() != system.strip():
                raise lost(self.names["system"], "The messages begin with another system message. ")
        options = from_json("chat_template_kwargs", self.cells.get("chat_template_kwargs", {}), "an object")
        if not isinstance(options, dict):
            raise ValueError(f"chat_template_kwargs must be an object, got {reprlib.repr(options)}")
        return Dialogue(messages, weights, said.tools, cast(dict[str, Json], options), paired)

    def single(self, answered: bool) -> Dialogue | Completion:
        """Take a record that has one answer, or none unless it must be `answered`."""
        cells = self.cells
        if answered and "messages" not in cells and not ("prompt" in cells and "answer" in cells):
            raise ValueError(f"{'answer' if 'prompt' in cells else 'prompt'} is blank")
        if self.names.get("answer") == "completion" and self.is_plain(cells["answer"]):
            return Completion(self.text("prompt"), self.text("answer"))
        if "messages" not in cells:
            cells.setdefault("prompt", "")
        said, paired = self.opening()
        if "answer" in cells and (paired or said.weights[-1:] != [1.0]):
            answer = cells.pop("answer")
            if paired and self.names["answer"] != "completion":
                answer = as_text("answer", answer)
            said.add_answer(answer)
            paired = paired and not holds_messages(answer)
        dialogue = self.dialogue(said, paired)
        last = dialogue.messages[-1]
        if "reasoning" in cells and last["role"] == "assistant" and "reasoning_content" not in last:
            last["reasoning_content"] = self.text("reasoning")
        return dialogue

    def check_rest(self, example: Dialogue | Completion | Group) -> None:
        """Refuse the cells that have not been taken, if they may be part of the example."""
        rest = [(self.names[field], cell) for field, cell in self.cells.items() if field not in _NEVER_TAKEN]
        if rest := rest + self.others:
            said: list[str] = []
            for each in example.answers if isinstance(example, Group) else [example]:
                said += each if isinstance(each, Completion) else [message["content"] for message in each.messages]
            self.fields.check_options(rest)
            for name, cell in rest:
                self.fields.check_text(name, cell, said)
