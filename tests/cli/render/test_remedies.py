"""The command line names the flags that can mend a failure, choosing them by its facts and not by its text."""

import pytest

from forkmind.cli.render.remedies import with_flags
from forkmind.errors import InputError
from tests.support import encode, user
from tests.support.recording import Recorder
from tests.support.upstream import Answer, completion

FLAGS = ("--key", "--judge-key", "--timeout", "--max-steps", "--stub-missing")


def http_error(status, message="No."):
    return Answer([encode({"error": {"message": message}})], status)


def flags_in(output):
    return {flag for flag in FLAGS if flag in output}


@pytest.fixture
def node_id(box):
    with Recorder(box) as record:
        return record.chat(user("a")).node_id


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), "That failed."),
        (("force",), "That failed. See --force."),
        (("offline", "live_from"), "That failed. See --offline, --live-from."),
    ],
)
def test_an_error_is_followed_by_the_flags_of_its_options(options, expected):
    assert with_flags(InputError("That failed.", options=options)) == expected


def test_a_failed_command_prints_the_flags_of_its_error(box, node_id):
    with Recorder(box) as record:
        other_id = record.chat(user("b")).node_id
    box.cli("tag", "good", node_id)
    assert "--force" in box.cli("tag", "good", other_id, code=2).err


@pytest.mark.parametrize("command", ["fork", "replay"])
@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_call_names_the_key_flag(box, upstream, node_id, command, status):
    upstream.always(http_error(status))
    assert "If the call needs a key, or another one, give --key." in box.cli(command, node_id, code=1).err


@pytest.mark.parametrize("command", ["fork", "replay"])
def test_a_providers_words_are_not_taken_for_a_refusal(box, upstream, node_id, command):
    upstream.always(http_error(500, "HTTP 401: No key was sent."))
    result = box.cli(command, node_id, code=1)
    assert "HTTP 401: No key was sent." in result.out
    assert not flags_in(result.out + result.err)


@pytest.mark.parametrize(("message_flags", "stdin"), [(["-m", "hi"], b""), ([], b"hi\n")])
def test_a_refused_chat_names_the_key_flag(box, upstream, message_flags, stdin):
    box.cli("session", "create", "talk")
    upstream.always(http_error(401))
    result = box.cli("chat", "talk", "--provider", "openai", "--model", "m", *message_flags, stdin=stdin, code=1)
    assert "--key" in result.err


def test_a_test_that_passes_names_no_flag(box, node_id):
    box.cli("regression", "pin", node_id, "--name", "case")
    assert not flags_in(box.cli("regression", "run").out)


def test_an_answer_that_quotes_a_check_names_no_flag(box, upstream, node_id):
    box.cli("regression", "pin", node_id, "--name", "case", "--contains", "OK")
    upstream.always(completion("step budget: no answer within 5 s"))
    output = box.cli("regression", "run", code=1).out
    assert "step budget: no answer within 5 s" in output
    assert not flags_in(output)


def test_a_refused_test_names_the_key_flag_once(box, upstream, node_id):
    box.cli("regression", "pin", node_id, "--name", "case")
    upstream.always(http_error(401))
    output = box.cli("regression", "run", "--repeat", 2, code=1).out
    assert output.count("see --key") == 1


def test_a_test_that_runs_out_of_time_names_the_timeout_flag(box, upstream, node_id):
    def never_answer(seen):
        seen.wait_for_hang_up()
        return Answer([])

    box.cli("regression", "pin", node_id, "--name", "case")
    upstream.script = never_answer
    assert "see --key and --timeout" in box.cli("regression", "run", "--timeout", 0.1, code=1).out


def test_a_refused_judge_names_the_judges_key_flag(box, upstream, node_id):
    def refuse_the_judge(seen):
        if seen.json["model"] == "judge":
            return http_error(401)
        return Answer([encode(completion())])

    box.cli("regression", "pin", node_id, "--name", "case", "--judge", "It is polite.", "--judge-model", "judge")
    upstream.script = refuse_the_judge
    assert "see --judge-key" in box.cli("regression", "run", code=1).out


@pytest.mark.parametrize(
    ("run_flags", "remedy"),
    [
        ([], "--stub-missing answers that call"),
        (["--stub-missing"], "If the route needs more steps, raise --max-steps"),
    ],
)
def test_a_route_that_cannot_go_on_names_its_flag(box, upstream, node_id, run_flags, remedy):
    box.cli("trajectory", "pin", node_id, "--name", "route", "--sequence", "none", "--not-tool", "refund")
    upstream.always(completion("", calls=[("1", "unrecorded", {})]))
    assert remedy in box.cli("trajectory", "run", *run_flags, code=1).out
