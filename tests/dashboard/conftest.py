"""A real Chromium for the dashboard's tests, and the demo's server."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import need

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    """Chromium, able to reach loopback only.

    It ends with the package, because Playwright keeps an event loop running in this thread, which other tests need.
    """
    # The headless shell has the same engine, and does not draw a browser's window around each page.
    chromium = need("Chromium", "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += ["--disable-gpu", "--disable-software-rasterizer"]  # An emulated GPU is slower than none.
    env = {"HOME": str(tmp_path_factory.mktemp("browser"))}
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=flags, env=env)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A page with cookies and storage of its own.

    It fails the test if it throws, breaks its own policy, or asks another host for anything.
    """
    faults = []

    def check_console(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def check_request(request):
        if not request.url.startswith("http://127.0.0.1:"):
            faults.append(request.url)

    viewport = {"width": 1280, "height": 800}
    permissions = ["clipboard-read", "clipboard-write"]
    # Without a GPU, the endless animation of a call in flight has the processor draw every frame.
    with browser.new_context(viewport=viewport, permissions=permissions, reduced_motion="reduce") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", check_console)
        page.on("request", check_request)
        yield page
    assert faults == []


@pytest.fixture
def demo(box, upstream):
    """A running `forkmind demo`, whose Ollama is the scripted upstream."""
    upstream.always({"data": [{"id": "nomic-embed-text"}, {"id": "llama3.2"}]})
    box.configure_user(f'[providers.ollama]\nurl = "{upstream.url}"')
    return box.start(command="demo")
