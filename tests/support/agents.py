"""Scripted agents, whose conversations go straight into a store as the steps of a run."""

import itertools

from tests.support import assistant, system, user
from tests.support.recording import Recorder
from tests.support.upstream import completion

_CALL_IDS = (f"call_{number}" for number in itertools.count(1))


def recorded_run(box, name="fix", run_id="abc123"):
    return Recorder(box, run_id, name=name, count_steps=True)


class Agent:
    """One conversation. Each of `calls`, `says` and `fails` is a step."""

    def __init__(self, recorder, task, prompt="You are an agent."):
        self._recorder = recorder
        self._open_ids = []
        self.messages = [system(prompt), user(task)]

    def calls(self, *names_and_arguments):
        calls = [(next(_CALL_IDS), name, arguments) for name, arguments in names_and_arguments]
        self._recorder.chat(*self.messages, reply="", calls=calls)
        self.messages.append(completion("", calls)["choices"][0]["message"])
        self._open_ids = [call_id for call_id, _, _ in calls]
        return self

    def gets(self, *results):
        for call_id, result in zip(self._open_ids, results, strict=True):
            self.messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
        return self

    def says(self, text):
        self._recorder.chat(*self.messages, reply=text)
        self.messages.append(assistant(text))
        return self

    def hears(self, text):
        self.messages.append(user(text))
        return self

    def fails(self):
        self._recorder.chat(*self.messages, reply="Too busy.", status=429)
        return self
