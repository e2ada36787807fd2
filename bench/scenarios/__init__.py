"""Every scenario, in the order that needs the least loading, and who takes part in it."""

from ..roster import (
    CONTROLLER_RUNTIME,
    DYNAMIC,
    FREE_THREADED,
    KOPF,
    KUBELOOP,
    KUBERNETES,
    PROTOBUF,
    PYTHON_PEERS,
    STDLIB,
)
from . import caches, controllers, queues
from .trial import Scenario

_CACHES = (KUBELOOP, PROTOBUF, DYNAMIC, CONTROLLER_RUNTIME, *PYTHON_PEERS)
_JSON_CACHES = tuple(name for name in _CACHES if name != PROTOBUF)  # CRDs have no protobuf
_CONTROLLERS = (KUBELOOP, CONTROLLER_RUNTIME, KOPF)

SCENARIOS = {
    "queue": Scenario(queues.queue, (KUBELOOP, STDLIB)),
    "idle": Scenario(controllers.idle, (KUBELOOP,), once=True),
    "threads": Scenario(controllers.threads, (KUBELOOP, FREE_THREADED)),
    "children": Scenario(controllers.children, _CONTROLLERS, slow=(KOPF,)),
    "latency": Scenario(controllers.latency, _CONTROLLERS, slow=(KOPF,)),
    "startup": Scenario(caches.startup, _CACHES),
    "pods": Scenario(caches.pods, _CACHES, slow=(KOPF, KUBERNETES)),
    "specs": Scenario(caches.specs, (KUBELOOP, *PYTHON_PEERS), slow=(KOPF, KUBERNETES)),
    "widgets": Scenario(caches.widgets, _JSON_CACHES, slow=(KOPF, DYNAMIC)),
    "lookups": Scenario(caches.lookups, (KUBELOOP,)),
    "scale": Scenario(caches.scale, (KUBELOOP,)),
}
