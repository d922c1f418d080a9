"""In these tests, the upstream answers as the mock provider does."""

import pytest

from tests.pytest_plugin.support import as_mock


@pytest.fixture
def box(box, upstream):
    upstream.script = as_mock
    return box
