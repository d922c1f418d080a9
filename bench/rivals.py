"""Other tools: installing them at pinned versions, and starting the gateways in front of a provider on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support import ROOT, eventually

VERSIONS = {"LiteLLM": "1.108.22", "Portkey": "1.15.2"}  # Of the gateways.
_ALL_VERSIONS = {**VERSIONS, "timefork": "0.3.3"}
_PYTHON_PACKAGES = {"LiteLLM": "litellm[proxy]", "timefork": "timefork"}
KEY = "sk-only-for-this-benchmark"


def folder_of(name):
    version = _ALL_VERSIONS[name]
    return Path(os.environ.get("BENCH_CACHE") or ROOT / ".bench_cache").resolve() / f"{name.lower()}-{version}"


def install(name):
    """Install a tool. Returns why it failed, if it did.

    Only this step sees the user's environment, which names their registries.
    """
    folder = folder_of(name)
    version = _ALL_VERSIONS[name]
    if (folder / "installed").exists():
        return None
    folder.mkdir(parents=True, exist_ok=True)
    if name in _PYTHON_PACKAGES:
        pip = [folder / "bin/python", "-m", "pip", "install", "--quiet", f"{_PYTHON_PACKAGES[name]}=={version}"]
        commands = [[sys.executable, "-m", "venv", folder], pip]
    else:
        flags = ["--ignore-scripts", "--no-audit", "--no-fund"]
        # With a later server, every stream gets a 500: https://github.com/Portkey-AI/gateway/issues/1389
        packages = [f"@portkey-ai/gateway@{version}", "@hono/node-server@1.13.8"]
        commands = [["npm", "install", "--prefix", folder, *flags, *packages]]
    for command in commands:
        done = subprocess.run(["nice", *command], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            return "It could not be installed: " + " ".join(line[:160] for line in done.stderr.splitlines()[-2:])
    (folder / "installed").touch()
    return None


def headers(provider):
    """The request headers, which every contender gets alike. Portkey takes its route from them."""
    route = {"x-portkey-provider": "openai", "x-portkey-custom-host": f"{provider}/v1"}
    return {"content-type": "application/json", "authorization": f"Bearer {KEY}", **route}


def _litellm(home, port, provider):
    model = {"model": "openai/m", "api_base": f"{provider}/v1", "api_key": KEY}
    config = {
        "model_list": [{"model_name": "m", "litellm_params": model}],
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": KEY},
    }
    (home / "config.yaml").write_text(json.dumps(config))
    command = [folder_of("LiteLLM") / "bin/litellm", "--config=config.yaml", "--host=127.0.0.1", f"--port={port}"]
    bundled = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
    env = {"LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR", "HF_HUB_OFFLINE": "1"}
    return command, env | {f"LITELLM_LOCAL_{name}": "True" for name in bundled}


def _portkey(home, port, provider):
    """Portkey's command and environment.

    It has no flag for its address, and takes every interface. Start it only where loopback is the only one up.
    """
    assert [name for name, interface in psutil.net_if_stats().items() if interface.isup] == ["lo"]
    script = folder_of("Portkey") / "node_modules/@portkey-ai/gateway/build/start-server.js"
    return [shutil.which("node") or "node", script, "--headless", f"--port={port}"], {"NODE_ENV": "production"}


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def rival(name, home, provider):
    """Starts one, as one process, and yields its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command, env = {"LiteLLM": _litellm, "Portkey": _portkey}[name](home, port, provider)
    env |= {"HOME": str(home), "PATH": os.defpath, "LANG": "C.UTF-8", "DO_NOT_TRACK": "1"}
    log = home / f"{name}.log"
    with log.open("wb") as out, subprocess.Popen(command, cwd=home, env=env, stdout=out, stderr=out) as process:
        try:
            eventually(lambda: _listens(port) or process.poll() is not None, patience_s=180)
            assert process.poll() is None, log.read_text()
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
