"""What a run would take, if every trial went as its baseline did. Nothing is sent."""

from dataclasses import dataclass

from msgspec.structs import asdict

from forkmind.history.clock import now_us, to_datetime
from forkmind.offload.items import estimate_tokens
from forkmind.providers.prices import Purchase, cost_of
from forkmind.regression.long_texts import with_texts
from forkmind.regression.model import BaselineAnswer
from forkmind.regression.preparing import PreparedTest
from forkmind.settings import Settings
from forkmind.timetravel.edit.destination import Destination
from forkmind.wire.bills import Bill, ModelPass
from forkmind.wire.neutral import Usage

_CHARACTERS_PER_TOKEN = 4
_JUDGE_INSTRUCTION_TOKENS = 200
_JUDGE_ANSWER_TOKENS = 50


@dataclass(kw_only=True)
class Estimator:
    """Adds up the calls of the tests that it is shown, at the prices of their variants, with nothing cached."""

    settings: Settings
    calls: int = 0
    known_cost: float = 0.0
    dearest_call: float = 0.0
    unpriced_model: str | None = None  # One of the models whose price is unknown.

    @property
    def cost(self) -> float | None:
        return None if self.unpriced_model else self.known_cost

    def add(self, prepared: PreparedTest) -> None:
        first = prepared.first_request
        first_model = first.rewriter.model_of(first.request)
        keeps_models = prepared.edit.model is None and first_model == first.source.head.model
        for step, located in zip(prepared.test.steps, prepared.baseline, strict=True):
            recorded = located.attempt
            own_model = step.dialect.head(step.target.path, step.request).model
            model = own_model if keeps_models else first_model
            usage = Usage(  # A baseline that was rebuilt from its file has no counts.
                input=recorded.input_tokens or estimate_tokens(step.dialect, with_texts(step.request)),
                output=recorded.output_tokens or _tokens_in(step.answer),
            )
            cost = self._listed_cost(first.destination, model, usage)
            if cost is None and model == own_model and not first.destination.foreign:
                cost = recorded.cost or None  # The provider may have stated it.
            self._add_calls(prepared.sampling.repeat, model, cost)

        judge = prepared.assertions.judge
        if judge and prepared.judge_destination:
            model = judge.model or prepared.test.model
            input_tokens = _JUDGE_INSTRUCTION_TOKENS + 2 * _tokens_in(prepared.test.steps[-1].answer)
            usage = Usage(input=input_tokens, output=_JUDGE_ANSWER_TOKENS)
            cost = self._listed_cost(prepared.judge_destination, model, usage)
            self._add_calls(prepared.sampling.repeat, model, cost)

    def _add_calls(self, count: int, model: str | None, cost: float | None) -> None:
        self.calls += count
        if cost is None:
            self.unpriced_model = model or "an unnamed model"
        else:
            self.known_cost += count * cost
            self.dearest_call = max(self.dearest_call, cost)

    def _listed_cost(self, destination: Destination, model: str | None, usage: Usage) -> float | None:
        provider = destination.provider
        now = to_datetime(now_us())
        purchase = Purchase(provider=provider.name, upstream=provider.upstream, requested_model=model, when=now)
        passes = (ModelPass(model=model, tokens=asdict(usage), reported={}),)
        return cost_of(Bill(shape="chat", reported={}, passes=passes, terms={}), purchase, self.settings.prices or {})


def _tokens_in(answer: BaselineAnswer) -> int:
    return len(answer.as_text()) // _CHARACTERS_PER_TOKEN + 1
