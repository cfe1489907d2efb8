"""Records that judge answers: chosen and rejected pairs, KTO's labels, and lists of answers with weights."""

import os
import reprlib
from collections.abc import Sequence
from typing import Literal, cast

from glmjax.host.dialogues.cells import as_text, from_json
from glmjax.host.dialogues.forms import Completion, Dialogue, Group
from glmjax.host.dialogues.messages import Transcript
from glmjax.host.dialogues.shapes import Shape

MAX_ANSWERS = 1024
"""The most answers to one prompt."""
_PAIR = (1.0, -1.0)
_Kind = Literal["pair", "label", "weighted"]


def labelled(example: Dialogue | Completion, verdict: float) -> Group:
    """Return an example whose last reply has KTO's verdict."""
    if isinstance(example, Completion):
        return Group((example,), (verdict,), 0, "label")
    return _group([example], (verdict,), "label", len(example.messages) - 1)


def pair(shape: Shape) -> Group:
    """Take a record's chosen and rejected answers."""
    cells = shape.cells
    if "rejected" not in cells or cells.keys().isdisjoint(("chosen", "messages", "answer")):
        raise ValueError(
            f"a pair needs chosen and rejected, but {'chosen' if 'rejected' in cells else 'rejected'} is blank. "
            "To fine-tune on one answer, name its column: --column answer=NAME (columns= in Python)"
        )
    rejected = cells.pop("rejected")
    if (chosen := cells.pop("chosen", None)) is None:
        group = _with_another_end(shape, rejected)
    else:
        if "messages" in cells and from_json("messages", cells["messages"]) == chosen:
            del cells["messages"]
        group = _answers(shape, [chosen, rejected], _PAIR, "pair")
    if shape.names["rejected"] != "rejected_messages" or not group.shared:
        return group
    answers = cast(tuple[Dialogue, ...], group.answers)
    return group._replace(answers=tuple(_scored_from(each, len(each.messages) - 1) for each in answers))


def weighted(shape: Shape) -> Group:
    """Take a record's `completions` and their `weights`."""
    answers, weights = (from_json(name, shape.cells.pop(name, None)) for name in ("completions", "weights"))
    if not isinstance(answers, list | tuple) or not 0 < len(answers) <= MAX_ANSWERS:
        raise ValueError(f"completions must be a list of 1 to {MAX_ANSWERS:,} answers, got {reprlib.repr(answers)}")
    numbers = weights if isinstance(weights, list | tuple) else []
    if len(numbers) != len(answers) or not all(isinstance(n, int | float) and abs(n) < 2**31 for n in numbers):
        raise ValueError(f"weights must have a number for each of {len(answers)} completions, got {weights!r:.60}")
    return _answers(shape, answers, tuple(map(float, numbers)), "weighted")


def _answers(shape: Shape, answers: Sequence[object], weights: tuple[float, ...], kind: _Kind) -> Group:
    if shape.is_plain(*answers):
        texts = [as_text("an answer", each) for each in answers]
        if not (prompt := shape.text("prompt")):
            prompt = os.path.commonprefix([text[:-1] for text in texts]).removesuffix(" ")  # noqa: RUF071 (no paths)
            texts = [text[len(prompt) :] for text in texts]
        if not prompt:
            raise ValueError("prompt is blank, and the answers do not begin with one")
        return Group(tuple(Completion(prompt, text) for text in texts), weights, 0, kind)
    opening, paired = shape.opening()
    dialogues, starts = zip(*(_continued(shape, opening, each, paired) for each in answers), strict=True)
    return _group(dialogues, weights, kind, min(starts))


def _with_another_end(shape: Shape, rejected: object) -> Group:
    """ms-swift's pair: a text replaces the record's last reply, and messages all that follows its last question."""
    shape.names["answer"] = "response"
    chosen, opening = cast(Dialogue, shape.single(True)), Transcript()
    roles = [message["role"] for message in chosen.messages]
    kept = len(roles) - (roles[::-1].index("user") if isinstance(rejected, list) and "user" in roles else 1)
    opening.messages, opening.weights, opening.tools = chosen.messages[:kept], chosen.weights[:kept], chosen.tools
    other, _ = _continued(shape, opening, rejected, paired=False)
    return _group([chosen._replace(paired=False), other], _PAIR, "pair", kept)


def _continued(shape: Shape, opening: Transcript, answer: object, paired: bool) -> tuple[Dialogue, int]:
    """Return a whole conversation, of which `answer` holds the end or all, and the most messages of its prompt."""
    said = Transcript(shape.fields.ignored)
    said.tools = opening.tools
    said.add_answer(answer)
    own, count = len(said.messages), len(opening.messages)
    if own and said.messages[0]["role"] not in ("system", "user"):
        said.messages, said.weights = opening.messages + said.messages, opening.weights + said.weights
        dialogue = shape.dialogue(said)
        return dialogue, len(dialogue.messages) - own
    dialogue = shape.dialogue(said)
    repeats = opening.messages in (said.messages[:count], dialogue.messages[:count])
    if not repeats and not (paired and count == 1):  # a lone text beside whole conversations is redundant
        raise ValueError("an answer begins with another prompt than the record's")
    return dialogue, len(dialogue.messages) - 1


def _group(answers: Sequence[Dialogue], weights: tuple[float, ...], kind: _Kind, most: int) -> Group:
    """Find the prompt of whole conversations: the messages that they share before a reply, and `most` at most."""
    first = answers[0].messages
    if any(each.messages[-1]["role"] != "assistant" for each in answers):
        raise ValueError("each answer must end with a message of the assistant")
    if any(each.tools != answers[0].tools for each in answers):
        raise ValueError("the answers have different tools; they must share their prompt")
    most = min(most, *(len(each.messages) - 1 for each in answers))
    shared = next((n for n in range(most) if any(each.messages[n] != first[n] for each in answers)), most)
    while shared and any(each.messages[shared]["role"] == "tool" for each in answers):
        shared -= 1  # the results belong to the call before them
    if not shared or any(each.messages[shared]["role"] != "assistant" for each in answers):
        raise ValueError("the answers must share a prompt, and first differ in a message of the assistant")
    return Group(tuple(_scored_from(each, shared) for each in answers), weights, shared, kind)


def _scored_from(dialogue: Dialogue, start: int) -> Dialogue:
    return dialogue._replace(weights=[0.0] * start + dialogue.weights[start:])
