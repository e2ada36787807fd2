"""The `kubeloop` command, and `kubeloop cluster` as a process."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kubeloop import Client, Key, Kind
from kubeloop.cmd.kubeloop import COMMANDS, main
from kubeloop.testing import eventually


@pytest.fixture
def cluster(control_plane, tmp_path):
    """Starts the command with `tmp_path` as its temporary folder, once binaries are at hand."""
    with contextlib.ExitStack() as stack:

        def start(*flags):
            process = subprocess.Popen(
                [sys.executable, "-m", "kubeloop.cmd.kubeloop", "cluster", *flags],
                env={**os.environ, "TMPDIR": str(tmp_path)},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def test_it_prints_only_a_working_kubeconfig_and_ctrl_c_ends_it_cleanly(cluster):
    process = cluster()
    kubeconfig = Path(process.stdout.readline().rstrip("\n"))
    with Client.connect(kubeconfig) as client:
        assert client.get(Kind("v1", "Namespace"), Key("", "default")).name == "default"

    os.killpg(process.pid, signal.SIGINT)  # as a terminal sends it
    out, err = process.communicate()
    assert (process.returncode, out) == (0, "")
    assert "Starting etcd" in err
    assert "Traceback" not in err
    assert not kubeconfig.parent.exists()


def test_sigterm_during_the_start_ends_it_cleanly(cluster, tmp_path):
    process = cluster()
    eventually(lambda: list(tmp_path.glob("*/etcd.log")))
    process.terminate()
    assert process.wait() == 0
    assert list(tmp_path.iterdir()) == []


def test_it_fails_when_a_server_dies(cluster, require):
    require(shutil.which("ps"), "ps is not installed")
    process = cluster()
    process.stdout.readline()
    listing = subprocess.check_output(["ps", "-Aww", "-o", "ppid=,pid=,args="], text=True)
    [apiserver] = [
        int(fields[1])
        for fields in map(str.split, listing.splitlines())
        if fields[0] == str(process.pid) and "--allow-privileged" in fields
    ]
    os.kill(apiserver, signal.SIGKILL)
    assert "kubeloop cluster: kube-apiserver was killed by signal 9" in process.communicate()[1]
    assert process.returncode == 1


def test_a_failed_start_is_exit_1_and_the_servers_own_words(cluster):
    process = cluster("--apiserver-flag=--nope")
    out, err = process.communicate()
    assert (process.returncode, out) == (1, "")
    assert "unknown flag: --nope" in err
    assert "Traceback" not in err


@pytest.mark.parametrize(
    ("argv", "code", "words"),
    [
        ([], 2, "no command given"),
        (["clutser"], 2, 'unknown command "clutser"'),
        (["cluster", "--nope"], 2, "flag provided but not defined: -nope"),
        (["help"], 0, "Commands:"),
        *((["help", name], 0, f"Usage: kubeloop {name}") for name in COMMANDS),
        (["help", "policy", "apply"], 0, "Usage: kubeloop policy apply"),
        (["help", "help"], 0, "Commands:"),
        (["help", "new", "--kind"], 0, "Makes the folder"),
    ],
)
def test_usage_and_its_exit_codes(capsys, argv, code, words):
    with pytest.raises(SystemExit) as caught:
        main(argv)
    assert caught.value.code == code
    assert words in capsys.readouterr().err
