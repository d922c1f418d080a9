"""The attempts that are shown around one attempt."""

from contextlib import closing

from forkmind import Edit
from forkmind.history.files.opening import open_database
from forkmind.history.read.surroundings import surroundings_of
from tests.support.lived_in import live_in


def refs(steps):
    return [step.ref for step in steps]


def test_an_attempt_is_among_those_of_its_own_run(box, upstream, project):
    store = live_in(box, upstream)
    opening, last = store.opening, store.closing
    [fork] = project.fork(f"{last}@1", Edit(hint="Be brief.")).nodes
    [root_fork] = project.fork(f"{opening}@1", Edit(hint="Be brief.")).nodes
    with closing(open_database(box.settings())) as database:
        assert refs(surroundings_of(database, f"{opening}@1").rest_of_run) == [f"{last}@1"]
        assert refs(surroundings_of(database, f"{opening}@3").rest_of_run) == [f"{last}@6"]
        assert refs(surroundings_of(database, f"{last}@1").path) == [f"{opening}@1", f"{last}@1"]
        assert refs(surroundings_of(database, f"{last}@6").path) == [f"{opening}@3", f"{last}@6"]
        assert refs(surroundings_of(database, last).path) == [f"{opening}@2", f"{last}@2"]
        assert surroundings_of(database, f"{last}@3").rest_of_run == []
        assert surroundings_of(database, last).source is None
        assert surroundings_of(database, fork).source.ref == f"{last}@1"
        assert surroundings_of(database, root_fork).source.ref == f"{opening}@1"
        assert surroundings_of(database, f"{last}@3").source.ref == f"{last}@2"
        assert surroundings_of(database, store.fork).source.ref == f"{last}@2"
