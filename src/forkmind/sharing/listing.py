"""The list of what goes into a share, with notes on what stays behind and on what a rerun will lack."""

import re
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from forkmind.history.files.blame_file import BlameFile
from forkmind.history.files.nodefile import NodeFile
from forkmind.history.files.redaction import Redactor
from forkmind.history.files.run_data_file import InputFile, WorkspaceFile
from forkmind.history.other_calls import NewOtherCall
from forkmind.history.records import NewAttempt, RunRecord
from forkmind.sharing.masking import RecordMasker
from forkmind.sharing.models import ShareListing, ShareOptions
from forkmind.sharing.records import SharedRecord
from forkmind.sharing.selection import RunSelection
from forkmind.sharing.workspace import entries_of, is_key_path
from forkmind.wire.jsontext import dumps
from forkmind.wire.neutral import ToolCall

_SECRETS_LISTED = 100
_NAMES_SHOWN = 3
_ENV_FILE = r"(?<![\w.])\.env(?:rc|\.(?!example|sample|template)\w+)?(?![\w.])"

_WHAT_A_PAGE_HOLDS = "A page is for reading, and cannot be imported. Of files, it holds only the diffs of changed ones."
_WHAT_MASKING_MEANS = (
    "Each secret becomes [redacted]. An offline rerun masks the program's requests in the same way, so they still "
    "match unless the program computes something from a secret. A live step or a fork sends [redacted] to the model, "
    "and a tool that needs the secret fails."
)


class RecordTally:
    """Counts the records of a share."""

    def __init__(self) -> None:
        self.masks = 0
        self.other_calls = 0
        self.input_bytes = 0
        self.blame_reports = 0
        self.file_sizes: dict[str, int] | None = None  # By path, as each last was.
        self.key_files: set[str] = set()
        self.lacking_files: set[str] = set()  # The store has lost their contents.
        self.capsules: set[str] = set()
        self.restored_capsules: set[str] = set()  # A reply names them in a tool call.
        self.steps_naming_env: list[str] = []

    def add(self, record: SharedRecord) -> None:
        match record:
            case RunRecord():
                self.masks = len(record.ignore) + len(record.ignore_fields)
            case NodeFile():
                for attempt in record.attempts:
                    self._add_attempt(attempt)
            case NewOtherCall():
                self.other_calls += not record.meta.first_reply_of
            case InputFile():
                self.input_bytes = len(record.data)
            case WorkspaceFile():
                self._add_workspace(record)
            case BlameFile():
                self.blame_reports += 1

    def _add_attempt(self, attempt: NewAttempt) -> None:
        if attempt.meta.run is None:
            return
        if attempt.meta.offloaded:
            self.capsules.update(attempt.meta.offloaded.capsules)
        arguments = dumps([part.args for part in attempt.outcome.reply.parts if isinstance(part, ToolCall)]).decode()
        self.restored_capsules.update(capsule for capsule in self.capsules if capsule in arguments)
        if re.search(_ENV_FILE, arguments):
            self.steps_naming_env.append(f"step {attempt.meta.step}")

    def _add_workspace(self, file: WorkspaceFile) -> None:
        self.file_sizes = {}
        for path, entry in entries_of(file):
            if path.startswith(".git/"):
                continue
            if entry.kind == "omitted" and is_key_path(path):
                self.key_files.add(path)
            elif entry.digest in file.digests:
                self.file_sizes[path] = entry.size
            elif entry.digest:
                self.lacking_files.add(path)


def listing_of(
    selection: RunSelection, options: ShareOptions, tally: RecordTally, masker: RecordMasker, redactor: Redactor
) -> ShareListing:
    """`masker` has been through the records. `redactor` masks the listing itself, since a name may hold a secret."""
    run = selection.run
    counts = selection.counts
    secrets = masker.findings.listed()
    is_redacted = options.redact or bool(options.patterns)
    notes = [*_notes_on_secrets(tally, masker), *_notes_on_other_runs(selection)]
    if run.ended_us is None:
        notes.append("The run has not ended, so this is only what it has done so far.")
    if options.as_page:
        notes.append(_WHAT_A_PAGE_HOLDS)
    else:
        notes += _notes_on_reruns(run, tally)
        if is_redacted and secrets:
            notes += _notes_on_masking(masker)
    return ShareListing(
        run=run.id,
        name=run.name and redactor.text(run.name),
        command=redactor.value(run.command),
        steps=counts["step"],
        forks=counts["fork"],
        probes=counts["probe"],
        earlier_turns=counts["earlier"],
        other_calls=tally.other_calls,
        input_bytes=tally.input_bytes,
        blame_reports=tally.blame_reports,
        tags=sum(map(len, selection.tags.values())),
        masks=tally.masks,
        files=None if tally.file_sizes is None else len(tally.file_sizes),
        file_bytes=sum((tally.file_sizes or {}).values()),
        key_files=redactor.value(sorted(tally.key_files)),
        secrets=[replace(secret, places=redactor.value(secret.places)) for secret in secrets[:_SECRETS_LISTED]],
        secret_count=len(secrets),
        redacted=is_redacted,
        notes=[redactor.text(note) for note in notes],
    )


def _some(names: Collection[str]) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(list(names)[:_NAMES_SHOWN]) + more


def _notes_on_secrets(tally: RecordTally, masker: RecordMasker) -> Iterator[str]:
    quotes = masker.findings.key_file_quotes
    for name, places in quotes.items():
        yield f"The file {name} stays behind, but contents of it appear in {_some(dict.fromkeys(places))}."
    if tally.steps_naming_env and not quotes:
        yield f"A tool call names a .env file in {_some(tally.steps_naming_env)}. Its result may hold the contents."
    if places := sorted(masker.findings.unsearchable):
        yield f"What is not text cannot be searched reliably, and may hold secrets ({_some(places)})."


def _notes_on_other_runs(selection: RunSelection) -> Iterator[str]:
    if earlier := selection.counts["earlier"]:
        yield (
            f"The run continues a conversation that the provider held. Its earlier turns ({earlier:,}) go in, "
            "since the run cannot be read without them. Their run does not."
        )
    if selection.withheld_reports:
        yield f"Blame reports that quote another run stay behind ({selection.withheld_reports:,})."
    if selection.withheld_tags:
        yield f"Tags on nodes that another run has too stay behind ({selection.withheld_tags:,})."


def _notes_on_reruns(run: RunRecord, tally: RecordTally) -> Iterator[str]:
    if tally.file_sizes is None and run.command and not run.imported_from:
        yield "No files go in, so a rerun needs the program and its files from elsewhere."
    if tally.lacking_files:
        yield f"The store has lost files ({_some(sorted(tally.lacking_files))}), so a restore that needs them fails."
    if tally.restored_capsules:
        yield (
            f"The agent restored offloaded text from capsules ({_some(sorted(tally.restored_capsules))}), which stay "
            "behind. A rerun must allow drift, or have them from `forkmind context export`."
        )


def _notes_on_masking(masker: RecordMasker) -> Iterator[str]:
    yield _WHAT_MASKING_MEANS
    if masker.dropped_files:
        paths = _some(sorted(masker.dropped_files))
        yield f"Files with a secret in their name or in binary data stay behind ({paths})."
    if masker.flattened_streams:
        yield (
            f"Some streamed replies ({masker.flattened_streams:,}) could be masked only as plain documents, "
            "so a rerun cannot serve those steps."
        )
