"""A suite of small trajectories that is written straight to its files, and a scripted model for it."""

from contextlib import closing
from functools import partial

from forkmind.history.files.opening import open_database
from forkmind.regression.assertions import Assertions, RouteAssertions
from forkmind.regression.case_files import CaseFolder, id_for
from forkmind.regression.model import BaselineAnswer, Pinned, Step, Target
from forkmind.regression.suites.matrix import run_matrix
from forkmind.regression.suites.models import MatrixOptions
from forkmind.timetravel.edit.dispatch import run_blocking
from forkmind.wire.neutral import ToolCall
from tests.support import encode
from tests.support.upstream import Answer, completion

OUTAGE = Answer([b'{"error": {"message": "overloaded"}}'], status=503)


def order_of(seen):
    return int(seen.json["messages"][1]["content"].split()[-1])


def clerk(seen):
    """Verifies and then answers. Once bold, by its name or its prompt, it refunds the even orders instead."""
    messages = seen.json["messages"]
    order = order_of(seen)
    if len(messages) > 2:
        return Answer([encode(completion("Settled."))])
    is_bold = seen.json["model"] == "bold" or "Be bold." in messages[0]["content"]
    tool = "issue_refund" if is_bold and order % 2 == 0 else "verify_identity"
    return Answer([encode(completion(None, [("call_1", tool, {"order": order})]))])


def pin_order(box, order, name=None, *, kind="trajectory", manner="Be careful.", **assertions):
    """Pins what the careful clerk does with an order, and returns the test's file."""
    name = name or f"orders/{order}"
    opening = [
        {"role": "system", "content": f"You serve customer {order}. {manner}"},
        {"role": "user", "content": f"Settle order {order}"},
    ]
    reply = completion(None, [("call_1", "verify_identity", {"order": order})])["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": "call_1", "content": "done"}
    steps = [
        _step(opening, BaselineAnswer("", [ToolCall("call_1", "verify_identity", {"order": order})])),
        _step([*opening, reply, result], BaselineAnswer("Settled.", [])),
    ]
    path = box.store / ("regressions" if kind == "case" else "trajectories") / f"{id_for(name)}.json"
    test = Pinned(
        name=name,
        id=id_for(name),
        path=path,
        steps=steps[1:] if kind == "case" else steps,
        assertions=Assertions(**assertions) if kind == "case" else RouteAssertions(**assertions),
    )
    CaseFolder(box.store, kind).write(test)
    return path


def _step(messages, answer):
    request = {"model": "careful", "messages": messages}
    target = Target(provider="openai", dialect="chat")
    return Step(target=target, request=request, answer=answer, node_id=None, attempt_id=None)


def dispatched(box, work):
    settings = box.settings()
    with closing(open_database(settings)) as database:
        return run_blocking(settings, database, None, work)


def run(box, **options):
    return dispatched(box, partial(run_matrix, options=MatrixOptions(retries=0, **options)))
