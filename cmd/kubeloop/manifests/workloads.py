"""Containers and Pods that pass the `restricted` Pod Security level, with a read-only root."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .bundle import Install, Json

HEALTH_PORT = 8081
OWN_NAMESPACE = {"fieldRef": {"fieldPath": "metadata.namespace"}}
OWN_NAME = {"fieldRef": {"fieldPath": "metadata.name"}}

_USER = 65532  # as in deploy/Dockerfile
_STOP_WITHIN = 40  # running work gets 25 s, and then the Lease is given up


class Size(NamedTuple):
    cpu: str
    memory: str
    memory_limit: str  # There is none on CPU: a throttled leader would miss its renewals.


def container(
    install: Install,
    name: str,
    size: Size,
    args: Sequence[str] = (),
    env: Mapping[str, str | Json] | None = None,
    **fields: Any,
) -> Json:
    """A value of `env` is a text, or where to take one from."""
    local = {"image": install.local_image(), "imagePullPolicy": "Never"}
    variables = [
        {"name": variable, "value" if isinstance(value, str) else "valueFrom": value}
        for variable, value in (env or {}).items()
    ]
    made = {
        "name": name,
        **({"image": install.image} if install.image else local),
        "command": [install.name],
        "args": list(args),
        "env": variables,
        **fields,
        "resources": {
            "requests": {"cpu": size.cpu, "memory": size.memory},
            "limits": {"memory": size.memory_limit},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",  # a failure's one line is its last
        # All of it here and none on the Pod, so that it also fits into somebody else's.
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    return {field: value for field, value in made.items() if value}


def serving(*, ready: str = "/readyz", **ports: int) -> Json:
    """The ports and probes of a container whose health endpoints are on HEALTH_PORT."""

    def probe(path: str, **timing: int) -> Json:
        return {"httpGet": {"path": path, "port": "health"}, "timeoutSeconds": 5, **timing}

    ports["health"] = HEALTH_PORT
    return {
        "ports": [{"name": name, "containerPort": port} for name, port in ports.items()],
        "startupProbe": probe("/healthz", periodSeconds=2, failureThreshold=60),
        "livenessProbe": probe("/healthz", periodSeconds=20),
        "readinessProbe": probe(ready, periodSeconds=5),
    }


def mounts(**paths: str) -> list[Json]:
    return [{"name": name.replace("_", "-"), "mountPath": path} for name, path in paths.items()]


def deployment(install: Install, main: Json, **pod: Any) -> Json:
    """It has no `replicas`, so that applying it again does not undo a `kubectl scale`."""
    template = _template(install, main, terminationGracePeriodSeconds=_STOP_WITHIN, **pod)
    spec = {"selector": {"matchLabels": install.labels}, "template": template}
    return install.object("apps/v1", "Deployment", spec=spec)


def job(install: Install, main: Json) -> Json:
    template = _template(install, main, restartPolicy="Never")
    spec = {"backoffLimit": 2, "ttlSecondsAfterFinished": 3600, "template": template}
    return install.object("batch/v1", "Job", spec=spec)


def _template(install: Install, main: Json, **pod: Any) -> Json:
    spec = {
        "serviceAccountName": install.name,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "enableServiceLinks": False,
        "containers": [main],
        **pod,
    }
    return {"metadata": {"labels": install.labels}, "spec": spec}
