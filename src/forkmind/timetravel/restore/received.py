"""What differs when the files of someone else's run are restored. Their paths mean nothing on this machine.

`writing.py` keeps every write inside the copy. This keeps the user's secrets out of the copy, and the copy away from
the folders in which the user's own programs are looked for.
"""

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

from forkmind.capture.workspace.key_files import has_secret_name
from forkmind.errors import InputError
from forkmind.history.records import RunRecord
from forkmind.history.workspace.contents import read_contents
from forkmind.history.workspace.reading import RunWorkspace, read_workspace
from forkmind.history.workspace.records import Entry, Tree
from forkmind.settings import STORE_NAME, home_folder
from forkmind.store.database import Connection, Database
from forkmind.timetravel.restore.git import CopyGit
from forkmind.timetravel.restore.layout import CopyLayout, MergedFile, is_folder

_SYSTEM_FOLDERS = (
    *("/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys"),
    *("/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/local", "/usr/sbin", "/usr/share"),
)


def clone_around(git: CopyGit, cwd: Path, workspace: RunWorkspace) -> Path | None:
    """The work tree that the user is in, if its repository has the commit that the run started from."""
    repository = workspace.start.repository
    top = git.usable_work_tree(cwd)
    if top and repository and repository.files and repository.commit and git.has_commit(top, repository.commit):
        return top
    return None


def with_program_here(database: Database, recorded: RunRecord, command: Sequence[str]) -> list[str]:
    """The command, with only its program's name if the path to that was on the sender's machine alone."""
    if not command:
        return []
    program = Path(recorded.cwd, command[0])
    with database.read() as connection:
        workspace = read_workspace(connection, recorded.id)
        if workspace and program.is_relative_to(workspace.root):
            entry = workspace.tree_at_start(connection).get(program.relative_to(workspace.root).as_posix())
            is_here = entry is not None and entry.kind == "file"
        else:
            is_here = os.path.isfile(command[0])  # noqa: PTH113  Unlike Path's, it takes any text as a name.
    return [command[0] if is_here else PureWindowsPath(command[0]).name or command[0], *command[1:]]


def screen_layout(connection: Connection, layout: CopyLayout, *, max_mib: float) -> None:
    """Leave out the user's key files, and the files that tools would take as their settings without being asked."""
    unwanted = [path for path in layout.sources if _is_unwanted(path, layout)]
    for path in unwanted:
        del layout.sources[path]  # What is below a folder is then not written either.
    layout.note_paths("The run is someone else's, so the copy lacks these", unwanted)

    uses = Counter(source.digest for source in layout.sources.values() if isinstance(source, Entry) and source.digest)
    size = 0
    for digest, content in read_contents(connection, uses.keys()):  # The sizes in a listing can be false.
        size += uses[digest] * len(content)
        if size > max_mib * (1 << 20):
            raise InputError(
                f"The run's files are over the limit of {max_mib:g} MiB, and were not restored. "
                "Raise `max_mib` under `[workspace]` in config.toml."
            )


def env_files_of(start: Tree) -> set[str]:
    """The paths of the `.env` files that the sender had. Only their names were recorded."""
    names = {path: path.rpartition("/")[2] for path, entry in start.items() if entry.kind == "omitted"}
    return {path for path, name in names.items() if name.startswith(".env") and has_secret_name(name)}


def add_empty_env_files(layout: CopyLayout, start: Tree) -> None:
    """A program that opens one can then start, and one that lists its folder sees what the recording has."""
    paths = env_files_of(start)
    for path in paths:
        layout.sources[path] = MergedFile(content=b"", mode=0o600)
    layout.note_paths("The sender's keys did not come with the run, so these are empty", paths)


def _is_unwanted(path: str, layout: CopyLayout) -> bool:
    folder, slash, name = path.rpartition("/")
    if name.casefold() == STORE_NAME or has_secret_name(name):
        return True
    # Git takes such a folder for a repository, and obeys the configuration in it.
    beside = folder + slash
    return name == "HEAD" and (is_folder(layout.sources.get(f"{beside}refs")) or f"{beside}commondir" in layout.sources)


def confine_links(layout: CopyLayout, root: Path, copy: Path) -> list[str]:
    """Remove the snapshot's links that lead out of the copy. Returns a note if there were any."""
    paths = [path for path, source in layout.sources.items() if isinstance(source, Entry) and source.kind == "link"]
    links = {path: copy / path for path in paths if _was_written(copy / path)}
    for link in links.values():
        target = link.readlink()
        if target.is_relative_to(root):
            link.unlink()
            link.symlink_to(os.path.relpath(copy / target.relative_to(root), link.parent))
    leaving = [path for path, link in links.items() if not Path(os.path.realpath(link)).is_relative_to(copy)]
    for path in leaving:
        links[path].unlink()
    removed = CopyLayout()
    removed.note_paths("These links lead out of the workspace, so the copy lacks them", leaving)
    return removed.notes


def _was_written(link: Path) -> bool:
    """Nothing is written below a link, so a path that passes through one names some other file."""
    return Path(os.path.realpath(link.parent)) == link.parent and link.is_symlink()


def why_not_cover(originals: Sequence[Path], layout: CopyLayout, env: Mapping[str, str]) -> str | None:
    """Why the copy may not stand in for these folders: the run's files would take the place of the user's programs."""
    home = home_folder(env).resolve()
    system = [Path(folder).resolve() for folder in _SYSTEM_FOLDERS]
    searched = [Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve(), *_search_paths(env)]
    for original in originals:
        holds_the_basics = any(
            folder.is_relative_to(original) for folder in (home, Path(tempfile.gettempdir()).resolve(), *system)
        )
        is_among_settings = original.is_relative_to(home) and original.relative_to(home).as_posix().startswith(".")
        is_among_programs = any(map(original.is_relative_to, (*system, *searched)))
        inner = [folder.relative_to(original).as_posix() for folder in searched if folder.is_relative_to(original)]
        displaces_programs = any(_supplies(layout, path) or _hides(layout, original, path) for path in inner)
        if holds_the_basics or is_among_settings or is_among_programs or displaces_programs:
            return f"someone else's files may not stand in for {original}, where your programs or settings are found"
    return None


def _search_paths(env: Mapping[str, str]) -> list[Path]:
    """The folders in PATH, PYTHONPATH, LD_LIBRARY_PATH and their like."""
    lists = [value for name, value in env.items() if name.endswith("PATH")]
    return [
        Path(os.path.realpath(entry)) for value in lists for entry in value.split(os.pathsep) if entry[:1] == os.sep
    ]


def _hides(layout: CopyLayout, original: Path, path: str) -> bool:
    """Whether the user has a folder at this path that the copy lacks, such as the `bin` of a virtual environment."""
    on_the_way = (layout.sources.get(step.as_posix()) for step in (Path(path), *Path(path).parents))
    comes_from_today = any(isinstance(source, os.stat_result) for source in on_the_way)
    return (original / path).is_dir() and not comes_from_today


def _supplies(layout: CopyLayout, path: str) -> bool:
    """Whether the snapshot puts anything at this path, or a link on the way to it."""
    on_the_way = (layout.sources.get(parent.as_posix()) for parent in Path(path).parents)
    has_link = any(isinstance(source, Entry) and source.kind == "link" for source in on_the_way)
    return has_link or isinstance(layout.sources.get(path), Entry)
