"""Asks git about a workspace: where its work tree is, what it ignores, and the state of its repository.

Only commands that write nothing are used. `git status` is not one of them, since it refreshes the index.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from forkmind.errors import ForkMindError
from forkmind.history.workspace.records import REPOSITORY_STATE

# Git sets these for its hooks. They would point our commands at another repository.
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_SHARED_BY_WORKTREES = ("refs", "packed-refs", "reftable")
_LIST_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
_TIMEOUT_S = 60


class GitError(ForkMindError):
    """A git command failed."""


class Git:
    """The `git` on the user's PATH. Without one, no folder is a work tree and nothing is ignored."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = {name: value for name, value in env.items() if name not in _LOCATION_VARIABLES}
        self._program = shutil.which("git", path=env.get("PATH"))

    def work_tree(self, folder: Path) -> Path | None:
        """The top of the work tree that a folder is in, if it is in one.

        This raises if there is a repository that git will not open, such as another user's.
        """
        if not self._program or not any((above / ".git").exists() for above in (folder, *folder.parents)):
            return None
        return Path(_text(self._output(folder, "rev-parse", "--show-toplevel")))

    def usable_work_tree(self, folder: Path) -> Path | None:
        """Like `work_tree`, but a repository that git will not open counts as none."""
        try:
            return self.work_tree(folder)
        except GitError:
            return None

    def head(self, folder: Path) -> tuple[str | None, str | None]:
        """The commit and the branch that are checked out."""
        commit = self._line(folder, "rev-parse", "--quiet", "--verify", "HEAD")
        branch = self._line(folder, "symbolic-ref", "--quiet", "--short", "HEAD")
        return commit, branch and os.fsencode(branch).decode(errors="replace")

    def state_files(self, top: Path) -> Iterator[tuple[str, Path]]:
        """The files that hold HEAD, the refs and the index, each with the name that it has in an ordinary `.git`."""
        own = top / _text(self._output(top, "rev-parse", "--git-dir"))
        shared = top / _text(self._output(top, "rev-parse", "--git-common-dir"))
        for pattern in REPOSITORY_STATE:
            folder = shared if pattern in _SHARED_BY_WORKTREES else own
            for match in folder.glob(pattern):
                for path in (match, *match.rglob("*")):
                    if path.is_file() and path.suffix != ".lock":
                        yield path.relative_to(folder).as_posix(), path

    def ignored(self, folder: Path) -> set[str]:
        """The ignored paths in a folder, relative to it. An ignored folder stands for all that it holds."""
        if not self._program:
            return set()
        try:
            listing = self._output(folder, *_LIST_IGNORED)
        except GitError:
            if self.usable_work_tree(folder) == folder:
                raise
            listing = self._ignored_by_own_rules(folder)
        if listing == b"./\0":  # A repository further up ignores the whole folder.
            listing = self._ignored_by_own_rules(folder)
        paths = {path.rstrip("/") for path in os.fsdecode(listing).split("\0")} - {"", "."}
        # Git also lists a folder that no rule names, if all that it holds is ignored.
        return paths - {path.rpartition("/")[0] for path in paths}

    def _ignored_by_own_rules(self, folder: Path) -> bytes:
        """Apply the .gitignore files of a folder that has no repository, by lending it an empty one."""
        with tempfile.TemporaryDirectory(prefix="forkmind-git-") as empty:
            self._output(Path(empty), "init", "--quiet", "--bare", "--template=")
            return self._output(folder, f"--git-dir={empty}", "--work-tree=.", *_LIST_IGNORED)

    def _line(self, folder: Path, *arguments: str) -> str | None:
        """What a command prints, or None if it fails."""
        try:
            return _text(self._output(folder, *arguments))
        except GitError:
            return None

    def _output(self, folder: Path, *arguments: str) -> bytes:
        assert self._program
        try:
            result = subprocess.run(
                [self._program, "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments],
                cwd=folder,
                env=self._env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=False,
                timeout=_TIMEOUT_S,
                start_new_session=True,  # Ctrl-C is for the recorded program, which may well go on.
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitError(f"git failed in {folder}: {error}") from error
        if result.returncode:
            reason = result.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise GitError(f"git failed in {folder}: {reason.rstrip('.')}.")
        return result.stdout


def _text(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")
