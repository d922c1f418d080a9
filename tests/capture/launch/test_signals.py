"""A program under `forkmind run` gets its terminal and its signals as if ForkMind were not there."""

import os
import pty
import select
import shlex
import signal
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from forkmind.capture.launch.group_signals import GroupSignalDetector
from tests.capture.launch.test_run import OPENAI, POST
from tests.support import need
from tests.support.sandbox import COMMAND, CURL

SLEEPER = 'import signal, time; signal.signal(2, signal.SIG_DFL); print("asleep", flush=True); time.sleep(60)'
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux says enough about a signal")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_reach_the_program(box, number):
    with box.spawn("run", sys.executable, "-c", SLEEPER, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        process.send_signal(number)
    assert process.returncode == box.open().run("last").exit_code == 128 + number


INTERACTIVE = """
import os, signal, sys, time
interrupts = []
signal.signal(signal.SIGINT, lambda *_: (interrupts.append(1), os.write(1, b"interrupted\\n")))
print("ready", os.isatty(0), os.isatty(1), flush=True)
while not interrupts:  # Python would not handle a signal that came just before a blocking read.
    time.sleep(0.02)
typed = input()
exec(sys.argv.pop(1))
print("got", typed, len(interrupts))
"""


def at_a_terminal(box, command, *dialogue):
    """Waits for each text and then types its keys. Gives the exit code, and what was shown."""
    ours, theirs = pty.openpty()
    take_terminal = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"
    with subprocess.Popen(
        [sys.executable, "-c", take_terminal, *command], stdin=theirs, cwd=box.dir, env=box.env
    ) as process:
        os.close(theirs)
        screen = b""
        for awaited, keys in dialogue:
            while awaited not in screen:
                if not select.select([ours], [], [], 60)[0]:
                    os.killpg(process.pid, signal.SIGKILL)
                    pytest.fail(f"{awaited} did not appear in {screen}")
                screen += os.read(ours, 1024)
            os.write(ours, keys)
    os.close(ours)
    return process.returncode, screen


def test_a_program_keeps_the_terminal_and_outlives_ctrl_c(box, upstream):
    command = [COMMAND, "run", sys.executable, "-c", INTERACTIVE, POST, OPENAI]
    dialogue = [(b"ready True True", b"\x03"), (b"interrupted", b"hello\n"), (b"1 call", b"")]
    code, screen = at_a_terminal(box, command, *dialogue)
    assert code == 0
    assert len(upstream.seen) == 1
    assert b"got hello 1" in screen


def test_ctrl_c_ends_a_shells_loop(box):
    loop = f"for round in 1 2; do forkmind run -- python -c '{SLEEPER}'; done"
    code, _ = at_a_terminal(box, [need("bash", "bash"), "-c", loop], (b"asleep", b"\x03"), (b"no LLM call", b""))
    assert code == -signal.SIGINT
    assert [run.exit_code for run in box.open().runs().items] == [130]


@on_linux
def test_a_program_that_suspends_itself_gives_the_shell_back(box):
    script = "forkmind run -- sh -c 'kill -TSTP $$; exit 7'; echo back with $?; fg; echo ended with $?"
    _, screen = at_a_terminal(box, [need("bash", "bash"), "-mc", script], (b"ended with 7", b""))
    assert b"back with %d" % (128 + signal.SIGTSTP) in screen


def test_at_a_terminal_an_exit_code_of_130_stays_one(box):
    assert at_a_terminal(box, [COMMAND, "run", "sh", "-c", "exit 130"], (b"no LLM call", b""))[0] == 130


def test_a_program_that_is_paused_from_outside_keeps_its_proxy(box):
    program = shlex.quote(f"(while sleep 0.7 && kill -CONT $$; do :; done) 2>/dev/null & kill -STOP $$; {CURL} -m 30")
    _, screen = at_a_terminal(
        box, [need("bash", "bash"), "-mc", f"forkmind run sh -c {program}; echo the end"], (b"the end", b"")
    )
    assert b"1 call" in screen
    assert b"Stopped" not in screen


COUNTER = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, waited := {signal.SIGUSR1, signal.SIGTERM})
print(flush=True)
while signal.sigwait(waited) == signal.SIGUSR1:
    print("got one", flush=True)
"""


@on_linux
def test_a_signal_to_the_group_arrives_once(box):
    with box.spawn("run", sys.executable, "-c", COUNTER, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        run = psutil.Process(process.pid)
        run.suspend()  # So that a copy could not merge with the first.
        os.killpg(process.pid, signal.SIGUSR1)
        first = process.stdout.readline()
        run.resume()
        process.terminate()  # Later than a copy would come.
        assert first == b"got one\n"
        assert process.stdout.read() == b""


def test_a_run_that_is_suspended_goes_on(box):
    with box.spawn("run", "--", "sh", "-c", "echo up; read line", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        for number in (signal.SIGSTOP, signal.SIGCONT) * 2:
            time.sleep(0.3)  # Longer than it waits for a signal at a time.
            run.send_signal(number)
        run.communicate(b"\n")
    assert run.returncode == 0


@on_linux
def test_a_signal_to_the_idle_process_alone_is_forgotten():
    with closing(GroupSignalDetector([signal.SIGUSR1])) as detector:
        for waits, expected in ((0, True), (2, False)):
            detector._idle.send_signal(signal.SIGUSR1)
            for _ in range(waits):
                detector.nothing_came()
            assert detector.went_to_group(signal.SIGUSR1) is expected
