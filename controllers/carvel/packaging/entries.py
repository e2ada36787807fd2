"""A Package or PackageMetadata as a repository sees it, and who gets one that two of them offer.

The labels and annotations are those that upstream's kapp leaves, so either can take over from the
other without a write.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from ....machinery import Key
from ..apiserver.resources import API_VERSION, GROUP, Json, Resource
from . import shapes
from .errors import PackagingError

APP_LABEL = "kapp.k14s.io/app"

_ASSOCIATION = "kapp.k14s.io/association"
_IDENTITY = "kapp.k14s.io/identity"
_REPOSITORY = "packaging.carvel.dev/package-repository-ref"
_REVISION = "packaging.carvel.dev/revision"
_FOR_KAPP = {
    "kapp.k14s.io/disable-original": "",
    "kapp.k14s.io/disable-wait": "",
    "kapp.k14s.io/create-strategy": "fallback-on-update-or-noop",
}
_MARKS = {APP_LABEL, _ASSOCIATION, _IDENTITY, _REPOSITORY, *_FOR_KAPP}


@dataclass(frozen=True)
class Entry:
    """What a repository decides about an object. The rest of its metadata is the cluster's."""

    resource: Resource
    key: Key
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    spec: Json

    @classmethod
    def of(cls, resource: Resource, document: Json, namespace: str, faults: list[str]) -> Self:
        metadata = shapes.metadata_of(document, faults)
        return cls(
            resource,
            Key(namespace, metadata.get("name", "")),
            metadata.get("labels", {}),
            metadata.get("annotations", {}),
            shapes.spec_of(resource, document, faults),
        )

    def __str__(self) -> str:
        namespace, name = self.key
        return f"{self.resource.singular}/{name} ({API_VERSION}) namespace: {namespace}"

    def manifest(self, metadata: Mapping[str, Any] | None = None) -> Json:
        """The object to send, on top of the `metadata` that it has in the cluster."""
        own = {"labels": dict(self.labels), "annotations": dict(self.annotations)}
        where = {"namespace": self.key.namespace, "name": self.key.name}
        return {
            "apiVersion": API_VERSION,
            "kind": self.resource.kind.kind,
            "metadata": {**(metadata or {}), **where, **own},
            "spec": self.spec,
        }

    def same_as(self, other: "Entry") -> bool:
        return shapes.same(self.manifest(), other.manifest())

    def marked(self, repository: Key, label: str) -> "Entry":
        """As it is stored for the `repository` whose record has this `label`."""
        digest = hashlib.md5(self._kapp_key().encode(), usedforsecurity=False).hexdigest()
        annotations = {_REPOSITORY: str(repository), _IDENTITY: self._identity(), **_FOR_KAPP}
        return replace(
            self,
            labels={**self.labels, APP_LABEL: label, _ASSOCIATION: f"v1.{digest}"},
            annotations={**self.annotations, **annotations},
        )

    def belongs_to(self, repository: Key, label: str | None) -> bool:
        """Whether it is that repository's to prune, also if the record has been lost.

        A copy under another name or in another namespace has the marks but not the identity.
        """
        if APP_LABEL not in self.labels or self.annotations.get(_IDENTITY) != self._identity():
            return False
        owner = self.annotations.get(_REPOSITORY)
        return self.labels[APP_LABEL] == label or owner == str(repository)

    def orphaned(self) -> "Entry | None":
        """What it becomes in place of being pruned, if it asks to stay."""
        if self.annotations.get("kapp.k14s.io/delete-strategy") != "orphan":
            return None
        labels = {name: value for name, value in self.labels.items() if name != APP_LABEL}
        return replace(self, labels=labels | {"kapp.k14s.io/orphaned": ""})

    def replaces(self, present: "Entry") -> bool:
        """Whether this marked entry is to take the place of the one that is there.

        Raises PackagingError if another repository has a different one of the same revision.
        """
        owner = present.annotations.get(_REPOSITORY)
        if owner in (None, self.annotations[_REPOSITORY]):
            return True
        if not (difference := self._difference(present)):
            return False
        if self._revision() != present._revision():
            return self._revision() > present._revision()
        raise PackagingError(
            f"Conflicting resources: {self.resource.kind.kind}/{self.key.name} is already present "
            f"but not identical ({difference}). It comes from the repository {owner}; make the two "
            f"agree, or give the one that is to win a higher {_REVISION} annotation"
        )

    def _difference(self, present: "Entry") -> str:
        if added := sorted(self.spec.keys() - present.spec.keys()):
            return f"adding spec.{added[0]}"
        for field, value in sorted(present.spec.items()):
            if field not in self.spec:
                return f"missing spec.{field}"
            if not shapes.same(value, self.spec[field]):
                return f"mismatch in spec.{field}"
        if _unmarked(self.labels) != _unmarked(present.labels):
            return "mismatch in metadata.labels"
        if _unmarked(self.annotations) != _unmarked(present.annotations):
            return "mismatch in metadata.annotations"
        return ""

    def _revision(self) -> tuple[int, ...]:
        text = self.annotations.get(_REVISION)
        if text is None:
            return ()
        if not re.fullmatch(r"[0-9]{1,19}(\.[0-9]{1,19})*", text):
            raise PackagingError(
                f"The {_REVISION} annotation of {self} in the repository "
                f"{self.annotations[_REPOSITORY]} must be integers joined by dots, such as 2.1"
            )
        return tuple(map(int, text.split(".")))

    def _kapp_key(self) -> str:
        return f"{self.key.namespace}/{GROUP}/{self.resource.kind.kind}/{self.key.name}"

    def _identity(self) -> str:
        return f"v1;{self._kapp_key()};{API_VERSION}"


def _unmarked(names: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in names.items() if name not in _MARKS}
