"""What an UpdateRequest asks for, in one shape for v1beta1 and v2."""

from dataclasses import dataclass, field
from typing import Any

from .....machinery import Key, Kind, KubeloopError, Object
from .....policy import Manifest
from ...references import Reference


class BadRequest(KubeloopError):
    """It can never be carried out."""


@dataclass(frozen=True)
class Item:
    rule: str
    trigger: Reference
    uid: str
    delete_downstream: bool


@dataclass(frozen=True)
class Order:
    policy: Key
    generates: bool
    items: list[Item]
    operation: str
    admission: Manifest = field(repr=False)  # the whole request, or empty
    requester: Manifest = field(repr=False)
    listed: list[tuple[Kind, Key, str]]  # status.generatedResources, with the uid if it is given

    @classmethod
    def of(cls, request: Object) -> "Order":
        """Raises BadRequest."""
        try:
            return cls._read(request["spec"], request.at("status", default={}))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise BadRequest(f"its spec cannot be read: {error}") from None

    @classmethod
    def _read(cls, spec: Manifest, status: Manifest) -> "Order":
        context = spec.get("context") or {}
        info = context.get("admissionRequestInfo") or {}
        admission = info.get("admissionRequest") or {}
        items = [_item(entry, entry.get("trigger")) for entry in spec.get("ruleContext") or ()]
        if not items and spec.get("rule"):
            items = [_item(spec, spec.get("resource"))]
        return cls(
            policy=Key.parse(spec["policy"]),
            generates=spec["requestType"] == "generate",
            items=items,
            operation=info.get("operation") or admission.get("operation") or "",
            admission=admission,
            requester=context.get("userInfo") or {},
            listed=[_listed(entry) for entry in status.get("generatedResources") or ()],
        )


def _item(entry: Manifest, trigger: Any) -> Item:
    uid = (trigger or {}).get("uid") or ""
    return Item(entry["rule"], Reference.of(trigger), uid, bool(entry.get("deleteDownstream")))


def _listed(entry: Manifest) -> tuple[Kind, Key, str]:
    api_version, kind, namespace, name = Reference.of(entry)
    return Kind(api_version, kind), Key(namespace, name), entry.get("uid") or ""
