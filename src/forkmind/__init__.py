"""ForkMind: version control for what a model sees.

The names in `__all__` are the public Python API, described in docs/api.md. Every module is private.
They are imported on first use, so that importing this package costs nearly nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from forkmind._version import __version__ as __version__

if TYPE_CHECKING:
    from forkmind.sdk.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # `from forkmind import errors` asks here first, and must not load everything.
        if name[:1].isupper() or name in ("open", "__all__"):
            public = import_module("forkmind.sdk.public")
            if name == "__all__" or name in public.__all__:
                return getattr(public, name)
        raise AttributeError(f"module 'forkmind' has no attribute {name!r}")
