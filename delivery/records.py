"""Repairs kapp's record of an App between two attempts to delete it.

Where an account may not list across the cluster, kapp looks in the namespaces of the record's last
change. A delete begins by replacing that change with one that names none. So if it fails or is
killed, the next would find nothing elsewhere, succeed, and orphan what is left there.
"""

import json
from collections.abc import Sequence

from ..client import Client, Forbidden, NotFound
from ..machinery import Key
from .references import CONFIG_MAP
from .results import DeliveryError


def restore_namespaces(client: Client, record: Key, namespaces: Sequence[str]) -> None:
    """Put `namespaces` back into the record, if there is one and it has lost its own."""
    for name in (f"{record.name}.apps.k14s.io", record.name):  # in kapp's order
        try:
            config_map = client.get(CONFIG_MAP, Key(record.namespace, name))
        except (NotFound, Forbidden, ValueError):  # kapp will say so if that matters
            continue
        try:
            spec = json.loads(config_map["data"]["spec"])
            change = spec.setdefault("lastChange", {})
            if change.get("namespaces"):
                return
        except (LookupError, ValueError, AttributeError):
            raise DeliveryError(f"the ConfigMap {config_map.key} is not kapp's record") from None
        change["namespaces"] = list(namespaces)
        config_map["data"]["spec"] = json.dumps(spec)
        client.update(config_map)
        return
