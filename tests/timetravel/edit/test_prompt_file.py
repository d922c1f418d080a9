"""A prompt file that was left blank never drops the prompt."""

import pytest


@pytest.mark.parametrize("content", [b"", b" \r\n\t", b"\xef\xbb\xbf\n"])
@pytest.mark.parametrize("command", [["fork", "HEAD"], ["replay", "HEAD"], ["rerun", "last"], ["regression", "run"]])
def test_a_blank_prompt_file_is_bad_input(box, command, content):
    (box.dir / "prompt.txt").write_bytes(content)
    assert "on purpose" in box.cli(*command, "--system-file", "prompt.txt", code=2).err
