"""Pod templates, as a ReplicaSet would create them and a kubelet report on them."""

import random
import uuid
from typing import Any

from . import identity

_APPS = ["billing", "cart", "catalog", "gateway", "ledger", "mailer", "search", "sessions"]
_SETTINGS = ["LOG_LEVEL", "REGION", "CACHE_URL", "QUEUE_NAME", "TIMEOUT", "POOL_SIZE", "FLAGS"]
_STARTED = "2025-03-04T09:15:27Z"


def pod(variant: int) -> dict[str, Any]:
    """The same Pod for the same variant. Variants differ in shape as well as in values."""
    dice = random.Random(variant)
    app, template_hash = _APPS[variant % len(_APPS)], dice.randbytes(5).hex()
    names = [app, "proxy"] if variant % 6 == 0 else [app]
    containers = [_container(name, dice) for name in names]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": f"{app}-{template_hash}-{identity.SUFFIX}",
            "namespace": identity.NAMESPACE,
            "labels": {"app": app, "pod-template-hash": template_hash},
            "annotations": {"example.com/revision": identity.REVISION},
            "ownerReferences": [
                {
                    "apiVersion": "apps/v1",
                    "kind": "ReplicaSet",
                    "name": f"{app}-{template_hash}",
                    "uid": str(uuid.UUID(bytes=dice.randbytes(16), version=4)),
                    "controller": True,
                }
            ],
        },
        "spec": {
            "nodeName": identity.NODE,
            "terminationGracePeriodSeconds": 10 + variant,
            "containers": containers,
            **({"volumes": [_VOLUME]} if any("volumeMounts" in c for c in containers) else {}),
        },
        "status": {
            "phase": "Running",
            "hostIP": f"192.168.0.{10 + variant}",
            "podIP": identity.POD_IP,
            "startTime": _STARTED,
            "conditions": [
                {"type": condition, "status": "True", "lastTransitionTime": _STARTED}
                for condition in ("Initialized", "Ready", "ContainersReady", "PodScheduled")
            ],
            "containerStatuses": [_container_status(c, dice) for c in containers],
        },
    }


_VOLUME = {"name": "config", "configMap": {"name": "settings"}}


def _container(name: str, dice: random.Random) -> dict[str, Any]:
    port = dice.choice([3000, 8080, 9090])
    container = {
        "name": name,
        "image": f"images.example.com/{name}:1.{dice.randrange(40)}.{dice.randrange(10)}",
        "ports": [{"containerPort": port}],
        "env": [
            {"name": setting, "value": dice.randbytes(dice.randint(2, 10)).hex()}
            for setting in dice.sample(_SETTINGS, dice.randint(1, 5))
        ],
        "resources": {
            "requests": {"cpu": f"{dice.randint(1, 9)}00m", "memory": "128Mi"},
            "limits": {"memory": f"{dice.choice([256, 512, 768])}Mi"},
        },
    }
    if dice.random() < 0.4:
        container["readinessProbe"] = {"httpGet": {"path": "/ready", "port": port}}
    if dice.random() < 0.4:
        container["volumeMounts"] = [{"name": _VOLUME["name"], "mountPath": f"/etc/{name}"}]
    return container


def _container_status(container: dict[str, Any], dice: random.Random) -> dict[str, Any]:
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": f"sha256:{dice.randbytes(32).hex()}",
        "containerID": f"containerd://{identity.CONTAINER_ID}{dice.randbytes(8).hex()}",
        "ready": True,
        "started": True,
        "restartCount": dice.choice([0, 0, 0, 2]),
        "state": {"running": {"startedAt": _STARTED}},
    }
