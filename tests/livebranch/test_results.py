"""The figures in a fan-out's results."""

from types import SimpleNamespace

import pytest

from forkmind.livebranch.results import _total_cost


@pytest.mark.parametrize(("state", "total"), [("complete", None), ("incomplete", None), ("error", 0.5)])
def test_an_answer_without_a_price_makes_an_agents_cost_unknown(state, total):
    attempts = [SimpleNamespace(state="complete", cost=0.5), SimpleNamespace(state=state, cost=None)]
    assert _total_cost(attempts) == total
