"""ForkMind: version control for what a model sees.

The names in `__all__` and the SDK wrappers are the public Python API, described in docs/api.md.
Every module is private. Names are imported on first use, so that importing this package costs nearly nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from forkmind._version import __version__ as __version__

if TYPE_CHECKING:
    from forkmind.sdk.anthropic_clients import AsyncForkMindAnthropic as AsyncForkMindAnthropic
    from forkmind.sdk.anthropic_clients import ForkMindAnthropic as ForkMindAnthropic
    from forkmind.sdk.openai_clients import AsyncForkMindOpenAI as AsyncForkMindOpenAI
    from forkmind.sdk.openai_clients import ForkMindOpenAI as ForkMindOpenAI
    from forkmind.sdk.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # The wrappers are not in `__all__`, since they need an extra.
        if name in ("ForkMindOpenAI", "AsyncForkMindOpenAI"):
            return getattr(import_module("forkmind.sdk.openai_clients"), name)
        if name in ("ForkMindAnthropic", "AsyncForkMindAnthropic"):
            return getattr(import_module("forkmind.sdk.anthropic_clients"), name)
        # `from forkmind import errors` asks here first, and must not load everything.
        may_be_public = name[:1].isupper() or name in ("open", "record", "__all__")
        if may_be_public:
            public = import_module("forkmind.sdk.public")
            if name == "__all__" or name in public.__all__:
                return getattr(public, name)
        raise AttributeError(f"module 'forkmind' has no attribute {name!r}")
