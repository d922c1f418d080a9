"""Masking the keys in a run's command."""

import subprocess
import sys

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
        (["--passphrase", "two words", "ghp_" + "aB1" * 12], ["--passphrase", "{{redacted}}", "{{redacted}}"]),
        (
            ["--access-key", "abcdefgh", "--private-key=abcdefgh"],
            ["--access-key", "{{redacted}}", "--private-key={{redacted}}"],
        ),
        (
            ["xai-" + "aB1" * 8, "DB_PASS=abcd", "-H", "Cookie: a=b"],
            ["{{redacted}}", "DB_PASS={{redacted}}", "-H", "Cookie: {{redacted}}"],
        ),
        (['{"client_secret": "abcd efgh"}'], ['{"client_secret": "{{redacted}}"}']),
        (["ACCESS_KEY=from-the-env"], ["ACCESS_KEY={{env:MY_API_KEY_2}}"]),
        (['ACCESS_KEY="$OTHER_VARIABLE"', "--private-key=keys/deploy.pem"], None),
        (['{"password":"abc", "api_keys":["abcdefgh"]}'], ['{"password":"{{redacted}}", "api_keys":["{{redacted}}"]}']),
        (
            ['{"tools":[{"type":"mcp","authorization":"abcdefgh"}]}'],
            ['{"tools":[{"type":"mcp","authorization":"{{redacted}}"}]}'],
        ),
        (['{"api_key":"from-the-env"}'], ['{"api_key":"{{env:MY_API_KEY_2}}"}']),
        (["from-the-env" * 2], ["{{env:MY_API_KEY_2}}" * 2]),
        (["sk_learn_v2_pipeline_test.py", "github_pat_rotation_script_test.py", "--private-key", "id_ed25519"], None),
        (["--key", "customer_name", "--max-tokens", "10000000", "Bearer $OPENAI_API_KEY", "a monkey's name"], None),
    ],
)
def test_keys_are_masked_and_the_rest_is_not(box, command, stored):
    box.env |= {"MY_API_KEY_2": "from-the-env", "MONKEY": "a monkey's name"}
    assert mask_command(command, box.settings().secrets) == (stored or command)


def test_masking_a_command_does_not_import_regex(box):
    program = (
        "import sys\n"
        "from forkmind.masking.commands import mask_command\n"
        "mask_command(['agent'], {})\n"
        "assert 'regex' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], env=box.env, check=True)
