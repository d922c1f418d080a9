"""The demo's scripted model and tools: a coding agent and an off-by-one in a paginator."""

from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json
from forkmind.wire.neutral import Options, Part, Text, Tool, ToolCall, ToolResult, text_of

SYSTEM = "You are a coding agent. Find the cause of a failure, make the smallest fix, and run the tests."
TASK = "test_last_page fails since yesterday's refactor. Find out why and fix it."
HINT = "Look at how the page count is rounded before you touch the slice."
REVIEW = "Review this patch for edge cases: return -(-total // size)"


def _tool(name: str, description: str, *arguments: str) -> Tool:
    properties = {argument: {"type": "string"} for argument in arguments}
    schema = {"type": "object", "properties": properties, "required": list(arguments)}
    return Tool(name=name, description=description, schema=schema)


OPTIONS = Options(
    model="mock-coder",
    stream=True,
    tools=(
        _tool("run_tests", "Run the test suite, or one file of it.", "path"),
        _tool("read_file", "Read a file of the project.", "path"),
        _tool("edit_file", "Replace one piece of text in a file.", "path", "old", "new"),
    ),
)

_SOURCE = '''def page_count(total: int, size: int) -> int:
    return total // size


def page(items: list, number: int, size: int) -> list:
    """Pages count from 1."""
    if number > page_count(len(items), size):
        return []
    start = (number - 1) * size
    return items[start : start + size]
'''
_WRONG_FIX = {"path": "shop/paging.py", "old": "start + size]", "new": "start + size + 1]"}
_RIGHT_FIX = {"path": "shop/paging.py", "old": "total // size", "new": "-(-total // size)"}
_TESTS = {"path": "tests/test_paging.py"}
_LAST_PAGE_FAILURE = "FAILED test_last_page\n  assert page(range(25), 3, 10) == [20, 21, 22, 23, 24]\n  got []\n"
_SOLVED = """Fixed. All **12 tests pass**.

`page_count` rounded down, so a last page that was not full did not exist:

| Items | Size | Before | After |
|---|---|---|---|
| 25 | 10 | 2 | 3 |
| 30 | 10 | 3 | 3 |

```python
return -(-total // size)  # Rounds up.
```"""
_GAVE_UP = "Widening the slice did not help, and it broke `test_page_size`. I could not find the cause."
_REVIEWED = "It rounds up correctly. Two edge cases:\n\n1. `total == 0` gives no pages.\n2. `size == 0` still raises."


def run_tool(call: ToolCall, edits: list[Json]) -> str:
    """Return what a tool would print. `edits` are those made so far on this branch, and a new one is added."""
    if call.name == "read_file":
        return _SOURCE
    if call.name == "edit_file":
        edits.append(call.args)
        return f"Edited {call.args['path']}."
    if _RIGHT_FIX in edits:
        return "12 passed in 0.08s"
    if edits:
        return _LAST_PAGE_FAILURE + "FAILED test_page_size\n  assert 11 == 10\n2 failed, 10 passed"
    return _LAST_PAGE_FAILURE + "1 failed, 11 passed"


def reply(dialect: Dialect, request: Json, reply_id: str) -> list[Part]:
    """Return the agent's next step, going by how many tool results it has had. An unknown request gets no parts."""
    messages = dialect.messages(request)
    prompt = " ".join(text_of(message.parts) for message in messages if message.role != "assistant").lower()
    tools = dialect.reader.tools(request)
    if not tools and "-(-total" in prompt:
        return [Text(_REVIEWED)]
    if tools != list(OPTIONS.tools):
        return []

    def call_tool(thought: str, name: str, args: Json) -> list[Part]:
        return [Text(thought), ToolCall(id=f"call_{reply_id[-8:]}", name=name, args=args)]

    parts = [part for message in messages for part in message.parts]
    tool_results = [text_of(part.parts) for part in parts if isinstance(part, ToolResult)]
    match len(tool_results):
        case 0:
            return call_tool("I'll reproduce the failure first.", "run_tests", _TESTS)
        case 1:
            return call_tool(
                "The last page comes back empty. Let me read the paginator.", "read_file", {"path": "shop/paging.py"}
            )
        case 2 if _finds_the_cause(prompt):
            return call_tool("25 // 10 is 2, so page 3 is refused. The count must round up.", "edit_file", _RIGHT_FIX)
        case 2:
            return call_tool("The slice probably stops one item early. I'll widen it.", "edit_file", _WRONG_FIX)
        case 3:
            return call_tool("Now I'll run the tests again.", "run_tests", _TESTS)
        case _:
            return [Text(_GAVE_UP if "FAILED" in tool_results[-1] else _SOLVED)]


def _finds_the_cause(prompt: str) -> bool:
    """The agent makes the right fix only if the prompt points it there, and does not hurry it."""
    if "quick" in prompt:
        return False
    return "round" in prompt or "page count" in prompt
