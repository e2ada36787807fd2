"""One reading of the server's discovery, indexed for look-ups. It is never changed once built."""

from collections.abc import Iterable, Set

from ...client import Catalog, DiscoveryFailed, Resource
from ...machinery import Kind
from ...policy import globs


class ServedKinds:
    """An API version that cannot be read keeps the kinds that it had `earlier`.

    `deleted` holds the group and plural of CRDs that are gone, whatever discovery says.
    """

    def __init__(
        self, catalog: Catalog, earlier: "ServedKinds | None", deleted: Set[tuple[str, str]]
    ) -> None:
        self.failed = {version: str(error) for version, error in catalog.failed.items()}
        resources = list(catalog.resources)
        if earlier is not None:
            resources = _with_unreadable(resources, earlier.resources, self.failed)
        self.lingering = deleted & {(r.kind.group, r.plural) for r in resources}
        resources = [r for r in resources if (r.kind.group, r.plural) not in deleted]
        self.resources: tuple[Resource, ...] = tuple(resources)
        self.api_versions = frozenset(resource.kind.api_version for resource in resources)
        self._by_name: dict[str, list[Resource]] = {}
        for resource in resources:
            self._by_name.setdefault(resource.kind.kind, []).append(resource)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ServedKinds) and self._facts() == other._facts()

    def select(self, group: str, version: str, kind: str) -> list[Resource]:
        candidates = self.resources if globs.has_wildcard(kind) else self._by_name.get(kind, ())
        found: dict[object, Resource] = {}
        for resource in candidates:
            served = resource.kind
            if globs.matches(kind, served.kind) and _is_in(group, version, served):
                identity = (served.group, served.kind) if version == "*" else served
                found.setdefault(identity, resource)
        return list(found.values())

    def doubt(self, group: str, version: str) -> DiscoveryFailed | None:
        """Why it cannot be known what these serve, if that is so. `*` names no group."""
        for api_version, reason in self.failed.items():
            broken = Kind(api_version, "")
            if group != "*" and _is_in(group, version, broken):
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


def _is_in(group: str, version: str, kind: Kind) -> bool:
    return globs.matches(group, kind.group) and globs.matches(version, kind.version)
