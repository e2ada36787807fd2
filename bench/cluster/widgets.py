"""The custom resource: its definition, and templates as a user and an operator would write them."""

import random
from typing import Any

from ..subjects.protocol import FIELD, GROUP, VERSION
from . import identity

_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}

CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": f"widgets.{GROUP}"},
    "spec": {
        "group": GROUP,
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [
            {
                "name": VERSION,
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "properties": {"spec": _OPEN, "status": _OPEN},
                    }
                },
            }
        ],
    },
}


def widget(variant: int) -> dict[str, Any]:
    dice = random.Random(variant)
    return {
        "apiVersion": f"{GROUP}/{VERSION}",
        "kind": "Widget",
        "metadata": {
            "name": f"widget-{variant}-{identity.SUFFIX}",
            "namespace": identity.NAMESPACE,
            "labels": {"app": f"widget-{variant}", "tier": dice.choice(["web", "batch", "data"])},
            "annotations": {"example.com/revision": identity.REVISION},
        },
        "spec": {
            "image": f"images.example.com/widget:2.{variant}.{dice.randrange(10)}",
            "size": dice.randint(1, 20),
            FIELD: 10 + variant,
            "changedAt": 0,
            "settings": {
                f"option{n}": dice.randbytes(dice.randint(2, 12)).hex()
                for n in range(dice.randint(2, 12))
            },
            "routes": [
                {"host": f"{identity.SUFFIX}.example.com", "path": f"/v{n}", "port": 8000 + n}
                for n in range(dice.randint(1, 4))
            ],
        },
        "status": {
            "observedGeneration": 1,
            "conditions": [
                {
                    "type": condition,
                    "status": "True",
                    "reason": "Reconciled",
                    "message": f"The widget is {condition.lower()} on every replica.",
                    "lastTransitionTime": "2025-03-04T09:15:27Z",
                }
                for condition in ("Configured", "Available", "Ready")[: dice.randint(1, 3)]
            ],
        },
    }
