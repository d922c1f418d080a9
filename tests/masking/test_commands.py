import pytest

from forkmind.masking.commands import mask_command


@pytest.mark.parametrize(
    ("command", "stored"),
    [
        (["x", "from-the-env"], ["x", "{{env:MY_API_KEY_2}}"]),
        (["Authorization: Bearer from-the-env"], ["Authorization: Bearer {{env:MY_API_KEY_2}}"]),
        (["Authorization: Basic dXNlcjpwYXNz"], ["Authorization: Basic {{redacted}}"]),
        (
            ["https://me:hunter2@h.example/v1?key=abcdefgh&n=1"],
            ["https://me:{{redacted}}@h.example/v1?key={{redacted}}&n=1"],
        ),
        (["--password", "p@ss w0rd", "--api-key=abcdefgh"], ["--password", "{{redacted}}", "--api-key={{redacted}}"]),
        (["HF_TOKEN=abcdefgh", "sk-0123456789abcdefgh"], ["HF_TOKEN={{redacted}}", "{{redacted}}"]),
        (["--key", "customer_name", "--max-tokens", "10000000", "Bearer $OPENAI_API_KEY", "a monkey's name"], None),
    ],
)
def test_keys_are_masked_and_the_rest_is_not(box, command, stored):
    box.env |= {"MY_API_KEY_2": "from-the-env", "MONKEY": "a monkey's name"}
    assert mask_command(command, box.settings().secrets) == (stored or command)
