"""Signing a browser in and out."""

from urllib.parse import urlencode

TOKEN = "made+up+token+"


def test_a_token_may_be_pasted_with_spaces_around_it(box):
    box.env["FORKMIND_TOKEN"] = TOKEN
    box.start()
    for pasted in (TOKEN, f" {TOKEN} ", f"{TOKEN}\r\n", f"\t{TOKEN}\N{NO-BREAK SPACE}"):
        assert box.http("POST", "/sign-in", urlencode({"token": pasted}).encode()).status == 303
    assert box.http("GET", f"/sign-in?token={TOKEN}").status == 303
    assert box.http("POST", "/sign-in", urlencode({"token": " "}).encode()).status == 401
