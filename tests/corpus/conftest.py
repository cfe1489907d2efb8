"""Fixtures that the tests of corpora share."""

import os

import pytest

from glmjax.host.corpus import preparing, writing


@pytest.fixture
def small_steps(monkeypatch):
    """Make `prepare` save its work after every few documents."""
    monkeypatch.setattr(preparing, "CHUNK", 400)
    monkeypatch.setattr(writing, "SAVE_SECONDS", 0)
    monkeypatch.setattr(os, "fsync", lambda _: None)  # slow, and only a power cut could tell
