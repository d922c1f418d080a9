"""The companion that sends a program's web requests through a forward proxy of its own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from forkmind.capture.launch.companions import Companion, Launch
from forkmind.capture.launch.embedded_proxy import EmbeddedProxy
from forkmind.capture.launch.routes import Routes
from forkmind.capture.launch.written_urls import ModelCalls
from forkmind.capture.web.authority import Authority
from forkmind.capture.web.server import ForwardProxy
from forkmind.capture.web.traffic import WebHook, WebTraffic
from forkmind.capture.web.variables import proxy_variables, write_bundle
from forkmind.errors import InputError
from forkmind.history.records import HttpInfo
from forkmind.providers.network import Network
from forkmind.providers.no_proxy import Exemption, parse_exemptions
from forkmind.settings import Settings


class WebCompanion(Companion):
    """Serves a forward proxy while the program runs. Only that program's environment knows of it and its authority."""

    def __init__(self, settings: Settings, routes: Routes, exclude: Sequence[str], hook: WebHook | None = None) -> None:
        """Requests to the hosts in `exclude`, and to those that the settings exclude, pass untouched."""
        self._settings = settings
        self._routes = routes
        self._exclude = list(dict.fromkeys([*settings.http_exclude, *exclude]))
        self._excluded = [exclusion for hosts in self._exclude for exclusion in _parse_hosts(hosts)]
        self._hook = hook or WebHook()
        self._network = Network(settings)
        self._usual_authorities = self._network.tls  # A bad bundle is reported before there is a run.

    @contextmanager
    def around(self, launch: Launch, proxy: EmbeddedProxy) -> Iterator[None]:
        launch.run.http = HttpInfo(exclude=self._exclude)
        with TemporaryDirectory(prefix="forkmind-ca-") as folder:
            authority = Authority(Path(folder))
            bundle = write_bundle(Path(folder), self._usual_authorities, authority.certificate)
            model_calls = ModelCalls(self._settings, self._routes, launch.env)
            traffic = WebTraffic(self._settings, proxy, model_calls.redirect, self._excluded, self._hook)
            forward_proxy = ForwardProxy(proxy.server, traffic, authority, self._network)
            url = proxy.run(forward_proxy.start())
            launch.env |= proxy_variables(url, bundle, urlsplit(proxy.url).netloc)
            try:
                yield
            finally:
                proxy.run(forward_proxy.stop())


def _parse_hosts(hosts: str) -> list[Exemption]:
    exclusions = parse_exemptions(hosts)
    is_host = [exclusion.networks or not set(exclusion.name) & set("/?@:") for exclusion in exclusions]
    if not exclusions or not all(is_host):
        raise InputError(
            f"{hosts[:80]!r} is not a host to exclude. Give one such as example.com, localhost:8000 or 10.0.0.0/8.",
            options=("http_exclude",),
        )
    return exclusions
