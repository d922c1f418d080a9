"""Rules that keep the source easy to read, held by parsing it. A failure lists each place that breaks its rule."""

import ast
import functools
import re
from collections import defaultdict

import pytest
import typer

import forkmind
import forkmind.live
from forkmind.cli.app import create_app
from tests.support import ROOT

SOURCE = ROOT / "src/forkmind"
SPEAK_TO_A_TERMINAL = ("cli/", "pytest_plugin/", "demo/")  # The rest is the core.

FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
WHOLE_COMMAND = re.compile(r"`forkmind [^`]*`")
# Flags that the core passes to another program, or looks for in its command line, by the file that holds them.
OTHER_PROGRAMS_FLAGS = {
    "masking/formats.py": {"--cookie"},  # In a pattern for the secrets in a curl command.
    "offload/handles.py": {"--grep", "--json"},  # In the command that a handle gives to the agent's shell.
    "timetravel/compare/inspection.py": {"--data-binary"},  # curl
}
SPEAK_TO_GIT = ("capture/workspace/git.py",)  # All their flags are git's.


@functools.cache
def modules():
    """Every module's syntax tree, by its path within the package."""
    paths = sorted(SOURCE.rglob("*.py"))
    return {path.relative_to(SOURCE).as_posix(): ast.parse(path.read_bytes()) for path in paths}


def strings_in(node):
    """Yield the line and the text of each string but docstrings. An f-string is one text, with `{}` for a value."""
    match node:
        case ast.Expr(value=ast.Constant()):
            return
        case ast.Constant(value=str(text)):
            yield node.lineno, text
        case ast.JoinedStr(values=pieces):
            yield node.lineno, "".join(piece.value if isinstance(piece, ast.Constant) else "{}" for piece in pieces)
            for piece in pieces:
                if isinstance(piece, ast.FormattedValue):
                    yield from strings_in(piece.value)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from strings_in(child)


def flags_named_in(tree):
    """Yield the line and the flag of each mention of a flag outside a whole `forkmind ...` command."""
    for line, text in strings_in(tree):
        for flag in FLAG.findall(WHOLE_COMMAND.sub("", text)):
            yield line, flag


def option_names_in(tree):
    """Yield the line and the name of each option that is written out in an `options=` of an error."""
    for call in ast.walk(tree):
        if not isinstance(call, ast.Call):
            continue
        for keyword in call.keywords:
            if keyword.arg == "options":
                yield from _strings_in_sequences(keyword.value)


def _strings_in_sequences(expression):
    """An error's options are a tuple or a list of names. Other calls' `options=` hold no such thing."""
    match expression:
        case ast.Tuple(elts=items) | ast.List(elts=items):
            for item in items:
                if isinstance(item, ast.Constant):
                    yield item.lineno, item.value
        case ast.IfExp(body=first, orelse=second) | ast.BinOp(left=first, right=second):
            yield from _strings_in_sequences(first)
            yield from _strings_in_sequences(second)
        case ast.Constant(value=str(name)):  # A slip: each of its letters would be taken for an option.
            yield expression.lineno, name[0]


def flags_of(command):
    """Every flag of a command, and of the commands within it."""
    flags = set()
    for parameter in command.params:
        flags.update(parameter.opts, parameter.secondary_opts)
    for inner_command in getattr(command, "commands", {}).values():
        flags |= flags_of(inner_command)
    return flags


def test_every_module_and_class_has_a_docstring():
    missing = []
    for path, tree in modules().items():
        if not ast.get_docstring(tree):
            missing.append(path)
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef) and not ast.get_docstring(node):
                missing.append(f"{path}:{node.lineno} class {node.name}")
    assert not missing, "\n".join(missing)


def public_classes():
    """The module and the name of each class in the public API."""
    public = set()
    for package in (forkmind, forkmind.live):
        for name in package.__all__:
            value = getattr(package, name)
            if isinstance(value, type):
                public.add((value.__module__, value.__name__))
    return public


def test_no_two_private_classes_share_a_name():
    public = public_classes()
    paths_by_name = defaultdict(list)
    for path, tree in modules().items():
        module = "forkmind." + path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and (module, node.name) not in public:
                paths_by_name[node.name].append(path)
    clashes = [f"{name}: {', '.join(paths)}" for name, paths in paths_by_name.items() if len(paths) > 1]
    assert not clashes, "\n".join(clashes)


def test_the_core_names_no_flag():
    """Python, MCP and the dashboard show the core's messages too. An error names `options=` instead."""
    mentions = []
    for path, tree in modules().items():
        if path.startswith(SPEAK_TO_A_TERMINAL) or path in SPEAK_TO_GIT:
            continue
        for line, flag in flags_named_in(tree):
            if flag not in OTHER_PROGRAMS_FLAGS.get(path, ()):
                mentions.append(f"{path}:{line} {flag}")
    assert not mentions, "\n".join(mentions)


def test_every_option_of_an_error_is_a_flag_of_some_command():
    real_flags = flags_of(typer.main.get_command(create_app()))
    unknown = []
    for path, tree in modules().items():
        for line, name in option_names_in(tree):
            if "--" + name.replace("_", "-") not in real_flags:
                unknown.append(f"{path}:{line} {name}")
    assert not unknown, "\n".join(unknown)


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ('fail("Give --key, or --judge-key.")', ["--key", "--judge-key"]),
        ('fail(f"Give --parent {head}.")', ["--parent"]),
        ("fail(f\"{'Add --yes' if asked else ''}\")", ["--yes"]),
        ('fail("See `show --json`.")', ["--json"]),
        ('fail(f"Run `forkmind context show {capsule} --digest-only`.")', []),
        ('def fail():\n    """For --force."""', []),
        ('fail("-----BEGIN, a--b")', []),
    ],
)
def test_the_rule_finds_flags(source, flags):
    assert [flag for _, flag in flags_named_in(ast.parse(source))] == flags


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ('InputError("No.", options=("force", "live_from"))', ["force", "live_from"]),
        ('InputError("No.", options=["key"] if refused else ())', ["key"]),
        ("run_tests(options=options)", []),
    ],
)
def test_the_rule_finds_options(source, names):
    assert [name for _, name in option_names_in(ast.parse(source))] == names
