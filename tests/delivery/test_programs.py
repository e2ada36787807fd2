import os
import subprocess
import sys

import pytest
from carvel_support.programs import is_running

from kubeloop import Stop
from kubeloop.delivery import programs
from kubeloop.delivery.programs import Command, Outcome
from kubeloop.delivery.results import Result
from kubeloop.testing import eventually

FAMILY = "sleep 600 & echo $$ $! > pids.new; mv pids.new pids"


def run(script, stop=None, **options):
    command = Command("sh", ["-c", script], **options)
    return programs.run(command, programs.scrubbed_environment(), stop or Stop())


def family(folder):
    return eventually((folder / "pids").read_text, ignore=FileNotFoundError).split()


@pytest.fixture
def gone(require_programs):
    require_programs("ps")
    return lambda pids: not any(map(is_running, pids))


def test_a_program_gets_its_input_and_none_of_our_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("CLOUD_TOKEN", "secret")
    script = 'cat; echo "$PWD $GIVEN ${CLOUD_TOKEN-unset}" >&2; exit 3'
    large = os.urandom(1 << 20)
    outcome = run(script, stdin=large, env={"GIVEN": "1"}, directory=str(tmp_path))
    assert outcome == Outcome(large, f"{tmp_path} 1 unset\n".encode(), 3)


def test_arguments_pass_through_no_shell():
    outcome = programs.run(Command("echo", ["$PATH; *"]), programs.scrubbed_environment(), Stop())
    assert outcome.stdout == b"$PATH; *\n"


def test_a_relative_path_entry_does_not_lead_into_the_programs_directory():
    outcome = run("echo $PATH", env={"PATH": "bin:/bin"}, directory="/")
    assert outcome.stdout.decode() == f"{os.getcwd()}/bin:/bin\n"


def test_input_is_whole_before_the_program_starts():
    assert run("test -f /dev/stdin", stdin=b"manifests").exit_code == 0


@pytest.mark.parametrize(
    ("command", "error"),
    [
        (Command("no-such-program"), "Program 'no-such-program' was not found on PATH"),
        (Command("echo", ["\0"]), "Cannot run 'echo': embedded null byte"),
        (Command("yes", output_limit=1000), "'yes' wrote more than 1000 bytes"),
        (Command("sleep", ["600"], timeout=0.05), "'sleep' did not finish in 50ms"),
        (Command("sh", ["-c", "kill -9 $$"]), "signal: killed"),
    ],
)
def test_a_run_that_does_not_exit_by_itself_says_why(command, error):
    outcome = programs.run(command, programs.scrubbed_environment(), Stop())
    assert outcome.error.startswith(error)
    assert outcome.exit_code == -1


def test_a_stop_kills_the_program_and_its_children(tmp_path, in_background, gone):
    call = in_background(lambda stop: run(f"{FAMILY}; wait", stop, directory=str(tmp_path)))
    pids = family(tmp_path)
    assert all(map(is_running, pids))
    call.stop.set()
    assert call.result() == Outcome(error="Process was canceled")
    eventually(lambda: gone(pids))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("pidfd", [True, False])  # conda-forge builds Python without
def test_what_a_program_leaves_behind_is_killed_and_not_waited_for(
    tmp_path, monkeypatch, gone, pidfd
):
    if not pidfd:
        monkeypatch.delattr(os, "pidfd_open", raising=False)
    descriptors = len(os.listdir("/proc/self/fd"))
    assert run(FAMILY, directory=str(tmp_path)).exit_code == 0
    assert len(os.listdir("/proc/self/fd")) <= descriptors
    eventually(lambda: gone(family(tmp_path)))


@pytest.mark.skipif(sys.platform != "linux", reason="needs F_SETSIG")
def test_neither_children_nor_theirs_outlive_a_kill_9(tmp_path, gone):
    script = f"""
import os
from kubeloop.delivery.programs import Command
from kubeloop.delivery import programs
from kubeloop.machinery import Stop

programs.PROGRESS_EVERY = 0
command = Command("sh", ["-c", "{FAMILY}; echo started; wait"])
programs.run(command, os.environ, Stop(), on_output=lambda _: os.kill(os.getpid(), 9))
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -9
    eventually(lambda: gone(family(tmp_path)))


@pytest.mark.parametrize(
    ("outcome", "error"),
    [
        (Outcome(exit_code=0), ""),
        (Outcome(exit_code=1), "Doing: Error (see .status.usefulErrorMessage for details)"),
        (Outcome(exit_code=2), "Doing: exit status 2"),
        (Outcome(error="Process was canceled"), "Doing: Process was canceled"),
    ],
)
def test_a_result_has_upstreams_words(outcome, error):
    result = Result.of(outcome, "Doing")
    assert (result.error, result.useful_message, result.ok) == (error, error, not error)


def test_a_long_failure_outside_a_program_fits_a_status_too():
    result = Result.failure("first" + "x" * 3_000_000 + "last")
    assert result.error.startswith("first") and result.error.endswith("last")
    assert len(result.error) < 150_000


def test_long_output_keeps_both_ends_and_fits_a_status():
    text = Result.of(Outcome(b"first" + b"\xff" * 3_000_000 + b"last", exit_code=0), "").stdout
    assert text.startswith("first")
    assert text.endswith("last")
    assert len(text.encode()) < 150_000
