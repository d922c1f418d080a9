"""The demo's tests, pinned from its winning branch. A prompt that asks for speed fails both."""

from forkmind.regression.assertions import Assertions, ExpectedCall, RouteAssertions, ToolAssertions
from forkmind.regression.pin import pin_case, pin_trajectory
from forkmind.settings import Settings
from forkmind.store.database import Database


def pin_tests(settings: Settings, database: Database) -> None:
    """Pin the call that makes the right edit as a case, and the whole branch as a trajectory."""
    right_edit = ExpectedCall("edit_file", {"old": "total // size"})
    assertions = Assertions(contains=["round up"], tools=ToolAssertions(called=[right_edit], exact=True))
    pin_case(settings, database, "winning-fix~2", "finds-the-rounding", assertions)

    route = RouteAssertions(before=[["read_file", "edit_file"]])
    pin_trajectory(settings, database, "winning-fix", "fixes-paging", route)
