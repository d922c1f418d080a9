"""The Capsules pages on a lived-in store: drafts, healing, and what forgetting leaves."""

from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.support import user
from tests.support.lived_in import live_in


def test_a_capsule_is_drafted_healed_and_forgotten_in_plain_sight(page, box, upstream):
    store = live_in(box, upstream)
    capsules = box.open().capsules
    capsules.add_replica(box.home / "replica")
    locked = capsules.save([user("No key opens this.")]).id
    next((box.home / "keys").rglob(f"{locked}.key")).unlink()
    dialog = page.get_by_role("dialog")

    page.goto(f"{box.start().url}/node/{store.closing}@1")
    button(page, "Archive").click()
    dialog.get_by_label("Title").fill("The capital")
    page.keyboard.press("Escape")
    button(page, "Archive").click()
    expect(dialog.get_by_label("Title")).to_have_value("The capital")
    button(dialog, "Archive").click()
    dialog.get_by_role("link", name="Open the capsule").click()

    [saved] = capsules.list("The capital").capsules
    (box.store / "contexts" / saved.id / f"seg-{saved.dag.segments[0].id}.enc").unlink()
    button(page, "Verify").click()
    verdict = page.get_by_role("region", name="Verification")
    expect(verdict).to_contain_text("damaged")
    page.get_by_role("toolbar", name="Segment map").locator("button").first.click()
    expect(page.get_by_role("complementary")).to_contain_text("healed from a replica")
    expect(verdict).to_have_count(0)

    holders = page.get_by_role("list", name="What holds its text")
    button(page, "Forget").click()
    expect(holders).to_contain_text(store.fork)
    expect(dialog).to_contain_text(f"cannot tell whether capsule {locked}")
    dialog.get_by_label("Type its id").fill(saved.id)
    page.keyboard.press("Enter")
    expect(dialog).to_have_count(0)
    expect(holders).to_contain_text("capital.json")

    page.goto(f"{box.url}/capsules/{locked}")
    button(page, "Forget").click()
    expect(dialog).to_contain_text("cannot tell what else holds")
    expect(button(page, "Verify")).to_have_count(0)
