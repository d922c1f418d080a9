"""The table of what models and hosts refuse. docs/model-rules.md shows it to users, and says where it comes from.

Rules apply from the top, and each sees what those before it did. A pattern for a family also takes in its later
versions, since a new model more often keeps a refusal than lifts it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from forkmind.providers.registry import Provider
from forkmind.timetravel.edit.rules import history
from forkmind.timetravel.edit.rules.fields import (
    Change,
    Drop,
    DropBlankStops,
    HoldThinkingBudget,
    Rename,
    Set,
    UnforceTool,
)
from forkmind.timetravel.edit.rules.history import Reshape
from forkmind.timetravel.edit.rules.schema import NarrowOutputSchema
from forkmind.wire.editing import HintRole
from forkmind.wire.jsontext import Json, as_object, as_objects


@dataclass(frozen=True, kw_only=True)
class Audience:
    """Some models or hosts. Any one of the three ways to know them is enough."""

    models: str | None = None  # A pattern for the start of the name, or for what follows a prefix such as `openai/`.
    address: str | None = None  # A pattern for the start of HOST:PORT/PATH, or of what follows a dot in the host.
    provider: str | None = None  # The name of a built-in or configured provider.

    def includes(self, provider: Provider, model: str) -> bool:
        if self.models and re.match(rf"(.*[/.:])?({self.models})", model, re.IGNORECASE):
            return True
        address = f"{provider.origin.host}:{provider.origin.port}{provider.parts.path}"
        if self.address and re.match(rf"([^/]*\.)?({self.address})", address):
            return True
        return provider.name == self.provider


@dataclass(frozen=True, kw_only=True)
class RequestRule:
    """What some models or hosts need of a request."""

    audience: Audience
    dialects: tuple[str, ...] = ("chat", "responses", "messages")
    when: Callable[[Json], bool] | None = None
    changes: tuple[Change, ...] = ()
    hint_role: HintRole | None = None  # Without a rule a hint is the user's text, which every host takes.
    default_max_tokens: int | None = None  # For a request whose dialect needs a limit that nobody has given.


def _effort(request: Json) -> object:
    return request.get("reasoning_effort") or as_object(request.get("reasoning")).get("effort")


def _reasoning_is_not_off(request: Json) -> bool:
    return _effort(request) != "none"


def _asks_for_reasoning(request: Json) -> bool:
    return _effort(request) not in (None, "none")


def _has_function_tools(request: Json) -> bool:
    return any("function" in tool for tool in as_objects(request.get("tools")))


def _has_thinking_budget(request: Json) -> bool:
    return as_object(request.get("thinking")).get("type") == "enabled"


def _thinks_adaptively(request: Json) -> bool:
    return as_object(request.get("thinking")).get("type") == "adaptive"


def _has_temperature(request: Json) -> bool:
    return request.get("temperature") is not None


def _drop(*paths: str) -> tuple[Change, ...]:
    return tuple(Drop(path) for path in paths)


_EVERY_MODEL = Audience(models=".*")

_OPENAI = Audience(address=r"api\.openai\.com:")
_AZURE = Audience(address=r"openai\.azure\.com:")
_CODEX = Audience(address=r"[^/]*/backend-api/codex")
_MISTRAL = Audience(
    address=r"mistral\.ai:", provider="mistral", models=r"(open-)?(mi[sx]|minis|magis|codes|devs|pix)tral"
)
_OLLAMA = Audience(address=r"[^/]*:11434\b|ollama\.com:", provider="ollama")
_DEEPSEEK = Audience(address=r"deepseek\.com:", provider="deepseek")
_GEMINI = Audience(address=r"googleapis\.com:")
_QWEN_FROM_3_5 = Audience(models=r"qwen-?(3[._][5-9]|[4-9](?![0-9b]))")

_GPT_4 = Audience(models=r"(chat)?gpt-(3\.5|4)")
_GPT_REASONING = Audience(models=r"o[1-9]\b|gpt-[5-9](?!-chat)")
_GPT_ALWAYS_REASONING = Audience(models=r"o[1-9]\b|gpt-5(?!\.|-chat)|gpt-5\.1-codex|gpt-5\.\d-(chat|pro)")
_GPT_FROM_5_5 = Audience(models=r"gpt-(5\.[5-9]|[6-9])")
_GPT_FROM_5_6 = Audience(models=r"gpt-(5\.[6-9]|[6-9])")
_GPT_WITHOUT_STOP = Audience(models=r"o3(?!-mini)\b|o[4-9]\b|gpt-[5-9](?!-chat)")

_CLAUDE = Audience(models="claude-")
_CLAUDE_UP_TO_4_5 = Audience(models=r"claude-(3|(opus|sonnet|haiku)-4(?![-.][6-9]\b))")
_CLAUDE_WITHOUT_EFFORT = Audience(models=r"claude-(3|(sonnet|haiku)-4(?![-.][6-9]\b)|opus-4(?![-.][5-9]\b))")
_CLAUDE_FROM_4_1 = Audience(models=r"claude-(opus|sonnet|haiku)-4[-.][1-9]\b")
_CLAUDE_FROM_4_7 = Audience(models=r"claude-(fable|mythos|opus-4[-.][7-9]\b|(opus|sonnet|haiku)-[5-9])")
_CLAUDE_FROM_5_5 = Audience(models=r"claude-(fable|mythos|(opus|sonnet|haiku)-(5[-.][5-9]\b|[6-9]))")

_OPENAI_DIALECTS = ("chat", "responses")
_NO_GPT_SAMPLING = _drop(
    "temperature", "top_p", "presence_penalty", "frequency_penalty", "logit_bias", "logprobs", "top_logprobs"
)
_NEWER_LIMIT_NAME = Rename("max_tokens", "max_completion_tokens")
_OLDER_LIMIT_NAME = Rename("max_completion_tokens", "max_tokens")
_REASONING_OFF = Set(
    "reasoning_effort",
    "none",
    "reasons beside function tools only in the responses dialect, so `reasoning_effort` became none",
)
_ADAPTIVE_THINKING = Set("thinking", {"type": "adaptive"}, "takes no thinking budget, so `thinking` became adaptive")
_ONE_SYSTEM_MESSAGE = Reshape(
    history.one_system_message,
    "takes one system message, so those at the start were joined, and later ones became the user's",
)
_ONLY_REPLIES_AFTER_RESULTS = Reshape(
    history.only_replies_after_results,
    'takes only a reply after a tool result, so the reply "OK" was put there, and what followed became the user\'s',
)

RULES = (
    # OpenAI's hosts and models
    RequestRule(audience=_OPENAI, hint_role="system"),
    RequestRule(audience=_OPENAI, dialects=("chat",), changes=(_NEWER_LIMIT_NAME,)),
    RequestRule(audience=_AZURE, hint_role="system"),
    RequestRule(audience=_CODEX, hint_role="developer", changes=(Reshape(history.system_as_developer),)),
    RequestRule(audience=_GPT_4, dialects=_OPENAI_DIALECTS, changes=_drop("reasoning_effort", "reasoning.effort")),
    RequestRule(audience=_GPT_REASONING, dialects=("chat",), changes=(_NEWER_LIMIT_NAME,)),
    RequestRule(audience=_GPT_WITHOUT_STOP, changes=_drop("stop")),
    RequestRule(audience=_GPT_FROM_5_6, dialects=("chat",), when=_has_function_tools, changes=(_REASONING_OFF,)),
    RequestRule(audience=_GPT_ALWAYS_REASONING, changes=_NO_GPT_SAMPLING),
    RequestRule(audience=_GPT_FROM_5_5, when=_reasoning_is_not_off, changes=_NO_GPT_SAMPLING),
    RequestRule(audience=_GPT_REASONING, when=_asks_for_reasoning, changes=_NO_GPT_SAMPLING),
    # Anthropic's. Its SDK wants a stream for a limit above 21,333 tokens, so the default stays below that.
    RequestRule(audience=_CLAUDE_FROM_4_7, changes=_drop("temperature", "top_p", "top_k"), default_max_tokens=20_000),
    RequestRule(audience=_CLAUDE_FROM_4_7, when=_has_thinking_budget, changes=(_ADAPTIVE_THINKING,)),
    RequestRule(audience=_CLAUDE_FROM_5_5, changes=(UnforceTool(),)),
    RequestRule(audience=_CLAUDE_UP_TO_4_5, when=_thinks_adaptively, changes=_drop("thinking")),
    RequestRule(audience=_CLAUDE_WITHOUT_EFFORT, changes=_drop("output_config.effort")),
    RequestRule(
        audience=_CLAUDE,
        when=_has_thinking_budget,
        changes=(*_drop("temperature", "top_k"), UnforceTool(), HoldThinkingBudget()),
    ),
    RequestRule(audience=_CLAUDE_FROM_4_1, when=_has_temperature, changes=_drop("top_p")),
    RequestRule(audience=_CLAUDE, dialects=("chat",), changes=(DropBlankStops("stop"),)),
    RequestRule(
        audience=_EVERY_MODEL, dialects=("messages",), changes=(DropBlankStops("stop_sequences"), NarrowOutputSchema())
    ),
    # Others
    RequestRule(audience=_QWEN_FROM_3_5, dialects=_OPENAI_DIALECTS, changes=(_ONE_SYSTEM_MESSAGE,)),
    RequestRule(
        audience=_MISTRAL,
        dialects=("chat",),
        changes=(
            _OLDER_LIMIT_NAME,
            Drop("store"),
            _ONLY_REPLIES_AFTER_RESULTS,
            Reshape(history.developer_as_system),
            Reshape(history.nine_character_ids),
        ),
    ),
    RequestRule(audience=_OLLAMA, dialects=("chat",), changes=(_OLDER_LIMIT_NAME,)),
    RequestRule(audience=_DEEPSEEK, dialects=("chat",), changes=(Reshape(history.reasoning_on_tool_turns),)),
    RequestRule(audience=_GEMINI, dialects=("chat",), changes=(Reshape(history.signed_tool_calls),)),
)
