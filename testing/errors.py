"""Why a control plane could not be had."""

from ..machinery.errors import KubeloopError


class ControlPlaneError(KubeloopError):
    """A control plane could not be installed, started or used. Quotes a failed server's log."""


class MissingControllerManager(ControlPlaneError):
    """kube-controller-manager was asked for, and this machine has no way to get one."""
