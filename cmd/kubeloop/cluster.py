"""`kubeloop cluster`: a control plane to try things on. Only its kubeconfig goes to stdout."""

import shlex
from collections.abc import Callable, Iterable
from typing import Any

from ...machinery import Stop
from ...manager import stop_on_signals
from ...testing import ControlPlane
from .. import program
from ..flags import Flags


def main(argv: list[str]) -> None:
    flags = Flags(
        "kubeloop cluster",
        "Runs etcd and kube-apiserver on loopback, and prints the path of their kubeconfig.\n"
        "SIGINT or SIGTERM stops them and deletes their data.",
    )
    controller_manager = flags.boolean(
        "controller-manager",
        False,
        "Also run kube-controller-manager, which collects garbage and deletes namespaces.",
    )
    apiserver_flags = flags.repeated("apiserver-flag", "A further flag for kube-apiserver.")
    crds = flags.repeated("crds", "A file or folder of CustomResourceDefinitions to install.")
    flags.parse(argv)

    plane = ControlPlane(
        controller_manager=controller_manager.value,
        apiserver_flags=apiserver_flags.value,
        progress=program.say,
    )

    def work(stop: Stop) -> None:
        print(plane.kubeconfig, flush=True)
        hold(plane, stop)

    run_on(plane, crds.value, work)


def run_on(
    plane: ControlPlane, crds: Iterable[str | dict[str, Any]], work: Callable[[Stop], None]
) -> None:
    """Start `plane`, do `work` with a Stop that signals set, and stop `plane`."""

    def interrupt() -> None:
        raise KeyboardInterrupt

    with stop_on_signals(Stop()) as stop:
        try:
            # The start takes no Stop, and may have to download the servers. But the callback runs
            # in the signal's handler, on this thread, and so can unwind it.
            with stop.on_set(interrupt):
                plane.start()
                plane.install_crds(*crds)
            work(stop)
        except KeyboardInterrupt:
            pass
        finally:
            plane.stop()


def hold(plane: ControlPlane, stop: Stop, *, to_try: str = "get namespaces") -> None:
    """Say how to reach `plane`, and wait for `stop`. Raises ControlPlaneError if a server dies."""
    program.say(f"Ready at {plane.url}. Ctrl-C stops it. In another terminal:")
    program.say(f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
    if plane.kubectl:
        program.say(f"  {shlex.quote(str(plane.kubectl))} {to_try}")
    while not stop.wait(1):
        plane.check()
