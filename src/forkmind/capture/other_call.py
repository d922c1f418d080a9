"""A request to a provider that is no model's turn, on its way upstream."""

from dataclasses import dataclass, field

from forkmind.history.other_calls import NewOtherCall
from forkmind.providers.answer import Answer
from forkmind.providers.credentials import Headers
from forkmind.providers.registry import Provider
from forkmind.wire.dialect import Dialect
from forkmind.wire.other_endpoints import OtherEndpoint


@dataclass(kw_only=True, eq=False)
class OtherCall:
    """An embedding, a token count or the like. Hooks may answer it, or label its record, until it is sent."""

    endpoint: OtherEndpoint
    dialect: Dialect  # The one in which its client understands errors.
    provider: Provider
    method: str
    path: str
    query: str = field(repr=False)
    headers: Headers = field(repr=False)
    body: bytes  # As it is sent, in its content encoding.
    record: NewOtherCall
    author: str | None = None
    answer: Answer | None = None  # If set, the client gets this and the provider is not asked.
