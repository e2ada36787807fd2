"""However a control plane's start or its owner ends, no process and no folder remains."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading

import pytest

from kubeloop.testing import ControlPlane, ControlPlaneError, eventually, processes, servers


@pytest.fixture
def temp(control_plane, require, tmp_path, monkeypatch):
    """An empty temporary folder. The session's control plane shows that binaries are at hand."""
    require(shutil.which("ps"), "ps is not installed")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def leftovers(temp):
    """Files in `temp`, and processes whose command lines name it: servers and their janitor."""
    listing = subprocess.check_output(["ps", "-Aww", "-o", "args="], text=True)
    return [*temp.iterdir(), *(line for line in listing.splitlines() if f"{temp}/" in line)]


def test_it_outlives_the_thread_that_started_it_but_not_stop(temp):
    plane = ControlPlane()
    starter = threading.Thread(target=plane.start)
    starter.start()
    starter.join()
    try:
        assert set(plane.pids) == {"etcd", "kube-apiserver"}
        assert len(leftovers(temp)) == 4  # with the folder and the janitor
        with pytest.raises(ControlPlaneError, match="already running"):
            plane.start()
        plane.compact()
    finally:
        plane.stop()
    assert leftovers(temp) == []
    plane.stop()
    with pytest.raises(ControlPlaneError, match="not running"):
        plane.kubeconfig_for()


OWNER = """
import json, os, sys
from kubeloop.testing import ControlPlane
with ControlPlane() as plane:
    if sys.argv[1] == "fork" and os.fork() == 0:
        sys.stdin.read()
        os._exit(0)
    print(json.dumps(plane.pids), flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("variant", ["group", "fork"])
def test_kill_9_of_the_owner_leaves_nothing(temp, variant):
    """Whether its whole group dies with it, or a forked child lives on with its descriptors."""
    with subprocess.Popen(
        [sys.executable, "-c", OWNER, variant],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as owner:
        assert len(json.loads(owner.stdout.readline())) == 2
        assert leftovers(temp)
        (os.killpg if variant == "group" else os.kill)(owner.pid, signal.SIGKILL)
        eventually(lambda: not leftovers(temp))


def test_a_failed_start_quotes_the_log_and_leaves_nothing(temp):
    with pytest.raises(ControlPlaneError, match=r"(?s)kube-apiserver exited.*unknown flag: --nope"):
        ControlPlane(apiserver_flags=["--nope"]).start()
    assert leftovers(temp) == []


def test_a_start_that_takes_too_long_is_given_up(temp):
    with pytest.raises(ControlPlaneError, match="was not ready after 0s"):
        ControlPlane(timeout=0).start()
    assert leftovers(temp) == []


def test_a_lost_race_for_a_port_is_run_again(temp, monkeypatch):
    free = processes.free_port
    with socket.create_server(("127.0.0.1", 0)) as rival:
        taken = rival.getsockname()[1]
        # etcd asks for two ports and the API server for one. Each loses once.
        ports = [taken, free(), free(), free(), taken]
        monkeypatch.setattr(
            "kubeloop.testing.run.free_port", lambda: ports.pop(0) if ports else free()
        )
        with ControlPlane() as plane:
            assert ports == []
            assert plane.port != taken
            plane.check()


def test_flags_given_as_one_string_are_refused():
    with pytest.raises(TypeError, match="list of flags"):
        ControlPlane(apiserver_flags="--v=2")


def test_a_program_whose_end_is_awaited_may_end_between_two_looks(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        (log := tmp_path / "cat.log").touch()
        child = processes.Child("cat", process, log, 0)

        def has_ended():
            ended = not child.running
            process.stdin.close()
            process.wait()
            return ended

        servers.wait_until_ready(child, has_ended, 30)
        with pytest.raises(ControlPlaneError, match="exited with status 0 at start"):
            servers.wait_until_ready(child, lambda: False, 30)
