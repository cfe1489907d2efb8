"""Reads conversations or preference pairs into examples."""

import itertools
from collections.abc import Iterator
from typing import Unpack, cast

from glmjax.chat import conversations, plain
from glmjax.chat.config import Config
from glmjax.chat.cutting import Omission, Outcome, shortened_group
from glmjax.chat.drafts import Draft, Steps, as_chats, run_together
from glmjax.chat.probing import ProbedTemplates
from glmjax.chat.rows import Chats
from glmjax.core import checks
from glmjax.host.cuts import LABELLED_FALSE, LeftOut, describe_left_out
from glmjax.host.dialogues import Completion, Dialogue, Example, Group, Tokenized, for_fine_tuning, read_examples
from glmjax.host.files import BadRecords, ReadOptions, Record, Source, find_inputs, skipping
from glmjax.host.loading import TokenizerOrPath, WrongData, finish, no_example, tokenizer_for
from glmjax.host.origins import RecordOrigins, place_of
from glmjax.host.ragged import Ragged
from glmjax.host.tokenizers import Tokenizer

CHUNK = 64
"""How many records are encoded at a time. Many more would keep the garbage collector busy."""


class _ChatReader:
    """Turns records into examples, and keeps count of where they came from and of those left out."""

    def __init__(self, config: Config, tokenizer: Tokenizer, bad: BadRecords) -> None:
        self._config, self._tokenizer, self._bad = config, tokenizer, bad
        self._templates = ProbedTemplates(tokenizer, config)
        self.origins = RecordOrigins()
        self.left_out = LeftOut()

    def parts(self, records: Iterator[tuple[Record, Example]], source: object) -> Iterator[Chats]:
        while chunk := [*itertools.islice(records, CHUNK)]:
            drafts: list[Draft] = []
            results = run_together([self._outcomes(example) for _, example in chunk], self._tokenizer)
            for (record, _), result in zip(chunk, results, strict=True):
                if isinstance(result, ValueError):
                    self._bad.add(record.error(str(result)))
                    continue
                for outcome in result:
                    if isinstance(outcome, Omission):
                        needs = {"seq_length": outcome.size} if outcome.size > self._config.seq_length else None
                        self.left_out.add(outcome.reason, place_of(record), needs)
                    else:
                        drafts.append(outcome)
                        self.origins.extend([place_of(record)])
            if drafts:
                yield as_chats(drafts)
        if not self.origins:
            raise no_example(source, self._bad, describe_left_out(self.left_out))

    def _outcomes(self, example: Example) -> Steps[list[Outcome]]:
        config = self._config
        if config.grouped:
            return [(yield from self._of_group(example))]
        if (single := for_fine_tuning(example)) is None:
            return [Omission(LABELLED_FALSE)]
        if isinstance(single, Tokenized):
            return [plain.of_ids(single, config)]
        if isinstance(single, Completion):
            return [(yield from plain.of_completion(single, self._tokenizer, config))]
        probed = self._templates.for_dialogue(single)
        if config.phase == "eval":
            return [(yield from conversations.to_evaluate(single, probed, config))]
        return (yield from conversations.to_learn(single, probed, config))

    def _of_group(self, group: Example) -> Steps[Outcome]:
        if not isinstance(group, Group):
            raise ValueError(
                "the record has no chosen and rejected answers, and no label of true or false. Use the preset 'sft', "
                "or for labels of 1 and 0, pass --column label=label (columns= in Python)"
            )
        if isinstance(group.answers[0], Completion):
            answers = yield from plain.completed(cast(list[Completion], group.answers), self._tokenizer)
            return shortened_group(answers, group.weights, self._config)
        dialogues = cast(list[Dialogue], group.answers)
        probed = self._templates.for_dialogue(dialogues[0])
        return (yield from conversations.to_compare(group, dialogues, probed, self._config))


def load(
    source: Source, config: Config, tokenizer: TokenizerOrPath = None, **reading: Unpack[ReadOptions]
) -> Ragged[Chats]:
    """Read records, render them with the tokenizer's chat template and tokenize them, for `Loader` or `pack`.

    An example that is too long loses its oldest turns, and then the end of its reply. One with nothing left to
    learn is left out, and counted in the result's `left_out`. Evaluation cuts neither the last question nor the
    reference. A record is refused if the template would lose any of its text.

    Args:
        source: Any source, such as a file, a list of records or a `Dataset`.
        tokenizer: The model's folder, or its tokenizer from `load_tokenizer` or transformers. None takes the built-in
            one, whose template is for trials.
        reading: The options of `read_records`, such as `columns`. A bad record is an error, unless `skip_bad` is set.

    >>> from glmjax import chat, load_tokenizer
    >>> examples = load([{"instruction": "Hi", "output": "Hello"}], chat.preset("sft"))
    >>> load_tokenizer().decode(examples.take([0]).tokens[0])
    '<|user|>\\nHi<|assistant|>\\nHello<|user|>'
    """
    checks.made_by("config", config, Config, "chat.preset")
    loaded, inputs = tokenizer_for(config, tokenizer), find_inputs(source)
    with skipping(reading.get("skip_bad", False)) as bad:
        reading["skip_bad"], reader = bad, _ChatReader(config, loaded, bad)
        records = read_examples(inputs, answered=config.phase == "train", **reading)
        try:
            examples = Ragged.join(reader.parts(records, inputs), None, reader.origins)
        except WrongData as error:
            raise error.args[0] from None
    examples.left_out = reader.left_out
    return finish(examples, config, loaded)
