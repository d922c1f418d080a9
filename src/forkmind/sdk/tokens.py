"""Named tokens from Python: `project.tokens`."""

from datetime import datetime

from forkmind.access.roles import Role
from forkmind.access.tokens import NewToken, Token, create_token, list_tokens, revoke_token
from forkmind.store.database import Database


class Tokens:
    """The named users of the servers that use a project's database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, name: str, role: Role, *, expires: str | datetime | None = None) -> NewToken:
        """Make a token for a user. `expires` is a span such as `90d`, or a date."""
        return create_token(self._database, name, role, expires)

    def list(self) -> list[Token]:
        """The newest token of every name."""
        return list_tokens(self._database)

    def revoke(self, name: str) -> Token:
        """End a user's token for good."""
        return revoke_token(self._database, name)
