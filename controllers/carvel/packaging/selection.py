"""Which version of a package an install gets: the highest that passes every filter.

When none does, the error counts what each filter left, so that the user sees which one to loosen.
"""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ....machinery import Key, Object
from ..versions import Constraints, Version
from .errors import PackagingError

IGNORE_KUBERNETES = "packaging.carvel.dev/ignore-kubernetes-version-selection"
IGNORE_CONTROLLER = "packaging.carvel.dev/ignore-kapp-controller-version-selection"


@dataclass(frozen=True, slots=True)
class Offer:
    """As much of a Package as it takes to choose among them."""

    version: Version
    stored_as: Key
    kubernetes: str = ""
    controller: str = ""


def select(
    install: Object,
    offers_of: Callable[[str], Sequence[Offer]],
    *,
    kubernetes_version: Callable[[], Version],
    controller_version: Version,
) -> Offer:
    """Choose among `offers_of(refName)`. The cluster is asked its version only if that matters."""
    reference = install.at("spec", "packageRef")
    if reference is None:
        raise PackagingError("Expected non nil PackageRef")
    selection = reference.get("versionSelection")
    if selection is None:
        raise PackagingError("Expected non-empty version selection")
    offers = offers_of(reference.get("refName", ""))
    if not offers:
        raise PackagingError(f"Package {reference.get('refName', '')} not found")

    counts = [f"all={len(offers)}"]

    def counted(step: str, kept: Iterable[Offer]) -> list[Offer]:
        kept = list(kept)
        counts.append(f"after-{step}={len(kept)}")
        return kept

    limited = any(o.kubernetes for o in offers)
    offers = counted("prereleases-filter", (o for o in offers if _wanted(o.version, selection)))
    if limited and IGNORE_KUBERNETES not in install.annotations:
        cluster = functools.cache(kubernetes_version)
        fitting = (o for o in offers if not o.kubernetes or _fits(cluster(), o.kubernetes))
        offers = counted("kubernetes-version-check", fitting)
    if IGNORE_CONTROLLER not in install.annotations:
        fitting = (o for o in offers if _fits(controller_version, o.controller))
        offers = counted("kapp-controller-version-check", fitting)
    if text := selection.get("constraints"):
        constraints = _constraints(text)
        offers = counted("constraints-filter", (o for o in offers if o.version in constraints))
    if not offers:
        details = " -> ".join(counts)
        raise PackagingError(
            f"Expected to find at least one version, but did not (details: {details})"
        )
    return max(offers, key=lambda offer: offer.version)


def _wanted(version: Version, selection: Mapping[str, Any]) -> bool:
    if not version.prerelease:
        return True
    if (prereleases := selection.get("prereleases")) is None:
        return _names_a_prerelease(selection.get("constraints", ""))
    identifiers = prereleases.get("identifiers")
    return not identifiers or any(part in identifiers for part in version.prerelease)


def _names_a_prerelease(constraints: str) -> bool:
    try:
        return bool(Version.parse(constraints).prerelease)
    except ValueError:
        return False


def _fits(version: Version, limit: str) -> bool:
    """A limit that cannot be read rules out its own Package, and not the others."""
    try:
        return version in Constraints.parse(limit)
    except ValueError:
        return False


def _constraints(text: str) -> Constraints:
    try:
        return Constraints.parse(text)
    except ValueError as error:
        raise PackagingError(
            f"Selecting versions: Parsing version constraint '{text}': {error}"
        ) from None
