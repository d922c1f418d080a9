"""A project whose providers all echo the last message."""

import pytest

from forkmind.wire.dialects import dialect_at
from forkmind.wire.neutral import Text, Usage, text_of
from tests.support import encode
from tests.support.upstream import SSE, Answer


def echo(seen, text=None):
    """Answers "re MESSAGE", in the request's dialect."""
    dialect = dialect_at(seen.path)
    text = text or "re " + text_of(dialect.messages(seen.json)[-1].parts)
    response = dialect.renderer.response("r", "m", [Text(text)], Usage(input=1, output=1))
    return (
        Answer(list(dialect.renderer.events(response)), headers=SSE)
        if seen.json.get("stream")
        else Answer([encode(response)])
    )


@pytest.fixture
def configure(box, upstream):
    """Returns the project. The providers `openai`, `anthropic` and `responses` each speak one dialect."""

    def with_settings(chat=""):
        upstream.script = echo
        box.configure_user(
            f'[providers.responses]\nurl = "{upstream.url}"\ndialect = "responses"\n'
            '[chat.models]\nopenai = "m"\nanthropic = "m"\nresponses = "m"\n'
        )
        box.configure_project(f'[chat]\nprovider = "openai"\n{chat}')
        return box.open()

    return with_settings


@pytest.fixture
def arch(configure):
    """A project with the session `one` in the space `arch`."""
    project = configure()
    project.spaces.create("arch")
    project.sessions.create("one", "arch")
    return project
