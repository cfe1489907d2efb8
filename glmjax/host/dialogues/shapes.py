"""Turns the columns of one record, whatever its shape, into an example."""

import os
import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import Literal, cast

from glmjax.host.corpus.columns import SCORING
from glmjax.host.corpus.tokenized import ids_and_mask, masks_in
from glmjax.host.dialogues.cells import as_text, from_json, is_empty
from glmjax.host.dialogues.columns import FIELD_OF, MASKS, OTHER, DialogueFields, lost
from glmjax.host.dialogues.forms import Completion, Dialogue, Example, Group, Json, Tokenized
from glmjax.host.dialogues.messages import MAX_MESSAGES, Transcript

MAX_ANSWERS = 1024
"""The most answers to one prompt."""

_SPELLED_MESSAGES = re.compile(r"""\s*+\[?\s*+\{\s*+["'](role|from|content|value)["']\s*+:""")
_NEED_A_TEMPLATE = frozenset(["messages", "input", "system", "history", "reasoning", "tools", "chat_template_kwargs"])
_TEXTS = ("prompt", "answer", "chosen", "rejected")
_VERDICTS = {"true": 1.0, "false": -1.0}
_NUMBERED_VERDICTS = {"1": 1.0, "1.0": 1.0, "0": -1.0, "0.0": -1.0, "-1": -1.0}
_Kind = Literal["pair", "label", "weighted"]


def _holds_messages(cell: object) -> bool:
    return isinstance(cell, list | tuple | dict)


class Shape:
    """One record's cells by field. Each step takes those that it uses, so that none is left over unnoticed.

    Args:
        value: The record, as read with `fields`.
        spelled: Whether it is a table's row, in which a prompt or an answer may be messages in JSON.
    """

    def __init__(self, value: Mapping[str, object], fields: DialogueFields, spelled: bool) -> None:
        self.fields = fields
        self.cells: dict[str, object] = {}
        self.names: dict[str, str] = {}
        self.others: list[tuple[str, object]] = []
        for name, cell in value.items():
            if is_empty(cell):
                continue
            field = FIELD_OF.get(name)
            if field == "input" and "prompt" not in self.cells and not self._has_prompt(value):
                field = "prompt" if name in ("content", "input") else field
            if field is None or field in self.cells:
                self.others.append((name.removeprefix(OTHER), cell))
                continue
            if spelled and field in _TEXTS and isinstance(cell, str) and _SPELLED_MESSAGES.match(cell):
                cell = cell if name in ("answer", "response", "output", "summary") else from_json(name, cell)
            self.cells[field], self.names[field] = cell, name

    @staticmethod
    def _has_prompt(value: Mapping[str, object]) -> bool:
        return any(FIELD_OF.get(name) == "prompt" and not is_empty(cell) for name, cell in value.items())

    def example(self, answered: bool, ids: bool) -> Example:
        """Return the record's example. The arguments are those of `read_examples`."""
        cells = self.cells
        masks = masks_in({name: cells.pop(name) for name in MASKS if name in cells}) if "input_ids" in cells else {}
        if (tokens := cells.pop("input_ids", None)) is not None:
            has_text = not cells.keys().isdisjoint(("messages", "prompt", "chosen"))
            if not has_text or (ids and not masks.keys().isdisjoint(SCORING)):
                if "rejected" in cells or self._verdict() == -1:
                    raise lost(self.names["rejected" if "rejected" in cells else "label"])
                return Tokenized(*ids_and_mask(tokens, masks, None))
        verdict = self._verdict() if "label" in cells else None
        example: Dialogue | Completion | Group
        if "chosen" in cells or "rejected" in cells or "completions" in cells:
            if verdict is not None:
                raise lost(self.names["label"])
            example = self._weighted() if "completions" in cells else self._pair()
        else:
            example = self._single(answered)
            example = example if verdict is None else _labelled(example, verdict)
        if cells or self.others:
            self._check_rest(example)
        return example

    def _verdict(self) -> float | None:
        """Return 1 or -1 for KTO's label, and None for a label that names a class."""
        label = str(self.cells.pop("label", "")).strip().lower()
        if label in _NUMBERED_VERDICTS and (self.names["label"] == "kto_tag" or "label" in self.fields.named):
            return _NUMBERED_VERDICTS[label]
        if _NUMBERED_VERDICTS.get(label) == -1:
            raise lost("label", f"If {label} marks a bad answer, pass --column label=label. ")
        return _VERDICTS.get(label)

    def _is_plain(self, *answers: object) -> bool:
        """Say whether the record is one of TRL's that has only strings."""
        if self.names.get("prompt", "prompt") != "prompt" or not _NEED_A_TEMPLATE.isdisjoint(self.cells):
            return False
        return not any(map(_holds_messages, (self.cells.get("prompt"), *answers)))

    def _text(self, field: str) -> str:
        return as_text(field, self.cells.pop(field, ""))

    def _opening(self) -> tuple[Transcript, bool]:
        """Return the messages before the answer's column, and whether the question was a text."""
        cells, said = self.cells, Transcript(self.fields.ignored)
        if "tools" in cells:
            said.add_tools(cells.pop("tools"))
        if "history" in cells:
            _add_history(said, from_json("history", cells.pop("history")))
        paired = False
        if "messages" in cells:
            said.extend(self.names["messages"], cells.pop("messages"))
        elif isinstance(cells.get("prompt"), list | tuple) and isinstance(cast(list, cells["prompt"])[0], dict):
            said.extend("prompt", cells.pop("prompt"))
            said.weights = [0.0] * len(said.weights)
        elif paired := "prompt" in cells:
            said.say("user", self._text("prompt") + ("\n" + self._text("input") if "input" in cells else ""))
        return said, paired

    def _dialogue(self, said: Transcript, paired: bool = False) -> Dialogue:
        """Give the messages the record's system message and options, which all of its answers share."""
        messages, weights = said.messages, said.weights
        if system := as_text("system", self.cells.get("system", "")):
            if not messages or messages[0]["role"] != "system":
                messages, weights = [{"role": "system", "content": system}, *messages], [0.0, *weights]
            elif messages[0]["content"].strip() != system.strip():
                raise lost(self.names["system"], "The messages begin with another system message. ")
        options = from_json("chat_template_kwargs", self.cells.get("chat_template_kwargs", {}), "an object")
        if not isinstance(options, dict):
            raise ValueError(f"chat_template_kwargs must be an object, got {reprlib.repr(options)}")
        return Dialogue(messages, weights, said.tools, cast(dict[str, Json], options), paired)

    def _single(self, answered: bool) -> Dialogue | Completion:
        cells = self.cells
        if answered and "messages" not in cells and not ("prompt" in cells and "answer" in cells):
            raise ValueError(f"{'answer' if 'prompt' in cells else 'prompt'} is blank")
        if self.names.get("answer") == "completion" and self._is_plain(cells["answer"]):
            return Completion(self._text("prompt"), self._text("answer"))
        if "messages" not in cells:
            cells.setdefault("prompt", "")
        said, paired = self._opening()
        if "answer" in cells and not (said.messages and said.messages[-1]["role"] == "assistant" and any(said.weights)):
            answer = cells.pop("answer")
            is_list = _holds_messages(answer) and (self.names["answer"] == "completion" or not paired)
            _add_answer(said, answer if is_list else as_text("answer", answer))
            paired = paired and not is_list
        last = said.messages[-1] if said.messages else None
        if "reasoning" in cells and last and last["role"] == "assistant" and "reasoning_content" not in last:
            last["reasoning_content"] = self._text("reasoning")
        if not said.messages:
            raise ValueError("the conversation has no message")
        return self._dialogue(said, paired)

    def _continued(self, opening: Transcript, answer: object) -> Dialogue:
        """Return a whole conversation, of which `answer` holds the end or all."""
        said, own = Transcript(self.fields.ignored), Transcript(self.fields.ignored)
        own.tools = opening.tools
        _add_answer(own, answer)
        said.tools, count = own.tools, len(opening.messages)
        if not own.messages:
            raise ValueError("an answer has no message")
        repeats = own.messages[:count] == opening.messages or own.messages[0]["role"] in ("system", "user")
        if repeats and count > 1 and own.messages[:count] != opening.messages:
            raise ValueError("an answer begins with another prompt than the record's")
        said.messages = own.messages if repeats else opening.messages + own.messages
        said.weights = own.weights if repeats else opening.weights + own.weights
        return self._dialogue(said)

    def _pair(self) -> Group:
        cells, name = self.cells, self.names.get("rejected", "rejected")
        if "rejected" not in cells or ("chosen" not in cells and "messages" not in cells and "answer" not in cells):
            raise ValueError(
                f"a pair needs chosen and rejected, but {'chosen' if 'rejected' in cells else name} is blank. "
                "To fine-tune on one answer, name its column: --column answer=NAME (columns= in Python)"
            )
        rejected = cells.pop("rejected")
        if "chosen" not in cells:  # ms-swift's: the record is the chosen conversation
            first = cast(Dialogue, self._single(True))
            opening = Transcript()
            roles = [message["role"] for message in first.messages]
            kept = len(roles) - (roles[::-1].index("user") if isinstance(rejected, list) and "user" in roles else 1)
            opening.messages, opening.weights, opening.tools = first.messages[:kept], first.weights[:kept], first.tools
            return _group([first, self._continued(opening, rejected)], (1.0, -1.0), "pair", last_only=True)
        chosen = cells.pop("chosen")
        if self._is_plain(chosen, rejected):
            texts = [as_text("chosen", chosen), as_text("rejected", rejected)]
            prompt = self._text("prompt")
            if not prompt:
                prompt = os.path.commonprefix([text[:-1] for text in texts]).removesuffix(" ")  # noqa: RUF071
                texts = [text[len(prompt) :] for text in texts]
            return Group(tuple(Completion(prompt, text) for text in texts), (1.0, -1.0), 0, "pair")
        if "messages" in cells and from_json("messages", cells["messages"]) == chosen:
            del cells["messages"]
        opening, _ = self._opening()
        answers = [self._continued(opening, answer) for answer in (chosen, rejected)]
        return _group(answers, (1.0, -1.0), "pair", last_only=name == "rejected_messages")

    def _weighted(self) -> Group:
        answers, given = (from_json(name, self.cells.pop(name, None)) for name in ("completions", "weights"))
        if not isinstance(answers, list | tuple) or not 0 < len(answers) <= MAX_ANSWERS:
            raise ValueError(f"completions must be a list of 1 to {MAX_ANSWERS:,} answers, got {reprlib.repr(answers)}")
        numbers = isinstance(given, list | tuple) and all(type(w) in (int, float) and abs(w) < 2**31 for w in given)
        if not numbers or len(weights := tuple(map(float, cast(list[float], given)))) != len(answers):
            raise ValueError(f"weights must be a number for each of {len(answers)} completions, got {given!r:.60}")
        if self._is_plain(*answers):
            prompt = self._text("prompt")
            return Group(
                tuple(Completion(prompt, as_text("a completion", each)) for each in answers), weights, 0, "weighted"
            )
        opening, _ = self._opening()
        return _group([self._continued(opening, answer) for answer in answers], weights, "weighted")

    def _check_rest(self, example: Dialogue | Completion | Group) -> None:
        used = ("system", "chat_template_kwargs", "labels", "attention_mask")
        rest = [(self.names[field], cell) for field, cell in self.cells.items() if field not in used] + self.others
        if not rest:
            return
        said: list[str] = []
        for each in example.answers if isinstance(example, Group) else [example]:
            said += each if isinstance(each, Completion) else [message["content"] for message in each.messages]
        for name, cell in rest:
            if name == "weights" or name in SCORING:
                raise lost(name)
            self.fields.check_other(name, cell, said)


def _add_history(said: Transcript, history: object) -> None:
    if isinstance(history, list | tuple) and history and all(isinstance(turn, dict) for turn in history):
        said.extend("history", history)
        return
    if isinstance(history, list | tuple) and 2 * len(history) > MAX_MESSAGES:
        raise ValueError(f"a conversation may have {MAX_MESSAGES:,} messages, got {2 * len(history):,}; split it")
    for turn in history if isinstance(history, list | tuple) else [None]:
        if not isinstance(turn, list | tuple) or [*map(type, turn)] != [str, str]:
            raise ValueError(f"history must be a list of [query, answer] texts, got {reprlib.repr(history)}")
        said.say("user", turn[0])
        said.say("assistant", turn[1])


def _add_answer(said: Transcript, answer: object) -> None:
    if _holds_messages(answer):
        said.extend("an answer", [answer] if isinstance(answer, dict) else answer)
    else:
        said.say("assistant", as_text("an answer", answer))


def _labelled(example: Dialogue | Completion, verdict: float) -> Group:
    if isinstance(example, Completion):
        return Group((example,), (verdict,), 0, "label")
    return _group([example], (verdict,), "label")


def _group(answers: Sequence[Dialogue], weights: tuple[float, ...], kind: _Kind, last_only: bool = False) -> Group:
    """Find the prompt of whole conversations: the messages that they share, up to one of the assistant's."""
    first = answers[0]
    if any(not each.messages or each.messages[-1]["role"] != "assistant" for each in answers):
        raise ValueError("each answer must end with a message of the assistant")
    if any(each.tools != first.tools for each in answers):
        raise ValueError("the answers have different tools; they must share their prompt")
    most = min(len(each.messages) for each in answers) - 1
    shared = next((n for n in range(most) if any(each.messages[n] != first.messages[n] for each in answers)), most)
    if not shared or any(each.messages[shared]["role"] != "assistant" for each in answers):
        raise ValueError("the answers must share their prompt, and first differ in a message of the assistant")
    starts = [len(each.messages) - 1 if last_only else shared for each in answers]
    scored = (each._replace(weights=[0.0] * n + each.weights[n:]) for each, n in zip(answers, starts, strict=True))
    return Group(tuple(scored), weights, shared, kind)
