"""`kubeloop demo`: the background controller, standalone, on a control plane of its own."""

import logging

from ....controllers.kyverno import background, crds
from ....controllers.kyverno.services import ServiceOptions, start_services
from ....machinery import Stop
from ....manager import Manager, configure_logging
from ....testing import ControlPlane
from ... import program
from ...flags import Flags
from ..cluster import hold, run_on
from .tour import Tour


def main(argv: list[str]) -> None:
    flags = Flags(
        "kubeloop demo",
        "Starts etcd and kube-apiserver on loopback, and shows the background controller at work.",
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
                hold(plane, stop, to_try="create namespace team-c")
            stop.set()

        plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kyverno"}})
        with plane.client(field_manager="you") as user:
            manager = Manager(plane.client())
            services = start_services(manager, ServiceOptions(namespace="kyverno"))
            background.install(manager, services, background.BackgroundOptions(standalone=True))
            manager.add(Tour(user, finish))
            manager.run(stop)

    run_on(plane, crds.load("clusterpolicies", "policies"), work)
