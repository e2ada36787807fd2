"""One reading of the server's discovery, indexed for look-ups. It is never changed once built."""

import fnmatch
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...client import Catalog, DiscoveryFailed, Resource
from ...machinery import Kind


class Versions(NamedTuple):
    """The versions that serve a kind, in the server's order of preference."""

    served: tuple[str, ...]
    preferred: str


class ServedKinds:
    """An API version that cannot be read keeps the kinds that it had `earlier`."""

    def __init__(self, catalog: Catalog, earlier: "ServedKinds | None") -> None:
        self.failed = {version: str(error) for version, error in catalog.failed.items()}
        resources = list(catalog.resources)
        if earlier is not None:
            resources = _with_unreadable(resources, earlier.resources, self.failed)
        self.resources: tuple[Resource, ...] = tuple(resources)
        self.api_versions = frozenset(resource.kind.api_version for resource in resources)
        self._by_name: dict[str, list[Resource]] = {}
        for resource in resources:
            self._by_name.setdefault(resource.kind.kind, []).append(resource)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ServedKinds) and self._facts() == other._facts()

    def __contains__(self, kind: Kind) -> bool:
        return any(resource.kind == kind for resource in self._by_name.get(kind.kind, ()))

    def select(self, group: str, version: str, kind: str) -> list[Resource]:
        in_group, in_version, of_kind = _glob(group), _glob(version), _glob(kind)
        candidates = self.resources if _is_glob(kind) else self._by_name.get(kind, ())
        found: dict[object, Resource] = {}
        for resource in candidates:
            served = resource.kind
            if of_kind(served.kind) and in_group(served.group) and in_version(served.version):
                identity = (served.group, served.kind) if version == "*" else served
                found.setdefault(identity, resource)
        return list(found.values())

    def doubt(self, group: str, version: str) -> DiscoveryFailed | None:
        """Why it cannot be known what these serve, if that is so. `*` names no group."""
        in_group, in_version = _glob(group), _glob(version)
        for api_version, reason in self.failed.items():
            broken = Kind(api_version, "")
            if group != "*" and in_group(broken.group) and in_version(broken.version):
                return DiscoveryFailed(
                    f"the kinds of {api_version} are unknown: {reason}. "
                    f"See `kubectl get apiservice {broken.version}.{broken.group}`."
                )
        return None

    def of_group(self, group: str) -> list[Resource]:
        return [resource for resource in self.resources if resource.kind.group == group]

    def _facts(self) -> object:
        # Only the order among a kind's versions means anything.
        ordered = sorted(self.resources, key=lambda r: (r.kind.group, r.kind.kind))
        return ordered, self.failed.keys()


def _with_unreadable(
    fresh: list[Resource], earlier: Iterable[Resource], failed: dict[str, str]
) -> list[Resource]:
    """A group with an unreadable version keeps its order too, and so its preferred version."""
    kept = [resource for resource in earlier if resource.kind.api_version in failed]
    groups = {resource.kind.group for resource in kept}
    rank = {r.kind: place for place, r in enumerate(earlier) if r.kind.group in groups}
    return sorted(fresh + kept, key=lambda resource: rank.get(resource.kind, -1))


def _is_glob(text: str) -> bool:
    return "*" in text or "?" in text


def _glob(pattern: str) -> Callable[[str], object]:
    if not _is_glob(pattern):
        return pattern.__eq__
    # fnmatch's expressions do not backtrack from one star into another.
    return re.compile(fnmatch.translate(pattern.replace("[", "[[]"))).match
