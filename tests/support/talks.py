"""Records runs of several scripted conversations."""

import itertools

from tests.support import assistant, system, user
from tests.support.recording import Recorder
from tests.support.upstream import completion


class Talk:
    """A conversation. Each answer is a text, a tool's name with its arguments, or the status of a failure.

    `turns` are what the user says after each text, and `result` is what every tool returns.
    """

    def __init__(self, task, *answers, system="You help.", turns=(), result="done"):
        self._task = task
        self._answers = answers
        self._system = system
        self._turns = turns
        self._result = result

    def steps(self, recorder, call_ids):
        """Records one step each time that it is advanced."""
        messages = [system(self._system), user(self._task)]
        turns = iter(self._turns)
        for answer in self._answers:
            if isinstance(answer, int):
                yield recorder.chat(*messages, reply="Try later.", status=answer)
            elif isinstance(answer, str):
                yield recorder.chat(*messages, reply=answer)
                messages += [assistant(answer), user(next(turns, ""))]
            else:
                call_id = next(call_ids)
                calls = [(call_id, *answer)]
                yield recorder.chat(*messages, reply="", calls=calls)
                messages.append(completion("", calls)["choices"][0]["message"])
                messages.append({"role": "tool", "tool_call_id": call_id, "content": self._result})


def record(box, run, talks, *, side_by_side=False):
    """Records the conversations one after another or, side by side, a step of each in turn."""
    call_ids = (f"call_{run}_{number}" for number in itertools.count())
    with Recorder(box, run, count_steps=True) as recorder:
        steps = [talk.steps(recorder, call_ids) for talk in talks]
        list(itertools.zip_longest(*steps) if side_by_side else itertools.chain(*steps))
