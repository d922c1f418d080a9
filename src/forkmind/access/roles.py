"""Who makes a request, and what each role may do."""

from typing import Literal, NamedTuple, get_args

from forkmind.errors import ForbiddenError

Role = Literal["viewer", "recorder", "member", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)

# The roles that may do what a role is needed for. A viewer and a recorder have nothing in common.
_SUFFICIENT: dict[Role, tuple[Role, ...]] = {
    "viewer": ("viewer", "member", "admin"),
    "recorder": ("recorder", "member", "admin"),
    "member": ("member", "admin"),
    "admin": ("admin",),
}


class User(NamedTuple):
    """Whose token a request has. The server's own token has no name."""

    name: str | None
    role: Role

    def may_act_as(self, needed: Role) -> bool:
        return self.role in _SUFFICIENT[needed]

    def require(self, needed: Role, action: str = "This") -> None:
        """Raise unless this user may do what that role is needed for. `action` begins the error's sentence."""
        if not self.may_act_as(needed):
            roles = " or ".join(_SUFFICIENT[needed])
            raise ForbiddenError(
                f"{action} needs the role {roles}, and the token of {self.name} has the role {self.role}. "
                "Ask an admin for another token."
            )


OPERATOR = User(name=None, role="admin")  # Whoever has the server's own token.
