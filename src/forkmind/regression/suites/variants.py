"""The variants of a run: their names, and whether one changes a test at all."""

from msgspec.structs import replace

from forkmind.errors import InputError
from forkmind.regression.options import RunOptions, check_options
from forkmind.regression.preparing import PreparedTest
from forkmind.regression.suites.models import MAX_VARIANTS, MatrixOptions
from forkmind.timetravel.edit.dispatch import Dispatcher
from forkmind.timetravel.edit.edits import Edit, has_changes
from forkmind.timetravel.pairing import same_json
from forkmind.timetravel.resend.cursor import ReplayCursor


def variants_of(options: MatrixOptions) -> dict[str, RunOptions]:
    """Check the options, and return those of each variant by its name, in the order asked."""
    if len(options.variants) > MAX_VARIANTS:
        raise InputError(f"That makes {len(options.variants)} variants, and a run takes {MAX_VARIANTS}. Try fewer.")
    check_options(options)
    if options.variants and has_changes(options.edit):
        raise InputError("There is both an edit and a list of variants. Make the edit a part of each variant.")
    if options.update and len(options.variants) > 1:
        raise InputError(
            "A test has one baseline, so it cannot be updated from several variants. Run the one to keep.",
            options=("update",),
        )
    variants: dict[str, RunOptions] = {}
    for edit in options.variants or [options.edit]:
        variant = replace(options, edit=edit, variants=[])
        check_options(variant)
        name = _name_of(edit)
        number = 1
        while name in variants:
            number += 1
            name = f"{_name_of(edit)} #{number}"
        variants[name] = variant
    return variants


def _name_of(edit: Edit) -> str:
    if not has_changes(edit):
        return edit.name or "pinned"
    return edit.name or edit.model or edit.provider or "edited"


def changes_nothing(dispatcher: Dispatcher, prepared: PreparedTest, miss_count: int) -> bool:
    """Return whether a variant asks for changes, and yet the test begins with the request that it has without them.

    `miss_count` is how many of its replacements and patches are made in none of the test's requests.
    """
    edit = prepared.options.edit
    if edit.hint or not has_changes(edit):
        return False
    if miss_count < len(edit.replace) + len(edit.patch):
        return False
    try:
        pinned = ReplayCursor(dispatcher, prepared.baseline, Edit(system=prepared.prompt)).current
    except InputError:  # Only the edit lets it run.
        return False
    edited = prepared.first_request
    if edited.destination.provider.url != pinned.destination.provider.url:
        return False
    return edited.destination.path == pinned.destination.path and same_json(edited.request, pinned.request)
