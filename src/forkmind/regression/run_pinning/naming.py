"""Names scenarios after their tasks, as in `orders/settle-order-7`. The names do not depend on their order."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from forkmind.errors import InputError
from forkmind.regression.run_pinning.traits import Traits, WordCounts, words_in

_SUITE_CHARACTERS = 60
_NAME_CHARACTERS = 92  # A test's name has up to 100, and a number may follow.
_TASK_CHARACTERS = 40
_DETAIL_CHARACTERS = 22


def check_suite_name(suite: str) -> None:
    if not suite or suite != suite.strip() or "/" in suite or len(suite) > _SUITE_CHARACTERS or not suite.isprintable():
        raise InputError(
            f"{suite!r} cannot name a suite. "
            f"Use 1 to {_SUITE_CHARACTERS} printable characters, with no slash, and no space at either end."
        )


def name_scenarios(
    suite: str, tasks: Mapping[int, str], traits: Mapping[int, Traits], known: Mapping[int, str], taken: Collection[str]
) -> dict[int, str]:
    """Name each scenario. Those in `known` keep their names, and no other gets one that is `taken`."""
    task_limit, detail_limit = _limits_after(suite)
    alike: dict[str, list[int]] = defaultdict(list)
    for index, task in tasks.items():
        words = _joined(words_in(task), task_limit) or "conversation"
        alike[f"{suite}/{words}"].append(index)

    names = dict(known)
    in_use = set(taken)
    numbers: Counter[str] = Counter()
    for stem, indexes in sorted(alike.items()):
        unnamed = [index for index in indexes if index not in known]
        if not unnamed:
            continue
        counts = WordCounts([traits[index] for index in indexes])
        for index in sorted(unnamed, key=traits.__getitem__):
            detail = _detail(counts, traits[index], detail_limit) if len(indexes) > 1 else ""
            wanted = f"{stem}-{detail}" if detail else stem
            name = wanted
            while name in in_use:
                numbers[wanted] += 1
                name = f"{wanted}.{numbers[wanted] + 1}"  # No word has a dot, so this is no other task's name.
            in_use.add(name)
            names[index] = name
    return names


def _limits_after(suite: str) -> tuple[int, int]:
    """How many characters the task and the detail may have. A long name of the suite shortens both."""
    room = _NAME_CHARACTERS - len(f"{suite}/-")
    detail_limit = min(_DETAIL_CHARACTERS, room * _DETAIL_CHARACTERS // (_TASK_CHARACTERS + _DETAIL_CHARACTERS))
    return min(_TASK_CHARACTERS, room - detail_limit), detail_limit


def _detail(counts: WordCounts, traits: Traits, limit: int) -> str:
    """The first words that set a scenario apart from others with the same task. Of too many, ids say most."""
    words = counts.unique(traits) or counts.uncommon(traits)
    if len("-".join(words)) > limit:
        words = [word for word in words if any(map(str.isdigit, word))] or words
    return _joined(words, limit)


def _joined(words: list[str], limit: int) -> str:
    """As many whole words as fit, with hyphens between them, or else the start of the first."""
    text = "-".join(words[:limit])
    if len(text) <= limit:
        return text
    whole_words, _, _ = text[: limit + 1].rpartition("-")
    return whole_words if 2 * len(whole_words) >= limit else text[:limit]
