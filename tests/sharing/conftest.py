"""The project that a run is handed to."""

import pytest

from tests.support.sandbox import Sandbox


@pytest.fixture
def receiver(tmp_path, upstream):
    with Sandbox(tmp_path / "receiver", upstream.url) as sandbox:
        yield sandbox
