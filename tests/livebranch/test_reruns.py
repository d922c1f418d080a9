"""A fan-out of reruns, for programs that cannot be forked."""

import json
import signal

from tests.livebranch.background import in_background
from tests.support import eventually, need
from tests.support.upstream import Upstream
from tests.support.web import counting


def test_reruns_fan_out_in_any_language(place, upstream, kind):
    curl = need("curl", "curl")
    place.env["FORKMIND_TOKEN"] = "a-token-that-the-proxy-supplies"
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "%s"}]})
    ask = f"{curl} -s $OPENAI_BASE_URL/chat/completions -d '{body}'"
    place.cli("run", "--", "sh", "-c", f'{ask % "one"}; {ask % "two"} > "${{FORKMIND_WORKSPACE:-work}}/answer"')
    found = place.json("rerun", "last", "--live-from", "2", "--hint", "a=A", "--hint", "b=B", "--workspace", "work")
    assert [(agent["name"], agent["answer"], agent["calls"]) for agent in found["agents"]] == [
        ("control", "none: two", 1),
        ("a", "A: two", 1),
        ("b", "B: two", 1),
    ]
    assert len(upstream.seen) == 4
    assert found["agents"][1]["workspace"] == kind
    assert "none: two" in (place.dir / "work/answer").read_text()
    place.cli("live", "keep", "b")
    assert json.loads((place.dir / "work/answer").read_text())["choices"][0]["message"]["content"] == "B: two"


def ask(text, base_url="$OPENAI_BASE_URL"):
    """Returns a shell command that sends `text`, in which the shell expands variables."""
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": f"'\"{text}\"'"}]}).replace('\\"', '"')
    return f"{need('curl', 'curl')} -sf {base_url}/chat/completions -d '{body}'"


def test_each_rerun_is_served_web_requests_until_it_goes_live(place, upstream):
    with Upstream() as site:
        counting(site)
        fetch = f"page=$(curl -s {site.url}/page)"
        program = f"{fetch}; {ask('$page', upstream.url + '/v1')}; {ask('then $page')}; {fetch}"
        place.cli("run", "--name", "base", "--http", "--", "sh", "-c", program)
        found = place.json("rerun", "base", "--live-from", "2", "--hint", "a=A", "--hint", "b=B")
        assert len(site.seen) == 2 + 2
    assert [agent["answer"] for agent in found["agents"][1:]] == ["A: then answer 1", "B: then answer 1"]
    assert len(upstream.seen) == 2 + 2
    place.cli("rerun", "a", "--offline", "--strict")


def test_a_rerun_that_repeats_a_refused_request_is_stopped_and_misses_get_remedies(place):
    clock = "$(date +%Y-%m-%dT%H:%M:%S).$$"
    place.cli("run", "--", "sh", "-c", ask(clock))
    cannot_be_edited = "curl -sf $OPENAI_BASE_URL/chat/completions -d '{}'"
    program = f"{ask(clock)}; until {cannot_be_edited}; do :; done"
    hints = ("--hint", "a=A", "--hint", "b=B")
    said = place.cli("rerun", "last", "--live-from", "2", *hints, "--", "sh", "-c", program, code=1).err
    assert said.count("kept sending a refused request") == 2
    assert "It matches with --ignore" in said


def test_an_interrupted_fan_out_leaves_nothing_behind(place):
    """The fixture looks for processes and temporary folders, such as those of the reruns' authorities."""
    place.cli("run", "--http", "--", "sh", "-c", ask("one"))
    hints = ("--hint", "a=A", "--hint", "b=B")
    with in_background(place, "rerun", "last", *hints, "--", "sh", "-c", "touch out/$$; sleep 60") as fan_out:
        eventually(lambda: len(list((place.dir / "out").iterdir())) == 2)
        fan_out.send_signal(signal.SIGINT)
        assert fan_out.wait(30) == 128 + signal.SIGINT
