"""client-go for Python: work queues, shared informers, listers and a threaded Controller.

Names load on first use, so that the pytest plugin or a lone work queue does not import the rest.
"""

from typing import TYPE_CHECKING

from ._lazy import load_on_first_use

if TYPE_CHECKING:
    from kubeloop.client import Client
    from kubeloop.controllers import Controller, Request, Requeue, TerminalError
    from kubeloop.machinery import Key, Kind, Object, Stop
    from kubeloop.manager import Manager

__all__ = [
    "Client",
    "Controller",
    "Key",
    "Kind",
    "Manager",
    "Object",
    "Request",
    "Requeue",
    "Stop",
    "TerminalError",
]

load_on_first_use(
    globals(),
    {
        "client": ["Client"],
        "controllers": ["Controller", "Request", "Requeue", "TerminalError"],
        "machinery": ["Key", "Kind", "Object", "Stop"],
        "manager": ["Manager"],
    },
)
