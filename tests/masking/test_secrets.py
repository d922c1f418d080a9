"""What counts as a secret, and how it is masked."""

import pytest

from forkmind.history.files.redaction import MASK, Redactor
from forkmind.masking.replies import mask_reply


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("postgres://me:%s@db/x", "p@ssw0rd"),
        ("password = '%s' # old", "two words (here)"),
        (r"{\"password\": \"%s\", \"a\": 1", "two words"),
        ("password: %s", "hunter2"),
        ("api_key    = '%s'", "abcdef0123456789"),
        ("DB_PASS=%s run", "abcdef012345"),
        ("agent --api-key %s go", "abcdef012345"),
        ("AccountKey=%s;", "abcdef0123456789=="),
        ("Authorization: Basic %s", "dXNlcjpwYXNz"),
        ("Cookie: %s\r\nHost: a", 'sid=abc123; theme="dark"; csrf=0f0f'),
        ("curl -H 'Set-Cookie: %s' x", "sid=abc123; Path=/"),
        (r"{\"cookie\": \"%s\"}", "sid=abc123"),
        ("curl -b '%s' x", "sid=abc123"),
        ("curl --cookie '%s' x", "sid=abc123"),
        ("https://forkmind.internal/t/%s", "0f" * 24),
        ("%s", "-----BEGIN PGP PRIVATE KEY BLOCK-----\nabc\n-----END PGP PRIVATE KEY BLOCK-----"),
        ("AZURE_OPENAI_KEY=%s", "0f" * 16),
        ("https://x/?key=%s&a=b", "0f" * 16),
        *(("use %s", start + "0f" * 20) for start in ("lsv2_pt_", "tvly-", "r8_", "ABSK", "xapp-")),
        ("use %s", "hf_" + "aB" * 17),
        ("use %s", "sk-abcdACME-1abcdefghijklmnop"),
    ],
)
def test_a_secret_is_masked_whole(around, secret):
    assert Redactor([r"ACME-\d"], {}).text(around % secret) == around % MASK


@pytest.mark.parametrize(
    "text",
    [
        "A basic misunderstanding. Basic responsibilities.",
        "token = tokenizer.encode(text); api_key = os.environ['KEY']; password=None",
        "npm_package_version_number, hf_hub_download_to_cache, pk_customer_orders_id",
        "http://localhost:8080?email=a@example.com",
        'Forgot your password: click here. ask("Password: ") or fail("no")',
        "My favourite cookie: chocolate chip. cookies = response.cookies",
        "if token == expected_token:",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Redactor([], {}).text(text) == text


def test_a_secret_is_known_by_its_field_or_flag():
    def fields(secret, pin, logprobs):
        command = ["agent", "--api-key", secret, "--model", "a-long-name"]
        return {
            "token": secret,
            "api_keys": [secret],
            "password": pin,
            "command": command,
            "logprobs": logprobs,
            "cookies": {"sid": secret},
        }

    assert Redactor([], {}).value(fields("abcdef012345", 1234, [{"token": "sk-"}])) == fields(MASK, MASK, [])


def test_a_reply_keeps_every_byte_but_the_key_that_it_quotes():
    body = b"\xff key/12345 key\\/12345 key%2F12345 \xc3\xa9"
    assert mask_reply(body, ["key/12345"]) == b"\xff [credential] [credential] [credential] \xc3\xa9"


def test_which_variables_are_secret(box):
    box.configure_user('[providers.corp]\nurl = "http://127.0.0.1:1"\nkey_env = "CORP_LLM"')
    secret = {
        "CORP_LLM": "odd-name-1",
        "AZURE_KEY": "odd-name-2",
        "AWS_SECRET_ACCESS_KEY": "/0f0f0f0f",
        "DB_PASS": "x" * 8,
    }
    box.env |= secret | {
        "SSH_KEY": "/a/key/file",
        "MONKEY": "a monkey's name",
        "A_TOKEN": "short",
        "SORT_KEY": "created_at",
    }
    assert box.settings().secrets == {value: name for name, value in secret.items()}
