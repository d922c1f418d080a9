"""A history with tool calls, translated between every two dialects and back."""

import pytest
from botocore.loaders import Loader
from botocore.model import ServiceModel
from botocore.validate import ParamValidator
from hypothesis import example, given, settings
from hypothesis import strategies as st

from forkmind.wire.bedrock import BEDROCK
from forkmind.wire.chat import CHAT
from forkmind.wire.dialects import DIALECTS
from forkmind.wire.jsontext import dumps, loads
from forkmind.wire.neutral import Head, Message, Options, Text, Tool, ToolCall, ToolResult, text_of
from forkmind.wire.translation import translate

WITH_TOOLS = {name: dialect for name, dialect in DIALECTS.items() if not dialect.is_single_prompt}
TOOLS = tuple(
    Tool(name, f"Does {name}.", {"type": "object", "properties": {"path": {"type": "string"}}})
    for name in ("read", "write")
)
TEXTS = st.text(' aé☕"\\\n{}1', min_size=1, max_size=8).filter(str.strip)
ARGUMENTS = st.dictionaries(
    st.sampled_from(["path", "id", "text"]), TEXTS | st.integers(-9, 9) | st.just([{"a": None}])
)
CALLS = st.tuples(st.sampled_from(["read", "write"]), ARGUMENTS, TEXTS)
# What the model says, the calls that it makes with their results, and what the user says next.
ROUNDS = st.tuples(st.none() | TEXTS, st.lists(CALLS, max_size=3), st.none() | TEXTS)
ANSWERED_IN_REVERSE = [
    Message("user", (Text("Read both."),)),
    Message("assistant", (ToolCall("call_a", "read", {"path": "a"}), ToolCall("call_b", "read", {"path": "b"}))),
    Message("tool", (ToolResult("call_b", (Text("Bee"),)), ToolResult("call_a", (Text("Ay"),)))),
]


@st.composite
def histories(draw):
    messages = [Message("system", (Text(draw(TEXTS)),))] if draw(st.booleans()) else []
    messages.append(Message("user", (Text(draw(TEXTS)),)))
    last_round = (None, [draw(CALLS)], None)
    for number, (said, calls, follow_up) in enumerate([*draw(st.lists(ROUNDS, max_size=3)), last_round]):
        reply = [Text(said or "Done.")] if said or not calls else []
        results = []
        for place, (name, arguments, result) in enumerate(calls):
            call_id = f"call_{number}_{place}"
            reply.append(ToolCall(call_id, name, arguments))
            results.append(ToolResult(call_id, (Text(result),)))
        messages.append(Message("assistant", tuple(reply)))
        if results:  # Tools that run at once finish in any order.
            messages.append(Message("tool", tuple(draw(st.permutations(results)))))
        if follow_up or not results:
            messages.append(Message("user", (Text(follow_up or "Go on."),)))
    return messages


def meaning(messages):
    """Returns all that was said, called and returned. Not every dialect has ids, so a result joins its call."""
    facts = []
    unanswered = []
    for message in messages:
        for part in message.parts:
            if isinstance(part, ToolCall):
                unanswered.append((part.id, len(facts)))
                facts.append((message.role, part.name, part.args))
            elif isinstance(part, ToolResult):
                call = next(call for call in unanswered if call[0] == part.call_id)
                unanswered.remove(call)
                facts[call[1]] += (text_of(part.parts),)
            else:
                facts.append((message.role, part))
    return facts


@pytest.fixture(scope="module")
def converse_shape():
    service = ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2"))
    return service.operation_model("Converse").input_shape


def sent(request, source, target):
    path = source.paths.make(Head(model="m"))
    translated, _ = translate(request, source, target, path=path)
    return loads(dumps(translated))


@settings(max_examples=15)
@given(messages=histories())
def test_botocore_accepts_a_history_that_is_translated_for_bedrock(converse_shape, messages):
    request = CHAT.translator.request(messages, Options(model="m", tools=TOOLS), [])
    report = ParamValidator().validate({"modelId": "m", **sent(request, CHAT, BEDROCK)}, converse_shape)
    assert report.generate_report() == ""


@pytest.mark.parametrize("source", WITH_TOOLS.values(), ids=WITH_TOOLS)
@settings(max_examples=15)
@given(messages=histories())
@example(messages=ANSWERED_IN_REVERSE)
def test_a_history_with_tool_calls_survives_every_other_dialect(source, messages):
    request = source.translator.request(messages, Options(model="m", tools=TOOLS), [])
    for target in WITH_TOOLS.values():
        there = sent(request, source, target)
        back = sent(there, target, source)
        assert meaning(target.messages(there)) == meaning(messages), target.name
        assert meaning(source.messages(back)) == meaning(messages), target.name
        assert tuple(target.reader.tools(there)) == TOOLS, target.name
        assert tuple(source.reader.tools(back)) == TOOLS, target.name
