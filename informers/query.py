"""What an informer asks the server for, and the form in which it keeps the answer."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from ..machinery.codec import encode
from ..machinery.fields import FieldSelector
from ..machinery.keys import Kind
from ..machinery.objects import Object, view
from ..machinery.records import Record, make_record, split
from ..machinery.selectors import LabelSelector
from .namespaces import NamespaceSet

log = logging.getLogger("kubeloop.informers")

Transform = Callable[[Object], Mapping[str, Any] | None]
"""Changes the object in place, or returns what to keep."""


def drop_managed_fields(obj: Object) -> None:
    """A transform that removes `metadata.managedFields`, often half of an object's size."""
    obj["metadata"].pop("managedFields", None)


@dataclass(frozen=True)
class Query:
    """Equal queries share one informer."""

    kind: Kind
    namespaces: frozenset[str] | NamespaceSet | None  # None for all
    labels: LabelSelector
    fields: FieldSelector
    metadata_only: bool
    transform: Transform | None
    optional: bool

    def selects(self, whole: Record) -> bool:
        return self.labels.matches(whole.labels) and self.fields.matches(view(whole))

    def shape(self, record: Record) -> Record:
        """Apply the transform, which cannot change which object and version this is."""
        if self.transform is None:
            return record
        try:
            obj = view(record)
            result = self.transform(obj)
            kept = dict(obj if result is None else result)
            identity = {
                "namespace": record.namespace,
                "name": record.name,
                "uid": record.uid,
                "resourceVersion": record.resource_version,
            }
            kept["metadata"] = {
                **(kept.get("metadata") or {}),
                **{field: value for field, value in identity.items() if value},
            }
            return make_record(split(encode(kept)), record.kind, True)
        except Exception:
            # Leaving it out would tell controllers that it had been deleted.
            log.exception("the transform failed on %s %s, which is kept whole", self, record.key)
            return msgspec.structs.replace(record, partial=True)

    def __str__(self) -> str:
        details = [str(self.labels), str(self.fields), "metadata only" * self.metadata_only]
        if isinstance(self.namespaces, NamespaceSet):
            details.insert(0, "in chosen namespaces")
        elif self.namespaces is not None:
            details.insert(0, f"in {','.join(sorted(self.namespaces)) or 'no namespace'}")
        said = "; ".join(filter(None, details))
        return f"{self.kind} ({said})" if said else str(self.kind)
