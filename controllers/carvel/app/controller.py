"""Fetches, templates and deploys Apps, and deletes what they deployed.

kapp acts as the App's service account or kubeconfig. The controller's own identity only reads what
the App refers to, and writes its status and finalizer.
"""

import re
from collections.abc import Iterable

from ....client import Forbidden, NotFound
from ....delivery.records import CLUSTER_SCOPE, namespaces_in_status
from ....delivery.references import Reference, references
from ....delivery.results import Result
from ....machinery import Key, Object
from ..context import Context
from ..kinds import APP, NAMESPACE
from ..run import Run, block_of
from ..syncer import Syncer

FINALIZER = "finalizers.kapp-ctrl.k14s.io/delete"

_NO_RECORD = re.compile(r"^App '.*' \(namespace: .*\) does not exist$", re.MULTILINE)


class Apps(Syncer):
    finalizers = (FINALIZER,)
    paused_description = "Canceled/paused"
    counts_outcomes = True

    def __init__(self, context: Context, *, workers: int = 10) -> None:
        super().__init__("app", APP, context, workers=workers)

    def references(self, obj: Object) -> Iterable[Reference]:
        return references(obj.at("spec", default={}))

    def sync_period(self, given: float | None) -> float:
        config = self.context.config()
        wanted = config.app_default_sync_period if given is None else given
        return max(wanted, config.app_minimum_sync_period)

    def is_paused(self, obj: Object) -> bool:
        return not obj.deletion_timestamp and (super().is_paused(obj) or _is_canceled(obj))

    def interrupts(self, run: Run, current: Object) -> bool:
        # noopDelete is how a person releases a deletion that hangs, so it must not wait for it.
        released = run.deleting and _is_noop_delete(current)
        return released or _is_canceled(current) or super().interrupts(run, current)

    def sync(self, run: Run) -> None:
        app, stop, context, config = run.obj, run.stop, self.context, self.context.config()
        sources, steps = app.at("spec", "fetch"), app.at("spec", "template")
        with context.dirs.new() as work:
            fetched = run.stage(
                "fetch",
                lambda: context.fetcher.fetch(
                    app, sources, work, stop, skip_tls_verify=config.skip_tls_verify
                ),
            )
            rendered = run.stage(
                "template", lambda: context.templater.template(app, steps, fetched.directory, stop)
            )
        run.stage(
            "deploy",
            lambda: context.kapp.deploy(
                app, rendered, stop, config_options=config.deploy_options, on_output=run.show_output
            ),
        )

    def after_sync(self, run: Run) -> None:
        if "deploy" in run.status.fields:
            result = self.context.kapp.inspect(run.obj, run.stop)
            run.check_not_stopped()
            run.status.set(inspect=result and block_of(result))

    def remove(self, run: Run) -> None:
        if not _is_noop_delete(run.obj) and not self._goes_with_its_namespaces(run.obj):
            run.stage("deploy", lambda: self._delete_deployed(run))

    def _delete_deployed(self, run: Run) -> Result:
        app = run.obj
        result = self.context.kapp.delete(app, run.stop, on_output=run.show_output)
        # Without a record kapp deletes nothing, and succeeds. A namespace that is being deleted
        # may lose the record a moment before the account.
        found_no_record = result.ok and _NO_RECORD.search(result.stdout)
        if found_no_record and _namespaces_used(app) and self._is_terminating(app.namespace):
            return Result.failure(
                f"Deleting: kapp's record went with the namespace {app.namespace}. Delete what is "
                "left of .status.deploy.kapp.associatedResources yourself, and set noopDelete"
            )
        return result

    def _goes_with_its_namespaces(self, app: Object) -> bool:
        """Whether Kubernetes is deleting all of it anyway, and so the account that kapp needs."""
        used = _namespaces_used(app)
        if not used or CLUSTER_SCOPE in used:
            return False
        return all(map(self._is_terminating, dict.fromkeys([app.namespace, *used])))

    def _is_terminating(self, name: str) -> bool:
        try:
            return bool(self.context.client.get(NAMESPACE, Key("", name)).deletion_timestamp)
        except NotFound:
            return True
        except Forbidden:  # a controller that is confined to one namespace
            return False


def _namespaces_used(app: Object) -> list[str]:
    """Where it has deployed in this cluster. A kubeconfig may lead to another."""
    return namespaces_in_status(app) if app.at("spec", "serviceAccountName") else []


def _is_canceled(app: Object) -> bool:
    return bool(app.at("spec", "canceled"))


def _is_noop_delete(app: Object) -> bool:
    return bool(app.at("spec", "noopDelete"))
