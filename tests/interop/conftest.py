"""These tests run tiny torch models."""

import pytest
import torch


@pytest.fixture(autouse=True)
def light_work():
    """With more than one, torch's threads spin against other test workers."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
