"""client-go for Python: work queues, shared informers, listers and a threaded Controller.

Names load on first use, so that the pytest plugin or a lone work queue does not import the rest.
"""

import importlib
from typing import TYPE_CHECKING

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

_FOLDERS = {
    "client": ("Client",),
    "controllers": ("Controller", "Request", "Requeue", "TerminalError"),
    "machinery": ("Key", "Kind", "Object", "Stop"),
    "manager": ("Manager",),
}

if not TYPE_CHECKING:  # or a checker would accept any name at all

    def __getattr__(name: str) -> object:
        for folder, names in _FOLDERS.items():
            if name in names:
                value = globals()[name] = getattr(
                    importlib.import_module(f"kubeloop.{folder}"), name
                )
                return value
        raise AttributeError(f"module 'kubeloop' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
