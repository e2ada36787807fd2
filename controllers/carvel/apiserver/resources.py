"""The two served resources, and how their objects map to the Internal kinds that store them.

Only kind, apiVersion and name differ, exactly as in kapp-controller, so each opens the other's
data. Nothing here does I/O or changes its argument.
"""

import base64
from dataclasses import dataclass
from typing import Any, TypeAlias

from ....machinery import Kind
from ..kinds import INTERNAL_PACKAGE, INTERNAL_PACKAGE_METADATA, PACKAGE, PACKAGE_METADATA

Json: TypeAlias = dict[str, Any]

API_VERSION = PACKAGE.api_version
GROUP, VERSION = API_VERSION.split("/")
API_PATH = f"/apis/{API_VERSION}"
STORAGE_GROUP = INTERNAL_PACKAGE.group
STORAGE_PATH = f"/apis/{INTERNAL_PACKAGE.api_version}"


@dataclass(frozen=True)
class Resource:
    kind: Kind
    stored_kind: Kind
    short_name: str
    selectable_fields: tuple[str, ...]
    encodes_names: bool

    @property
    def singular(self) -> str:
        return self.kind.kind.lower()

    @property
    def plural(self) -> str:
        return f"{self.singular}s"

    @property
    def stored_plural(self) -> str:
        return f"{self.stored_kind.kind.lower()}s"

    def stored_name(self, name: str) -> str:
        """A version may hold `+` and capitals, which the name of a custom resource may not."""
        if not self.encodes_names:
            return name
        return base64.b32hexencode(name.encode()).decode().rstrip("=").lower()

    def public_name(self, stored_name: str) -> str | None:
        """None if no name is stored as this one, as when somebody made the object by hand."""
        if not self.encodes_names:
            return stored_name
        try:
            padded = stored_name + "=" * (-len(stored_name) % 8)
            name = base64.b32hexdecode(padded, casefold=True).decode()
        except ValueError:
            return None
        return name if self.stored_name(name) == stored_name else None

    def to_stored(self, obj: Json) -> Json:
        return _recast(obj, self.kind, self.stored_kind, self.stored_name(obj["metadata"]["name"]))

    def to_public(self, stored: Json) -> Json | None:
        """None if the object has no public name."""
        name = self.public_name(stored["metadata"]["name"])
        return None if name is None else _recast(stored, self.stored_kind, self.kind, name)


_METADATA_FIELDS = ("metadata.name", "metadata.namespace")
PACKAGES = Resource(PACKAGE, INTERNAL_PACKAGE, "pkg", (*_METADATA_FIELDS, "spec.refName"), True)
PACKAGE_METADATAS = Resource(
    PACKAGE_METADATA, INTERNAL_PACKAGE_METADATA, "pkgm", _METADATA_FIELDS, False
)
RESOURCES = {resource.plural: resource for resource in (PACKAGE_METADATAS, PACKAGES)}


def in_public_terms(text: str) -> str:
    """Rewrite what kube-apiserver says about the Internal kinds to be about the served ones."""
    for stored, public in (
        (STORAGE_GROUP, GROUP),
        (_reversed(STORAGE_GROUP), _reversed(GROUP)),  # as in the names of OpenAPI schemas
        (_camel(STORAGE_GROUP), _camel(GROUP)),  # as in its operations and tags
        (_camel(STORAGE_GROUP).replace("I", "i", 1), _camel(GROUP).replace("D", "d", 1)),
        (INTERNAL_PACKAGE.kind, PACKAGE.kind),
        (INTERNAL_PACKAGE.kind.lower(), PACKAGE.kind.lower()),
    ):
        text = text.replace(stored, public)
    return text


def at(value: Any, path: str) -> Any:
    """The value at a dotted path, or None if a step is missing or is not an object."""
    for step in path.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _reversed(group: str) -> str:
    return ".".join(reversed(group.split(".")))


def _camel(group: str) -> str:
    return group.title().replace(".", "")


def _recast(obj: Json, old: Kind, new: Kind, name: str) -> Json:
    metadata = {**obj["metadata"], "name": name}
    if isinstance(entries := metadata.get("managedFields"), list):
        metadata["managedFields"] = [
            {**entry, "apiVersion": new.api_version}
            if at(entry, "apiVersion") == old.api_version
            else entry
            for entry in entries
        ]
    return {**obj, "apiVersion": new.api_version, "kind": new.kind, "metadata": metadata}
