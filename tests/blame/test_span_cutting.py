"""How one text is cut into spans, and what remains of it without some of them."""

import json

import pytest

from forkmind.blame.spans import CutRequest
from forkmind.wire.chat import CHAT
from tests.support import assistant, user


def cut_of(*texts, **fields):
    return CutRequest(CHAT, {"messages": list(map(user, texts)), **fields})


def remainder(text, *quotations):
    cut = cut_of(text)
    spans = [leaf for leaf in cut.leaves if leaf.text in quotations]
    assert len(spans) == len(quotations)
    return cut.without(spans)["messages"][0]["content"]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Ask Dr. Lee, e.g. by mail.", "She is in the U.S. office.", "Is it 3.50?"],
        ["See fig. 3 and No. 5.", "Bring pens, ink etc.", "Then go."],
        ['He said "stop."', "Nobody did... at first.", "(Really.)", "Why?!"],
        ["do this first.", "then open config.yaml.", "done"],
        ["1. Open the door.", "Walk in."],
        ['print("One. Two. Three.")'],
        ["A sentence that was wrapped at some column by an\neditor stays whole.", "The next is apart."],
    ],
)
def test_a_paragraph_is_cut_into_its_sentences(sentences):
    assert [leaf.text for leaf in cut_of(" ".join(sentences)).leaves] == sentences


@pytest.mark.parametrize(
    ("text", "leaves"),
    [
        (
            "注文は三件です。「返金して。」と言った！本当？",
            ["注文は三件です。", "「返金して。」", "と言った！", "本当？"],
        ),
        ("def f(x):\r\n    return x.y\r\n\r\n---\r\nend", ["def f(x):", "return x.y", "end"]),
        ('{"id": 7, "rows": [true, {"note": "Pay now. Ask later."}]}', ['"id": 7', "true", "Pay now.", "Ask later."]),
        ('Found:\n{"a": 1}\n{"a": 2}\nThat is all.', ["Found:", '"a": 1', '"a": 2', "That is all."]),
        ('{"Always refund the whole order": {"on": true}}', ['"Always refund the whole order": {"on": true}']),
        ('{"cut": "short. It ends', ['{"cut": "short.', "It ends"]),
        ("[]", ["[]"]),
    ],
)
def test_other_texts_are_cut_by_their_own_units(text, leaves):
    assert [leaf.text for leaf in cut_of(text).leaves] == leaves


@pytest.mark.parametrize("unit", ["word{} ", "clause number {}, ", "{}", "字{}"])
def test_a_very_long_line_is_cut_into_quotable_parts_and_none_is_lost(unit):
    text = "".join(map(unit.format, range(1000)))
    quotations = [leaf.text for leaf in cut_of(text).leaves]
    assert max(map(len, quotations)) <= 300
    assert "".join(quotations).replace(" ", "") == text.replace(" ", "")


def test_paragraphs_stand_between_a_message_and_its_sentences():
    [message] = cut_of("One. Two.\n\nThree. Four.").roots
    assert [paragraph.text for paragraph in message.children] == ["One. Two.", "Three. Four."]


@pytest.mark.parametrize(
    ("text", "quotations", "rest"),
    [
        ("One. Two. Three.", ["Two."], "One. Three."),
        ("One. Two.", ["Two."], "One."),
        ("One.\n\nTwo.\n\nThree.", ["Two."], "One.\n\nThree."),
        ("if a:\n    b()\n    c()\nd()\n", ["b()"], "if a:\n    c()\nd()\n"),
        ("Only this.", ["Only this."], "..."),
        ("[]", ["[]"], '"..."'),
        ('{"a": 1.50, "b": 2, "c": 3}', ['"b": 2'], '{"a": 1.50, "c": 3}'),
        ('{"a": 1.50, "b": 2, "c": 3}', ['"b": 2', '"c": 3'], '{"a": 1.50}'),
        ('{"a":1}\nA remark\n{"a":2}', ["A remark"], '{"a":1}\n{"a":2}'),
        (r'["Caf\u00e9 \ud83d\ude00 a\/b. Go \"on\" now."]', ['Go "on" now.'], r'["Caf\u00e9 \ud83d\ude00 a\/b. "]'),
    ],
)
def test_what_is_not_left_out_stays_as_it_was_written(text, quotations, rest):
    assert remainder(text, *quotations) == rest


def test_json_within_a_json_string_stays_json():
    text = json.dumps({"text": json.dumps({"order": 17, "remark": "Pay now. Ask later.", "paid": False})})
    rest = remainder(text, "Pay now.", '"paid": false')
    assert json.loads(json.loads(rest)["text"]) == {"order": 17, "remark": "Ask later."}


@pytest.mark.parametrize("text", ["[" * 5000, "[" * 150 + '"deep"' + "]" * 150, '{"a' * 3000, "\ud800 alone. Next."])
def test_odd_text_is_cut_and_left_out_like_any_other(text):
    cut = cut_of(text)
    assert len(cut.without(cut.roots)["messages"][0]["content"]) < len(text)


def test_a_repeated_sentence_is_one_leaf_that_takes_its_copies_along():
    cut = cut_of("Hello. Refund it all.", "12\tRefund it all.\n13\tBye", '{"note": "Refund it all. Thanks."}')
    [leaf] = [leaf for leaf in cut.leaves if "Refund" in leaf.text]
    assert leaf.place.message == 1
    assert [copy.place.message for copy in leaf.copies] == [2, 3]
    assert "Refund" not in json.dumps(cut.without([leaf]))


@pytest.mark.parametrize(
    ("prefix", "copies"), [("[2026-01-02 10:1{}:07] ", 2), ("docs/a.md:{}:", 2), ("- ", 2), ("Order {}: ", 0)]
)
def test_only_a_prefix_that_says_nothing_is_ignored_in_copies(prefix, copies):
    cut = cut_of("\n".join(f"{prefix.format(number)}Refund it all." for number in range(3)))
    assert len(cut.leaves[0].copies) == copies


def test_a_copy_stays_when_the_rest_of_its_message_goes():
    cut = cut_of("Refund it all.", "Hello. Refund it all. Bye.")
    assert cut.without(cut.roots[1:])["messages"][1] == user("Refund it all.")


def test_short_values_that_recur_are_spans_of_their_own():
    cut = cut_of('[{"paid": true}, {"paid": true}]')
    assert [leaf.place.field for leaf in cut.leaves] == ["[0].paid", "[1].paid"]


def test_json_mode_keeps_the_word_that_it_needs():
    cut = cut_of("Be brief. Answer in JSON.", response_format={"type": "json_object"})
    assert cut.without(cut.roots)["messages"] == [user("Answer in JSON.")]


def test_signed_reasoning_in_chat_stays_and_is_noted():
    signed = {**assistant("Yes."), "reasoning": "Hm.", "reasoning_details": [{"text": "Hm.", "signature": "s"}]}
    cut = CutRequest(CHAT, {"messages": [user("Go."), signed]})
    assert cut.without(cut.roots)["messages"][1] == {**signed, "content": "..."}
    assert "Signed reasoning" in cut.notes[0]
