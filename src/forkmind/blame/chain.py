"""Searching one call for the causes of an effect, and following each back until it came from outside."""

import asyncio
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import asdict, replace

from forkmind.blame.behaviour import Effect, grade, was_cut_short
from forkmind.blame.models import BlameProgress, Cause, Link, Quote, Stage
from forkmind.blame.opening import with_task_as_prerequisite
from forkmind.blame.options import BlameOptions
from forkmind.blame.probed_request import Author, ProbedRequest
from forkmind.blame.probes import Prober
from forkmind.blame.rates import bad_rate
from forkmind.blame.search import BudgetSpent, ConfirmedCause, Findings, ProbeOutcome, SearchProgress, find_causes
from forkmind.blame.spans import Span
from forkmind.blame.subject import Subject
from forkmind.blame.writing import Writing
from forkmind.errors import InputError
from forkmind.history.models import Turn
from forkmind.history.read.refs import Located
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.regression.budget import Budget

FIRST_LOOK_SAMPLES = 6  # Of the unchanged request, to see what the model repeats. The search then uses them too.
_SHOWN_SUSPECTS = 3


@dataclass(kw_only=True)
class Tracer:
    """Runs the searches of one blame. `sources` collects the ids of the attempts that its report may quote."""

    prober: Prober
    budget: Budget
    options: BlameOptions
    on_progress: Callable[[BlameProgress], None]
    sources: set[str]
    root_seq: int  # Of the blamed call's conversation.

    async def search(self, request: ProbedRequest, effect: Effect, depth: int = 0) -> Findings[Span]:
        """Find the spans of one request that cause the effect."""
        subject = request.subject
        self.sources.add(subject.attempt_id)
        self.prober.notes += request.notes

        cut_turns: list[Turn] = []
        answers_without: dict[Span, list[Turn]] = {}

        async def sample(left_out: Sequence[Span], count: int) -> list[ProbeOutcome]:
            turns = await self.prober.take(partial(request.probe, left_out), count)
            cut_turns.extend(turn for turn in turns if was_cut_short(turn, subject.turn))
            if len(left_out) == 1:
                answers_without.setdefault(left_out[0], []).extend(turns)
            return await asyncio.gather(*(grade(effect, turn, subject.turn) for turn in turns))

        def tell(progress: SearchProgress[Span]) -> None:
            suspects = [request.preview(span) for span in progress.suspects[:_SHOWN_SUSPECTS]]
            self.tell(request, progress.stage, depth=depth, remaining=progress.remaining, suspects=suspects)

        task = [] if effect.wanted else await asyncio.to_thread(request.task)
        findings = await find_causes(
            request.roots,
            sample,
            task=task,
            wanted_is_named=effect.wanted is not None,
            is_greedy=subject.is_greedy,
            on_progress=tell,
        )
        if not effect.wanted:
            findings = with_task_as_prerequisite(findings, request.opening(), answers_without)
        if task and depth == 0:
            self.prober.notes += _notes_on_the_task(request, findings)
        if not cut_turns:
            return findings
        mostly_cut = {span for span, turns in answers_without.items() if _were_mostly_cut(turns, subject.turn)}
        return _doubting_cut_answers(findings, mostly_cut)

    def tell(
        self,
        request: ProbedRequest,
        stage: Stage,
        *,
        depth: int = 0,
        remaining: int = 0,
        suspects: Sequence[Quote] = (),
    ) -> None:
        progress = BlameProgress(
            stage=stage,
            ref=request.subject.ref,
            step=request.step,
            depth=depth,
            spans=request.span_count,
            remaining=remaining,
            suspects=list(suspects),
            calls=self.budget.calls,
            reused=self.prober.reused,
            cost=self.budget.cost,
        )
        self.on_progress(progress)

    def why_stopped(self, findings: Findings[Span]) -> str:
        """Give the search's reason, and after it what stopped the probes."""
        if findings.complete:
            return findings.reason
        return f"{findings.reason} {self.prober.stopped_because or self.budget.refusal or ''}".strip()

    async def roots_of(
        self, request: ProbedRequest, effect: Effect, findings: Findings[Span], via: Sequence[Link] = ()
    ) -> list[Cause]:
        """Follow each confirmed span back. `via` leads from this call's answer to the blamed call."""
        roots: dict[tuple[str, str], Cause] = {}
        for confirmed in findings.causes:
            for root in await self._follow(request, effect, confirmed, list(via)):
                roots.setdefault((root.node, root.text), root)  # Two chains may lead to one root.
        return list(roots.values())

    async def _follow(
        self, request: ProbedRequest, effect: Effect, confirmed: ConfirmedCause[Span], via: list[Link]
    ) -> list[Cause]:
        quote, author = await asyncio.to_thread(request.trace, confirmed.span)
        cause = Cause(
            **asdict(quote),
            effect=effect.in_words(),
            rate_with=bad_rate(confirmed.present),
            rate_without=bad_rate(confirmed.absent),
            rate_control=bad_rate(confirmed.control) if confirmed.control.total else None,
            role=confirmed.role,
            via=via,
        )
        if author is None:
            if confirmed.span.place.role == "assistant" and quote.place == "message":
                return [replace(cause, unfollowed="This is the model's own text, but no recorded call wrote it.")]
            return [cause]

        link = Link(
            **asdict(quote),
            carrier=author.carrier,
            written_by=author.ref,
            written_at_step=author.step,
            rate_with=cause.rate_with,
            rate_without=cause.rate_without,
        )
        try:
            roots = await self._causes_of_writing(request.subject, author, [link, *via])
        except (InputError, BudgetSpent, _UnfollowedError) as error:
            reason = f"A model wrote this in step {author.step}, and the chain could not be followed on. {error}"
            return [replace(cause, unfollowed=reason)]
        return [replace(root, role=cause.role) if root.role == "alone" else root for root in roots]

    async def _causes_of_writing(self, later: Subject, author: Author, via: list[Link]) -> list[Cause]:
        if author.located.attempt.started_us >= later.source.located.attempt.started_us:
            raise _UnfollowedError("That call is no earlier than the one that read it.")
        request = await asyncio.to_thread(self._cut, later, author)
        first_answers = await self.prober.peek(request.probe, FIRST_LOOK_SAMPLES)
        writing = Writing(text=via[0].text).as_sampled(first_answers)
        findings = await self.search(request, writing, depth=len(via))
        if findings.verdict != "found":
            raise _UnfollowedError(self.why_stopped(findings))
        return await self.roots_of(request, writing, findings, via)

    def _cut(self, later: Subject, author: Author) -> ProbedRequest:
        with later.dispatcher.database.read() as connection:
            subject = Subject.load(connection, later.dispatcher, author.located, self._options_for(author.located))
        return ProbedRequest(subject)

    def _options_for(self, located: Located) -> BlameOptions:
        """The given prompt and tools are those of the blamed conversation. Another agent keeps what it has."""
        mark = decode_record(located.attempt.sending, AttemptMeta).reconstructed
        if mark is None or located.attempt.root_seq == self.root_seq:
            return self.options
        return replace(
            self.options,
            system=self.options.system if "system" in mark.lacks else None,
            tools=self.options.tools if "tools" in mark.lacks else None,
        )


def _notes_on_the_task(request: ProbedRequest, findings: Findings[Span]) -> list[str]:
    """Say what a search could not tell, because no right answer was named."""
    if findings.verdict == "no-cause":
        return ["The question itself was never left out. To test it, name the right answer."]
    if any(cause.span in request.opening() for cause in findings.causes):
        return ["Text from the first user message may be just the task. To tell, name the right answer."]
    return []


def _were_mostly_cut(turns: Sequence[Turn], recorded: Turn) -> bool:
    return 2 * sum(was_cut_short(turn, recorded) for turn in turns) > len(turns)


def _doubting_cut_answers(findings: Findings[Span], mostly_cut: set[Span]) -> Findings[Span]:
    """Make a suspect of each span whose part is unclear, because the answers without it were cut short.

    Those are causes without which no answer was a wanted one, and prerequisites among `mostly_cut`.
    """
    causes = [cause for cause in findings.causes if cause.absent.wanted]
    suspects = [cause.span for cause in findings.causes if not cause.absent.wanted]
    suspects += [span for span in findings.prerequisites if span in mostly_cut]
    prerequisites = [span for span in findings.prerequisites if span not in mostly_cut]
    findings = dataclasses.replace(
        findings, causes=causes, prerequisites=prerequisites, suspects=suspects + findings.suspects
    )
    if causes or not suspects:
        return findings
    reason = (
        "Without the suspected text, answers ran out of tokens, or the provider stopped them. "
        "If it is the tokens, fork the call with a higher limit, and blame that."
    )
    return dataclasses.replace(findings, verdict="inconclusive", reason=reason)


class _UnfollowedError(Exception):
    """No cause was found for an earlier call's text. The message says why."""
