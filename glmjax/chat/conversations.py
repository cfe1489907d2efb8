"""Turns conversations into examples: to fine-tune on, to evaluate on, and as the answers of a group."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from glmjax.chat.config import Config
from glmjax.chat.cutting import (
    Omission,
    Outcome,
    Turns,
    cut_from,
    shortened,
    shortened_group,
    whole_prompt,
    with_history,
)
from glmjax.chat.drafts import Draft, Steps, grouped, with_reference
from glmjax.chat.features import has_reasoning
from glmjax.chat.probing import ProbedTemplate
from glmjax.host.cuts import NOTHING_TO_LEARN, TOO_LONG
from glmjax.host.dialogues import Dialogue, Group, Message


class _Script:
    """A conversation that a template has admitted, of which any run of turns can be encoded."""

    def __init__(self, dialogue: Dialogue, probed: ProbedTemplate) -> None:
        self.messages, self.weights = probed.admit(dialogue)
        self.probed, self.tools = probed, dialogue.tools

    @cached_property
    def turns(self) -> Turns:
        return Turns.of(self.messages)

    def kept(self, first: int, stop: int) -> list[int]:
        """Number the opening system messages, and those from turn `first` up to message `stop`."""
        return [*range(self.turns.bounds[0]), *range(self.turns.bounds[first], stop)]

    def encode(self, kept: Sequence[int], scored_from: int = 0) -> Steps[tuple[Draft, list[tuple[int, int]]]]:
        """Encode some messages. Return them as an example, and the span of each reply, scored or not."""
        scanner = self.probed.scanner
        [ids] = yield [scanner.closed([self.messages[at] for at in kept], self.tools)]
        replies = [at for at in kept if self.messages[at]["role"] == "assistant"]
        spans = scanner.spans(ids, len(replies))
        scored = zip(replies, spans, strict=True)
        return Draft(
            ids, [(*span, self.weights[at]) for at, span in scored if at >= scored_from and self.weights[at]]
        ), spans

    def excerpt(self, first: int, stop: int, scored_from: int = 0) -> Steps[Draft]:
        """Encode the conversation from turn `first` up to message `stop`."""
        return (yield from self.encode(self.kept(first, stop), scored_from))[0]

    def loses_reasoning(self) -> bool:
        """Say whether the template would score a reply without the reasoning that it has."""
        if not self.probed.drops_reasoning:
            return False
        thoughts = (at for at, weight in enumerate(self.weights) if weight and has_reasoning(self.messages[at]))
        return (first := next(thoughts, None)) is not None and first < self.turns.bounds[-2]


def _scored_length(spans: Sequence[tuple[int, int, float]]) -> int:
    return sum(stop - start for start, stop, _ in spans)


def to_learn(dialogue: Dialogue, probed: ProbedTemplate, config: Config) -> Steps[list[Outcome]]:
    """Return one example; or one for each turn, where the template keeps only the last turn's reasoning."""
    if config.replies == "last":
        last = max((at for at, each in enumerate(dialogue.messages) if each["role"] == "assistant"), default=0)
        dialogue = dialogue._replace(weights=[weight * (at == last) for at, weight in enumerate(dialogue.weights)])
    if not any(dialogue.weights):
        return [Omission(NOTHING_TO_LEARN)]
    script = _Script(dialogue, probed)
    whole, spans = yield from script.encode(range(len(script.messages)))
    if script.loses_reasoning():
        return (yield from _by_turns(script, whole, script.turns.ends(script.messages, spans), config))
    if len(whole.ids) <= config.seq_length:
        return [whole]
    if config.overlong == "drop":
        return [Omission(TOO_LONG, len(whole.ids))]
    last = max(at for at, weight in enumerate(script.weights) if weight)
    build, turn = partial(script.excerpt, stop=last + 1), script.turns.holding(last)
    if turn and whole.spans[-1][1] > config.seq_length:
        draft = yield from with_history(build, turn, script.turns.ends(script.messages, spans), config)
    else:
        draft = whole.head(whole.spans[-1][1])
    return [cut_from(shortened(draft, config), len(whole.ids), config)]


def _by_turns(script: _Script, whole: Draft, ends: list[int], config: Config) -> Steps[list[Outcome]]:
    """Return an example for each turn with something to learn, which scores that turn alone."""
    outcomes: list[Outcome] = []
    spans = iter(whole.spans)
    for turn, start in enumerate(script.turns.bounds[:-1]):
        if not (scored := [at for at in range(start, script.turns.bounds[turn + 1]) if script.weights[at]]):
            continue
        unreasoned = [next(spans) for _ in scored]
        build = partial(script.excerpt, stop=scored[-1] + 1, scored_from=start)
        if unreasoned[-1][1] <= config.seq_length and len((draft := (yield from build(0))).ids) <= config.seq_length:
            outcomes.append(draft)
            continue
        draft = yield from with_history(build, turn, ends, config)
        uncut = unreasoned[-1][1] + _scored_length(draft.spans) - _scored_length(unreasoned)
        outcome = Omission(TOO_LONG) if config.overlong == "drop" else shortened(draft, config)
        outcomes.append(cut_from(outcome, max(uncut, len(draft.ids), config.seq_length + 1), config))
    return outcomes


def to_evaluate(dialogue: Dialogue, probed: ProbedTemplate, config: Config) -> Steps[Outcome]:
    """Return the request for the last reply, and that reply without its stop token, or none, as the reference."""
    script, template = _Script(dialogue, probed), probed.template
    stop, reference = len(script.messages), np.empty(0, np.int32)
    whole, spans = yield from script.encode(range(stop))
    if (last := dialogue.messages[-1])["role"] == "assistant":
        parts = len(template.adapted([last]))
        stop, reference = stop - parts, probed.scanner.unclosed(whole.ids[spans[-parts][0] : spans[-1][1]])
        template = template if has_reasoning(last) else probed.scanner.unthinking or template
    if not stop:
        raise ValueError("the conversation has no prompt before its reply")

    def build(first: int) -> Steps[Draft]:
        messages: list[Message] = [script.messages[at] for at in script.kept(first, stop)]
        [prompt] = yield [template.render(messages, script.tools, prompt=True)]
        return with_reference(prompt, reference)

    draft = yield from build(0)
    if (size := draft.size(config)) <= config.seq_length or config.overlong == "drop":
        return whole_prompt(draft, config)
    draft = yield from with_history(
        build, script.turns.holding(stop - 1), script.turns.ends(script.messages, spans), config
    )
    return cut_from(whole_prompt(draft, config), size, config)


def to_compare(group: Group, dialogues: Sequence[Dialogue], probed: ProbedTemplate, config: Config) -> Steps[Outcome]:
    """Return a group. Its prompt followed by any one answer is that answer's whole conversation."""
    scripts = [_Script(each, probed) for each in dialogues]
    if not all(any(script.weights) for script in scripts):
        return Omission(NOTHING_TO_LEARN)
    if any(script.loses_reasoning() for script in scripts):
        raise ValueError(
            f"an answer reasons before a later question, and {probed.template} would lose that reasoning; end the "
            "answers before that question"
        )
    encoded = []
    for script in scripts:
        encoded.append((yield from script.encode(range(len(script.messages)))))
    answers = [draft for draft, _ in encoded]
    whole, first = grouped(answers, group.weights), scripts[0]
    if (size := whole.size(config)) <= config.seq_length:
        return whole
    shared = len(probed.template.adapted(dialogues[0].messages[: group.shared]))
    if (turn := first.turns.holding(shared - 1)) and config.overlong == "cut":

        def build(start: int) -> Steps[Draft]:
            for at, script in enumerate(scripts):
                answers[at] = yield from script.excerpt(start, len(script.messages))
            return grouped(answers, group.weights)

        ends, copies = first.turns.ends(first.messages, encoded[0][1]), 1 if config.share_prompt else len(scripts)
        draft = yield from with_history(build, turn, ends, config, copies)
        if draft.size(config) <= config.seq_length:
            return cut_from(draft, size, config)
    return cut_from(shortened_group(answers, group.weights, config), size, config)
