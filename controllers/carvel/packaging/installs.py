"""Keeps an App for each PackageInstall, at the highest version that the install allows.

- Whatever is wrong with an install or its package becomes its status, and leaves the App as it is.
- The App never moves to a lower version unless the install says that it may.
- A deleted install stays until its App has gone, and needs no Package for that.
"""

import contextlib
from collections.abc import Iterable

from ....client import NotFound, retry_on_conflict
from ....delivery.results import SEE_USEFUL_MESSAGE
from ....machinery import Key, KubeloopError, Object, Stopped
from ... import (
    Controller,
    Request,
    add_finalizer,
    annotations_changed,
    any_of,
    controller_of,
    create_or_update,
    field_changed,
    generation_changed,
    has_finalizer,
    remove_finalizer,
    set_owner,
)
from ..context import Context
from ..kinds import APP, PACKAGE_INSTALL
from ..status import Status, condition_of
from ..versions import CONTROLLER_VERSION, Version
from .app_spec import app_spec, hand_over, validate
from .errors import PackagingError
from .offers import Offers
from .placeholders import Placeholders, with_placeholders
from .selection import Offer, select

FINALIZER = "finalizers.packageinstall.packaging.carvel.dev/delete"

_DOWNGRADABLE = "packaging.carvel.dev/downgradable"
_MANUAL = "ext.packaging.carvel.dev/manually-controlled"
_REF_NAME = "packaging.carvel.dev/package-ref-name"
_VERSION = "packaging.carvel.dev/package-version"
_INDEX = "package"
_LONGEST_DESCRIPTION = 80


class Installs(Controller[Key]):
    def __init__(self, context: Context, *, workers: int = 1) -> None:
        super().__init__("pkgi", workers=workers)
        self._context, self._client = context, context.client
        self._offers, self._placeholders = Offers(context), Placeholders(context)
        self._installs = context.informers.get(PACKAGE_INSTALL, namespace=context.namespace)
        self._installs.add_index(_INDEX, _ref_name)
        self._apps = context.informers.get(APP, namespace=context.namespace)
        self.watch(self._installs, when=any_of(generation_changed, annotations_changed))
        # By name and not by owner, since an App that has lost its owner is taken over again.
        self.watch(self._apps, keys=self._install_of, when=_app_changed)
        self._offers.notify(self, self._installs_of)

    def reconcile(self, request: Request[Key]) -> None:
        metrics = self._context.metrics
        install = self._installs.lister.get(request.key)
        if install is None:
            metrics.forget(PACKAGE_INSTALL.kind, request.key)
            return
        metrics.count(PACKAGE_INSTALL.kind, install.key, "attempt")
        with metrics.timed(PACKAGE_INSTALL.kind, install.key):
            self._reconcile(Status(self._client, install))

    def _reconcile(self, status: Status) -> None:
        deleting = bool(status.obj.deletion_timestamp)
        if deleting and not has_finalizer(status.obj, FINALIZER):
            return
        try:
            if deleting:
                self._uninstall(status)
            else:
                self._install(status)
        except Stopped:
            raise
        except KubeloopError as error:
            status.mark("DeleteFailed" if deleting else "ReconcileFailed", str(error))
            _write(status)
            raise
        _write(status)

    def _install(self, status: Status) -> None:
        install = status.obj
        status.obj = add_finalizer(self._client, install, FINALIZER)
        if status.obj.deletion_timestamp:
            return
        validate(install)
        offer = self._select(install)
        status.set(version=str(offer.version))
        if refusal := _refuse_downgrade(install, offer.version):
            status.mark("ReconcileFailed", SEE_USEFUL_MESSAGE, useful=refusal)
            return
        status.set(lastAttemptedVersion=str(offer.version))
        try:
            package = self._offers.package(offer)
        except NotFound:
            raise PackagingError(f"Package {_ref_name(install)} not found") from None
        _mirror(status, self._put_app(install, package))

    def _select(self, install: Object) -> Offer:
        def among_offers(*, live: bool) -> Offer:
            return select(
                install,
                lambda ref_name: self._offers.visible(install.namespace, ref_name, live=live),
                kubernetes_version=lambda: self._kubernetes_version(install),
                controller_version=Version.parse(CONTROLLER_VERSION),
            )

        # Tools give up at the first failure, so a Package that was made just before the install,
        # and has not reached the cache, must not cause one.
        if install.at("status", "observedGeneration") != install.generation:
            with contextlib.suppress(PackagingError):
                return among_offers(live=False)
            return among_offers(live=True)
        return among_offers(live=False)

    def _kubernetes_version(self, install: Object) -> Version:
        major, minor, patch = map(int, self._context.access.kubernetes_version(install).split("."))
        return Version(major, minor, patch)

    def _put_app(self, install: Object, package: Object) -> Object:
        period = self._context.config().package_install_default_sync_period
        spec = app_spec(install, package, default_sync_period=period)
        fetch, placeholders = with_placeholders(install, spec.get("fetch") or ())
        self._placeholders.create(install, placeholders)

        def shape(app: Object) -> None:
            if _MANUAL in app.annotations or app.deletion_timestamp:
                return
            app["spec"] = spec | ({"fetch": fetch} if fetch else {})
            app.annotations[_REF_NAME] = package.at("spec", "refName")
            app.annotations[_VERSION] = package.at("spec", "version")
            set_owner(app, install)

        lister = self._apps.lister
        return create_or_update(self._client, APP, install.key, shape, lister=lister).object

    def _uninstall(self, status: Status) -> None:
        app = retry_on_conflict(lambda: self._delete_app(status.obj))
        if app is None:
            remove_finalizer(self._client, status.obj, FINALIZER)
        elif _outcome(app) == "DeleteFailed":
            status.mark("DeleteFailed", SEE_USEFUL_MESSAGE, useful=_useful_message(app))
        else:
            status.mark("Deleting")

    def _delete_app(self, install: Object) -> Object | None:
        """Returns the App for as long as it stays."""
        try:
            app = self._client.get(APP, install.key)
            if not _belongs_to(app, install):
                return None
            # noopDelete or another account is how a person releases a deletion that is stuck.
            spec = app.at("spec")
            hand_over(install, app["spec"])
            if app["spec"] != spec:
                app = self._client.update(app)
            return app if app.deletion_timestamp else self._client.delete(APP, app.key, uid=app.uid)
        except NotFound:
            return None

    def _install_of(self, app: Object) -> list[Key]:
        return [] if self._installs.lister.get(app.key) is None else [app.key]

    def _installs_of(self, namespace: str, ref_name: str) -> Iterable[Key]:
        lister = self._installs.lister
        found = lister.by_index(_INDEX, ref_name) if ref_name else lister.list(namespace=namespace)
        return [install.key for install in found if namespace in ("", install.namespace)]


# Not the output of a running deploy, which changes every few seconds. A resync's new count does
# pass, and so a change of the config, or a placeholder that was deleted, is caught up with.
_app_changed = any_of(
    generation_changed,
    annotations_changed,
    field_changed("metadata", "ownerReferences"),
    field_changed("status", "observedGeneration"),
    field_changed("status", "conditions"),
    field_changed("status", "usefulErrorMessage"),
    field_changed("status", "consecutiveReconcileSuccesses"),
    field_changed("status", "consecutiveReconcileFailures"),
)


def _ref_name(install: Object) -> str:
    return str(install.at("spec", "packageRef", "refName", default=""))


def _refuse_downgrade(install: Object, version: Version) -> str:
    last = install.at("status", "lastAttemptedVersion")
    if not last or _DOWNGRADABLE in install.annotations:
        return ""
    try:
        if version >= Version.parse(last):
            return ""
    except ValueError as error:
        raise PackagingError(
            f"status.lastAttemptedVersion is not a version ({error}), so a downgrade cannot be "
            f'ruled out. Add annotation {_DOWNGRADABLE}: "" to go on'
        ) from None
    return (
        f"Stopped installing matched version '{version}' since last attempted version '{last}' "
        f'is higher.\nhint: Add annotation {_DOWNGRADABLE}: "" to PackageInstall to proceed with '
        "downgrade"
    )


def _belongs_to(app: Object, install: Object) -> bool:
    """An App of the same name that the install never took over is somebody else's."""
    if (owner := controller_of(app)) is None:
        return _REF_NAME in app.annotations
    return (owner.get("kind"), owner.get("name")) == (PACKAGE_INSTALL.kind, install.name)


def _outcome(app: Object) -> str:
    """The App's condition, once that is about its current spec."""
    status = app.at("status", default={})
    return condition_of(status) if status.get("observedGeneration") == app.generation else ""


def _useful_message(app: Object) -> str:
    return str(app.at("status", "usefulErrorMessage", default=""))


def _mirror(status: Status, app: Object) -> None:
    outcome = _outcome(app)
    if outcome in ("ReconcileFailed", "DeleteFailed"):
        status.mark("ReconcileFailed", SEE_USEFUL_MESSAGE, useful=_useful_message(app))
    else:
        status.mark("ReconcileSucceeded" if outcome == "ReconcileSucceeded" else "Reconciling")
    # A paused or canceled App keeps its last condition, which may be about another version.
    at_rest = app.at("spec", "paused") or app.at("spec", "canceled")
    if at_rest and app.at("status", "observedGeneration") == app.generation:
        status.set(friendlyDescription=app.at("status", "friendlyDescription"))


def _write(status: Status) -> None:
    """The description is a column of `kubectl get`, so it is one short line."""
    description = status.fields.get("friendlyDescription", "")
    line = description.partition("\n")[0][:_LONGEST_DESCRIPTION]
    status.set(friendlyDescription=line if line == description else f"{line}...")
    with contextlib.suppress(NotFound):
        status.write()
