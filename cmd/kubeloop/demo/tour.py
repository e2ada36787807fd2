"""Plays the user in the demo. Each reaction that it prints has been read back from the server."""

import base64
import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from ....client import Client, NotFound
from ....controllers import get_condition
from ....machinery import Key, Kind, Object, Stop, Stopped, WaitTimeout, poll

NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy")
SECRET = Kind("v1", "Secret")

_SOURCE = Key("default", "registry")
_TEAMS = ("team-a", "team-b")
_PATIENCE = 60.0


def _manifest(kind: str, key: Key, **fields: object) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": kind, "metadata": key._asdict(), **fields}


class Tour:
    """A runnable, with a client of its own. It calls `finish` at its end."""

    def __init__(self, user: Client, finish: Callable[[], None]) -> None:
        self._user, self._finish = user, finish
        self._began = 0.0

    def run(self, stop: Stop) -> None:
        with contextlib.suppress(Stopped):
            self._show(self._user)
            self._finish()

    def _show(self, user: Client) -> None:
        print("Kyverno's generate rules, with no webhook and no other part of Kyverno.", flush=True)
        user.create(_manifest("Secret", _SOURCE, stringData={"password": "first"}))

        self._you("apply a policy: each team gets a NetworkPolicy and the registry's Secret")
        policy = user.create(yaml.safe_load(Path(__file__).with_name("policy.yaml").read_bytes()))
        self._expect("sets Ready on", policy.kind, policy.key, _is_ready)

        for team in _TEAMS:
            self._you(f"create the namespace {team}")
            user.create(_manifest("Namespace", Key("", team)))
            self._expect("generates", NETWORK_POLICY, Key(team, "deny-ingress"), _denies)
            self._expect("clones", SECRET, Key(team, _SOURCE.name), _holds("first"))

        self._you(f"edit {_TEAMS[0]}'s NetworkPolicy to let everything in")
        edited = Key(_TEAMS[0], "deny-ingress")
        user.patch(NETWORK_POLICY, edited, {"spec": {"ingress": [{}]}})
        self._expect("reverts", NETWORK_POLICY, edited, _denies)

        self._you(f"rotate the password in {_SOURCE}")
        user.patch(SECRET, _SOURCE, {"stringData": {"password": "second"}})
        for team in _TEAMS:
            self._expect("updates", SECRET, Key(team, _SOURCE.name), _holds("second"))

    def _you(self, action: str) -> None:
        print(f"  you         {action}", flush=True)
        self._began = time.monotonic()

    def _expect(self, verb: str, kind: Kind, key: Key, holds: Callable[[Object], bool]) -> None:
        def happened() -> bool:
            try:
                return holds(self._user.get(kind, key))
            except NotFound:
                return False

        try:
            poll(happened, interval=0.005, timeout=_PATIENCE)
        except WaitTimeout:
            raise WaitTimeout(f"the controller did not react in {_PATIENCE:g}s") from None
        took = 1000 * (time.monotonic() - self._began)
        print(f"  controller  {verb} {kind.kind} {key} ({took:.0f} ms)", flush=True)


def _is_ready(policy: Object) -> bool:
    return (get_condition(policy, "Ready") or {}).get("status") == "True"


def _denies(network_policy: Object) -> bool:
    return not network_policy.at("spec", "ingress")


def _holds(password: str) -> Callable[[Object], bool]:
    return lambda secret: base64.b64decode(secret["data"]["password"]).decode() == password
