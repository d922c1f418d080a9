"""Showing a folder at another folder's path, in a mount namespace that ends with its processes.

Only a process with one thread can enter a namespace. So this file is also a script, which makes mounts and then
becomes a command: `python mounts.py VIEW [COMMAND ...]`, where VIEW is a `MountView` as JSON. It imports only the
standard library.
"""

import ctypes
import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypedDict

# Linux's constants, under their own names.
_CLONE_NEWNS = 0x20000
_CLONE_NEWUSER = 0x10000000
_MS_RDONLY = 0x1
_MS_NOSUID_NODEV_NOEXEC = 0xE
_MS_REMOUNT = 0x20
_MS_BIND = 0x1000
_MS_MOVE = 0x2000
_MS_REC = 0x4000
_MS_UNBINDABLE = 0x20000
_MS_SLAVE = 0x80000
_LINUX_CAPABILITY_VERSION_3 = 0x20080522

_MAX_SCAFFOLD_ENTRIES = 5000
_OPTION_ESCAPES = str.maketrans({character: f"\\{character}" for character in "\\,:"})


class Overlay(TypedDict):
    """Shows `lower` at `target`. What is changed there goes into `upper`, and `work` is an empty folder beside that."""

    lower: str
    upper: str
    work: str
    target: str


class Alias(TypedDict):
    """Shows `folder` at the empty folder `target` too, where it stays in reach once its own path is covered.

    It is read-only there, so a program that clears out its temporary files cannot harm it.
    """

    folder: str
    target: str


class MountView(TypedDict):
    """Shows the folder `source`, with its overlays, at each of `targets`."""

    source: str
    overlays: list[Overlay]
    aliases: list[Alias]
    targets: list[str]
    scaffold: str  # A folder for the mount point of a target that does not exist.
    cwd: str


def _libc(name: str, *args: object) -> None:
    """Call a function of the C library, and raise OSError if it fails."""
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    if function(*args):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def _enter_new_namespace() -> bool:
    """Enter a mount namespace, and return whether that took a user namespace too.

    Root does without one, and so keeps its rights.
    """
    try:
        _libc("unshare", _CLONE_NEWNS)
    except PermissionError:
        user = os.geteuid()
        group = os.getegid()
        _libc("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        return True
    return False


@contextmanager
def _own_mounts() -> Iterator[bool]:
    """Enter a namespace, to make mounts in the block. Gives whether that took a user namespace."""
    if sys.platform != "linux":
        raise OSError("only Linux has overlay mounts")
    unprivileged = _enter_new_namespace()
    _libc("mount", None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_SLAVE), None)  # So that no mount spreads outside.
    yield unprivileged
    if unprivileged and os.geteuid():  # The namespace's rights would let it write to its own read-only files.
        _drop_capabilities()


def _overlay(overlay: Overlay, *, unprivileged: bool) -> None:
    layers = {"lowerdir": overlay["lower"], "upperdir": overlay["upper"], "workdir": overlay["work"]}
    options = [f"{name}={path.translate(_OPTION_ESCAPES)}" for name, path in layers.items()]
    options.append("userxattr" if unprivileged else "redirect_dir=on")
    target = os.fsencode(overlay["target"])
    _libc("mount", b"overlay", target, b"overlay", ctypes.c_ulong(0), os.fsencode(",".join(options)))


def _bind(source: Path, target: Path) -> None:
    _libc("mount", os.fsencode(source), os.fsencode(target), None, ctypes.c_ulong(_MS_BIND | _MS_REC), None)


def _add_alias(alias: Alias) -> None:
    target = Path(alias["target"])
    _bind(Path(alias["folder"]), target)
    inherited_flags = os.statvfs(target).f_flag & _MS_NOSUID_NODEV_NOEXEC  # A user namespace may not drop them.
    flags = _MS_REMOUNT | _MS_BIND | _MS_RDONLY | inherited_flags
    _libc("mount", None, os.fsencode(target), None, ctypes.c_ulong(flags), None)


def mount_overlay(base: str, own_folder: str, target: str, aliases: Sequence[Alias] = ()) -> None:
    """Show `base` at `target`, for this process alone. What the process changes goes into `own_folder`."""
    overlay = Overlay(lower=base, upper=f"{own_folder}/upper", work=f"{own_folder}/work", target=target)
    Path(overlay["upper"]).mkdir()
    Path(overlay["work"]).mkdir()
    Path(overlay["upper"]).chmod(Path(base).stat().st_mode)
    with _own_mounts() as unprivileged:
        for alias in aliases:
            _add_alias(alias)
        _overlay(overlay, unprivileged=unprivileged)


def _enter_view(view: MountView) -> None:
    with _own_mounts() as unprivileged:
        for alias in view["aliases"]:
            _add_alias(alias)
        for overlay in view["overlays"]:
            _overlay(overlay, unprivileged=unprivileged)
        for target in map(Path, view["targets"]):
            if not target.exists():
                _add_mount_point(target, Path(view["scaffold"]))
            _bind(Path(view["source"]), target)
    os.chdir(view["cwd"])


def _add_mount_point(target: Path, scaffold: Path) -> None:
    """Make a folder appear in this namespace alone.

    The nearest folder above it is covered by `scaffold`, which shows the same entries and the new folder too.
    """
    above = next(folder for folder in target.parents if folder.exists())
    entries = list(above.iterdir())
    if above == above.parent or len(entries) > _MAX_SCAFFOLD_ENTRIES:
        raise OSError(f"that folder is gone, and cannot be shown in {above}")
    (scaffold / target.relative_to(above)).mkdir(parents=True, exist_ok=True)
    scaffold.chmod(above.stat().st_mode | 0o700)
    # Or the entry that holds the scaffold would bring along all the mounts that were made in it before.
    _bind(scaffold, scaffold)
    _libc("mount", None, os.fsencode(scaffold), None, ctypes.c_ulong(_MS_UNBINDABLE), None)
    for entry in entries:
        with suppress(FileNotFoundError, PermissionError):
            _mirror(entry, scaffold / entry.name)
    _libc("mount", os.fsencode(scaffold), os.fsencode(above), None, ctypes.c_ulong(_MS_MOVE), None)


def _mirror(entry: Path, mirror: Path) -> None:
    """Show a file, a folder or a link at another path. An earlier namespace may have left its mount point there."""
    if entry.is_symlink():
        mirror.unlink(missing_ok=True)
        mirror.symlink_to(entry.readlink())
        return
    if not os.path.lexists(mirror):
        if entry.is_dir():
            mirror.mkdir()
        else:
            mirror.touch()
    _bind(entry, mirror)


def _drop_capabilities() -> None:
    header = (ctypes.c_uint32 * 2)(_LINUX_CAPABILITY_VERSION_3, 0)
    empty_sets = (ctypes.c_uint32 * 6)()
    _libc("capset", header, empty_sets)


def join_namespaces(user_path: str, mount_path: str) -> None:
    """Enter the namespaces in which a child has its overlay."""
    with Path(user_path).open("rb") as user_namespace, Path(mount_path).open("rb") as mount_namespace:
        if os.fstat(user_namespace.fileno()).st_ino != Path("/proc/self/ns/user").stat().st_ino:
            _libc("setns", user_namespace.fileno(), _CLONE_NEWUSER)
        _libc("setns", mount_namespace.fileno(), _CLONE_NEWNS)


def become(command: Sequence[str]) -> None:
    """Replace this process with the command."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and that is inherited.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], list(command))
    except OSError as error:
        print(f"forkmind: Cannot run {command[0]!r}: {error.strerror}. Check its name and PATH.", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


def command_in(view: MountView, command: Sequence[str]) -> list[str]:
    """The command line that runs `command` with these mounts. With an empty command, it only tries them."""
    return [sys.executable, "-I", "-S", __file__, json.dumps(view), *command]


def main(view_json: str, *command: str) -> None:
    try:
        _enter_view(json.loads(view_json))
    except OSError as error:
        sys.exit(f"forkmind: Cannot mount the copy of the workspace: {error}" if command else str(error))
    if command:
        become(command)


if __name__ == "__main__":
    main(*sys.argv[1:])
