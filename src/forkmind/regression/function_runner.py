"""The program that calls a user's check function, as `function_runner.py FILE NAME`, with the trial on stdin.

It exits 0 for a pass, 1 for a failure and 2 if the function gave no verdict. Its last line of output is the reason.
It imports nothing of ForkMind, so that it starts quickly.
"""

import importlib.util
import inspect
import json
import sys
import traceback
from pathlib import Path
from typing import Any


def _call(path: Path, name: str) -> Any:
    trial = json.load(sys.stdin.buffer)
    sys.path[:0] = [str(path.parent), str(Path.cwd())]
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path.name} is no Python file")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    spec.loader.exec_module(module)
    result = getattr(module, name)(trial)
    if inspect.iscoroutine(result):
        import asyncio

        return asyncio.run(result)
    return result


def _verdict(path: Path, name: str) -> tuple[int, str]:
    """Return the exit code and the reason."""
    try:
        result = _call(path, name)
    except BaseException as error:  # Also SystemExit, whose code must not count as a verdict.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        if isinstance(error, AssertionError):
            return 1, str(error) or f"`{frame.line}` failed at {place}"
        return 2, f"it raised {type(error).__name__} at {place}: {error}"
    if result is True:
        return 0, ""
    if result is False:
        return 1, "it returned False"
    return 2, f"it must return True or False, but returned {result!r}"


if __name__ == "__main__":
    exit_code, reason = _verdict(Path(sys.argv[1]), sys.argv[2])
    sys.stderr.flush()
    sys.stdout.flush()
    sys.stdout.buffer.write(b"\n" + " ".join(reason.split())[:500].encode(errors="replace"))
    sys.exit(exit_code)
