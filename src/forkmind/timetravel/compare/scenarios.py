"""Groups a run's conversations by what they were given, and describes each group in the ways that pairing needs."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from forkmind.timetravel.compare.conversations import ComparedConversation
from forkmind.timetravel.compare.fresh_values import values_in, without_values
from forkmind.timetravel.volatile_text import MASK

_WORD = re.compile(r"\w+")


@dataclass(frozen=True, kw_only=True, eq=False)
class RunScenario:
    """Conversations of one run that have the same setting, task and later turns."""

    conversations: list[ComparedConversation]
    setting: str
    own_setting: tuple[str, ...]  # The words of the setting that are no part of a template.
    opening: str
    later_turns: tuple[str, ...]
    words: frozenset[str]  # Of all that it was given, without the ids and times that only its run has.


def scenarios_of(
    run_a: list[ComparedConversation], run_b: list[ComparedConversation]
) -> tuple[list[RunScenario], list[RunScenario]]:
    """The scenarios of each run, in order."""
    lasting_values = _values_of(run_a) & _values_of(run_b)
    words_a = _words_by_setting(run_a, lasting_values)
    words_b = _words_by_setting(run_b, lasting_values)
    template = _template_words(words_a, words_b) | _template_words(words_b, words_a)
    return _scenarios(run_a, words_a, template, lasting_values), _scenarios(run_b, words_b, template, lasting_values)


def _scenarios(
    run: list[ComparedConversation],
    words_by_setting: dict[str, list[str]],
    template: set[str],
    lasting_values: set[str],
) -> list[RunScenario]:
    groups = defaultdict(list)
    for conversation in run:
        groups[conversation.setting, conversation.opening, conversation.later_turns].append(conversation)
    scenarios = []
    for (setting, opening, later_turns), conversations in groups.items():
        own_setting = tuple(word for word in words_by_setting[setting] if word not in template)
        users_words = _words("\n".join([opening, *later_turns]), lasting_values)
        scenario = RunScenario(
            conversations=conversations,
            setting=setting,
            own_setting=own_setting,
            opening=opening,
            later_turns=later_turns,
            words=frozenset([*users_words, *(f"setting:{word}" for word in own_setting)]),
        )
        scenarios.append(scenario)
    return scenarios


def _values_of(run: list[ComparedConversation]) -> set[str]:
    texts = {text for member in run for text in (member.setting, member.opening, *member.later_turns)}
    return {value for text in texts for value in values_in(text)}


def _words(text: str, lasting_values: set[str]) -> list[str]:
    return _WORD.findall(without_values(text, keep=lasting_values).replace(MASK, " ").casefold())


def _words_by_setting(run: list[ComparedConversation], lasting_values: set[str]) -> dict[str, list[str]]:
    """Where lasting ids tell the settings apart, a setting without one keeps its own, being new or gone."""
    values = {conversation.setting: set(values_in(conversation.setting)) for conversation in run}
    counts = Counter(value for in_setting in values.values() for value in in_setting)
    telling = {value for value in lasting_values if 2 * counts[value] <= len(values)}
    identified = {setting for setting, in_setting in values.items() if in_setting & telling}
    words = {}
    for setting, in_setting in values.items():
        keeps_own = setting not in identified and 2 * len(identified) >= len(values)
        words[setting] = _words(setting, in_setting if keeps_own else lasting_values)
    return words


def _template_words(settings: dict[str, list[str]], other_settings: dict[str, list[str]]) -> set[str]:
    """The words that most of a run's settings have, and those that several have while the other run has none."""
    counts = Counter(word for words in settings.values() for word in set(words))
    other_words = {word for words in other_settings.values() for word in words}
    in_most = {word for word, count in counts.items() if 2 * count > len(settings)}
    edited = {word for word, count in counts.items() if count > 1 and word not in other_words}
    return in_most | edited
