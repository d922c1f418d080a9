"""Checking what an edit would do to the prompts of some requests, before any of them is sent."""

from collections import Counter
from collections.abc import Iterable

from forkmind.errors import InputError
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.edit.templates import placeholders_in
from forkmind.timetravel.edit.text_changes import Outcome, TextChange, change_text, system_texts, text_changes
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json

_BEST_FIRST: tuple[Outcome, ...] = ("system", "user", "already", "nowhere")
_USE_A_PATCH = (
    "To keep each prompt's own values, give a patch instead, as in `forkmind test --patch OLD_FILE NEW_FILE`."
)


class PromptCheck:
    """Tries an edit on the requests of one or more scenarios. It keeps counts, and none of their text."""

    def __init__(self, edit: Edit) -> None:
        self._system = edit.system
        self._outcomes: dict[TextChange, Counter[Outcome]] = {
            change: Counter() for change in text_changes(edit.replace, edit.patch)
        }
        self._prompt_hashes: set[int] = set()
        self._placeholders = placeholders_in(edit.system or "")  # Those that no recorded prompt has as plain text.

    def add(self, requests: Iterable[tuple[Dialect, Json]], own_prompt: str | None = None) -> list[str]:
        """Try the edit on one scenario, and return a note for each change that is made in none of its requests.

        `own_prompt` is the system prompt that the scenario has in place of the recorded one.
        """
        if not self._outcomes and not self._system:
            return []
        system = own_prompt if self._system is None else self._system
        seen: dict[TextChange, set[Outcome]] = {change: {"nowhere"} for change in self._outcomes}
        for dialect, recorded in requests:
            request = {**recorded, dialect.history_field: list(dialect.history(recorded))}
            if self._system:
                self._note_replaced(own_prompt or "\n".join(system_texts(dialect, request)))
            if system is not None:
                dialect.editor.set_system(request, system)
            for change, outcomes in seen.items():
                outcomes.add(change_text(dialect, request, change))

        notes = []
        for change, outcomes in seen.items():
            best = min(outcomes, key=_BEST_FIRST.index)
            self._outcomes[change][best] += 1
            if best == "already":
                notes.append(f"{change.in_words()} changed nothing here: the prompt has the new text already.")
            elif best == "nowhere":
                notes.append(f"{change.in_words()} matches nothing here, so this ran without it.")
        return notes

    @property
    def unmade(self) -> list[TextChange]:
        """The changes that have been made in no scenario so far."""
        return [change for change, counts in self._outcomes.items() if not counts["system"] + counts["user"]]

    def conclude(self) -> list[str]:
        """Refuse a change that is made in no scenario. Return what the user should be warned of."""
        if unmade := self.unmade:
            raise _unmatched(unmade[0], has_new_text=self._outcomes[unmade[0]]["already"] > 0)
        notes = []
        for change, counts in self._outcomes.items():
            made = counts["system"] + counts["user"]
            if made < counts.total():
                notes.append(f"{change.in_words()} changes only {made} of {counts.total()} scenarios.")
            if counts["user"]:
                notes.append(f"{change.in_words()} is made in a user's message where no system prompt has its text.")
        warnings = []
        if len(self._prompt_hashes) > 1:
            warnings.append(
                f"The new system prompt flattens {len(self._prompt_hashes)} prompts that differed into one."
            )
        if self._placeholders:
            warnings.append(f"The new system prompt is sent with {', '.join(self._placeholders[:3])} not filled in.")
        if warnings:
            notes.append(" ".join([*warnings, _USE_A_PATCH]))
        return notes

    def _note_replaced(self, prompt: str) -> None:
        if prompt.strip():
            self._prompt_hashes.add(hash(prompt.strip()))
        self._placeholders = [written for written in self._placeholders if written not in prompt]


def check_prompts(edit: Edit, requests: Iterable[tuple[Dialect, Json]]) -> list[str]:
    """Check an edit against the requests of one fork, replay or rerun, and return the warnings."""
    check = PromptCheck(edit)
    check.add(requests)
    return check.conclude()


def _unmatched(change: TextChange, *, has_new_text: bool) -> InputError:
    if change.kind == "patch":
        remedy = "Give first the template that the recorded prompts were made from, and then the changed one."
    elif placeholders_in(change.old):
        remedy = "A recorded prompt has values in place of its placeholders, so give the change as a patch."
    else:
        remedy = "Copy the text from a system prompt or a user's message, as `forkmind show` prints it."
    if has_new_text:
        remedy = f"A prompt has the new text already, so you may not need this edit. {remedy}"
    return InputError(f"{change.in_words()} matches nothing, so nothing was sent. {remedy}", options=(change.kind,))
