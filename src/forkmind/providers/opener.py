"""A blocking HTTP client, for what ForkMind sends on its own account: spans, pushes and pulls."""

import urllib.request
from urllib.parse import urlsplit

from forkmind.providers.network import Network
from forkmind.providers.registry import Provider
from forkmind.settings import Settings


def opener_for(settings: Settings, url: str) -> urllib.request.OpenerDirector:
    """Return an HTTP client that uses ForkMind's proxy and certificate settings, and follows no redirects."""
    scheme = urlsplit(url).scheme
    network = Network(settings)
    proxy = network.proxy_for(Provider(name="direct", url=url))
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler({scheme: proxy} if proxy else {}))
    opener.add_handler(urllib.request.UnknownHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    if scheme == "https":
        opener.add_handler(urllib.request.HTTPSHandler(context=network.tls))
    return opener
