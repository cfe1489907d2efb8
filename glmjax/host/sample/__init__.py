"""A little model-written English and Chinese prose, to try glmjax without any data."""

from pathlib import Path


def sample_text() -> Path:
    """Return the path of the sample: JSON Lines, with one document a line in the field `text`.

    >>> sample_text().name
    'sample.jsonl'
    """
    return Path(__file__).with_name("sample.jsonl")
