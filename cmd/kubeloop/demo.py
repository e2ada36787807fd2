"""`kubeloop demo`: the smallest useful controller, at work on a control plane of its own.

Every line that it prints about the cluster is read back from the server.
"""

import contextlib
import logging
import time
from collections.abc import Callable
from pathlib import Path

from ...client import Client, NotFound
from ...controllers import Controller, Request
from ...machinery import Key, Kind, Stop, Stopped, WaitTimeout, poll
from ...manager import Manager, configure_logging
from ...testing import ControlPlane
from .. import program
from ..flags import Flags
from .cluster import hold, run_on

WIDGET = Kind("example.com/v1", "Widget")
CONFIG_MAP = Kind("v1", "ConfigMap")

_KEY = Key("default", "gear")
_PATIENCE = 30.0


class Widgets(Controller):
    """The controller of examples/widgets.py, which an installed kubeloop does not have."""

    def __init__(self, manager: Manager) -> None:
        super().__init__("widgets", workers=4)
        self.client = manager.client
        self.widgets = manager.informers.get(WIDGET)
        self.watch(self.widgets)
        self.owns(manager.informers.get(CONFIG_MAP), by=self.widgets)

    def reconcile(self, request: Request) -> None:
        widget = self.widgets.lister.get(request.key)
        if widget is None:
            return
        self.client.apply(
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"namespace": widget.namespace, "name": widget.name},
                "data": {"size": str(widget["spec"]["size"])},
            },
            owner=widget,
        )


class Tour:
    """Plays the user, with a client of its own, and then calls `finish`."""

    def __init__(self, user: Client, finish: Callable[[], None]) -> None:
        self._user, self._finish = user, finish

    def run(self, stop: Stop) -> None:
        with contextlib.suppress(Stopped):
            self._show(self._user.bound(stop), stop)
            self._finish()

    def _show(self, user: Client, stop: Stop) -> None:
        def size_is(size: str) -> bool:
            try:
                return bool(user.get(CONFIG_MAP, _KEY)["data"]["size"] == size)
            except NotFound:
                return False

        def expect(action: str, reaction: str, size: str) -> None:
            began = time.monotonic()
            print(f"  you         {action}", flush=True)
            try:
                poll(lambda: size_is(size), interval=0.005, timeout=_PATIENCE, stop=stop)
            except WaitTimeout:
                raise WaitTimeout(f"the controller did not react in {_PATIENCE:g}s") from None
            took = 1000 * (time.monotonic() - began)
            print(f"  controller  {reaction}: size={size} ({took:.0f} ms)", flush=True)

        print("A controller keeps a ConfigMap in step with each Widget.", flush=True)
        user.create(
            {
                "apiVersion": WIDGET.api_version,
                "kind": WIDGET.kind,
                "metadata": {"namespace": _KEY.namespace, "name": _KEY.name},
                "spec": {"size": 3},
            }
        )
        expect(f"create the Widget {_KEY} with size 3", "creates its ConfigMap", "3")
        user.patch(WIDGET, _KEY, {"spec": {"size": 5}})
        expect("change the Widget's size to 5", "updates the ConfigMap", "5")
        user.patch(CONFIG_MAP, _KEY, {"data": {"size": "999"}})
        expect("overwrite the ConfigMap with size 999", "puts it right", "5")
        user.delete(CONFIG_MAP, _KEY)
        expect("delete the ConfigMap", "creates it again", "5")


def main(argv: list[str]) -> None:
    flags = Flags(
        "kubeloop demo",
        "Starts etcd and kube-apiserver on loopback, and shows a controller at work on them.",
    )
    keep = flags.boolean(
        "keep", False, "Leave the servers and the controller up for kubectl, until Ctrl-C."
    )
    flags.parse(argv)
    configure_logging(level=logging.WARNING)
    plane = ControlPlane(progress=program.say)

    def work(stop: Stop) -> None:
        def finish() -> None:
            if keep.value:
                hold(plane, stop, to_try="edit widget gear")
            stop.set()

        with plane.client(field_manager="you") as user:
            manager = Manager(plane.client())
            manager.add(Widgets(manager))
            manager.add(Tour(user, finish))
            manager.run(stop)

    run_on(plane, [Path(__file__).with_name("demo.yaml")], work)
