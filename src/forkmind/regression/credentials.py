"""The credentials in a pinned test's requests. Its file has `{{env:NAME}}` for each, and a run fills those in.

A file may come from someone else, and it names both the variable and the server. So a variable is filled in only in a
credential's own field, and only if something outside the file says that it may go to that server.
"""

import copy
import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from forkmind.errors import InputError
from forkmind.history.read.refs import nodes_with_id
from forkmind.history.read.request_reader import RequestReader
from forkmind.masking.bodies import SCHEME, CredentialField, credential_fields, quotable_credentials
from forkmind.masking.names import variables_by_value
from forkmind.providers.keys import base_urls_in
from forkmind.providers.registry import Registry
from forkmind.providers.urls import origin
from forkmind.regression.model import Step
from forkmind.regression.request_pool import NewMessages, RequestChanger
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.wire.jsontext import Json, dumps, loads_or_text

_ALLOW_VARIABLE = "FORKMIND_ALLOW_SECRETS"
_PLACEHOLDER = r"\{\{env:(\w+)\}\}"


@dataclass(frozen=True, kw_only=True)
class VariableUse:
    """A variable whose value goes to a receiver, such as an MCP server's host."""

    variable: str
    receiver: str

    @property
    def permission(self) -> str:
        """The entry in FORKMIND_ALLOW_SECRETS that allows this."""
        return f"{self.variable}@{self.receiver}"

    @property
    def is_named_for_receiver(self) -> bool:
        """Whether the variable's name says where it goes, so that setting it is permission enough."""
        return f"{self.variable}_".startswith(f"{_variable_for(self.receiver)}_")


def _variable_for(receiver: str) -> str:
    """The name ends in a hash, since `a.b.example` and `a-b.example` have the same letters."""
    letters = re.sub(r"[^A-Z0-9]", "_", receiver.upper())
    digest = hashlib.sha256(receiver.encode()).hexdigest()[:8].upper()
    return f"FORKMIND_SECRET_{letters}_{digest}"


def hide_credentials(
    settings: Settings, steps: Sequence[Step], in_use: Iterable[VariableUse] = ()
) -> tuple[list[Step], list[str]]:
    """Return the steps as a file may hold them, and notes on what to set. Variables `in_use` keep their places."""
    in_use = list(in_use)
    known = settings.secrets | {settings.env[use.variable].strip(): use.variable for use in in_use}
    variables = variables_by_value(settings.env) | known
    uses = {(settings.env[use.variable].strip(), use.receiver): use for use in in_use}  # By secret and receiver.

    def placeholder_for(receiver: str, secret: str) -> str:
        if (secret, receiver) not in uses:
            taken = {*settings.env, *(use.variable for use in uses.values())}
            variable = variables.get(secret) or _unused_variable(receiver, taken)
            uses[secret, receiver] = VariableUse(variable=variable, receiver=receiver)
        return "{{env:" + uses[secret, receiver].variable + "}}"

    quotable: set[str] = set()

    def hide(request: Json) -> Json:
        if not credential_fields(request):
            return request
        quotable.update(quotable_credentials(request))
        request = copy.deepcopy(request)
        for field in credential_fields(request):
            field.mask(partial(placeholder_for, field.receiver), known)
        return request

    changer = RequestChanger()
    hidden = [replace(step, request=changer.apply(step.dialect, step.request, hide)) for step in steps]

    notes = [_what_to_set(use) for use in uses.values() if use not in in_use]
    if quotable and _quotes_any(hidden, quotable):
        notes.append("A prompt, a tool result or an answer quotes a credential. Remove it before you commit the file.")
    return hidden, notes


def _quotes_any(steps: Sequence[Step], secrets: set[str]) -> bool:
    new_messages = NewMessages()
    for step in steps:
        written = dumps([new_messages.only(step.dialect, step.request), step.answer]).decode()
        if any(secret in written for secret in secrets):
            return True
    return False


def credentials_in(steps: Sequence[Step]) -> set[str]:
    """Return the credentials in the steps' requests that an error or an answer might quote."""
    new_messages = NewMessages()
    return {secret for step in steps for secret in quotable_credentials(new_messages.only(step.dialect, step.request))}


def _unused_variable(receiver: str, taken: set[str]) -> str:
    variable = _variable_for(receiver)
    number = 1
    while variable in taken:
        number += 1
        variable = f"{_variable_for(receiver)}_{number}"
    return variable


def _what_to_set(use: VariableUse) -> str:
    left_out = f"A credential for {use.receiver} is left out of the file."
    if use.is_named_for_receiver:
        return f"{left_out} To run the test, set {use.variable} to it, without a scheme such as Bearer."
    return (
        f"{left_out} The test reads it from {use.variable}. "
        f"On another machine, or with another value, also set {_ALLOW_VARIABLE}={use.permission}"
    )


def fill_credentials(
    settings: Settings, database: Database, steps: Sequence[Step]
) -> tuple[list[Step], list[VariableUse]]:
    """Return the steps as they are sent, and the variables that went into them."""
    uses: dict[VariableUse, None] = {}

    def fill(step: Step, request: Json) -> Json:
        if not credential_fields(request):
            return request
        request = copy.deepcopy(request)
        variables_by_field = [_fill(field, settings.env) for field in credential_fields(request)]
        # The fields are found again, since a value within a URL could change its host.
        for field, variables in zip(credential_fields(request), variables_by_field, strict=True):
            for variable in variables:
                use = VariableUse(variable=variable, receiver=field.receiver)
                if use not in uses:
                    _require_permission(settings, database, step, use)
                uses[use] = None
        return request

    changer = RequestChanger()
    filled = [replace(step, request=changer.apply(step.dialect, step.request, partial(fill, step))) for step in steps]
    return filled, list(uses)


def _fill(field: CredentialField, env: Mapping[str, str]) -> list[str]:
    """Put the values in a field's placeholders, and return their variables."""
    variables = re.findall(_PLACEHOLDER, field.text)
    if not variables:
        return []
    # Other text around a value could give it another address, as in a connection string.
    if field.kind != "url" and not re.fullmatch(f"(?:{SCHEME})?{_PLACEHOLDER}", field.text):
        raise InputError(f"`{field.name}` has other text around its variable. Put the whole value in the variable.")
    for variable in variables:
        if not env.get(variable, "").strip():
            raise InputError(f"{variable} is not set. Set it to the test's credential for {field.receiver}.")
    field.holder[field.name] = re.sub(_PLACEHOLDER, lambda placeholder: env[placeholder[1]].strip(), field.text)
    return variables


def _require_permission(settings: Settings, database: Database, step: Step, use: VariableUse) -> None:
    allowed = settings.env.get(_ALLOW_VARIABLE, "").replace(",", " ").split()
    if use.is_named_for_receiver or use.permission in allowed:
        return
    if _was_sent_before(database, step, settings.env[use.variable].strip(), use.receiver):
        return
    raise InputError(
        f"It would send the value of {use.variable} to {use.receiver}, and only its file asks for that. "
        f"If that is where the value belongs, add {use.permission} to the variable {_ALLOW_VARIABLE}."
    )


def _was_sent_before(database: Database, step: Step, secret: str, receiver: str) -> bool:
    """Whether the step's recorded request gave this value to this receiver. Nobody can forge that without the value."""
    if not step.node_id or not step.node_id.isascii():
        return False
    with database.read() as connection:
        bodies = [RequestReader().body(connection, node) for node in nodes_with_id(connection, step.node_id)]
    fields = [field for body in bodies for field in credential_fields(loads_or_text(body))]
    return any(field.receiver == receiver and secret in field.secrets([secret]) for field in fields)


def require_known_upstream(settings: Settings, url: str, uses: Sequence[VariableUse]) -> None:
    """Refuse an upstream that only a file names, since the model's server sees the credentials too."""
    known_urls = [*base_urls_in(settings), *(provider.url for provider in Registry(settings).providers)]
    if origin(url) not in map(origin, known_urls):
        raise InputError(
            f"It would send the value of {uses[0].variable} through an upstream that only its file names. "
            "If you trust that upstream, name it for this run, or add it as a provider.",
            options=("upstream",),
        )
