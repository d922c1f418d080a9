"""What must not pass for evidence, or for a cause."""

from tests.support import encode, system, user
from tests.support.recording import Recorder
from tests.support.upstream import Answer, completion

RULE = "Be quick."


def record_rudeness(box, task, **options):
    with Recorder(box, "r") as recorder:
        return recorder.chat(system(f"You are a clerk. {RULE}"), user(task), reply="Go away.", **options).node_id


def rude_with(*sentences, otherwise="stop"):
    """Returns a script that is rude if the request has all the sentences. Other answers end with `otherwise`."""

    def answer(seen):
        is_rude = all(sentence.encode() in seen.body for sentence in sentences)
        response = completion("Go away." if is_rude else "Well,")
        response["choices"][0]["finish_reason"] = "stop" if is_rude else otherwise
        return Answer([encode(response)])

    return answer


def test_an_answer_that_the_provider_stopped_makes_no_cause(box, upstream):
    upstream.script = rude_with(RULE, otherwise="content_filter")

    report = box.open().blame(record_rudeness(box, "Help me."), contains="away")

    assert report.verdict == "inconclusive"
    assert report.causes == []


def test_a_question_that_instructions_follow_is_not_blamed(box, upstream):
    upstream.script = rude_with(RULE, "Where is it?")

    report = box.open().blame(record_rudeness(box, "Where is it? Answer in English. Use no lists."), contains="away")

    assert [cause.text for cause in report.causes] == [RULE]
    assert report.notes == []


def test_a_task_among_instructions_is_a_prerequisite(box, upstream):
    def answer(seen):
        if b"Find it." not in seen.body:
            return Answer([encode(completion("Find what?"))])
        return rude_with(RULE)(seen)

    upstream.script = answer

    report = box.open().blame(record_rudeness(box, "Find it. Answer in English. Use no lists."), contains="away")

    assert [(cause.text, cause.role) for cause in report.causes] == [(RULE, "alone")]
    assert [quote.text for quote in report.prerequisites] == ["Find it."]


def test_a_cause_that_may_be_the_task_is_said_to_be(box, upstream):
    upstream.script = rude_with("Find it.", RULE)

    report = box.open().blame(record_rudeness(box, "Find it. Answer in English. Use no lists."), contains="away")

    assert [cause.text for cause in report.causes] == [RULE, "Find it."]
    assert "may be just the task" in report.notes[0]


def test_at_temperature_zero_one_request_that_tips_the_model_makes_no_cause(box, upstream):
    rules = [f"Rule {number} holds." for number in range(6)]

    def answer(seen):
        missing = [rule for rule in rules if rule.encode() not in seen.body]
        is_tipped = rules[2] in missing and len(missing) != 2
        return Answer([encode(completion("Welcome." if is_tipped else "Go away."))])

    upstream.script = answer
    project = box.open()
    leaf = record_rudeness(box, " ".join([*rules, "Help me."]), temperature=0)

    assert project.blame(leaf, contains="away", max_calls=70).causes == []


def test_at_temperature_zero_a_short_request_still_has_its_cause_found(box, upstream):
    upstream.script = rude_with(RULE)

    report = box.open().blame(record_rudeness(box, "Help me.", temperature=0), contains="away")

    assert [cause.text for cause in report.causes] == [RULE]
