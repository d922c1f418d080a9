"""A fan-out of reruns, for programs that cannot be forked."""

import json

from tests.support import need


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
