"""Python runs this at start-up under `forkmind live run`. It makes each LangGraph step a safe point."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent


def _with_safe_point(tick: Any) -> Any:
    from forkmind.livebranch.agent.api import branch_point

    def tick_after_safe_point(loop: Any, *args: Any, **options: Any) -> Any:
        branch_point()
        return tick(loop, *args, **options)

    return tick_after_safe_point


class _StepHook:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = (
            PathFinder.find_spec(name, path) if name in ("langgraph.pregel._loop", "langgraph.pregel.loop") else None
        )
        if spec:
            run = spec.loader.exec_module

            def run_and_hook(module: Any) -> None:
                run(module)
                if hasattr(getattr(module, "PregelLoop", None), "tick"):
                    module.PregelLoop.tick = _with_safe_point(module.PregelLoop.tick)

            spec.loader.exec_module = run_and_hook
        found: ModuleSpec | None = spec
        return found


class _Lender:
    """For an agent whose environment lacks ForkMind. Only this package is lent, and none of its neighbours."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(_HERE.parents[3])]) if name == "forkmind" else None


if __name__ == "sitecustomize":
    if sys.version_info >= (3, 11):  # noqa: UP036  The agent's Python may be older than ours.
        sys.meta_path[:] = [_StepHook(), *sys.meta_path, _Lender()]
    sys.path[:] = [entry for entry in sys.path if entry != str(_HERE)]
    if PathFinder.find_spec(__name__):  # The environment's own, which this one hid.
        del sys.modules[__name__]
        import_module(__name__)
