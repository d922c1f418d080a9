from contextlib import closing

import pytest

from forkmind.history.files.opening import open_database
from tests.timetravel.rerun.in_process import Reruns


@pytest.fixture
def reruns(box, upstream):
    settings = box.settings()
    with closing(open_database(settings)) as database:
        yield Reruns(settings, database, upstream)
