"""The git commands that making a copy needs. They write only to the copy, or to a temporary folder."""

import tempfile
from pathlib import Path

from forkmind.capture.workspace.git import Git, GitError

_OWN_COMMIT = (
    "user.name=ForkMind",
    "user.email=forkmind@localhost",
    "commit.gpgsign=false",
    "core.hooksPath=.git/none",
)


class CopyGit(Git):
    """Git, for a copy. Where it is not installed, nothing merges and no repository is made."""

    def merge_texts(self, *, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
        """A three-way merge. None if the changes overlap, or if the files are binary."""
        if not self._program:
            return None
        with tempfile.TemporaryDirectory(prefix="forkmind-merge-") as folder:
            for name, content in (("ours", ours), ("base", base), ("theirs", theirs)):
                Path(folder, name).write_bytes(content)
            try:
                return self._output(Path(folder), "merge-file", "-p", "-q", "ours", "base", "theirs")
            except GitError:
                return None

    def has_commit(self, top: Path, commit: str) -> bool:
        return bool(self._program) and commit.isalnum() and self._line(top, "cat-file", "-t", commit) == "commit"

    def set_config(self, config: Path, name: str, value: str) -> None:
        if self._program:
            self._output(Path(config.anchor), "config", "-f", str(config), name, value)

    def start_repository(self, top: Path, branch: str | None) -> None:
        """Make a repository whose one commit holds the folder's files."""
        if not self._program:
            return
        self._output(top, "init", "-q")
        if branch:
            self._line(top, "symbolic-ref", "HEAD", f"refs/heads/{branch}")
        settings = [word for setting in _OWN_COMMIT for word in ("-c", setting)]
        self._line(top, *settings, "add", "-A")
        self._line(top, *settings, "commit", "-q", "-m", "The files as the run found them")
