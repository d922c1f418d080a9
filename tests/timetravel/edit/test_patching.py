"""A template's change is made in a prompt with that prompt's own values, or else is refused."""

import random

import pytest

from forkmind import InputError
from forkmind.timetravel.edit.patching import TemplatePatch

STYLES = ["{%s}", "{{ %s }}", "{{%s}}", "$%s", "${%s}", "%%(%s)s", "{{ %s | trim }}", "{%s!s:>2}", "{{ .%s }}"]
OLD = "You serve <name>, of <city>.\nNotes:\n<notes>\nBe careful.\nSign as <agent>"
VALUES = {"name": "Ann {x} $y \\1", "city": "Köln", "notes": "One.\n\nTwo.", "agent": "Bo"}
LOGIC = "You serve {{ name }}.\n{% if vip %}\nOffer a gift.\n{% endif %}\nBe careful."
BRANCHES = "Hello.\n{% if vip %}\nGo.\n{% else %}\nGo.\n{% endif %}"


def filled(template, values):
    for name, value in values.items():
        template = template.replace(f"<{name}>", value)
    return template


def written(template, style):
    return filled(template, {name: style % name for name in VALUES})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Be careful.", "Be bold."),
        ("You serve <name>, of <city>.", "In <city>, you help <name>!"),
        ("<name>, of", "<name> (a guest), of"),
        ("<notes>\n", "<notes>\nTrust them.\n"),
        ("Notes:\n", "Notes:\nRead on.\n"),
        ("Notes:\n<notes>\n", ""),
        ("Be careful.\n", ""),
        ("Be careful.", "Be careful with <name>."),
        ("You serve", "Hello.\nYou serve"),
        ("<agent>", "<agent>\nGoodbye."),
        ("<agent>", "<agent>, kindly."),
    ],
)
def test_a_change_is_made_once_in_every_style(before, after):
    new = OLD.replace(before, after)
    for style in STYLES:
        patch = TemplatePatch(written(OLD, style), written(new, style))
        assert patch.apply(filled(OLD, VALUES)) == filled(new, VALUES), style
        assert patch.apply(filled(new, VALUES)) == filled(new, VALUES), style


@pytest.mark.parametrize(
    ("old", "new", "prompt", "patched"),
    [
        ("Hi {a}.\nGo.\n", "Hi {a}.\nStop.", "\nHi B.\nGo.\n\n", "\nHi B.\nStop.\n\n"),
        ("\ufeffHi {a}.\r\nGo.\r\n", "Yo {a}.\nGo.", "Hi B.\nGo.", "Yo B.\nGo."),
        ("Hi {a}.\nGo.", "Hi {a}.\nWait.\nStop.", "Hi B.\r\nGo.", "Hi B.\r\nWait.\r\nStop."),
        ("Hi {a}.\nGo.", "Hi {a}.\nStop.", "Monday.\nHi B.\nGo.\nBye.", "Monday.\nHi B.\nStop.\nBye."),
        ("Notes: {a}\nGo.", "Notes: {a}\nStop.", "Notes: x\nGo.\ny\nGo.", "Notes: x\nGo.\ny\nStop."),
        ("Name: {a}\n{b}\nGo.", "Name: {a}!\n{b}\nGo.", "Name: A\nb\nc\nGo.", "Name: A!\nb\nc\nGo."),
        ('Hi {a}.\nSay {{"n": 1}}', 'Hi {a}.\nSay {{"n": 2}}', 'Hi B.\nSay {"n": 1}', 'Hi B.\nSay {"n": 2}'),
        ('Say {"n": {"m": 1}} $a', 'Say {"n": {"m": 2}} $a', 'Say {"n": {"m": 1}} B', 'Say {"n": {"m": 2}} B'),
        ("Pay $a $$5.", "Pay $a $$9.", "Pay B $5.", "Pay B $9."),
        ("Hi {}, of {}.", "Yo {}, of {}.", "Hi A, of B.", "Yo A, of B."),
        ("Hi {{name}}.", "Yo {{ name }}.", "Hi B.", "Yo B."),
        ("Hi {a}.\n{b}", "Hi {a}.\n{b}\nGo.", "Hi B.\n", "Hi B.\n\nGo."),
        (LOGIC, LOGIC.replace("careful", "bold"), "You serve B.\nBe careful.", "You serve B.\nBe bold."),
        (
            LOGIC,
            LOGIC.replace("gift", "tea").replace("You", "We"),
            "You serve B.\nBe careful.",
            "We serve B.\nBe careful.",
        ),
        (OLD, OLD.replace("careful", "bold"), "You write titles.\nBe careful.", None),
    ],
)
def test_a_patch_fits_the_prompt_as_it_is(old, new, prompt, patched):
    assert TemplatePatch(old, new).apply(prompt) == patched


@pytest.mark.parametrize(
    ("old", "new", "prompt", "cause"),
    [
        ("Hi {a}.", "Hi {a}.\n", "", "are the same"),
        ("Hi {a}.", "Hi {a} of {city}.", "", "placeholder {city}"),
        ("Hi {} {}.", "Hi {}.", "", "placeholder {}"),
        (LOGIC, LOGIC.replace("vip", "new"), "", "logic"),
        (BRANCHES, BRANCHES.replace("Go.", "Stop.", 1), "Hello.\nGo.", "ambiguous"),
        ("Hi {a} {b}.", "Hi {b}, {a}.", "Hi Ann Marie Lee.", "ambiguous"),
        ("Read:\n{a}\n{b}", "Read:\n{a}\nThen:\n{b}", "Read:\n1\n2\n3", "ambiguous"),
        (
            "Hello.\nA long line.\nGo.",
            "Hi.\nA long line.\nStop.",
            "Hello.\nA long line.\nRun.",
            "no place for .* 'Go.'",
        ),
    ],
)
def test_a_patch_that_cannot_be_placed_is_refused(old, new, prompt, cause):
    with pytest.raises(InputError, match=cause):
        TemplatePatch(old, new).apply(prompt)


def test_a_random_change_gives_what_the_new_template_would():
    chance = random.Random(1)
    for _ in range(150):
        lines = [
            "Start <name>, <city>, <agent>.",
            *chance.choices(["Rule.", "", "To <name>:", "- Be kind.", "[<notes>]"], k=6),
        ]
        new_lines = list(lines)
        for _ in range(2):
            at = chance.randrange(1, len(new_lines))
            new_lines[at : at + chance.randrange(3)] = [chance.choice(["New.", "Ask <agent> first.", "Rule!"])]
        old, new = ("\n".join([*version, "End."]) for version in (lines, new_lines))
        patch = TemplatePatch(written(old, "{%s}"), written(new, "{%s}"))
        assert patch.apply(filled(old, VALUES)) == filled(new, VALUES), (old, new)
