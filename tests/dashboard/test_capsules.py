"""The Capsules pages: archiving, the segment map, verifying and forgetting."""

import re

from playwright.sync_api import expect

from tests.dashboard.support import button
from tests.support import assistant, user


def save(box, title, *items, digest=None):
    reply = box.http("POST", "/api/context", {"title": title, "items": items, "digest": digest})
    assert reply.status == 201, reply.body
    return reply.json["id"]


def tiles(page):
    return page.get_by_role("toolbar", name="Segment map").locator("button")


def test_a_node_is_archived_read_and_forgotten(page, box):
    page.goto(f"{box.start().url}/capsules")
    expect(page.get_by_text("There are no capsules yet")).to_be_visible()
    node = box.chat(user("<b>The door code</b> is 4821.")).id
    page.goto(f"{box.url}/node/{node}")
    button(page, "Archive").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("A digest and its title are not encrypted")
    dialog.get_by_label("Title").fill('the "door" ☕')
    dialog.get_by_label("Digest").fill("line\n" * 6)
    button(dialog, "Archive").click()
    expect(dialog.get_by_role("alert")).to_contain_text("A digest has up to 5 lines")
    dialog.get_by_label("Digest").fill("How to get in.")
    button(dialog, "Archive").click()
    handle = dialog.locator("code").inner_text()
    [capsule] = box.get("/api/context")["capsules"]
    assert capsule["title"] == 'the "door" ☕'
    assert capsule["digest"] == "How to get in."

    dialog.get_by_role("link", name="Open the capsule").click()
    expect(page.get_by_role("link", name=node)).to_have_attribute("href", f"/node/{node}%401")
    button(page, "Copy handle").click()
    assert page.evaluate("navigator.clipboard.readText()") == handle
    tiles(page).first.click()
    expect(page.get_by_role("complementary")).to_contain_text("<b>The door code</b> is 4821.")

    button(page, "Forget").click()
    dialog.get_by_label("Type its id").fill(capsule["id"][:-1])
    expect(button(dialog, "Forget")).to_be_disabled()
    dialog.get_by_label("Type its id").fill(capsule["id"])
    button(dialog, "Forget").click()
    expect(page.get_by_text("The history still holds this text")).to_contain_text(node)
    assert box.get("/api/context")["capsules"] == []
    page.reload()
    expect(page.get_by_text(f"This project has no capsule {capsule['id']}")).to_be_visible()


def test_a_large_map_is_sized_by_bytes_and_decrypts_only_what_is_chosen(page, box):
    small = [user(f"note {number}") for number in range(1600)]
    saved = save(box.start(), "large", assistant("x" * 20_000), *small)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{box.url}/capsules/{saved}")
    expect(page.get_by_text("1,601 items in 1,603 segments")).to_be_visible()
    expect(tiles(page)).to_have_count(1500)
    expect(page.locator(".joined > button")).to_have_count(3)
    first, last_part, note = (tiles(page).nth(at).bounding_box()["width"] for at in (0, 2, 3))
    assert first > 2 * last_part
    assert last_part > 10 * note
    assert note > 0
    tiles(page).first.focus()
    page.keyboard.press("End")
    expect(tiles(page)).to_have_count(103)
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Enter")
    panel = page.get_by_role("complementary")
    expect(panel).to_contain_text("note 1598")
    wanted = box.get("/api/context")["capsules"][0]["dag"]["segments"][-3]["id"]
    for_the_capsule = [url for url in requested if f"/api/context/{saved}" in url]
    assert for_the_capsule == [f"{box.url}/api/context/{saved}/segment/{wanted}"]
    button(page, "Earlier segments").click()
    tiles(page).nth(1).click()
    button(page, "Next segment").click()
    page.reload()
    expect(panel).to_contain_text("Item 1, part 3 of 3")


def test_damage_is_marked_verified_and_synced_away(page, box, tmp_path):
    near = tmp_path / "near"
    away = tmp_path / "away"
    box.start()
    broken, locked = (save(box, name, user(name), digest=f"About {name}.") for name in ("broken", "keyless"))
    save(box, "secret", user("secret"))
    for replica in (near, away):
        box.cli("context", "replicas", "add", replica)
    away.rename(tmp_path / "unmounted")
    (box.store / "contexts" / broken / "manifest.json").write_text("{")
    next((box.home / "keys").rglob(f"{locked}.key")).unlink()

    page.goto(f"{box.url}/capsules")
    for name, mark in ((broken, "damaged"), (locked, "locked"), ("secret", "private")):
        expect(page.get_by_role("row").filter(has_text=name).locator(".chip")).to_have_text(mark)
    expect(page.locator(".copy")).to_have_text([f"holds 3 capsules {near}", f"offline {away}"])
    page.get_by_role("link", name=broken).click()
    button(page, "Verify").click()
    verdict = page.get_by_role("region", name="Verification")
    expect(verdict).to_contain_text("A replica has a sound copy")
    expect(verdict.locator(".copy")).to_have_text([f"ok {near}", f"offline {away}"])
    verdict.get_by_role("link").click()
    button(page, "Sync").click()
    expect(page.get_by_role("region", name="Replicas")).to_contain_text("Copies made or repaired: 1.")
    page.get_by_label("Search titles").fill("about BROKEN")
    expect(page.locator("tbody tr")).to_have_text([re.compile("^brokenAbout broken")])

    page.goto(f"{box.url}/capsules/{locked}")
    tiles(page).first.click()
    refusal = box.http("GET", f"/api/context/{locked}").json["error"]["message"]
    expect(page.get_by_role("complementary").get_by_role("alert")).to_have_text(refusal)
