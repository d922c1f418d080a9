"""Saving, merging, drafting and transferring checkpoints."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from forkmind import Draft, HeadMovedError, InputError, MergeConflictError, NoReplyError
from forkmind.spaces.combining import key_of
from forkmind.spaces.forms import as_yaml, parse_draft
from tests.spaces.conftest import echo
from tests.support.sandbox import Sandbox

pytestmark = pytest.mark.both_engines

BACKGROUND = 'background_provider = "anthropic"\nbackground_model = "small"\n'


def save(project, session, **fields):
    return project.checkpoints.create(session, fields).id


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        ("Use  C++.", "use c++", True),
        ("使用缓存。", "使用缓存", True),
        ("Café", "Cafe\u0301", True),
        ("C++", "C#", False),
        ("C", "C#", False),
        ("1.5", "15", False),
        ("?", "!", False),
    ],
)
def test_matching_ignores_only_case_spacing_and_final_punctuation(a, b, same):
    assert (key_of(a) == key_of(b)) == same


def test_a_merge_keeps_additions_and_removals_and_stops_at_conflicts(arch):
    base = save(arch, "one", summary="old", objective="old", decisions=["Keep", "Use FTP"])
    arch.sessions.fork(base, "two")
    a = save(arch, "one", summary="ours", objective="old", decisions=["Keep", "Use C++"])
    b = save(arch, "two", summary="theirs", objective="new", decisions=["keep.", "Use FTP", "Use C#"])
    diff = arch.checkpoints.compare(a, b)
    assert diff.common_ancestor == base
    assert diff.conflicts == ["summary"]
    assert diff.decisions.only_b == ["Use FTP", "Use C#"]
    assert diff.decisions.removed_by_merge == ["Use FTP"]
    with pytest.raises(MergeConflictError, match="Give the text for summary") as raised:
        arch.checkpoints.merge(a, b)
    assert raised.value.options == ("summary", "prefer")
    merged = arch.checkpoints.merge(a, b, summary="both")
    assert merged.parents == [a, b]
    assert merged.branch == "main"
    assert merged.objective == "new"
    assert merged.summary == "both"
    assert merged.decisions == ["Keep", "Use C++", "Use C#"]
    with pytest.raises(HeadMovedError):
        arch.checkpoints.merge(a, b, prefer="a")
    later = save(arch, "one", summary="both", objective="new", decisions=["Keep"])
    theirs = save(arch, "two", summary="theirs", objective="new", decisions=["Keep", "Use FTP", "Use C#", "New"])
    assert arch.checkpoints.merge(later, theirs).decisions == ["Keep", "New"]


def test_branches_that_merged_each_other_do_not_revive_removals(arch):
    arch.sessions.fork(save(arch, "one"), "two")
    a = save(arch, "one", tasks=["a"])
    b = save(arch, "two", tasks=["b"])
    arch.checkpoints.merge(a, b)
    crossed = arch.checkpoints.merge(b, a).id
    assert arch.checkpoints.merge(save(arch, "one", tasks=["c"]), crossed).tasks == ["c"]


def test_of_writers_at_once_one_wins(box, arch):
    names = [arch.sessions.create(f"w{number}", "arch").name for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(save, box.open(), name, title=name) for name in names]
    assert sorted(type(attempt.exception()).__name__ for attempt in tries) == ["HeadMovedError"] * 3 + ["NoneType"]
    assert len(arch.checkpoints.list().items) == 1


def test_a_checkpoint_of_another_space_is_refused(arch):
    arch.spaces.create("other")
    arch.sessions.create("far", "other")
    ours = save(arch, "one")
    theirs = save(arch, "far")
    for act in (lambda: arch.sessions.mount("one", theirs), lambda: arch.checkpoints.merge(ours, theirs)):
        with pytest.raises(InputError, match="in the space other"):
            act()
    with pytest.raises(InputError, match="no checkpoint"):
        arch.sessions.mount("one", "0" * 12)
    assert arch.checkpoints.compare(ours, theirs).common_ancestor is None


@pytest.mark.parametrize(
    "act",
    [
        lambda project: project.sessions.set("one", scope=True),
        lambda project: project.checkpoints.create("one", {}, author=7),
        lambda project: project.sessions.chat("one", "hi", provider="mock", model=7),
    ],
)
def test_a_value_of_the_wrong_type_is_not_stored(arch, act):
    before = arch.spaces.show("arch")
    with pytest.raises(InputError, match="wrong type"):
        act(arch)
    assert arch.spaces.show("arch") == before


def test_a_name_cannot_stand_in_for_an_id(arch):
    for part, taken in ((arch.spaces, arch.spaces.show("arch")), (arch.sessions, arch.sessions.get("one"))):
        with pytest.raises(InputError, match="id of another"):
            part.create(taken.id)


def test_a_draft_from_before_a_mount_is_not_saved_onto_it(arch):
    old = save(arch, "one")
    head = save(arch, "one")
    arch.sessions.mount("one", old)
    with pytest.raises(HeadMovedError, match=f"has {old} mounted.*Unmount"):
        save(arch, "one", parent=head)


def test_the_tree_draws_each_line_from_the_true_parent(arch, box):
    base = save(arch, "one", title="base")
    arch.sessions.fork(base, "two")
    early = save(arch, "two", title="early")
    late = save(arch, "two", title="late")
    arch.sessions.fork(base, "three")
    merged = arch.checkpoints.merge(save(arch, "one", title="ours"), early, title="merged").id
    arch.checkpoints.merge(save(arch, "three", title="third"), merged, title="back")
    lines = box.cli("space", "show", "arch").out.partition("\n\n")[0].splitlines()
    assert late in lines[2]
    assert [re.sub("[0-9a-f]{12} ", "", line) for line in lines] == [
        "●─┬─╮   base",
        "│ ●─┼─╮ early",
        "│ ● │ │ late (two)",
        "●   │ │ ours",
        "●───┼─╯ merged (main)",
        "│   ●   third",
        "╰───●   back (three)",
    ]


def test_yaml_items_with_a_colon_may_wrap_and_have_comments():
    text = "tasks:\n  - Café: Redis  # for now\n  # later\n  - TTL: one\n      hour\n  - 'Fix #12'\n"
    assert parse_draft(text, "f").tasks == ["Café: Redis", "TTL: one hour", "Fix #12"]


def test_yaml_values_stay_text():
    draft = parse_draft("title: 1.10\nsummary:\ndecisions:\n  - no\n  - Cache: Redis\n  - null\n  - 2026-01-01\n", "f")
    assert draft == Draft(title="1.10", decisions=["no", "Cache: Redis", "null", "2026-01-01"])
    assert parse_draft(as_yaml(draft), "f") == parse_draft(f"```yaml\n{as_yaml(draft)}```\n", "f") == draft


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "no checkpoint"),
        ("decision: [a]", "Did you mean `decisions`"),
        ('{"title": "a", "title": "b"}', "twice"),
        ("tasks: {a: b}", "list of texts"),
        ("a: [", "not usable"),
        ("tasks:\n  - Fix bug #12\n", "`#12` on line 2"),
        ("tasks:\n  - Bug: see #12\n", "`#12` on line 2"),
        ("tasks:\n  - what: a\n    why: b\n", "list of texts"),
        ("author: Ann", "Give the author separately"),
        ("branch: other", "set when it is saved"),
        ("notes: Mind the gap", "does not keep"),
        ("a: " + "[" * 99, "too deep"),
    ],
)
def test_a_bad_file_is_explained(text, says):
    with pytest.raises(InputError, match=says):
        parse_draft(text, "f")


def test_a_draft_uses_the_active_context_and_carries_its_checkpoint_forward(arch, configure, upstream):
    arch.sessions.chat("one", "early-turn")
    base = save(arch, "one", objective="Sell", decisions=["Ship weekly", "Use FTP"])
    save(arch, "one", summary="later-work")
    arch.sessions.mount("one", base)
    arch.sessions.chat("one", "Drop FTP, use SFTP")
    with pytest.raises(InputError, match="No background model"):
        arch.checkpoints.draft("one")
    project = configure(BACKGROUND)
    reply = {"title": "t", "decisions": ["Use SFTP", "Adopt Kubernetes"], "removed": ["use ftp"]}
    upstream.script = lambda seen: echo(seen, f"Here:\n```json\n{json.dumps(reply)}\n```")
    draft = project.checkpoints.draft("one")
    sent = upstream.seen[-1]
    assert sent.path == "/v1/messages"
    assert sent.json["model"] == "small"
    assert b"Ship weekly" in sent.body
    assert b"Drop FTP" in sent.body
    assert b"early-turn" not in sent.body
    assert b"later-work" not in sent.body
    assert draft.objective == "Sell"
    assert draft.decisions == ["Ship weekly", "Use SFTP", "Adopt Kubernetes"]
    assert [note.rpartition(": ")[2] for note in draft.notes] == ["Use FTP", "Adopt Kubernetes"]
    assert len(project.checkpoints.list().items) == 2
    saved = project.checkpoints.create("one", draft)
    assert saved.parents == [base]
    assert saved.branch == "one"
    assert saved.turns == [2]


@pytest.mark.parametrize("reply", ["Sorry.", "{}", '{"decisions": []}', '{"decisions": [{"a": 1}]}', '{"title": "cut'])
def test_unusable_output_is_an_error(configure, upstream, reply):
    project = configure(BACKGROUND)
    upstream.script = lambda seen: echo(seen, reply)
    with pytest.raises(NoReplyError, match="not usable"):
        project.checkpoints.draft(transcript="We chose A.")


def test_a_draft_from_a_node_names_its_lineage(configure, record, upstream, dialect):
    ids = record(dialect)
    project = configure(BACKGROUND)
    upstream.script = lambda seen: echo(seen, '{"summary": "settled"}')
    assert project.checkpoints.draft(from_node=ids[2]).nodes == ids[:3]
    assert all(word in upstream.seen[-1].body for word in (b"Settle A-1", b"charge", b"Your order is settled"))


@pytest.mark.parametrize("target", ["out.jsonl", "out"])
def test_spaces_survive_export_and_import(arch, box, tmp_path, upstream, target):
    arch.sessions.chat("one", "hello")
    base = save(arch, "one", title="base")
    arch.sessions.fork(base, "two")
    arch.sessions.mount("one", base)
    arch.export_to(box.dir / target)
    with Sandbox(tmp_path / "other", upstream.url) as other:
        there = other.open()
        assert [
            (transfer.spaces, transfer.sessions) for transfer in map(there.import_from, [box.dir / target] * 2)
        ] == [
            (1, 2),
            (0, 0),
        ]
        assert there.spaces.show("arch") == arch.spaces.show("arch")
        assert there.sessions.turns("one") == arch.sessions.turns("one")
        mine = save(there, "two", title="there")
        theirs = save(arch, "two", title="here")
        arch.export_to(box.dir / target)
        there.import_from(box.dir / target)
        assert set(there.spaces.show("arch").branches.values()) == {base, mine, theirs}


def test_removing_a_space_needs_a_yes_and_leaves_its_sessions(arch):
    arch.sessions.mount("one", save(arch, "one"))
    with pytest.raises(InputError, match="Confirm it") as raised:
        arch.spaces.remove("arch")
    assert raised.value.options == ("yes",)
    arch.spaces.remove("arch", yes=True)
    assert arch.sessions.get("one").mode == "FRESH"
    assert arch.checkpoints.list().items == []
