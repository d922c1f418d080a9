"""Pipes carry UTF-8, whatever encoding the system gives them."""

import pytest

TEXT = "naïve ☕"


@pytest.mark.parametrize("mark", ["", "\N{BYTE ORDER MARK}"])
def test_piped_text_is_utf_8_both_ways(box, mark):
    box.cli("session", "create", "trial")
    box.env["PYTHONIOENCODING"] = "cp1252"  # As on Windows.
    done = box.cli("chat", "trial", "--provider", "mock", stdin=f"{mark}{TEXT}\n".encode(), installed=True)
    assert f"You said: {TEXT}" in done.out
