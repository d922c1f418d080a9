"""Tells which of a run's scenarios are those of a suite's tests, whatever their order, prompt and answers."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping

from forkmind.regression.run_pinning.traits import Traits, WordCounts


def pair_scenarios(tests: Mapping[str, Traits], scenarios: Mapping[int, Traits]) -> dict[int, str]:
    """Return the name of its test for each scenario that has one. Only those with the same opening are paired."""
    groups: dict[str, _SameOpening] = defaultdict(_SameOpening)
    for name, traits in tests.items():
        groups[traits.opening].tests[name] = traits
    for index, traits in scenarios.items():
        groups[traits.opening].scenarios[index] = traits
    names: dict[int, str] = {}
    for group in groups.values():
        names |= group.pair()
    return names


class _SameOpening:
    """Tests and scenarios that open alike. Those that are paired leave it."""

    def __init__(self) -> None:
        self.tests: dict[str, Traits] = {}
        self.scenarios: dict[int, Traits] = {}
        self._names: dict[int, str] = {}

    def pair(self) -> dict[int, str]:
        """Pair by the surest evidence first. What nothing pairs is new, or gone."""
        if len(self.tests) * len(self.scenarios) <= 1:
            return dict(zip(self.scenarios, self.tests, strict=False))
        tests = list(self.tests.values())
        scenarios = list(self.scenarios.values())
        self._pair_equal(lambda traits: traits)
        self._pair_equal(lambda traits: (traits.turns, traits.prompt))
        self._pair_equal(_sole_turns(tests), _sole_turns(scenarios))
        if self.tests and self.scenarios:
            in_tests = WordCounts(tests)
            in_scenarios = WordCounts(scenarios)
            self._pair_equal(_filled_in(in_tests), _filled_in(in_scenarios))
            self._pair_by_unique_words(in_tests, in_scenarios)
        return self._names

    def _pair_equal(
        self, test_key: Callable[[Traits], Hashable], scenario_key: Callable[[Traits], Hashable] | None = None
    ) -> None:
        """Pair those with equal keys, in order. A key of None equals no other."""
        waiting: dict[Hashable, deque[str]] = defaultdict(deque)
        for name, traits in self.tests.items():
            waiting[test_key(traits)].append(name)
        waiting.pop(None, None)
        for index, traits in list(self.scenarios.items()):
            if names := waiting.get((scenario_key or test_key)(traits)):
                self._join(index, names.popleft())

    def _pair_by_unique_words(self, in_tests: WordCounts, in_scenarios: WordCounts) -> None:
        """Pair two that share half of the words which set one of them apart, such as a customer's id."""
        owners = {word: name for name, traits in self.tests.items() for word in in_tests.unique(traits)}
        sizes = Counter(owners.values())
        candidates = []
        for index, traits in self.scenarios.items():
            words = in_scenarios.unique(traits)
            for name, shared in Counter(owners[word] for word in words if word in owners).items():
                if 2 * shared >= min(len(words), sizes[name]):
                    candidates.append((shared, index, name))
        for _, index, name in sorted(candidates, reverse=True):
            if index in self.scenarios and name in self.tests:
                self._join(index, name)

    def _join(self, index: int, name: str) -> None:
        self._names[index] = name
        del self.scenarios[index]
        del self.tests[name]


def _sole_turns(group: list[Traits]) -> Callable[[Traits], Hashable]:
    """The key is the user's turns, if no other of the group has the same."""
    counts = Counter(traits.turns for traits in group)
    return lambda traits: traits.turns if counts[traits.turns] == 1 else None


def _filled_in(counts: WordCounts) -> Callable[[Traits], Hashable]:
    """The key leaves out what the group's prompts share, so it outlasts a change of their template."""
    return lambda traits: (traits.turns, frozenset(counts.uncommon(traits)))
