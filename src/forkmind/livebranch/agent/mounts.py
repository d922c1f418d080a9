"""A workspace at its own path, copy-on-write: an overlay mount in a namespace that ends with its processes."""

import ctypes
import os
import sys
from pathlib import Path

# Linux's constants, under their own names.
_CLONE_NEWNS = 0x20000
_CLONE_NEWUSER = 0x10000000
_MS_REC = 0x4000
_MS_SLAVE = 0x80000
_LINUX_CAPABILITY_VERSION_3 = 0x20080522

_OPTION_ESCAPES = str.maketrans({character: f"\\{character}" for character in "\\,:"})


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


def mount_overlay(base: str, own_folder: str, target: str) -> None:
    """Show `base` at `target`, for this process alone. What the process changes goes into `own_folder`."""
    if sys.platform != "linux":
        raise OSError("only Linux has overlay mounts")
    layers = {"lowerdir": base, "upperdir": f"{own_folder}/upper", "workdir": f"{own_folder}/work"}
    for name in ("upperdir", "workdir"):
        Path(layers[name]).mkdir()
    Path(layers["upperdir"]).chmod(Path(base).stat().st_mode)
    unprivileged = _enter_new_namespace()
    _libc("mount", None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_SLAVE), None)  # So that no mount spreads outside.
    options = [f"{name}={path.translate(_OPTION_ESCAPES)}" for name, path in layers.items()]
    options.append("userxattr" if unprivileged else "redirect_dir=on")
    _libc("mount", b"overlay", os.fsencode(target), b"overlay", ctypes.c_ulong(0), os.fsencode(",".join(options)))
    if unprivileged and os.geteuid():  # The namespace's rights would let it write to its own read-only files.
        _drop_capabilities()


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
