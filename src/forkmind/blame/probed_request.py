"""A blamed call's request as spans: making probes without some of them, and quoting them for a report."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from forkmind.blame.models import Carrier, Quote, QuotePlace
from forkmind.blame.origins import Moment, WriterKind, origin_of
from forkmind.blame.spans import CutRequest, Span
from forkmind.blame.subject import Probe, Subject
from forkmind.history.read.refs import Located, path_to, resolve
from forkmind.store.database import Connection
from forkmind.timetravel.edit.edits import Edit

_PREVIEW_CHARACTERS = 300
_WHOLE_TASK_SPANS = 2
_PLACES: dict[str, QuotePlace] = {"system": "system", "description": "description", "result": "result"}
_CARRIERS: dict[WriterKind, Carrier] = {"own": "reply", "report": "subagent", "summary": "summary", "stored": "stored"}


@dataclass(frozen=True, kw_only=True)
class Author:
    """The call that wrote a span, and how its text reached the request."""

    located: Located
    ref: str
    step: int
    carrier: Carrier


class ProbedRequest:
    """The spans of a subject's request. All but `preview` may take long, and belong in a thread."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._cut = CutRequest(subject.source.dialect, subject.source.request)
        self.roots = self._cut.roots
        self.span_count = len(self._cut.leaves)
        self.notes = self._cut.notes
        with subject.dispatcher.database.read() as connection:
            self.step = subject.source.meta.step or len(path_to(connection, subject.source.located))

    def probe(self, left_out: Sequence[Span] = (), *, fix: Edit | None = None) -> Probe:
        """Make a probe without these spans, or with a fix."""
        return self.subject.probe(self._cut.without(left_out), fix=fix)

    def task(self) -> list[Span]:
        """The user's question, in their first message, and in their last if the request ends in one."""
        by_message = self._user_leaves()
        if not by_message:
            return []
        numbers = {next(iter(by_message)), self._cut.leaves[-1].place.message}
        task = []
        for number, leaves in by_message.items():
            if number in numbers:
                task += _question_among(leaves)
        # A summary may stand where the question would.
        return [leaf for leaf in task if self.trace(leaf)[1] is None]

    def opening(self) -> list[Span]:
        """The leaves of the first user message, where programs wrap the task in their own words."""
        return next(iter(self._user_leaves().values()), [])

    def _user_leaves(self) -> dict[int | None, list[Span]]:
        """The leaves of each user message, by its number."""
        by_message: dict[int | None, list[Span]] = {}
        for leaf in self._cut.leaves:
            if leaf.place.kind == "message" and leaf.place.role == "user":
                by_message.setdefault(leaf.place.message, []).append(leaf)
        return by_message

    def preview(self, span: Span) -> Quote:
        """Quote a span's start, as part of the probed call, without looking for where it came from."""
        source = self.subject.source
        return Quote(
            text=span.text[:_PREVIEW_CHARACTERS],
            place=_PLACES.get(span.place.kind, "message"),
            where=str(span.place),
            node=source.located.node.id,
            step=self.step,
            run=source.meta.run,
            ref=self.subject.ref,
            message=span.place.message,
            tool=span.place.tool,
        )

    def trace(self, span: Span) -> tuple[Quote, Author | None]:
        """Quote a span with the call that brought it in, and find the call that wrote it if a model did."""
        first_leaf = next(span.leaves())
        with self.subject.dispatcher.database.read() as connection:
            origin = origin_of(connection, self.subject.source.located, self._cut, first_leaf)
            quote = replace(
                self.preview(span),
                node=origin.brought_in.node,
                step=_step_of(connection, origin.brought_in),
                run=resolve(connection, origin.brought_in.ref).attempt.run_id,
                called_at_step=_step_of(connection, origin.called_at) if origin.called_at else None,
                mark=self._cut.mark(first_leaf),
                also_in=list(dict.fromkeys(str(copy.place) for copy in span.copies)),
            )
            writer = origin.writer
            if writer is None:
                return quote, None
            step = _step_of(connection, writer.at)
        return quote, Author(located=writer.located, ref=writer.at.ref, step=step, carrier=_CARRIERS[writer.kind])


def _question_among(leaves: list[Span]) -> list[Span]:
    """All of a short message. Of a longer one, its last leaf and those that end in a question mark."""
    if len(leaves) <= _WHOLE_TASK_SPANS:
        return leaves
    return [leaf for leaf in leaves if leaf is leaves[-1] or leaf.text.endswith(("?", "？"))]


def _step_of(connection: Connection, moment: Moment) -> int:
    """A call's step in its run, or else its place in its conversation."""
    return moment.step or len(path_to(connection, resolve(connection, moment.ref)))
