"""`load`: reads a file in the way that the config's class asks for."""

from typing import Unpack

from glmjax.core import checks
from glmjax.host.examples import Examples
from glmjax.host.files import ReadOptions, Source, choose_split, skipping
from glmjax.host.loading import TokenizerOrPath, finish, tokenizer_for
from glmjax.scoring.config import ScoringConfig, WikiTextConfig, WindowConfig
from glmjax.scoring.last_words import load_last_words
from glmjax.scoring.texts import load_texts
from glmjax.scoring.wikitext import load_wikitext


def load(
    path: Source, config: ScoringConfig, tokenizer: TokenizerOrPath = None, **reading: Unpack[ReadOptions]
) -> Examples:
    """Read and tokenize text to score, for `Loader`. It is held in memory; a corpus from `prepare` is not.

    Args:
        path: Any source. What a line or record is depends on the config:

            - `text` presets: a document, as for `prepare`. The result's `words` is for a word-adjusted perplexity.
            - `wikitext` presets: a line of the one document, of 2**27 characters at most. The result has `words` too.
            - `lambada` presets: a `text` that ends in the word, or a `context` and a `word`.

            The last two read the test split of a source that has splits.
        tokenizer: A tokenizer or its path. None takes the built-in one, for trials.
        reading: The options of `read_records`, such as `columns`. A bad record is an error, unless `skip_bad` is set.

    >>> from pathlib import Path
    >>> from glmjax import scoring
    >>> _ = Path("news.txt").write_text("It rained all day.\\nIt stopped.\\n")
    >>> windows = load("news.txt", scoring.preset("text_causal", seq_length=16))
    >>> len(windows), windows.words, windows.origin(2)
    (3, 4, 'news.txt, line 2, tokens 0:11')
    """
    checks.made_by("config", config, ScoringConfig, "scoring.preset")
    tokenizer = tokenizer_for(config, tokenizer)
    examples: Examples
    with skipping(reading.get("skip_bad", False)) as bad:
        reading["skip_bad"] = bad
        if isinstance(config, WikiTextConfig):
            test_split = choose_split(path, "test", {"test": "wiki.test.tokens"})
            examples = load_wikitext(test_split, config, tokenizer, bad, **reading)
        elif isinstance(config, WindowConfig):
            examples = load_texts(path, config, tokenizer, bad, **reading)
        else:
            examples = load_last_words(choose_split(path, "test"), config, tokenizer, bad, **reading)
    return finish(examples, config, tokenizer)
