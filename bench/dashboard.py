"""The page in Chromium: first paint on 100,000 nodes against 100, and a 2,000-node conversation."""

import statistics

from playwright.sync_api import sync_playwright

from bench.common import Figure, sandbox
from bench.queries import fill
from tests.support import need

FETCHED_BYTES = """performance.getEntriesByType("resource")
  .filter((entry) => entry.initiatorType === "fetch").reduce((sum, entry) => sum + entry.transferSize, 0)"""
WATCH_PAUSES = """window.longest = 0;
new PerformanceObserver((all) => { for (const task of all.getEntries()) longest = Math.max(longest, task.duration) })
  .observe({ type: "longtask" })"""


def _shown(browser, url, selector):
    """A new page, and the milliseconds until it showed that element."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.add_init_script(WATCH_PAUSES)
    page.goto(url, wait_until="commit")
    return page, page.wait_for_function(f"() => document.querySelector('{selector}') && performance.now()").json_value()


def _first_paint(browser, box):
    """The milliseconds until the first conversation shows, and the bytes of data fetched for it."""
    page, milliseconds = _shown(browser, box.url, "tbody tr")
    with page.context:
        return milliseconds, page.evaluate(FETCHED_BYTES)


def measure():
    with sandbox() as small, sandbox() as large, sandbox() as deep:
        fill(small, 100)
        fill(large, 100_000)
        fill(deep, 2000, turns=2000)
        with sync_playwright() as playwright:
            path = need("Chromium", "chromium", "chromium-browser", "google-chrome")
            browser = playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])
            small.start(installed=True)
            large.start(installed=True)
            small_ms = []
            large_ms = []
            for _ in range(7):
                milliseconds, _ = _first_paint(browser, small)
                small_ms.append(milliseconds)
                milliseconds, fetched_bytes = _first_paint(browser, large)
                large_ms.append(milliseconds)
            few = statistics.median(small_ms)
            many = statistics.median(large_ms)
            yield Figure("first paint", many / few, f"{many:.0f} ms against {few:.0f}", at_most=2)
            yield Figure("data for it, in KB", fetched_bytes / 1000, at_most=200)

            page, opened = _shown(browser, f"{deep.start(installed=True).url}/node/HEAD", ".card.fold")
            yield Figure("opening 2,000 nodes, against first paint", opened / few, f"{opened:.0f} ms")
            yield Figure("its longest pause, in ms", page.evaluate("longest"))
            page.locator(".card.fold").click()
            page.wait_for_timeout(500)
            page.evaluate("longest = 0")
            before = page.locator(".card").last.get_attribute("data-node")
            for _ in range(100):
                page.mouse.wheel(0, 300)
            page.wait_for_timeout(200)
            assert page.locator(".card").last.get_attribute("data-node") != before
            pause_ms = page.evaluate("longest")
            yield Figure("longest pause panning it unfolded, in ms", pause_ms, "0 is under 50", at_most=200)
