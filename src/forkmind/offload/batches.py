"""Plans and applies batches, without I/O.

A change to an old message costs the provider's cache from there on. So a request changes only when a batch is made,
and every later request of that conversation gets the same batches, and so the same bytes.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from forkmind.capsules.models import ID_DIGITS, tokens_in
from forkmind.history.records import Offloaded
from forkmind.offload.handles import stand_in_text
from forkmind.offload.items import Context, Item, digest, estimate_tokens, read_context
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.stand_ins import with_text_in

WINDOW_SHARE = 0.5  # The default threshold.
_SMALLEST_BATCH_SHARE = 0.25  # Of the request. Less would not pay for the cache that it breaks.
_FULL_WINDOW_SHARE = 0.8  # From here on, staying inside the window matters more than the cache.


@dataclass(frozen=True, kw_only=True)
class Policy:
    """When to offload from one model's requests, and which tools to leave alone."""

    at_tokens: int
    keep_tools: tuple[str, ...] = ()  # Names, which may have wildcards.
    window: int | None = None

    def keeps(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.keep_tools)


class Batch(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One change to a conversation. It holds for each request that goes on from the one that it was made for."""

    newest_result: str  # The key of that request's last result.
    later_entries: int  # How many items of the history came after that result's.
    capsule_by_item: dict[str, str] = {}
    returned: list[str] = []  # The keys of items that are sent whole again, since their capsule is gone.


@dataclass(frozen=True, kw_only=True)
class Shortened:
    """A request with its batches applied."""

    request: Json
    tokens: int
    capsule_by_item: dict[str, str]  # Of what is offloaded from it.
    mark: Offloaded | None  # None if nothing is.


def new_batch(context: Context, capsule_by_item: Mapping[str, str], returned: Collection[str] = ()) -> Batch:
    """A batch that holds from this request on."""
    newest = context.results[-1]
    return Batch(
        newest_result=newest.key,
        later_entries=len(context.history) - newest.index - 1,
        capsule_by_item=dict(capsule_by_item),
        returned=list(returned),
    )


def plan_batch(context: Context, shortened: Shortened, policy: Policy, spared: Collection[str] = ()) -> list[Item]:
    """The items to offload now, given the request as earlier batches leave it. Mostly there are none."""
    if shortened.tokens <= policy.at_tokens:
        return []
    candidates = [
        item
        for item in context.items
        if item.key not in shortened.capsule_by_item
        and item.key not in spared
        and not policy.keeps(item.result.call.name)
    ]
    chosen = [item for item in candidates if not item.result.is_restored]
    if shortened.tokens - _tokens_freed(chosen) > policy.at_tokens and _is_mostly_restored(candidates):
        chosen = candidates  # The agent asked for those, so they go only when nothing else makes room.
    is_nearly_full = policy.window is not None and shortened.tokens > policy.window * _FULL_WINDOW_SHARE
    is_worthwhile = _tokens_freed(chosen) >= shortened.tokens * _SMALLEST_BATCH_SHARE
    return chosen if is_worthwhile or is_nearly_full else []


def _is_mostly_restored(items: list[Item]) -> bool:
    restored = [item for item in items if item.result.is_restored]
    return 2 * _tokens_freed(restored) > _tokens_freed(items)


def _tokens_freed(items: list[Item]) -> int:
    any_id = "0" * ID_DIGITS
    return sum(item.tokens - tokens_in(len(dumps(stand_in_text(item.slot, item.key, any_id)))) for item in items)


def apply_batches(context: Context, batches: Sequence[Batch]) -> Shortened:
    """The request as it is to be sent. Batches of other branches are passed over, and the original is not changed."""
    index_by_result = {result.key: result.index for result in context.results}
    index_by_item = {item.key: item.index for item in context.items}
    history_length = len(context.history)
    capsule_by_item: dict[str, str] = {}
    unbound_indexes: set[int] = set()
    new_items = 0
    for batch in batches:
        made_at_length = index_by_result.get(batch.newest_result, history_length) + 1 + batch.later_entries
        changed_keys = index_by_item.keys() & {*batch.returned, *batch.capsule_by_item}
        if made_at_length > history_length or not changed_keys:
            continue
        for key in batch.returned:
            capsule_by_item.pop(key, None)
        offloaded = {key: capsule_id for key, capsule_id in batch.capsule_by_item.items() if key in changed_keys}
        capsule_by_item |= offloaded
        # Reasoning from before the batch was signed for the old text. Later reasoning was signed for the new.
        first_change = min(index_by_item[key] for key in changed_keys)
        unbound_indexes.update(range(first_change, made_at_length))
        if made_at_length == history_length:
            new_items += len(offloaded)

    if not unbound_indexes:
        return Shortened(request=context.request, tokens=context.tokens, capsule_by_item={}, mark=None)
    history = _edited_history(context, capsule_by_item, unbound_indexes)
    request = {**context.request, context.dialect.history_field: history}
    tokens = estimate_tokens(context.dialect, request)
    mark = Offloaded(
        items=len(capsule_by_item),
        new_items=new_items,
        capsules=list(dict.fromkeys(capsule_by_item.values())),
        tokens=context.tokens - tokens,
        tokens_before=context.tokens,
    )
    return Shortened(
        request=request, tokens=tokens, capsule_by_item=capsule_by_item, mark=mark if capsule_by_item else None
    )


def _edited_history(context: Context, capsule_by_item: dict[str, str], unbound_indexes: set[int]) -> list[Any]:
    groups = [[entry] for entry in context.history]  # Each entry may become several, or none.
    for item in context.items:
        if capsule_id := capsule_by_item.get(item.key):
            group = groups[item.index]
            group[:1] = with_text_in(group[0], item.slot, stand_in_text(item.slot, item.key, capsule_id))
    for index in unbound_indexes:
        context.dialect.editor.drop_bound_reasoning(groups[index], 0)
    return [entry for group in groups for entry in group]


class Simulation:
    """Offloads from requests as the proxy would, but saves nothing. Its capsule ids are made up."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._batches_by_opening: dict[str, list[Batch]] = {}

    def send(self, dialect: Dialect, request: Json) -> Shortened:
        """Take the next request as its client wrote it. Conversations may be mixed."""
        context = read_context(dialect, request)
        if context.tokens <= self._policy.at_tokens or holds_history(dialect, request):
            return apply_batches(context, [])
        batches = self._batches_by_opening.setdefault(context.opening, [])
        shortened = apply_batches(context, batches)
        keys = [item.key for item in plan_batch(context, shortened, self._policy)]
        if not keys:
            return shortened
        batches.append(new_batch(context, dict.fromkeys(keys, digest(keys)[:ID_DIGITS])))
        return apply_batches(context, batches)


def holds_history(dialect: Dialect, request: Json) -> bool:
    """Whether the provider supplies this request's earlier turns, which a proxy then cannot shorten."""
    head = dialect.reader.head(request)
    return bool(head.previous_response_id or head.conversation_id)
