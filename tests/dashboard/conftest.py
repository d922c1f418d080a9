import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import need

expect.set_options(timeout=20_000)


@pytest.fixture
def page(tmp_path):
    """Fails the test if the page throws, breaks its own policy, or asks another host for anything."""
    chromium = need("Chromium", "chromium", "chromium-browser", "google-chrome")
    # Started for each test, because Playwright keeps an event loop running in this thread.
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags, env={"HOME": str(tmp_path)})
        opened = browser.new_page(
            viewport={"width": 1280, "height": 800}, permissions=["clipboard-read", "clipboard-write"]
        )
        faults = []
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        opened.on("request", lambda asked: asked.url.startswith("http://127.0.0.1:") or faults.append(asked.url))
        yield opened
        browser.close()
        assert faults == []


@pytest.fixture
def demo(box, upstream):
    upstream.always({"data": [{"id": "nomic-embed-text"}, {"id": "llama3.2"}]})
    box.configure_user(f'[providers.ollama]\nurl = "{upstream.url}"')
    return box.start(command="demo")
