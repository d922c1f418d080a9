"""Asking a judge whether an answer shows a behaviour. Its calls are probes too, so equal answers share one."""

from pathlib import Path

from forkmind.blame.options import BlameOptions
from forkmind.blame.probes import Prober
from forkmind.blame.search import BudgetSpent
from forkmind.blame.subject import Probe, Subject
from forkmind.history.models import Turn
from forkmind.history.write.lineage import Parent
from forkmind.regression.assertions import Assertions, Judge
from forkmind.regression.judge import judge_destination, judge_request, read_score
from forkmind.regression.model import BaselineAnswer, Pinned, Step, Target
from forkmind.regression.options import RunOptions

_TRIES = 3
_NO_BASELINE = BaselineAnswer("", [])  # The recorded answer would sway the judge of that same answer.


def judge_of(options: BlameOptions, rubric: str) -> Judge:
    return Judge(
        rubric,
        threshold=options.judge_threshold,
        model=options.judge_model,
        provider=options.judge_provider,
        upstream=options.judge_upstream,
    )


class BehaviourJudge:
    """A pinned case's judge, with a rubric that describes the behaviour."""

    def __init__(self, prober: Prober, subject: Subject, options: BlameOptions, rubric: str, key: str | None) -> None:
        self._prober = prober
        self._subject = subject
        self._judge = judge_of(options, rubric)
        source = subject.source
        step = Step(
            target=Target.of(source.route, source.dialect),
            request=source.request,
            answer=_NO_BASELINE,
            node_id=None,
            attempt_id=None,
        )
        case = Pinned(name="", id="", path=Path(), steps=[step], assertions=Assertions())
        run_options = RunOptions(edit=subject.edit, judge_upstream=options.judge_upstream)
        self._destination = judge_destination(subject.dispatcher, case, self._judge, run_options, key)

    async def agrees(self, turn: Turn) -> bool:
        """Return whether the answer meets the rubric. A judge that gives no score stops the blame."""
        for count in range(1, _TRIES + 1):
            replies = await self._prober.peek(lambda: self._probe(turn), count)
            score = read_score(replies[-1].text)
            if score is not None and 0 <= score <= 1:
                return score >= self._judge.threshold
        reason = f"The judge gave no score from 0 to 1: {replies[-1].text[:200]!r}."
        self._prober.stop(reason)
        raise BudgetSpent(reason)

    def _probe(self, turn: Turn) -> Probe:
        model = self._judge.model or self._subject.source.head.model
        body = judge_request(self._destination, model, self._judge.rubric, _NO_BASELINE, BaselineAnswer.of(turn))
        call = self._destination.call(body, Parent(rule="origin"))
        call.labels.probe = self._subject.attempt_id
        return Probe.of(self._destination, call)
