"""The versions of a package that a namespace can install, and who to tell when they change.

The cache keeps a few hundred bytes of each Package: no template, no schema, no release notes.
"""

from collections.abc import Callable, Iterable, Iterator

from ....machinery import Key, Object
from ... import Controller
from ..apiserver.catalog import OPT_OUT
from ..context import Context
from ..kinds import INTERNAL_PACKAGE, NAMESPACE
from ..versions import Version
from .selection import Offer

_INDEX = "package"
_LIMITS = ("kubernetesVersionSelection", "kappControllerVersionSelection")


class Offers:
    def __init__(self, context: Context) -> None:
        self._context, self._global = context, context.global_namespace
        watched = {context.namespace, self._global} - {""} if context.namespace else None
        self._packages = context.informers.get(INTERNAL_PACKAGE, namespace=watched, transform=_trim)
        self._packages.add_index(_INDEX, lambda obj: f"{obj.namespace}/{_ref_name(obj)}")

    def notify(
        self, controller: Controller[Key], installs_of: Callable[[str, str], Iterable[Key]]
    ) -> None:
        """Have `controller` reconcile `installs_of(namespace, refName)`. Empty means any."""

        def affected(package: Object) -> Iterable[Key]:
            namespace = "" if package.namespace == self._global else package.namespace
            return installs_of(namespace, _ref_name(package))

        controller.watch(self._packages, keys=affected)
        if self._global:
            only = self._context.namespace
            namespaces = self._context.informers.get(
                NAMESPACE, metadata_only=True, field_selector=only and f"metadata.name={only}"
            )
            controller.watch(
                namespaces, keys=lambda obj: installs_of(obj.name, ""), when=_opted_in_or_out
            )

    def visible(self, namespace: str, ref_name: str, *, live: bool = False) -> list[Offer]:
        """Its own, and the global ones that it has not overridden. `live` bypasses the cache."""
        read = self._from_server if live else self._from_cache
        offers = {offer.version: offer for offer in _offers(read(namespace, ref_name))}
        if self._global not in ("", namespace):
            shared = {offer.version: offer for offer in _offers(read(self._global, ref_name))}
            if shared and not self._has_opted_out(namespace):
                offers = shared | offers
        return list(offers.values())

    def package(self, offer: Offer) -> Object:
        """The whole Package. Raises NotFound if it has just gone."""
        return self._context.client.get(INTERNAL_PACKAGE, offer.stored_as)

    def _from_cache(self, namespace: str, ref_name: str) -> Iterable[Object]:
        return self._packages.lister.by_index(_INDEX, f"{namespace}/{ref_name}")

    def _from_server(self, namespace: str, ref_name: str) -> Iterable[Object]:
        pages = self._context.client.pages(INTERNAL_PACKAGE, namespace=namespace)
        return (obj for page in pages for obj in page if _ref_name(obj) == ref_name)

    def _has_opted_out(self, namespace: str) -> bool:
        return OPT_OUT in self._context.client.get(NAMESPACE, Key("", namespace)).annotations


def _ref_name(package: Object) -> str:
    return str(package.at("spec", "refName", default=""))


def _offers(packages: Iterable[Object]) -> Iterator[Offer]:
    for package in packages:
        try:
            version = Version.parse(package.at("spec", "version", default=""))
        except ValueError:  # written to storage directly, past the API's validation
            continue
        limits = (package.at("spec", limit, "constraints", default="") for limit in _LIMITS)
        yield Offer(version, package.key, *limits)


def _trim(package: Object) -> None:
    fields = ("refName", "version", *_LIMITS)
    package["metadata"] = {}  # the informer puts the identity back
    package["spec"] = {field: value for field in fields if (value := package.at("spec", field))}


def _opted_in_or_out(old: Object | None, new: Object | None) -> bool:
    if old is None or new is None:
        return False
    return (OPT_OUT in old.annotations) != (OPT_OUT in new.annotations)
