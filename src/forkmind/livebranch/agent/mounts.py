"""A workspace at its own path, copy-on-write: an overlay mount in a namespace that ends with its processes."""

import ctypes
import os
import sys
from pathlib import Path

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_RECURSIVE, _SLAVE = 0x4000, 0x80000
_CAPABILITY_VERSION = 0x20080522


def _libc(name: str, *args: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*args):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def _unshare() -> bool:
    """True if it took a user namespace. Root does without, and so keeps its rights."""
    try:
        _libc("unshare", _NEW_MOUNTS)
    except PermissionError:
        user, group = os.geteuid(), os.getegid()
        _libc("unshare", _NEW_USERS | _NEW_MOUNTS)
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", name).write_text(text)
        return True
    return False


def mount_overlay(base: str, own: str, target: str) -> None:
    """`own` is an empty folder for what this process changes."""
    if sys.platform != "linux":
        raise OSError("only Linux has overlay mounts")
    layers = {"lowerdir": base, "upperdir": f"{own}/upper", "workdir": f"{own}/work"}
    for name in ("upperdir", "workdir"):
        Path(layers[name]).mkdir()
    Path(layers["upperdir"]).chmod(Path(base).stat().st_mode)
    unprivileged = _unshare()
    _libc("mount", None, b"/", None, ctypes.c_ulong(_RECURSIVE | _SLAVE), None)
    escapes = str.maketrans({one: f"\\{one}" for one in "\\,:"})
    options = [
        *(f"{name}={path.translate(escapes)}" for name, path in layers.items()),
        "userxattr" if unprivileged else "redirect_dir=on",
    ]
    _libc("mount", b"overlay", os.fsencode(target), b"overlay", ctypes.c_ulong(0), os.fsencode(",".join(options)))
    if unprivileged and os.geteuid():  # The namespace's rights would let it write to its own read-only files.
        _libc("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)())


def join(users: str, mounts: str) -> None:
    with Path(users).open("rb") as user_space, Path(mounts).open("rb") as mount_space:
        if os.fstat(user_space.fileno()).st_ino != Path("/proc/self/ns/user").stat().st_ino:
            _libc("setns", user_space.fileno(), _NEW_USERS)
        _libc("setns", mount_space.fileno(), _NEW_MOUNTS)
