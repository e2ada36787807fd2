"""The PolicyExceptions in force, each compiled once."""

import logging
import threading
from collections.abc import Callable, Iterable

from ....informers import Informer, drop_managed_fields
from ....machinery import Object
from ....manager import Manager
from ....policy import PolicyError, PolicyException, compile_exception
from ..kinds import EXCEPTIONS, served

log = logging.getLogger("kubeloop.kyverno")


def watch_exceptions(manager: Manager, namespace: str) -> Callable[[], Iterable[PolicyException]]:
    """Those in `namespace`, or with `*` in all. With no namespace nothing is watched."""
    if not namespace:
        return tuple
    informer = manager.informers.get(
        served(manager.client, EXCEPTIONS) or EXCEPTIONS[0],
        namespace=None if namespace == "*" else namespace,
        transform=drop_managed_fields,
        optional=True,
    )
    return _Exceptions(informer).current


class _Exceptions:
    def __init__(self, informer: Informer) -> None:
        self._lister = informer.lister
        self._lock = threading.Lock()  # guards _compiled
        self._compiled: dict[tuple[str, int], PolicyException | None] = {}  # by uid and generation

    def current(self) -> list[PolicyException]:
        with self._lock:
            found = {(obj.uid, obj.generation): obj for obj in self._lister.list()}
            known = self._compiled
            self._compiled = {
                version: known[version] if version in known else _compile(obj)
                for version, obj in found.items()
            }
            return [one for one in self._compiled.values() if one is not None]


def _compile(obj: Object) -> PolicyException | None:
    try:
        return compile_exception(obj.to_dict())
    except PolicyError as error:
        log.warning("an exception exempts nothing: %s", error)
        return None
