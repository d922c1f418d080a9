"""Which changes make an open dashboard refresh."""

from forkmind.server.pulse import read_pulse
from tests.support import user
from tests.support.recording import Recorder


def test_each_change_made_elsewhere_changes_the_pulse_and_reading_does_not(box):
    with Recorder(box) as record:
        first, second, _ = (record.chat(user(text)).node_id for text in "abc")
    database = box.open()._database

    def changes_pulse(*command):
        before = read_pulse(database)
        box.cli(*command)
        return read_pulse(database) != before

    assert not changes_pulse("log")
    assert changes_pulse("tag", "good", first)
    assert changes_pulse("tag", "good", second, "--force")
    assert changes_pulse("tag", "--delete", "good")
    assert changes_pulse("regression", "pin", first, "--name", "greets")
    assert not changes_pulse("regression", "list")
    assert changes_pulse("regression", "remove", "greets")
    assert changes_pulse("rm", first, "--yes")
    assert changes_pulse("rm", second, "--yes")
    assert changes_pulse("run", "true")
