"""Git repositories to record in, and runs whose steps a test plays by hand."""

import subprocess

from forkmind.capture.call import Call, Labels
from forkmind.capture.launch.embedded_proxy import new_run
from forkmind.history.write.runs import save_run

_GIT_SETTINGS = ("user.name=Tester", "user.email=tester@example.com", "gc.auto=0", "protocol.file.allow=always")


def git(box, *arguments):
    """Runs git in the project, and returns what it printed."""
    settings = [word for setting in _GIT_SETTINGS for word in ("-c", setting)]
    command = ["git", *settings, *map(str, arguments)]
    return subprocess.run(command, cwd=box.dir, env=box.env, check=True, capture_output=True, text=True).stdout.strip()


def stored_run(database):
    """Stores a new run without calls, and returns its id."""
    run = new_run(None, [], "")
    with database.write() as connection:
        save_run(connection, run)
    return run.id


async def begin_step(hook, step):
    """Takes a hook through a call that is answered at once."""
    call = Call(dialect=None, provider=None, path="", body=b"", labels=Labels(step=step))
    await hook.before_send(call)
    await hook.after_commit(call, None)
