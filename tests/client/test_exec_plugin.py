"""Credential plugins."""

import datetime
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeloop import Stop
from kubeloop.client import CredentialsError
from kubeloop.machinery import Stopped
from kubeloop.testing import eventually

V1 = "client.authentication.k8s.io/v1"


class Plugin:
    """A shell script that notes each run's process id, does `first`, and prints its answer."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "runs").touch()
        self.answer(token="one")

    def user(self, first="", **fields):
        script = self.folder / "plugin"
        script.write_text(f'#!/bin/sh\ncd "${{0%/*}}"\necho $$ >>runs\n{first}\ncat answer\n')
        script.chmod(0o700)
        config = {"command": "./plugin", "apiVersion": V1, "interactiveMode": "Never"}
        return {"exec": config | fields}

    def answer(self, **status):
        credential = {"apiVersion": V1, "kind": "ExecCredential", "status": status}
        (self.folder / "answer").write_text(json.dumps(credential))

    @property
    def runs(self):
        return [int(pid) for pid in (self.folder / "runs").read_text().split()]


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


def after(seconds):
    return (datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)).isoformat()


def call(client):
    return client.request("GET", "/version")


def test_a_plugin_gets_its_arguments_environment_and_cluster(connect, server, plugin, authority):
    user = plugin.user(
        'printf "%s\\n" "$1" "$COLOUR" "$KUBERNETES_EXEC_INFO" >given',
        args=["a b"],
        env=[{"name": "COLOUR", "value": "red"}],
        provideClusterInfo=True,
    )
    call(connect(user))
    argument, colour, info = (plugin.folder / "given").read_text().splitlines()
    assert (argument, colour, server.seen[0].authorization) == ("a b", "red", "Bearer one")
    cluster = {"server": server.url, "certificate-authority-data": authority.data}
    assert json.loads(info)["spec"] == {"interactive": False, "cluster": cluster}


def test_one_run_serves_all_threads_and_so_does_one_renewal(connect, server, plugin):
    plugin.answer(token="one", expirationTimestamp=after(120))
    client = connect(plugin.user("sleep 0.1"))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, [client] * 16))
        assert len(plugin.runs) == 1
        plugin.answer(token="two")
        server.default = lambda h: h.reply(200 if "two" in h.headers["Authorization"] else 401)
        list(pool.map(call, [client] * 16))
    assert len(plugin.runs) == 2


def test_a_certificate_is_renewed_when_it_expires(connect, server, plugin, authority):
    def issue(name, **more):
        certificate, key = (pem.decode() for pem in authority.issue(name))
        plugin.answer(clientCertificateData=certificate, clientKeyData=key, token=name, **more)

    issue("alice", expirationTimestamp=after(1))
    client = connect(plugin.user())
    call(client)
    issue("bob")
    eventually(lambda: call(client) and server.seen[-1].common_name == "bob")
    identities = {(request.common_name, request.authorization) for request in server.seen}
    assert identities == {("alice", "Bearer alice"), ("bob", "Bearer bob")}
    assert len(plugin.runs) == 2


@pytest.mark.parametrize(
    ("first", "fields", "message"),
    [
        ("echo please log in >&2; exit 3", {}, "status 3: please log in"),
        ("echo s3cret; exit", {}, "printed no ExecCredential"),
        ("sed s/token/other/ answer; exit", {}, "must return a token"),
        ("", {"apiVersion": f"{V1}beta1"}, "make them agree"),
        ("", {"command": "./absent", "installHint": "Get it\nhere."}, "cannot run.*Get it here"),
    ],
)
def test_a_failing_plugin_fails_the_request(connect, server, plugin, first, fields, message):
    with pytest.raises(CredentialsError, match=message) as caught:
        call(connect(plugin.user(first, **fields)))
    assert "s3cret" not in str(caught.value)
    assert server.seen == []


def test_a_plugin_that_hangs_is_ended_and_tried_again(connect, plugin, monkeypatch):
    monkeypatch.setattr("kubeloop.client.exec_plugin._LEAST_TIME", 0)
    client = connect(plugin.user("[ -e ready ] || sleep 600"))
    with pytest.raises(CredentialsError, match="gave no answer"):
        call(client.fork(timeout=0.3))
    (plugin.folder / "ready").touch()
    assert call(client)


def test_stop_ends_the_plugin_and_a_waiter_takes_over(connect, plugin):
    client = connect(plugin.user("[ -e ready ] || { touch ready; sleep 600; }"))
    runner, waiter = Stop(), Stop()
    with ThreadPoolExecutor(3) as pool:
        running = pool.submit(call, client.bound(runner))
        eventually((plugin.folder / "ready").exists)
        waiting, patient = pool.submit(call, client.bound(waiter)), pool.submit(call, client)
        for stop, future in ((waiter, waiting), (runner, running)):
            stop.set()
            assert isinstance(future.exception(timeout=5), Stopped)
        assert patient.result()
    with pytest.raises(ProcessLookupError):
        os.kill(plugin.runs[0], 0)
