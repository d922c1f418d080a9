"""What can go wrong with a capsule. Each `code` is public, over HTTP and MCP."""

from pathlib import Path

from forkmind.errors import ForkMindError, InputError, NotFoundError


class InvalidIdError(InputError):
    """The text is not a capsule id."""

    code = "INVALID_ID"


class ConfirmationError(InputError):
    """Forgetting was not confirmed with the capsule's id."""

    code = "CONFIRM_REQUIRED"


class BundleError(InputError):
    """A bundle cannot be imported: it is damaged or too new, or the passphrase is wrong."""

    code = "IMPORT_FAILED"


class ShortPassphraseError(InputError):
    """A passphrase is too short. Over HTTP it has the status and the code that clients of npm ForkMind expect."""

    code = "INTERNAL"
    http_status = 500


class ForgottenError(ForkMindError):
    """The capsule was forgotten."""

    code = "TOMBSTONED"
    http_status = 410


class MissingKeyError(ForkMindError):
    """The capsule may be whole, but its key is not in the key folder."""

    code = "KEY_MISSING"
    http_status = 409


class DamagedError(ForkMindError):
    """No copy of the capsule verifies."""

    code = "CORRUPT"


def no_such_capsule(capsule_id: str) -> NotFoundError:
    return NotFoundError("capsule", f"There is no capsule {capsule_id}. `forkmind context list` lists them.")


def forgotten(capsule_id: str) -> ForgottenError:
    return ForgottenError(f"Capsule {capsule_id} was forgotten, for good. `forkmind context list` lists the rest.")


def missing_key(what: str, folder: Path) -> MissingKeyError:
    return MissingKeyError(
        f"{what} is missing from {folder}, or unreadable. Restore that folder from its backup, "
        "point FORKMIND_KEY_DIR at it, or import a bundle of the capsule."
    )
