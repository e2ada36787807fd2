"""What the chaos strikes: replicas, their tokens, and the objects that they look after."""

import contextlib
import itertools
import json
import os
import random
import select
import subprocess
import sys
import threading
from pathlib import Path

import yaml
from checks import CONFIG_MAP, NAMESPACE, WIDGET

from kubeloop import Client, Key, Kind, Stop
from kubeloop.client import ApiError, Unauthorized
from kubeloop.testing import FaultProxy

HERE = Path(__file__).parent


class Replica:
    """A process that reaches the API server through a proxy of its own."""

    def __init__(self, name, plane, folder, token_file):
        self.name, self.log = name, folder / f"{name}.log"
        self.proxy = FaultProxy(plane.url)
        self.proxy.start()
        config = yaml.safe_load(plane.kubeconfig_for(server=self.proxy.url).read_text())
        config["users"][0]["user"] = {"tokenFile": str(token_file)}
        kubeconfig = folder / f"{name}.kubeconfig"
        kubeconfig.write_text(yaml.safe_dump(config))
        self._command = [sys.executable, HERE / "replica.py", kubeconfig, folder / "ticks"]
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, bufsize=0
            )
        self._answers = os.fdopen(os.dup(self._process.stdout.fileno()))

    def ask(self, what):
        self.require_running()
        self._process.stdin.write(f"{what}\n".encode())
        if not select.select([self._answers], [], [], 60)[0]:
            raise RuntimeError(f"{self.name} does not answer")
        return json.loads(self._answers.readline())

    def require_running(self):
        if (status := self._process.poll()) is not None:
            raise RuntimeError(f"{self.name} exited by itself, with status {status}")

    def terminate(self):
        self._process.terminate()
        return self._process.wait(30)

    def kill(self):
        with self._process, self._answers:
            self._process.kill()

    def close(self):
        self.kill()
        self.proxy.stop()


class Tokens:
    """Each token is bound to a Secret, so that deleting the Secret revokes it."""

    def __init__(self, plane, client, folder):
        self.file, self.revoked = folder / "token", []
        self._plane, self._client, self._secret = plane, client, None
        self.rotate()

    def rotate(self):
        metadata = {"namespace": NAMESPACE, "generateName": "token-"}
        secret = self._client.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
        reference = {"apiVersion": "v1", "kind": "Secret", "name": secret.name}
        request = {"spec": {"boundObjectRef": reference, "expirationSeconds": 86400}}
        answer = self._client.create_subresource(
            Kind("v1", "ServiceAccount"), Key(NAMESPACE, "operator"), "token", request
        )
        if self._secret is not None:
            self.revoked.append(self.file.read_text())
        draft = self.file.with_suffix(".new")
        draft.write_text(answer["status"]["token"])
        draft.replace(self.file)
        if self._secret is not None:
            self._client.delete(self._secret.kind, self._secret.key)
        self._secret = secret

    def last_is_refused(self):
        """The server remembers a good token for ten seconds, so this takes that long to be true."""
        with Client.connect(self._plane.kubeconfig_for(token=self.revoked[-1])) as client:
            try:
                client.request("GET", "/api")
            except Unauthorized:
                return True
        return False


class Writer:
    """Creates, changes, deletes and recreates Widgets, and tampers with their children."""

    NAMES = tuple(f"w{n}" for n in range(60))

    def __init__(self, client, seed):
        self.writes = 0
        self._client, self._random, self._edits = client, random.Random(seed), itertools.count()
        for name in self.NAMES:
            self._apply(name)

    @contextlib.contextmanager
    def writing(self):
        stop = Stop()
        thread = threading.Thread(target=self._run, args=(stop,), name="writer")
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _run(self, stop):
        actions = [self._apply] * 5 + [self._delete, self._recreate, self._tamper, self._steal]
        while not stop.wait(0.05):
            with contextlib.suppress(ApiError):  # the object is absent, or the server is
                self._random.choice(actions)(self._random.choice(self.NAMES))
                self.writes += 1

    def _apply(self, name):
        spec = {"parts": self._random.randrange(4), "text": f"edit {next(self._edits)} " * 100}
        metadata = {"namespace": NAMESPACE, "name": name}
        self._client.apply(
            {"apiVersion": WIDGET.api_version, "kind": "Widget", "metadata": metadata, "spec": spec}
        )

    def _delete(self, name):
        self._client.delete(WIDGET, Key(NAMESPACE, name))

    def _recreate(self, name):
        self._delete(name)
        self._apply(name)

    def _tamper(self, name):
        self._client.patch(CONFIG_MAP, Key(NAMESPACE, f"{name}-0"), {"data": {"text": "wrong"}})

    def _steal(self, name):
        self._client.delete(CONFIG_MAP, Key(NAMESPACE, f"{name}-0"))
