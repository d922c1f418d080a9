"""Where a backup can go."""

from pathlib import Path

from tests.support import user


def test_an_empty_folder_is_filled_where_a_rename_cannot_replace_one(box, project, monkeypatch):
    replace = Path.replace

    def as_on_windows(source, target):
        if Path(target).is_dir():
            raise PermissionError("Access is denied")
        return replace(source, target)

    project.capsules.save([user("kept")])
    target = box.home / "backup"
    target.mkdir()
    monkeypatch.setattr(Path, "replace", as_on_windows)
    project.backup(target)
    assert (target / "store.json").exists()
