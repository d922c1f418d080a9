"""`forkmind token create`, `list` and `revoke`: the named users of a shared server."""

from collections.abc import Callable
from typing import Annotated

from typer import Argument, Option

from forkmind.cli.options import AsJson, open_store
from forkmind.cli.render import terminal

UserName = Annotated[str, Argument(help="The person or the program, such as `ada` or `ci`.")]
_ROLE_HELP = "`viewer` reads, `recorder` makes calls, `member` does all but delete, and `admin` does all."


def create(
    name: UserName,
    role: Annotated[str, Option("--role", metavar="ROLE", help=_ROLE_HELP)],
    expires: Annotated[str | None, Option(metavar="WHEN", help="After this span (90d), or at this date.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a token for a user, and print it. It is never shown again."""
    from forkmind.access.tokens import create_token

    with open_store() as database:
        created = create_token(database, name, role, expires)
    terminal.print_result(created, as_json, created.token)
    lifetime = f"until {created.expires_at}" if created.expires_at else "until it is revoked"
    terminal.note(
        f"That is the {role} token of {name}, who sets it as FORKMIND_TOKEN. It is not shown again.\n"
        f"It works {lifetime}, on the servers that use {database.engine.name}."
    )


def list_(as_json: AsJson = False) -> None:
    """List the users, with their roles and whether their tokens work."""
    from forkmind.access.tokens import list_tokens

    with open_store() as database:
        tokens = list_tokens(database)
    if as_json:
        terminal.print_json(tokens)
    elif tokens:
        rows = [(token.name, token.role, token.state, token.created_at, token.expires_at) for token in tokens]
        terminal.print_table(("name", "role", "state", "created", "expires"), rows)
    else:
        terminal.note("There are no named tokens. Make one with `forkmind token create NAME --role member`.")


def revoke(
    name: UserName,
    yes: Annotated[bool, Option("--yes", "-y", hidden=True)] = False,  # Harmless, for those who expect to need it.
    as_json: AsJson = False,
) -> None:
    """End a user's token on every server. What the user recorded stays."""
    from forkmind.access.tokens import revoke_token

    with open_store() as database:
        revoked = revoke_token(database, name)
    terminal.print_result(revoked, as_json, f"Revoked the token of {revoked.name}. Servers refuse it within seconds.")


COMMANDS: list[Callable[..., None]] = [create, list_, revoke]
