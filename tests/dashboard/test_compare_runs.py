"""The Compare page lists the conversations of two runs by how they differ."""

from playwright.sync_api import expect

from tests.support.talks import Talk, record


def test_a_changed_route_leads_to_the_steps_where_it_parts(box, page):
    tasks = ("Settle order 1.", "Settle order 2.")
    record(box, "old", [Talk(task, ("verify", {}), "Done.") for task in tasks])
    record(box, "new", [Talk(tasks[1], ("refund", {}), "Done."), Talk(tasks[0], ("verify", {}), "Done.")])
    box.start()
    page.goto(f"{box.url}/compare?a=run:old&b=run:new")
    changed = page.get_by_role("list", name="Changed route")
    expect(changed.get_by_role("listitem")).to_have_count(1)
    expect(changed).to_contain_text("verify → refund")
    changed.get_by_role("link", name="Settle order 2.").click()
    expect(page.get_by_role("heading", name="Call of refund · only in B")).to_be_visible()
