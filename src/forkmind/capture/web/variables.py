"""The environment variables that send a program's web requests to its proxy, and make it trust the run's authority."""

import ssl
from pathlib import Path

_PROXY_VARIABLES = ("http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY")
_NO_PROXY_VARIABLES = ("no_proxy", "NO_PROXY")
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "DENO_CERT",
)


def write_bundle(folder: Path, usual: ssl.SSLContext, certificate: bytes) -> Path:
    """A file with the run's authority and the usual ones. Most clients trust nothing else once they are given one."""
    usual_certificates = "".join(map(ssl.DER_cert_to_PEM_cert, usual.get_ca_certs(binary_form=True)))
    bundle = folder / "authorities.pem"
    bundle.write_bytes(certificate + usual_certificates.encode())
    return bundle


def proxy_variables(proxy_url: str, bundle: Path, model_proxy_address: str) -> dict[str, str]:
    """The user's own proxy and its exemptions are replaced, since ForkMind applies them on the program's behalf."""
    return {
        **dict.fromkeys(_PROXY_VARIABLES, proxy_url),
        **dict.fromkeys(_NO_PROXY_VARIABLES, model_proxy_address),
        **dict.fromkeys(_BUNDLE_VARIABLES, str(bundle)),
        "NODE_USE_ENV_PROXY": "1",
    }
