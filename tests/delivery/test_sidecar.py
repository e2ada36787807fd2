import logging
import os
import select
import signal
import socket
import sys
from pathlib import Path

import pytest

from kubeloop import Stop
from kubeloop.delivery.network import Network
from kubeloop.delivery.programs import Command
from kubeloop.delivery.results import DeliveryError
from kubeloop.delivery.sidecar import OwnSidecar, Sidecar
from kubeloop.delivery.sidecar_server import serve
from kubeloop.testing import eventually

pytestmark = pytest.mark.usefixtures("programs_on_path")

VERSION = Command("ytt", ["version"])


@pytest.fixture
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("s") / "sock"


@pytest.fixture
def start(path, in_background):
    return lambda: in_background(lambda stop: serve(path, stop))


@pytest.fixture
def hanging():
    """A command that waits for an answer, and a function that gives its connection."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.yml"
        yield Command("ytt", ["-f", url]), lambda: listener.accept()[0]


def await_close(connection):
    connection.settimeout(60)
    with connection:
        while connection.recv(4096):
            pass


def variables(sidecar, prefix):
    """The variables with that prefix, as a program sees them."""
    program = b'#@ load("@ytt:data", "data")\n--- #@ data.values'
    args = ["-f", "-", f"--data-values-env={prefix}"]
    outcome = sidecar.run(Command("ytt", args, program), Stop())
    assert outcome.exit_code == 0, outcome.stderr
    return outcome.stdout.decode().strip()


@pytest.mark.parametrize("program", ["kapp", "sh", "/tmp/ytt"])
def test_only_the_fetch_and_template_programs_are_allowed(sidecar, program):
    outcome = sidecar.run(Command(program), Stop())
    assert (outcome.error, outcome.exit_code) == (f"Command '{program}' is not allowed", -1)


def test_settings_are_logged_without_their_values_and_cleared_when_empty(
    path, start, caplog, monkeypatch
):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("HTTPS_PROXY", "http://inherited")
    start()
    sidecar = Sidecar(path)
    sidecar.configure(Network(http_proxy="http://a:secret@b", no_proxy="c"), Stop())
    assert caplog.messages[1:] == ["Setting http_proxy", "Clearing https_proxy", "Setting no_proxy"]
    assert variables(sidecar, "http") == "proxy: http://a:secret@b"
    assert variables(sidecar, "HTTP") == "PROXY: http://a:secret@b"
    assert variables(sidecar, "HTTPS") == "{}"

    sidecar.configure(Network(), Stop())
    assert variables(sidecar, "http") == "{}"


def test_a_restarted_sidecar_gets_its_settings_before_it_runs_anything(
    path, start, tls_web, authority
):
    download = Command("ytt", ["-f", tls_web.put("a.yml", "a: 1")])
    first, sidecar = start(), Sidecar(path)
    sidecar.configure(Network(ca_certs=authority.certificate.decode(), no_proxy="c"), Stop())
    first.stop.set()
    first.result()

    start()
    assert sidecar.run(download, Stop()).stdout == b"a: 1\n"
    assert variables(sidecar, "no") == "proxy: c"


def test_settings_that_could_not_be_sent_are_not_lost(path, start):
    sidecar = Sidecar(path, patience=0.05)
    with pytest.raises(DeliveryError, match="no sidecar answers"):
        sidecar.configure(Network(no_proxy="c"), Stop())
    assert sidecar.run(VERSION, Stop()).error.startswith("Internal run comm: no sidecar answers")

    start()
    eventually(lambda: sidecar.run(VERSION, Stop()).exit_code == 0)
    assert variables(sidecar, "no") == "proxy: c"


def test_a_stale_socket_is_replaced_and_a_live_one_is_not(path, start):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    start()
    assert Sidecar(path).run(VERSION, Stop()).exit_code == 0
    assert path.stat().st_mode & 0o777 == 0o600

    with pytest.raises(DeliveryError, match="cannot listen"):
        serve(path, Stop())
    assert Sidecar(path).run(VERSION, Stop()).exit_code == 0


def test_a_request_that_a_dying_sidecar_never_read_is_sent_again(path, start, in_background):
    with socket.socket(socket.AF_UNIX) as dying:
        dying.bind(str(path))
        dying.listen()
        call = in_background(lambda stop: Sidecar(path).run(VERSION, stop))
        assert select.select([dying], [], [], 60)[0]
    start()
    assert call.result().exit_code == 0


@pytest.mark.parametrize("junk", [b"\0\0\0\1?", b"\xff\xff\xff\xff", b"\0"])
def test_a_malformed_request_costs_only_its_connection(path, start, junk):
    start()
    assert Sidecar(path).run(VERSION, Stop()).exit_code == 0
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        connection.sendall(junk)
        assert Sidecar(path).run(VERSION, Stop()).exit_code == 0
        connection.shutdown(socket.SHUT_WR)
        connection.settimeout(60)
        assert connection.recv(1) == b""
    assert Sidecar(path).run(VERSION, Stop()).exit_code == 0


def test_a_slow_call_holds_up_no_other_and_a_stop_kills_its_program(
    sidecar, hanging, in_background
):
    command, accept = hanging
    call = in_background(lambda stop: sidecar.run(command, stop))
    connection = accept()
    assert sidecar.run(VERSION, Stop()).exit_code == 0

    call.stop.set()
    assert call.result().error == "Process was canceled"
    await_close(connection)
    assert sidecar.run(VERSION, call.stop).error == "Already canceled"


def test_a_call_has_a_timeout_and_an_output_limit(sidecar, hanging):
    slow = Command("ytt", hanging[0].args, timeout=0.1)
    assert sidecar.run(slow, Stop()).error == "'ytt' did not finish in 100ms"
    assert "more than 3 bytes" in sidecar.run(Command("ytt", ["-h"], output_limit=3), Stop()).error


def test_stopping_the_sidecar_ends_its_programs(path, start, hanging, in_background):
    command, accept = hanging
    server = start()
    call = in_background(lambda stop: Sidecar(path).run(command, stop))
    connection = accept()

    server.stop.set()
    server.result()
    await_close(connection)
    assert call.result().error == "Internal run comm: the sidecar is stopping"
    assert not path.exists()


def test_programs_see_nothing_that_leads_to_a_cluster(path, start, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("IMGPKG_SETTING", "kept")
    start()
    assert variables(Sidecar(path), "KUBERNETES") == "{}"
    assert variables(Sidecar(path), "IMGPKG") == "SETTING: kept"


@pytest.mark.skipif(sys.platform != "linux", reason="needs F_SETSIG")
def test_an_own_sidecar_is_scrubbed_and_comes_back_from_a_kill_9(
    sidecar_argv, hanging, in_background, monkeypatch, caplog
):
    monkeypatch.setenv("CLOUD_TOKEN", "secret")
    command, accept = hanging
    with OwnSidecar(sidecar_argv) as sidecar:
        assert "isolates less" in caplog.text
        sidecar.configure(Network(no_proxy="c"), Stop())
        assert b"CLOUD_TOKEN" not in Path(f"/proc/{sidecar.pid}/environ").read_bytes()

        call = in_background(lambda stop: sidecar.run(command, stop))
        connection = accept()
        os.kill(sidecar.pid, signal.SIGKILL)
        assert call.result().error.startswith("Internal run comm: ")
        await_close(connection)

        assert variables(sidecar, "no") == "proxy: c"
        pid = sidecar.pid
    assert not Path(f"/proc/{pid}").exists()


def test_an_own_sidecar_that_cannot_start_is_reported_at_once():
    with OwnSidecar(["false"], patience=3600) as sidecar:
        assert "the sidecar exited with status 1" in sidecar.run(VERSION, Stop()).error
    with pytest.raises(DeliveryError, match="Cannot start the sidecar"):
        OwnSidecar(["no-such-program"])
