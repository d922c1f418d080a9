"""The gemini dialect by itself: replies, paths, edits and translation."""

import pytest

from forkmind import Edit
from forkmind.blame.spans import CutRequest
from forkmind.capture.launch.environment import plan_redirection
from forkmind.capture.proxy.routing import Router
from forkmind.providers.registry import Registry
from forkmind.timetravel.edit.edits import edit_settings
from forkmind.wire.chat import CHAT
from forkmind.wire.gemini import GEMINI
from forkmind.wire.messages import MESSAGES
from forkmind.wire.neutral import Media, Reasoning, Refusal, Text, ToolCall, Usage
from forkmind.wire.replies import ReplyReader, read_outcome
from forkmind.wire.slots import BLANK_IMAGE
from forkmind.wire.stand_ins import with_text_in
from forkmind.wire.translation import translate
from tests.support import encode
from tests.support.gemini import PATH, call, model, response, result, user
from tests.support.upstream import event

EVENTS = [
    response({"text": "Let me ", "thought": True}, finish=None),
    response({"text": "see.", "thought": True}, {"text": "naï"}, finish=None),
    response({"text": "ve"}, finish=None),
    response({"text": "", "thoughtSignature": "c2ln"}),
]


@pytest.mark.parametrize("size", [1, 4096])
@pytest.mark.parametrize("body", [b"".join(map(event, EVENTS)), encode(EVENTS)], ids=["sse", "array"])
def test_a_stream_is_joined_and_keeps_its_signature(body, size):
    reader = ReplyReader(GEMINI)
    for start in range(0, len(body), size):
        reader.feed(body[start : start + size])
    outcome = reader.finish(200, "clean")
    assert outcome.state == "complete"
    assert outcome.reply.parts == (Reasoning("Let me see."), Text("naïve"))
    assert outcome.reply.usage == Usage(input=100, output=15, reasoning=5)
    assert GEMINI.editor.reply_items(outcome.response)[0]["parts"][1] == {"text": "naïve", "thoughtSignature": "c2ln"}


@pytest.mark.parametrize(
    ("body", "state"),
    [
        (event(EVENTS[0]), "incomplete"),
        (encode(EVENTS[:2]), "incomplete"),
        (encode(EVENTS)[:-9], "incomplete"),
        (event(EVENTS[0]) + event({"error": {"message": "Overloaded"}}), "error"),
        (encode([{"error": {"message": "Overloaded"}}]), "error"),
        (b"{}", "error"),
    ],
)
def test_a_reply_that_is_not_whole_says_so(body, state):
    assert read_outcome(GEMINI, body, 200).state == state


@pytest.mark.parametrize("written", [encode, event])
def test_a_blocked_prompt_is_a_refusal_with_its_reason(written):
    outcome = read_outcome(GEMINI, written({"promptFeedback": {"blockReason": "SAFETY"}}), 200)
    assert outcome.state == "complete"
    assert outcome.reply.finish_reason == "SAFETY"
    assert outcome.reply.parts == (Refusal("The provider blocked the prompt: SAFETY."),)


def test_a_blocked_answer_is_a_refusal_with_its_reason():
    outcome = read_outcome(GEMINI, encode({"candidates": [{"finishReason": "RECITATION"}]}), 200)
    assert outcome.reply.parts == (Refusal("The provider blocked the answer: RECITATION."),)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"generationConfig": {"maxOutputTokens": 9}}),
        ({"generation_config": {"max_output_tokens": 1, "seed": 2}}, {"generation_config": {"max_output_tokens": 9}}),
    ],
)
def test_a_setting_goes_where_gemini_has_it(before, after):
    request = {"contents": [], **before}
    edit_settings(GEMINI, request, Edit(set={"max_tokens": 9}, unset=["seed"]))
    assert request == {"contents": [], **after}


@pytest.mark.parametrize("rest", [{}, {"wind": {}}, {"wind": ""}, {"wind": [1, None]}])
def test_blame_leaves_a_number_out_of_a_result_that_stays_an_object(rest):
    answer = {"functionResponse": {"name": "weather", "response": {"degrees": 12, **rest}}}
    cut = CutRequest(GEMINI, {"contents": [user(answer)]})
    [degrees] = [span for span in cut.leaves if "12" in span.text]
    assert cut.without([degrees])["contents"][0]["parts"][0]["functionResponse"]["response"] == rest
    assert isinstance(cut.without(cut.leaves)["contents"][0]["parts"][0]["functionResponse"]["response"], dict)


def test_an_offloaded_screenshot_leaves_a_blank_one_and_a_message():
    screenshot = {"inlineData": {"mimeType": "image/jpeg", "data": "AAAA", "displayName": "page"}}
    item = user({"functionResponse": {"name": "look", "response": {}, "parts": [screenshot]}})
    [slot] = GEMINI.slot_finder.in_item(item)
    shortened, carrier = with_text_in(item, slot, "[handle]")
    assert GEMINI.reader.message(shortened).parts[0].parts[-1] == BLANK_IMAGE
    assert shortened["parts"][0]["functionResponse"]["parts"][0]["inlineData"]["displayName"] == "page"
    assert carrier == user("[handle]")


def test_a_reply_in_fragments_is_translated_as_one_text():
    translated, _ = translate({"contents": [user("Hi"), model("Hel"), model("lo")]}, GEMINI, MESSAGES, path=PATH)
    assert MESSAGES.messages(translated)[-1].parts == (Text("Hello"),)


def test_streamed_arguments_are_put_together():
    pieces = [
        {"name": "route", "willContinue": True},
        {"partialArgs": [{"jsonPath": "$.stops[0].city", "stringValue": "Os"}], "willContinue": True},
        {"partialArgs": [{"jsonPath": "$.stops[0].city", "stringValue": "lo"}, {"jsonPath": "$.n", "numberValue": 2}]},
        {},
    ]
    body = b"".join(event(response({"functionCall": piece})) for piece in pieces)
    expected = ToolCall(None, "route", {"stops": [{"city": "Oslo"}], "n": 2})
    assert read_outcome(GEMINI, body, 200).reply.parts == (expected,)


def test_snake_case_and_a_lone_part_are_read():
    image = {"inline_data": {"mime_type": "image/png", "data": "a-b_"}}
    system, message = GEMINI.messages(
        {"system_instruction": {"parts": {"text": "Hi"}}, "contents": [{"parts": [image]}]}
    )
    assert system.parts == (Text("Hi"),)
    assert message.parts == (Media("image", "data:image/png;base64,a+b/"),)


@pytest.mark.parametrize("base", ["", "/v1/account/gateway"])
@pytest.mark.parametrize("path", [PATH, "/v1/projects/p/locations/eu/publishers/google/models/m:generateContent"])
def test_a_path_is_split_at_its_version(base, path):
    assert GEMINI.paths.split(base + path) == (base, path)


@pytest.mark.parametrize("call_ids", [({}, {}), ({"id": "a"}, {"id": "b"})])
def test_results_without_ids_are_paired_in_order(call_ids):
    calls = [call("Oslo", **call_ids[0]), call("Rome", **call_ids[1])]
    request = {"contents": [user("?"), model(*calls), user(result("snow"), result("sun"))]}
    translated, _ = translate(request, GEMINI, CHAT, path=PATH)
    _, reply, *results = translated["messages"]
    assert [message["tool_call_id"] for message in results] == [made["id"] for made in reply["tool_calls"]]
    assert [message["content"] for message in results] == ["snow", "sun"]


def test_a_translation_converts_schemas_and_names_what_it_loses():
    schema = {"type": "OBJECT", "properties": {"type": {"type": "STRING", "nullable": True}}}
    tools = [{"functionDeclarations": [{"name": "f", "parameters": schema}]}, {"googleSearch": {}}]
    request = {"contents": [user("?")], "tools": tools, "cachedContent": "cachedContents/1"}
    translated, lost = translate(request, GEMINI, CHAT, path=PATH)
    assert translated["tools"][0]["function"]["parameters"]["properties"] == {"type": {"type": ["string", "null"]}}
    assert lost == ["the field `cachedContent`", "a `googleSearch` tool"]


class TestRoutes:
    """These only plan routes, and send nothing."""

    @pytest.mark.parametrize(
        ("location", "host"),
        [("global", "aiplatform.googleapis.com"), ("us-east1", "us-east1-aiplatform.googleapis.com")],
    )
    def test_a_vertex_path_chooses_its_regions_server(self, box, location, host):
        del box.env["FORKMIND_GEMINI_UPSTREAM"]
        path = f"/v1/projects/p/locations/{location}/publishers/google/models/m:generateContent"
        provider, _ = Router(Registry(box.settings()), 1).route(path, {}, GEMINI)
        assert provider.origin.host == host

    def test_a_provider_of_that_name_at_googles_openai_api_still_speaks_chat(self, box):
        box.configure_user('[providers.gemini]\nurl = "http://127.0.0.1:1/v1beta/openai"')
        assert Registry(box.settings()).named("gemini").dialect == "chat"

    def test_vertex_is_left_alone_where_the_client_must_find_its_project(self, box):
        assert "GOOGLE_VERTEX_BASE_URL" not in plan_redirection(box.settings(), box.dir, None, None).paths

    def test_a_base_url_in_a_dotenv_file_is_not_hidden(self, box):
        (box.dir / ".env").write_text("GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:1")
        assert "GOOGLE_GEMINI_BASE_URL" not in plan_redirection(box.settings(), box.dir, None, None).paths

    def test_a_provider_that_cannot_answer_gets_no_calls(self, box):
        assert "gemini" not in plan_redirection(box.settings(), box.dir, "groq", None).overrides

    def test_the_clients_own_base_url_keeps_the_version_of_any_path(self, box):
        box.env["GOOGLE_GEMINI_BASE_URL"] = "http://127.0.0.1:1/v1/gateway"
        provider = plan_redirection(box.settings(), box.dir, None, None).overrides["gemini"]
        assert provider.whole_path("/v1/files") == "/v1/gateway/v1/files"
