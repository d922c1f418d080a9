"""The user's HTTP proxy and certificate authorities, from the usual environment variables."""

import ssl
from functools import cached_property
from pathlib import Path

from forkmind.errors import InputError
from forkmind.providers.no_proxy import Exemption, parse_exemptions
from forkmind.providers.registry import Provider
from forkmind.providers.urls import is_loopback
from forkmind.settings import Settings

_CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


class Network:
    """How calls leave this machine: through which HTTP proxy, and trusting which authorities."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def _variable(self, name: str) -> str:
        """A variable in lower case, or else in upper case. As in httpx, an empty one in lower case turns both off."""
        env = self._settings.env
        return env.get(name, env.get(name.upper(), ""))

    @cached_property
    def _exemptions(self) -> list[Exemption]:
        """The entries of both spellings, since clients differ on which one they read."""
        env = self._settings.env
        return parse_exemptions(env.get("no_proxy", "")) + parse_exemptions(env.get("NO_PROXY", ""))

    def proxy_for(self, provider: Provider) -> str | None:
        """The URL of the HTTP proxy through which to reach this provider, if any."""
        url = provider.parts
        proxy = self._variable(f"{url.scheme}_proxy") or self._variable("all_proxy")
        if not proxy or any(exemption.covers(provider.origin) for exemption in self._exemptions):
            return None
        if url.scheme == "http" and is_loopback(url.hostname or ""):  # A model on this machine.
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """A context that trusts the system's authorities, certifi's, and every bundle that the user named."""
        import certifi

        context = ssl.create_default_context()
        context.load_verify_locations(certifi.where())
        bundles = {name: self._settings.env.get(name) for name in _CA_VARIABLES}
        bundles["ca_bundle"] = self._settings.ca_bundle
        for source, location in bundles.items():
            if location:
                _trust(context, location, source)
        return context


def _trust(context: ssl.SSLContext, location: str, source: str) -> None:
    """Add the authorities in a file or a folder. `source` is the variable or the setting that named it."""
    path = Path(location).expanduser()
    try:
        if path.is_dir() or source == "SSL_CERT_DIR":
            context.load_verify_locations(capath=path)
        else:
            context.load_verify_locations(path)
    except OSError as error:
        raise InputError(
            f"{source} names {location}, which is not a readable PEM bundle. Correct it or unset it."
        ) from error
