"""Reads a fine-tuning file into examples."""

import itertools
from typing import Unpack, cast

import numpy as np

from glmjax.chatglm.config import Config
from glmjax.chatglm.loading import Loading
from glmjax.chatglm.mindrecord import finished_examples
from glmjax.chatglm.text import Codec
from glmjax.host.cuts import describe_left_out
from glmjax.host.files import Paths, ReadOptions, Source, find_inputs, is_mindrecord, skipping
from glmjax.host.loading import TokenizerOrPath, finish, no_example
from glmjax.host.ragged import Ragged


def load(path: Source, config: Config, tokenizer: TokenizerOrPath = None, **reading: Unpack[ReadOptions]) -> Ragged:
    """Read and tokenize pairs or conversations, in any of the shapes of docs/chat.md, for `Loader` or `pack`.

    An example that is too long loses its oldest turns first. One with nothing to learn is counted in `left_out`.

    Args:
        path: Any source, such as a file or a `Dataset`. MindRecord files hold finished rows; see `load_mindrecord`.
        tokenizer: The version's tokenizer or its path. None takes the built-in one, for trials.
        reading: The options of `read_records`, such as `encoding`. `columns` has the file's own names for fields such
            as "prompt", "answer" and "history", or "messages". A bad record is an error, unless `skip_bad` is set.

    >>> from pathlib import Path
    >>> from glmjax import chatglm
    >>> _ = Path("train.csv").write_text("q,a\\nWhy?,Because.\\n")
    >>> examples = load("train.csv", chatglm.preset("v2"), columns={"prompt": "q", "answer": "a"})
    >>> len(examples), examples.origin(0)
    (1, 'train.csv, line 2')
    """
    codec = Codec(config, tokenizer)
    inputs = [] if is_mindrecord(path) else find_inputs(path)
    if is_mindrecord(stored := [each.path for each in inputs] or path):  # an iterator's paths are known only now
        return finished_examples(cast(Paths, stored), config, **reading)
    loading = Loading(codec)
    limits = config.limits if config.phase == "train" else {"prompt_lengths": config.limits["prompt_lengths"]}
    with skipping(reading.get("skip_bad", False)) as bad:
        parts = (part for part in loading.parts(loading.parse(inputs, bad, reading)) if len(part.index))
        if (first := next(parts, None)) is None:
            raise no_example(inputs, bad, describe_left_out(loading.left_out))
        examples = Ragged.join(itertools.chain([first], parts), limits, loading.origins)
    if not np.any(examples.examples.removed):  # such examples keep the digest that saved states hold
        examples.examples = examples.examples.replace(removed=None)
    examples.left_out, examples.revised = loading.left_out, loading.revised(examples)
    examples = finish(examples, config, codec.tokenizer)
    if loading.has_turns:
        examples.made_for = {**(examples.made_for or {}), "turns_cut_for": limits}
    return examples
