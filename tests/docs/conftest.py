"""The docs' examples type many commands, so their shells get the `forkmind` that starts quickly."""

from contextlib import nullcontext

import pytest

from tests.support.shell import forking_in_shells


@pytest.fixture
def box(box, request):
    # The README's examples keep the installed executable, as a new user meets it.
    with nullcontext() if "README.md" in request.node.name else forking_in_shells(box):
        yield box
