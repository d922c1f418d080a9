"""The hosted providers that are built in: their URLs, and their prices. Nothing is sent."""

from datetime import UTC, datetime

import pytest

from forkmind.providers.prices import Purchase, cost_of
from forkmind.providers.registry import Registry
from forkmind.wire.chat import CHAT
from tests.support.upstream import completion


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions"),
        ("mistral", "https://api.mistral.ai/v1/chat/completions"),
        ("deepseek", "https://api.deepseek.com/v1/chat/completions"),
        ("xai", "https://api.x.ai/v1/chat/completions"),
    ],
)
def test_an_openai_client_reaches_the_providers_chat_endpoint(box, name, url):
    del box.env["FORKMIND_GEMINI_UPSTREAM"]
    provider = Registry(box.settings()).named(name)
    assert provider.parts._replace(path=provider.whole_path("/v1/chat/completions")).geturl() == url


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("gemini", "gemini-2.5-flash"),
        ("mistral", "mistral-large-latest"),
        ("deepseek", "deepseek-chat"),
        ("xai", "grok-3"),
    ],
)
def test_the_providers_models_have_a_price(box, name, model):
    del box.env["FORKMIND_GEMINI_UPSTREAM"]
    upstream = Registry(box.settings()).named(name).upstream
    purchase = Purchase(provider=name, upstream=upstream, requested_model=model, when=datetime(2026, 1, 1, tzinfo=UTC))
    assert cost_of(CHAT.reader.reply(completion(model=model)).bill, purchase, {}) > 0


def test_the_users_provider_wins_over_a_built_in_one_at_its_host(box):
    box.configure_user('[providers.mine]\nurl = "https://api.deepseek.com"\nkey_env = "MINE"')
    assert Registry(box.settings()).at("https://api.deepseek.com/v1", "A test", "openai").key_env == "MINE"
