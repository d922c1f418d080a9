"""One conversation with parallel tool calls, taken in every dialect through the features that read its messages."""

import asyncio
import json
from contextlib import closing

import pytest

from forkmind.blame.spans import CutRequest
from forkmind.capture.call import Call
from forkmind.history.files.opening import open_database
from forkmind.offload.handles import HANDLE
from forkmind.offload.hook import OffloadHook
from forkmind.offload.policy import offload_options
from forkmind.providers.registry import Registry
from forkmind.store.listing import Filter
from forkmind.telemetry.exporter import Exporter
from forkmind.timetravel.compare.inspection import inspect
from forkmind.timetravel.edit.edits import Edit, edit_settings
from forkmind.wire.dialects import DIALECTS
from forkmind.wire.neutral import Head, Message, Options, Text, Tool, ToolCall, ToolResult, Usage, describe
from tests.support import encode
from tests.support.recording import Recorder
from tests.support.upstream import Answer

WITH_TOOLS = [name for name, dialect in DIALECTS.items() if not dialect.is_single_prompt]
OPTIONS = Options(model="m", tools=tuple(Tool(name, "Looks it up.", {"type": "object"}) for name in ("tide", "wind")))
OPENING = [Message("system", (Text("Be a harbourmaster."),)), Message("user", (Text("Can I sail?"),))]


@pytest.fixture(params=WITH_TOOLS)
def dialect(request):
    return DIALECTS[request.param]


def exchange(dialect, tide, wind, day=0):
    """Returns a reply that calls both tools, and their results. Gemini, like Ollama, needs no ids."""
    tide_id, wind_id = (None, None) if dialect.name in ("gemini", "ollama") else (f"tide{day}", f"wind{day}")
    calls = (ToolCall(tide_id, "tide", {"day": day}), ToolCall(wind_id, "wind", {"day": day}))
    results = (ToolResult(tide_id, (Text(tide),)), ToolResult(wind_id, (Text(wind),)))
    return [Message("assistant", calls), Message("tool", results)]


def request_of(dialect, messages):
    return dialect.translator.request([*OPENING, *messages], OPTIONS, [])


def path_of(dialect):
    return dialect.paths.make(Head(model="m"))


def result_texts(dialect, request):
    parts = [part for message in dialect.messages(request) for part in message.parts]
    return [describe(part) for part in parts if isinstance(part, ToolResult)]


def record(box, dialect, tide="Low water.", wind="A gale."):
    """Records the conversation as a run, and returns the id of its last node."""
    reply, results = exchange(dialect, tide, wind)
    with Recorder(box, "run1", count_steps=True) as recorder:
        for messages, parts in [([], reply.parts), ([reply, results], [Text("Stay in port.")])]:
            response = dialect.renderer.response("r", "m", parts, Usage(input=200, output=9))
            attempt = recorder.call(path_of(dialect), request_of(dialect, messages), response)
    return attempt.node_id


def test_a_recording_is_searched_inspected_saved_and_traced(box, project, dialect, upstream):
    node_id = record(box, dialect)
    assert project.node(node_id).parent_id
    assert project.search("harbourmaster").items
    assert [hit.id for hit in project.search("gale").items] == [node_id]

    capsule = project.capsules.save_node(node_id)
    for target in WITH_TOOLS:
        restored = project.capsules.messages(capsule.id, dialect=target)
        request = dict.fromkeys(DIALECTS[target].system_fields, restored.system)
        request[DIALECTS[target].history_field] = restored.messages
        assert DIALECTS[target].messages(request)[:2] == OPENING
        assert result_texts(DIALECTS[target], request) == ["Low water.", "A gale."]

    upstream.always(Answer([b""], headers={"content-type": "application/x-protobuf"}))
    with closing(open_database(box.settings())) as database:
        blocks = [block for message in inspect(database, node_id).messages for block in message.blocks]
        Exporter(box.settings(), database, upstream.url, "ENDPOINT", content=True).send_all(0, Filter())
    assert [block.name for block in blocks if block.kind == "result"] == ["tide", "wind"]
    traced = b"".join(seen.body for seen in upstream.seen)
    for expected in (b"chat m", b"harbourmaster", b'"response":"A gale."', b'"finish_reason":"tool_call"'):
        assert expected in traced


def test_explain_counts_equal_results_under_their_own_tools(box, project, dialect):
    record(box, dialect, tide="Unknown.", wind="Unknown.")
    shares = project.explain("run1").shares
    assert sorted(share.name for share in shares if share.kind == "result") == ["tide", "wind"]
    assert [share.name for share in shares if share.kind == "system"] == ["Be a harbourmaster."]


def test_offloading_spares_the_results_of_a_tool_that_is_kept(box, project, dialect):
    messages = [message for day in range(10) for message in exchange(dialect, f"{day} m " * 2000, "kn " * 500, day)]
    settings = box.settings()
    provider = Registry(settings).named(dialect.default_provider)
    call = Call(dialect=dialect, provider=provider, path=path_of(dialect), body=encode(request_of(dialect, messages)))
    asyncio.run(OffloadHook(settings, offload_options(settings, True, 5000, ["wind"])).before_send(call))

    handles = [HANDLE.match(text) for text in result_texts(dialect, json.loads(call.body))]
    assert [index for index, handle in enumerate(handles) if handle] == [0, 2, 4, 6, 8]
    [item] = project.capsules.restore(handles[2]["capsule"], grep=handles[2]["label"]).items
    assert item["name"] == "tide"
    assert item["content"] == "1 m " * 2000


def test_blame_names_the_tool_of_a_span_and_leaves_out_only_that_span(dialect):
    cut = CutRequest(dialect, request_of(dialect, exchange(dialect, "Low water. Mind the bar.", "A gale.")))
    spans = {span.text: span for span in cut.leaves}
    assert spans["Be a harbourmaster."].place.kind == "system"
    assert spans["Low water."].place.tool == "tide"
    assert spans["A gale."].place.tool == "wind"
    assert result_texts(dialect, cut.without([spans["Mind the bar."]])) == ["Low water.", "A gale."]


def test_a_setting_goes_where_the_provider_reads_it(dialect):
    request = request_of(dialect, [])
    edit_settings(dialect, request, Edit(set={"temperature": 0.25}))
    assert dialect.translator.options(request, []).temperature == 0.25
