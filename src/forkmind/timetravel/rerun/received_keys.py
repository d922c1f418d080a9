"""Keeps the user's keys from a rerun of someone else's run, but for the key of a provider that the user names.

The program gets no secret in its environment. It may still find one in a file, so its calls are stripped as well.
"""

from dataclasses import replace

from forkmind.capture.call import Call
from forkmind.capture.hooks import Hook
from forkmind.capture.launch.environment import Redirection
from forkmind.capture.other_call import OtherCall
from forkmind.errors import InputError
from forkmind.masking.names import is_secret_header
from forkmind.providers.aws import without_signature
from forkmind.providers.credentials import without_query_key
from forkmind.providers.keys import GENERAL_KEY, Keys, key_for
from forkmind.providers.registry import Provider, Registry
from forkmind.providers.sdks import ALL_SDKS, PLACEHOLDER_KEY, placeholder_keys
from forkmind.settings import Settings
from forkmind.timetravel.rerun.options import RerunOptions

NO_KEY_NOTE = (
    "The run is someone else's, so its live calls get none of your keys. "
    "To use one, name a provider or an upstream, or give a key."
)
_REMOVED_VARIABLES = ("FORKMIND_TOKEN", "FORKMIND_DATABASE_URL", "FORKMIND_ALLOW_CODE", GENERAL_KEY)


def without_secrets(settings: Settings) -> Settings:
    """The settings as the program may have them. A placeholder stands for each secret, so that its clients start."""
    secrets = settings.secrets
    key_variables = {provider.key_env for provider in Registry(settings).providers}
    key_variables |= {name for sdk in ALL_SDKS for name in sdk.key_variables}
    env = {}
    for name, value in settings.env.items():
        is_secret = value in secrets or (bool(value) and name in key_variables)
        if name not in _REMOVED_VARIABLES:
            env[name] = PLACEHOLDER_KEY if is_secret else value
    return replace(settings, env=env | placeholder_keys(env))


def give_chosen_key(redirection: Redirection, settings: Settings, options: RerunOptions) -> None:
    """Give the program the key of the provider or upstream that the user has named, or say why it has none."""
    if options.key or options.offline:
        return
    if named := _named_by_user(redirection, options):
        redirection.give_key(key_for(named, Keys(), settings, named_by_edit=options.edit.upstream is not None))
    else:
        redirection.notes.append(NO_KEY_NOTE)


def _named_by_user(redirection: Redirection, options: RerunOptions) -> Provider | None:
    return redirection.chosen if options.edit.provider or options.edit.upstream else None


class KeyGuard(Hook):
    """Takes the credentials out of each call that goes where the user did not say, and marks that call."""

    def __init__(self, redirection: Redirection, options: RerunOptions) -> None:
        self._named = _named_by_user(redirection, options)
        self._given_key = options.key

    async def before_send(self, call: Call) -> None:
        if not self._is_named(call.provider):
            call.labels.received = True
            self._strip(call)

    async def before_other(self, call: OtherCall) -> None:
        if not self._is_named(call.provider):
            self._strip(call)

    async def before_passing(self, method: str, path: str) -> None:
        """Such a request is relayed as it is, with whatever key it has."""
        if not (self._named or self._given_key):
            raise InputError(f"{method} {path} was not relayed. {NO_KEY_NOTE}")

    def _is_named(self, provider: Provider) -> bool:
        return self._named is not None and provider.origin == self._named.origin

    def _strip(self, call: Call | OtherCall) -> None:
        kept = [header for header in call.headers if self._is_given_key(header[1])]
        others = [header for header in without_signature(call.headers) if not is_secret_header(header[0])]
        call.headers = [*others, *(header for header in kept if header not in others)]
        call.query = without_query_key(call.query)

    def _is_given_key(self, value: str) -> bool:
        return value.removeprefix("Bearer ") == self._given_key
