"""Turns records into flat rows, a chunk at a time, and counts those that it leaves out."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from glmjax.chatglm import cuts
from glmjax.chatglm.config import MARKERS
from glmjax.chatglm.conversations import Conversations
from glmjax.chatglm.messages import ASSISTANT, USER, Utterance, bare_pair, messages_of
from glmjax.chatglm.text import Codec, Turns, prompt_text
from glmjax.core.flat import boundaries, flatten
from glmjax.core.pairs import Pairs
from glmjax.host.cuts import LABELLED_FALSE, NOTHING_TO_LEARN, TOO_LONG, LeftOut
from glmjax.host.dialogues import Dialogue, for_fine_tuning, read_examples
from glmjax.host.dialogues.columns import KNOWN
from glmjax.host.files import BadRecords, Input, ReadOptions
from glmjax.host.origins import Place, RecordOrigins, place_of
from glmjax.host.ragged import Ragged

CHUNK = 512
"""How many records are tokenized at once."""
_ONCE_UNREAD = ("content", "input", "context", "passage", "system", "system_prompt")


_Talk = tuple[str, str] | list[Utterance]
"""A record's messages, or its question and answer if it has no more."""


def _texts(talk: _Talk) -> Sequence[str]:
    return talk if isinstance(talk, tuple) else [message.content for message in talk]


def _as_messages(talk: _Talk) -> list[Utterance]:
    return [Utterance(USER, talk[0]), Utterance(ASSISTANT, talk[1], True)] if isinstance(talk, tuple) else talk


class Loading:
    """One call of `load`, which makes rows of each chunk of records in turn.

    Attributes:
        origins: Those of the examples so far.
        has_turns: Whether an example has more than a question and its answer.
    """

    def __init__(self, codec: Codec) -> None:
        self.codec, self.config, self.left_out = codec, codec.config, LeftOut()
        self.origins = RecordOrigins()
        self.has_turns = self._skips_replies = False
        self._columns: set[str] = set()
        self.header = codec.header_length()

    def parse(self, inputs: list[Input], bad: BadRecords, reading: ReadOptions) -> Iterator[tuple[Place, _Talk]]:
        """Yield the records that the version can express, and that have something to learn."""
        training = self.config.phase == "train"
        for record, example in read_examples(inputs, answered=training, ids=False, **reading | {"skip_bad": bad}):
            self._columns.update(record.value)
            if pair := bare_pair(example):
                yield place_of(record), pair
                continue
            with bad.at(record):
                if (single := for_fine_tuning(example)) is None:
                    self.left_out.add(LABELLED_FALSE, place_of(record))
                elif talk := bare_pair(single) or self._messages(cast(Dialogue, single)):
                    yield place_of(record), talk
                else:
                    self.left_out.add(NOTHING_TO_LEARN, place_of(record))

    def _messages(self, dialogue: Dialogue) -> list[Utterance] | None:
        messages = messages_of(self.config, dialogue)
        self.has_turns |= len(messages) > 2
        learnt = [message.learn for message in messages if message.role == ASSISTANT]
        if self.config.phase != "train":
            return messages
        self._skips_replies |= not all(learnt)
        return messages if any(learnt) else None

    def parts(self, parsed: Iterator[tuple[Place, _Talk]]) -> Iterator[Pairs | Conversations]:
        """Yield flat rows. In versions 3 and 4 one conversation makes conversations of all, so pairs have to wait."""
        waiting: collections.deque[tuple[list[Place], np.ndarray, np.ndarray]] = collections.deque()
        only_pairs = True
        while chunk := list(itertools.islice(parsed, CHUNK)):
            places, talks = [place for place, _ in chunk], [talk for _, talk in chunk]
            if self.config.version < 3:
                yield self._rounds(places, talks)
            elif only_pairs := only_pairs and all(isinstance(talk, tuple) for talk in talks):
                waiting.append((places, *flatten("ids", self.codec.ids([t for talk in talks for t in _texts(talk)]))))
            else:
                while waiting:
                    yield self._waited(*waiting.popleft(), only_pairs)
                yield self._conversations(places, self.codec.turns(list(map(_as_messages, talks))))
        while waiting:
            yield self._waited(*waiting.popleft(), only_pairs)

    def _rounds(self, places: list[Place], talks: list[_Talk]) -> Pairs:
        if self.config.version == 2:
            cuts.check_room(self.config, len(self.codec.ids([prompt_text(self.config, "")])[0]))
        texts = list(map(_texts, talks))
        questions = [(each[-2], [each[n : n + 2] for n in range(0, len(each) - 2, 2)]) for each in texts]
        prompts, answers = cuts.latest_rounds(self.codec, questions), self.codec.ids([each[-1] for each in texts])
        pairs = [cuts.CutPair(ids, answer, removed) for (ids, removed), answer in zip(prompts, answers, strict=True)]
        return self._pairs(places, pairs, self.codec.cue_length())

    def _waited(
        self, places: list[Place], ids: np.ndarray, sizes: np.ndarray, only_pairs: bool
    ) -> Pairs | Conversations:
        texts = [ids[start:stop].tolist() for start, stop in itertools.pairwise(boundaries(sizes).tolist())]
        questions, answers = texts[::2], texts[1::2]
        if not only_pairs:
            return self._conversations(places, self.codec.exchanges(questions, answers))
        if self.config.version == 3:
            return self._pairs(places, list(map(cuts.CutPair, questions, answers)), 0)
        return self._last_replies(places, self.codec.exchanges(questions, answers))

    def _last_replies(self, places: list[Place], talks: list[Turns]) -> Pairs:
        cuts.check_room(self.config, self.header + 1)
        pairs = [cuts.as_pair(self.config, turns, self.header) for turns in talks]
        return self._pairs(places, pairs, int(self.config.keep_cue))

    def _pairs(self, places: list[Place], pairs: list[cuts.CutPair], cue_length: int) -> Pairs:
        config, kept = self.config, pairs
        if config.overlong == "drop":
            fits = list(map(self._fits, places, pairs))
            places, kept = list(itertools.compress(places, fits)), list(itertools.compress(pairs, fits))
        self.origins.extend(places)
        rows = Pairs.joined([each.prompt for each in kept], [each.answer for each in kept], cue_length)
        removed = np.array([each.removed for each in kept], np.int32)
        return rows.replace(removed=removed, whole_answers=config.phase != "train")

    def _fits(self, place: Place, pair: cuts.CutPair) -> bool:
        """Say whether a pair is whole in a row, and else count it as left out."""
        config, limits = self.config, self.config.limits
        over = {"max_source_length": len(pair.prompt) + pair.removed - limits["prompt_lengths"]}
        if config.phase == "train":
            over["max_target_length"] = len(pair.answer) - limits["answer_lengths"]
        if needs := {option: getattr(config, option) + more for option, more in over.items() if more > 0}:
            self.left_out.add(TOO_LONG, place, needs)
        return not needs

    def _conversations(self, places: list[Place], talks: list[Turns]) -> Pairs | Conversations:
        config, kept, removed = self.config, [], []
        self.has_turns = True
        if config.phase != "train":
            return self._last_replies(places, talks)
        for place, whole in zip(places, talks, strict=True):
            turns, width = whole, cuts.size(whole) + MARKERS + 1
            if width > config.conversation_width:
                turns = cuts.cut_conversation(config, whole)
                if config.overlong == "drop" or not cuts.has_loss(config, turns, self.header):
                    reason = TOO_LONG if config.overlong == "drop" else NOTHING_TO_LEARN
                    self.left_out.add(reason, place, {"seq_length": width})
                    continue
            kept.append(turns)
            removed.append(cuts.size(whole) - cuts.size(turns))
            self.origins.extend([place])
        return Conversations.joined(kept).replace(removed=np.array(removed, np.int32))

    def revised(self, examples: Ragged) -> str:
        """Say what bears on these examples, of all that `load` does otherwise than the first release did."""
        rows, config = examples.examples, self.config
        is_pairs, columns = isinstance(rows, Pairs), {key.removeprefix(KNOWN) for key in self._columns}
        if columns.isdisjoint(("prompt", "query", "question")):
            columns.discard("content")  # it is the question itself
        changes = {
            **{f"reads the column {name!r}": name in columns for name in _ONCE_UNREAD},
            "honours a reply's weight of 0": self._skips_replies,
            "gives v4 pairs GLM-4's template": is_pairs and config.version == 4,
            "cuts the oldest turns first": rows.removed is not None,
            "leaves out examples with nothing to learn or a false label": bool(self.left_out),
            "keeps references whole": is_pairs and examples.widths["answer_lengths"] > config.limits["answer_lengths"],
        }
        found = ", and ".join(change for change, applies in changes.items() if applies)
        return found and f"chatglm.load now {found}"
