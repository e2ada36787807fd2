"""`kubeloop cluster`: a control plane to try things on. Only its kubeconfig goes to stdout."""

import shlex
import time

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
    with program.until_signal(), plane:
        plane.install_crds(*crds.value)
        print(plane.kubeconfig, flush=True)
        hold(plane)


def hold(plane: ControlPlane) -> None:
    """Say how to reach `plane`, then block. Raises ControlPlaneError if a server dies."""
    program.say(f"Ready at {plane.url}. Ctrl-C stops it. In another terminal:")
    program.say(f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
    if plane.kubectl:
        program.say(f"  {shlex.quote(str(plane.kubectl))} get namespaces")
    while True:
        time.sleep(1)
        plane.check()
