"""Fixtures for the tests of pinned tests."""

import pytest

from tests.support import user
from tests.support.recording import Recorder


@pytest.fixture
def answer(box):
    """The id of a recorded call that was answered with `OK`."""
    with Recorder(box) as recorder:
        return recorder.chat(user("One")).node_id
