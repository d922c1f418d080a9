"""Finds which conversations of two runs belong together.

The rules go by what a conversation was given, and are tried from the surest down. What the model did only decides among
conversations that were given the same. A conversation that no rule places stays alone.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from forkmind.timetravel.compare.conversations import ComparedConversation
from forkmind.timetravel.compare.fresh_values import without_values
from forkmind.timetravel.compare.models import PairedBy
from forkmind.timetravel.compare.routes import outcome_of
from forkmind.timetravel.compare.run_steps import RunStep
from forkmind.timetravel.compare.scenarios import RunScenario, scenarios_of
from forkmind.timetravel.compare.similarity import similar_pairs

_HIGH_SIMILARITY = 0.6
_ENOUGH_SCENARIOS = 10  # With fewer, a common word looks rare.

_Item = TypeVar("_Item")
_Key = Callable[[RunScenario], Hashable]


class ConversationPair(NamedTuple):
    """A conversation of each run, or None where a run has none to go with the other's."""

    a: ComparedConversation | None
    b: ComparedConversation | None
    paired_by: PairedBy | None = None


def pair_conversations(
    run_a: list[ComparedConversation], run_b: list[ComparedConversation], before_branch: set[RunStep]
) -> list[ConversationPair]:
    """Every conversation of either run, with its partner if it has one. A's come first, in order."""
    pairing = _Pairing(run_a, run_b, before_branch)
    pairing.pair_equal(lambda scenario: (scenario.setting, scenario.opening, scenario.later_turns))
    pairing.pair_unique(lambda scenario: (scenario.own_setting, scenario.opening, scenario.later_turns), "task")
    pairing.pair_branches()
    # Where a person or a model plays the user, two unrelated conversations can open alike by chance.
    if pairing.are_tasks_fixed():
        pairing.pair_by_task("task")
    exactly_paired = set(pairing.paired)
    pairing.pair_similar()
    pairing.pair_by_task("guess")
    pairing.pair_repeats(exactly_paired)
    pairing.pair_unique(lambda scenario: scenario.setting or scenario, "guess")
    if len(run_a) == len(run_b) == 1:
        pairing.pair(run_a, run_b, "guess")
    pairs = [pairing.paired.get(conversation) or ConversationPair(conversation, None) for conversation in run_a]
    return pairs + [ConversationPair(None, conversation) for conversation in pairing.free(run_b)]


def _task(scenario: RunScenario) -> Hashable:
    return without_values(scenario.opening)


def _task_in_setting(scenario: RunScenario) -> Hashable:
    return scenario.own_setting, _task(scenario)


def _whole_script(scenario: RunScenario) -> Hashable:
    return _task_in_setting(scenario), tuple(map(without_values, scenario.later_turns))


class _Pairing:
    """The pairs found so far, and the rules that find more. A conversation gets at most one partner."""

    def __init__(
        self, run_a: list[ComparedConversation], run_b: list[ComparedConversation], before_branch: set[RunStep]
    ) -> None:
        self.paired: dict[ComparedConversation, ConversationPair] = {}
        self._runs = run_a, run_b
        self._scenarios = scenarios_of(run_a, run_b)
        self._before_branch = before_branch

    def free(self, conversations: Iterable[ComparedConversation]) -> list[ComparedConversation]:
        return [conversation for conversation in conversations if conversation not in self.paired]

    def pair_equal(self, key: _Key) -> None:
        for in_a, in_b in _with_equal_keys(*self._scenarios, key):
            self.pair(_conversations(in_a), _conversations(in_b), "task")

    def pair_unique(self, key: _Key, paired_by: PairedBy) -> None:
        """Pair the scenarios whose key no other has. Those that have partners count too, or leftovers would pair."""
        for in_a, in_b in _with_equal_keys(*self._scenarios, key):
            if len(in_a) == len(in_b) == 1:
                self.pair(_conversations(in_a), _conversations(in_b), paired_by)

    def pair_by_task(self, paired_by: PairedBy) -> None:
        self.pair_unique(_whole_script, "task")
        self.pair_unique(_task_in_setting, paired_by)
        self.pair_unique(lambda scenario: scenario.opening, paired_by)
        self.pair_unique(_task, paired_by)

    def are_tasks_fixed(self) -> bool:
        """Whether most scenarios of the smaller run open with a task that the other run has too."""
        recurring = sum(min(len(in_a), len(in_b)) for in_a, in_b in _with_equal_keys(*self._scenarios, _task))
        return 2 * recurring > min(map(len, self._scenarios))

    def pair_branches(self) -> None:
        """Pair a conversation with its branch, or with the longest of several. Also pair two branches from one node."""
        for in_a, in_b in _with_equal_keys(*self._runs, self._branch_point):
            if len(in_a) == len(in_b) == 1:
                self.pair(in_a, in_b, "task")
            elif self._is_one_trunk(in_a) or self._is_one_trunk(in_b):
                self.pair([_longest(in_a)], [_longest(in_b)], "guess")

    def _is_one_trunk(self, conversations: list[ComparedConversation]) -> bool:
        """Whether these are just one conversation, from which the other run branched."""
        return len(conversations) == 1 and conversations[0].steps[0] in self._before_branch

    def _branch_point(self, conversation: ComparedConversation) -> Hashable:
        earlier = [step for step in conversation.steps if step in self._before_branch]
        if earlier:
            return earlier[-1].node.id
        return conversation.steps[0].node.parent_id or conversation

    def pair_similar(self) -> None:
        """A slight likeness counts only where the user's words vary from run to run, and much else is alike too."""
        found = similar_pairs(*self._scenarios)
        fewest = min(map(len, self._scenarios))
        exact = sum(scenario.conversations[0] in self.paired for scenario in self._scenarios[0])
        is_scripted = 2 * exact >= fewest
        is_mostly_alike = fewest >= _ENOUGH_SCENARIOS and 2 * len(found) > fewest
        for a, b, similarity in found:
            if similarity >= _HIGH_SIMILARITY:
                self.pair(a.conversations, b.conversations, "similarity")
            elif not is_scripted:
                self.pair(a.conversations, b.conversations, "similarity" if is_mostly_alike else "guess")

    def pair_repeats(self, exactly_paired: set[ComparedConversation]) -> None:
        """Pair the conversations that open alike and that nothing else tells apart.

        If some of those did pair exactly, then their ids and later turns last from run to run, and the rest differ.
        """
        for key in (_whole_script, _task_in_setting):
            for in_a, in_b in _with_equal_keys(*self._scenarios, key):
                if exactly_paired.isdisjoint(_conversations(in_a)):
                    self.pair(_conversations(in_a), _conversations(in_b), "guess")

    def pair(self, in_a: list[ComparedConversation], in_b: list[ComparedConversation], paired_by: PairedBy) -> None:
        """Pair conversations that were given the same. Equal outcomes go first, so that order is no difference."""
        keys: list[Callable[[ComparedConversation], Hashable]] = [lambda conversation: None]
        if len(in_a) > 1 or len(in_b) > 1:
            keys = [self._route_and_wording, self._route, *keys]
        for key in keys:
            for equal_in_a, equal_in_b in _with_equal_keys(self.free(in_a), self.free(in_b), key):
                for a, b in zip(equal_in_a, equal_in_b, strict=False):
                    self.paired[a] = self.paired[b] = ConversationPair(a, b, paired_by)

    def _route(self, conversation: ComparedConversation) -> Hashable:
        outcome = outcome_of(conversation, self._before_branch)
        return outcome.has_failed, tuple(outcome.route.values())

    def _route_and_wording(self, conversation: ComparedConversation) -> Hashable:
        wording = outcome_of(conversation, self._before_branch).wording
        return self._route(conversation), tuple(wording.values())


def _longest(conversations: list[ComparedConversation]) -> ComparedConversation:
    return max(conversations, key=lambda conversation: len(conversation.steps))


def _conversations(scenarios: list[RunScenario]) -> list[ComparedConversation]:
    return [conversation for scenario in scenarios for conversation in scenario.conversations]


def _with_equal_keys(
    items_a: list[_Item], items_b: list[_Item], key: Callable[[_Item], Hashable]
) -> Iterator[tuple[list[_Item], list[_Item]]]:
    """For each key that both sides have, the items of each side that have it."""
    groups: dict[Hashable, tuple[list[_Item], list[_Item]]] = defaultdict(lambda: ([], []))
    for side, items in enumerate((items_a, items_b)):
        for item in items:
            groups[key(item)][side].append(item)
    return (group for group in groups.values() if all(group))
