"""A live local copy of the cluster's objects. Mirrors client-go's tools/cache."""

from .errors import InformerClosed, StaleCache, SyncTimeout
from .factory import InformerFactory
from .handlers import Registration
from .informer import Informer
from .lister import Lister
from .namespaces import NamespaceSet
from .query import drop_managed_fields
from .status import InformerStatus

__all__ = [
    "Informer",
    "InformerClosed",
    "InformerFactory",
    "InformerStatus",
    "Lister",
    "NamespaceSet",
    "Registration",
    "StaleCache",
    "SyncTimeout",
    "drop_managed_fields",
]
