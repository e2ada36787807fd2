"""`kubeloop-kapp-controller`, in place of Carvel's kapp-controller and its sidecar."""

from collections.abc import Sequence

from ...delivery.sidecar_server import serve
from ...delivery.wire import SOCKET_VARIABLE
from ...machinery import KubeloopError, Stop
from ..flags import Flags
from .settings import Settings


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "kubeloop-kapp-controller",
        "Keeps a cluster in step with Apps, PackageInstalls and PackageRepositories.\n"
        "Needs KAPPCTRL_SYSTEM_NAMESPACE, and for the API server KAPPCTRL_API_PORT.\n"
        "Runs vendir, ytt, kbld, kapp, helm, cue and sops from PATH.",
    )
    settings = Settings(flags)
    flags.parse(argv)

    def body(stop: Stop) -> None:
        if not settings.sidecarexec.value:
            from . import process  # the sidecar has no use for the controllers

            process.run(settings, stop)
        elif settings.socket:
            serve(settings.socket, stop)
        else:
            raise KubeloopError(
                f"--sidecarexec needs {SOCKET_VARIABLE}: the path of the Unix socket, "
                "in a folder that the controller sees too."
            )

    return settings.startup.run(body)
