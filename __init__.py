"""client-go for Python: work queues, shared informers, listers and a threaded Controller."""

from kubeloop.client import Client
from kubeloop.machinery import Key, Kind, Object, Stop

__all__ = ["Client", "Key", "Kind", "Object", "Stop"]
