import json
import shutil

import pytest

from forkmind.store.folder import FORMAT_VERSION
from tests.support import ROOT, assistant, user
from tests.support.recording import Recorder

pytestmark = pytest.mark.both_engines


def holds(new, old):
    """Later versions may add fields."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("source", ["store.zip", "export.jsonl"])
def test_what_a_release_wrote_opens_whole_and_can_be_continued(box, version, source):
    saved = ROOT / f"tests/cases/stores/{version}"
    if source == "store.zip":
        box.env.pop("FORKMIND_DATABASE_URL", None)
        shutil.unpack_archive(saved / source, box.store)
    else:
        box.cli("import", saved / source)
    exports = (box.cli("export").stdout, (saved / "export.jsonl").read_bytes())
    assert holds(*([json.loads(line) for line in export.splitlines()] for export in exports))
    project = box.open()
    assert project.verify().ok
    [hit] = project.search("CONTINUE ME").items
    with Recorder(box) as record:
        assert record.chat(user("continue me"), assistant("go on"), user("now")).parent_id == hit.id
