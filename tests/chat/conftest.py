"""Tokenizers with the small templates."""

import pytest

from tests.chat.models import CLOSED, METADATA, THINKING, Model


@pytest.fixture(scope="session")
def closed(tmp_path_factory):
    return Model(tmp_path_factory.mktemp("closed"), CLOSED)


@pytest.fixture(scope="session")
def thinking(tmp_path_factory):
    return Model(tmp_path_factory.mktemp("thinking"), THINKING)


@pytest.fixture(scope="session")
def metadata(tmp_path_factory):
    return Model(tmp_path_factory.mktemp("metadata"), METADATA)
