"""Python runs this at start-up under `forkmind live run`. It makes each LangGraph step a safe point."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent
_LANGGRAPH_LOOP_MODULES = ("langgraph.pregel._loop", "langgraph.pregel.loop")


def _with_safe_point(tick: Any) -> Any:
    from forkmind.livebranch.agent.api import branch_point

    def tick_after_safe_point(loop: Any, *args: Any, **options: Any) -> Any:
        branch_point()
        return tick(loop, *args, **options)

    return tick_after_safe_point


class _LangGraphPatcher:
    """An import hook that adds the safe point to LangGraph's loop, when that is imported."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _LANGGRAPH_LOOP_MODULES:
            return None
        spec: Any = PathFinder.find_spec(name, path)
        if not spec:
            return None
        exec_module = spec.loader.exec_module

        def exec_and_patch(module: Any) -> None:
            exec_module(module)
            loop_class: Any = getattr(module, "PregelLoop", None)
            if hasattr(loop_class, "tick"):
                loop_class.tick = _with_safe_point(loop_class.tick)

        spec.loader.exec_module = exec_and_patch
        return spec


class _ForkMindFinder:
    """An import hook that finds ForkMind for an agent whose environment lacks it. It finds no other package."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "forkmind":
            return None
        return PathFinder.find_spec(name, [str(_HERE.parents[3])])


if __name__ == "sitecustomize":
    if sys.version_info >= (3, 11):  # noqa: UP036  The agent's Python may be older than ours.
        sys.meta_path[:] = [_LangGraphPatcher(), *sys.meta_path, _ForkMindFinder()]
    sys.path[:] = [entry for entry in sys.path if entry != str(_HERE)]
    if PathFinder.find_spec(__name__):  # The environment's own, which this one hid.
        del sys.modules[__name__]
        import_module(__name__)
