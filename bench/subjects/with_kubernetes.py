"""The official `kubernetes` package's SharedInformer: models for Pods, dicts for Widgets."""

import os
from collections.abc import Sized
from functools import partial
from types import SimpleNamespace
from typing import Any

from kubernetes import client, config
from kubernetes.informer import ADDED, MODIFIED, SharedInformer

from .protocol import FIELD, GROUP, VERSION, Cache, serve


class Kubernetes(Cache):
    def __init__(self) -> None:
        config.load_kube_config(os.environ["KUBECONFIG"])
        self._core, self._custom = client.CoreV1Api(), client.CustomObjectsApi()

    def _start(self, kind: str, namespace: str) -> None:
        if kind == "Widget":
            list_func = partial(_list_widgets, self._custom)
        elif namespace:
            list_func = self._core.list_namespaced_pod
        else:
            list_func = self._core.list_pod_for_all_namespaces
        self._informer = SharedInformer(list_func, namespace=namespace or None)
        self._informer.add_event_handler(ADDED, self._added)
        self._informer.add_event_handler(MODIFIED, self._changed)
        self._informer.start()

    def _objects(self) -> Sized:
        return self._informer.cache.list()

    def _field(self, obj: Any) -> int:
        if isinstance(obj, dict):
            return obj["spec"][FIELD]
        return obj.spec.termination_grace_period_seconds


def _list_widgets(api: client.CustomObjectsApi, **options: Any) -> Any:
    reply = api.list_cluster_custom_object(GROUP, VERSION, "widgets", **options)
    if options.get("watch"):
        return reply
    # The informer reads a list by attribute, but custom objects come back as a dict.
    version = reply["metadata"]["resourceVersion"]
    return SimpleNamespace(items=reply["items"], metadata=SimpleNamespace(resource_version=version))


if __name__ == "__main__":
    serve(Kubernetes())
