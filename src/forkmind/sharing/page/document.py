"""Puts the dashboard's script, its styles and a run's data into one HTML document that may load nothing."""

import base64
import hashlib
import html
import re
from importlib.resources import files

# The policy comes first, since it binds only what follows it.
_DOCUMENT = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="ForkMind">
<link rel="icon" href="data:image/svg+xml;base64,{icon}">
<style>{styles}</style>
</head>
<body>
<div id="root">This page shows a run that ForkMind recorded. It needs JavaScript.</div>
<script type="application/json" id="shared-run">{data}</script>
<script type="module">{script}</script>
<template id="licenses">{licenses}</template>
</body>
</html>
"""
_POLICY = (
    "default-src 'none'; script-src {script}; style-src {styles}; img-src data:; base-uri 'none'; form-action 'none'"
)

GENERATOR_MARK = b'<meta name="generator" content="ForkMind">'


def html_document(data: bytes) -> bytes:
    """The page for this JSON. Only the dashboard's own script can run in it."""
    # An HTML parser acts on these two even within a script. They occur only in its strings and patterns.
    script = re.sub(r"(?i)<(?=/script|!--)", r"\\x3C", _built_file("assets/app.js"))
    styles = _built_file("assets/app.css")
    document = _DOCUMENT.format(
        policy=_POLICY.format(script=_hash_source(script), styles=_hash_source(styles)),
        icon=base64.b64encode(_built_file("assets/app.svg").encode()).decode(),
        styles=styles,
        data=data.decode().replace("<", "\\u003c"),
        script=script,
        licenses=html.escape(_built_file("licenses.md"), quote=False),
    )
    return document.encode()


def _built_file(name: str) -> str:
    return files("forkmind").joinpath("server/static", name).read_text(encoding="utf-8")


def _hash_source(text: str) -> str:
    digest = hashlib.sha256(text.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
