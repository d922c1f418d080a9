r"""Knowing a secret by how it looks. These are regular expressions, left for their users to compile.

`IN_TEXT` masks whatever may be a secret. A match starts anew at `\K`, as in the `regex` package. In all else the
patterns must suit `re` too, since a command is masked at start-up. `IN_COMMANDS` adds the forms of a shell's words.
"""

from forkmind.masking.names import FLAG_NAME, KEY_NAME, PASSWORD_NAME, SHORTEST_SECRET

_WORD_START = r"(?<![A-Za-z0-9](?<!\\[nrt]))"  # In a tool's arguments, a line break is a backslash and a letter.
_NOT_WORDS = r"(?![a-z]{1,12}(?:[-_][a-z]{1,12})+(?![\w-]))"  # As in hf_hub_download_to_cache.
_KEY_BODY = r"[\w-]{16,}"

NAMED_TOKEN_PREFIX = "fmk_"
NAMED_TOKEN = NAMED_TOKEN_PREFIX + "[A-Za-z0-9_-]{43}"  # As `forkmind token create` makes them.

# Keys with a format that little else has. These are masked in text and in commands.
_KEYS = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|\Z)",
    rf"{_WORD_START}(?:gsk|pplx|nvapi|tvly|pcsk|lsv2_[ps][tk])[-_]{_KEY_BODY}",  # Model providers and their tools
    rf"{_WORD_START}(?:gh[pousr]|github_pat|glpat)[-_]{_KEY_BODY}",  # GitHub and GitLab
    rf"{_WORD_START}(?:xox[a-z]|whsec|GOCSPX|dop_v1)[-_]{_KEY_BODY}",  # Slack, webhooks, Google OAuth, DigitalOcean
    _WORD_START + r"(?:ABSK[\w+/=]{40,}|dapi[0-9a-f]{32}|SG\.[\w-]{16,}\.[\w-]{16,})",  # Bedrock, Databricks, SendGrid
    _WORD_START + r"(?:AKIA|ASIA)[0-9A-Z]{16}",  # AWS
    _WORD_START + r"(?:AIza[\w-]{35}|ya29\.[\w-]{20,})",  # Google
    _WORD_START + r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",  # A JSON Web Token
    _WORD_START + NAMED_TOKEN,
)

# Keys with a prefix that a file's name may have too, as in sk_learn_v2_pipeline.py.
_SHORT_PREFIX_KEYS = (
    rf"{_WORD_START}(?:sk|csk|tgp|xapp)[-_]{_KEY_BODY}",
    rf"{_WORD_START}(?:pk|rk|xai|hf|npm|pypi|r8|fw)[-_]{_NOT_WORDS}{_KEY_BODY}",
)
_MODEL_KEYS = rf"(?i:\b(?:sk-|gsk_|hf_){_KEY_BODY})"  # The few that are so common in commands as to be worth the risk.
OPENAI_OR_ANTHROPIC_KEY = r"(?:^| )sk-(?:ant|proj|svcacct|admin)-"  # In a header. Other providers use `sk-` too.

_QUOTE = r"""\\?["']?"""  # Optional, and escaped if the text is JSON within JSON.
_ASSIGNMENT = _QUOTE + r"[ \t]{0,40}(?:=>|:=|=|:)[ \t]{0,40}"
_NOT_CODE = r"(?![A-Za-z_.]{1,200}[(\[]|(?i:none|null|true|false|string)\b)"  # As in token = encode(text).
_NOT_PROSE = r"(?!(?<= )[A-Za-z]{1,7} [a-z])"  # As in "password: click here".
_FIRST_CHARACTER = r"[\w.~+/!@#$%^&*-]"
_LATER_CHARACTER = r"[\w.~+/=!@#$%^&*?|:-]"


def _value_of(name: str, shortest: int) -> str:
    """Matches the value, quoted or bare, in an assignment to `name` or after a flag that ends in it."""
    label = rf"(?:(?i:{name}){_ASSIGNMENT}|--[a-z-]{{0,40}}{name} (?!-))"
    quoted = rf"""\\?(["'])(?![), ])\K(?:(?!\\?\1)(?:\\.|[^\\\n])){{{shortest},500}}(?=\\?\1)"""
    bare = rf"{_QUOTE}\K{_NOT_CODE}{_NOT_PROSE}{_FIRST_CHARACTER}{_LATER_CHARACTER}{{{shortest - 1},}}"
    return f"{label}(?:{quoted}|{bare})"


_IN_URLS = (
    r"[?&]key=\K[\w.~%-]{16,}",
    r"""://[^/\s:@]{0,200}:\K(?![0-9]+[?#"',])[^/\s"]{1,200}(?=@)""",  # A password, but not a port
    r"hooks\.slack\.com/services/\K[\w/]{16,}",
    r"/t/\K(?:[\w.~+=-]{8,512}(?=/v1|/metrics)|(?:[0-9a-f]{32,}|[\w-]{43})(?![\w-]))",  # ForkMind's own token
)
_COOKIE_LABEL = rf"(?:(?i:cookies?){_ASSIGNMENT}|--cookie | -b )"
_COOKIES = r"""[\w.-]{1,200}=(?:(?<==)\\?"[^"\r\n]{1,500}"|[^\r\n"'\\])+"""
_IN_HEADERS = (
    rf"(?i:authorization{_ASSIGNMENT}{_QUOTE}(?:bearer|basic|token)) \K[\w.~+/=-]{{8,}}",
    # A scheme with no header before it, but not prose such as "a basic misunderstanding".
    r"(?i:bearer|basic) \K(?![A-Za-z][a-z]{1,20}(?:-[a-z]{1,20})*\.?(?![\w.~+/=-]))[\w.~+/=-]{16,}",
    rf"{_COOKIE_LABEL}{_QUOTE}\K{_COOKIES}",
    r"forkmind_session\w{0,8}=\K[0-9a-f]+",
)

IN_TEXT = (
    *_KEYS,
    *_SHORT_PREFIX_KEYS,
    *_IN_URLS,
    *_IN_HEADERS,
    _value_of(PASSWORD_NAME, shortest=4),
    _value_of(KEY_NAME, shortest=SHORTEST_SECRET),
)

_NOT_PLACEHOLDER = r"(?!\{\{|\$)"  # Neither a mask of ours nor a shell's variable.
_COMMAND_LABEL = rf"(?i:authorization: *\w+ +|bearer +|(?:{FLAG_NAME}|[?&]key)=|api-key: *)"
_KEY_IN_COMMAND = "|".join(_KEYS)

# In each of these, the secret is the first group.
IN_COMMANDS = (
    rf"""{_COMMAND_LABEL}{_NOT_PLACEHOLDER}([^\s"'&]{{{SHORTEST_SECRET},}})""",
    rf"://[^\s/:@]*:{_NOT_PLACEHOLDER}([^\s/]+)(?=@)",  # The password in a URL
    rf"({_MODEL_KEYS})",
    rf"{_NOT_WORDS}({_KEY_IN_COMMAND})",
)
