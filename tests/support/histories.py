"""The requests of agents that do more to their history than append to it."""

import copy
import random

from tests.support import assistant, system, user


def screenshot(step):
    return f"data:image/png;base64,{step:04}" + "A" * 3000


def screenshot_requests(steps):
    """The agent keeps its last three screenshots, and marks the newest for the provider's cache."""
    requests = []
    for last in range(steps):
        messages = []
        for step in range(last + 1):
            image = {"type": "image_url", "image_url": {"url": screenshot(step)}}
            if step == last:
                image["cache_control"] = {"type": "ephemeral"}
            messages += [user([image] if step > last - 3 else "An older screenshot."), assistant("OK")]
        requests.append({"model": "m", "messages": messages[:-1]})
    return requests


def changing_requests(seed):
    """Each request is the one before with a few random changes."""
    rng = random.Random(seed)
    contents = ["short", "x" * 400, screenshot(1), [screenshot(2)], {"$value": "a"}, {"$$value": 1}, 1, 1.0, True]
    request = {"model": "m", "messages": [system("Rules")]}
    requests = []
    for step in range(25):
        request = copy.deepcopy(request)
        messages = request["messages"]
        messages += [user(rng.choice(contents)), assistant(f"{step} " * rng.choice([1, 200]))]
        match rng.randrange(7):
            case 0:
                messages[0] = system(f"Step {step}")
            case 1:
                del messages[rng.randrange(len(messages))]
            case 2:
                rng.shuffle(messages)
            case 3:
                messages += messages[:3]
            case 4:
                request["extra"] = rng.choice(contents)
            case 5:
                request.pop("extra", None)
        requests.append(request)
    return requests
