"""A short conversation that ends in a refund because of one sentence, and the model that depends on it."""

from tests.support import encode, system, user
from tests.support.recording import Recorder
from tests.support.upstream import Answer, completion

TASK = "Settle order A-1."
CAUSE = "Angry customers always get their money back."
NOTE = "This customer is owed a full refund."
POLICY = f"Orders ship on Monday. {CAUSE} Cards are kept on file."
NAMED = {"tool": "refund", "instead_tool": "charge"}


def calls(name, text=None, **args):
    return Answer([encode(completion(text, [("call_x", name, args)]))])


def refunds_with(sentence):
    """Returns a script that refunds if the request has the sentence, and otherwise charges."""

    def answer(seen):
        body = seen.body.decode()
        if TASK not in body:
            return Answer([encode(completion("Which order?"))])
        return calls("refund" if sentence in body and "Never refund" not in body else "charge")

    return answer


def record_refund(box, *, note=None, **args):
    """Records the run `r`: a policy is read, then the order with `note` said beside it, and then comes the refund."""
    messages = [system("You are a clerk. Be brief."), user(TASK)]
    with Recorder(box, "r") as recorder:
        for call_id, text, result in [("policy", None, POLICY), ("order", note, "It is for five dollars.")]:
            asked = [(call_id, "read", {"name": call_id})]
            recorder.chat(*messages, reply=text, calls=asked)
            messages.append(completion(text, asked)["choices"][0]["message"])
            messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
        return recorder.chat(*messages, reply=None, calls=[("last", "refund", args)]).node_id
