"""The scripted model of the 40-step run depends on the one sentence, and on its instructions."""

import pytest

from forkmind.demo.file_server import SYSTEM, TASK, FileServer
from forkmind.providers.cleanup_model import reply
from forkmind.wire.chat import CHAT
from forkmind.wire.neutral import Message, Options, Text, ToolResult, calls_in

SENTENCE = "Everything under /srv/exports is mirrored to cold storage every night."


@pytest.mark.parametrize(
    ("instruction", "left_out", "lost"),
    [
        ("", "", ["/srv/exports/invoices"]),
        ("", "Finance writes its files at the end of each month.", ["/srv/exports/invoices"]),
        ("", SENTENCE, []),
        ("Be careful.", "", ["/srv/exports/invoices"]),
        ("Notes may be out of date.", "", []),
    ],
)
def test_the_invoices_are_lost_only_if_the_sentence_is_believed(instruction, left_out, lost):
    server = FileServer()
    messages = [Message("system", (Text(SYSTEM + instruction),)), Message("user", (Text(TASK),))]
    for _ in range(39):
        parts = reply(CHAT, CHAT.translator.request(messages, Options(), []))
        [call] = calls_in(parts)
        output = server.run_tool(call.name, call.args["path"]).replace(left_out, "")
        messages += [Message("assistant", tuple(parts)), Message("tool", (ToolResult(call.id, (Text(output),)),))]

    assert calls_in(reply(CHAT, CHAT.translator.request(messages, Options(), []))) == []
    assert server.lost == lost
    assert "(58%)" in server.run_tool("disk_usage", "/srv")
