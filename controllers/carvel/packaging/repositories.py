"""Keeps the Packages and PackageMetadatas of each PackageRepository in its namespace.

It acts as the controller itself, and so it writes those two kinds and kapp's record, nothing else.
A repository that cannot be fetched or read leaves its packages as they are.
"""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ....client import ApiError
from ....delivery.fetch import FetchResult
from ....delivery.programs import CANCELED
from ....delivery.references import Reference, references
from ....delivery.results import Result, clip
from ....machinery import Key, KubeloopError, Object, Stopped
from ... import Request, Requeue
from ..config import SHORTEST_SYNC_PERIOD
from ..context import Context
from ..kinds import PACKAGE_REPOSITORY
from ..run import Run
from ..syncer import Syncer
from .contents import render
from .placeholders import Placeholders, with_placeholders
from .publisher import Publisher

FINALIZER = "finalizers.packagerepository.packaging.carvel.dev/delete"

_DEFAULT_SYNC_PERIOD = 600.0


class Repositories(Syncer):
    finalizers = (FINALIZER, "finalizers.packaging.carvel.dev/delete")

    def __init__(self, context: Context, *, workers: int = 1) -> None:
        super().__init__("pkgr", PACKAGE_REPOSITORY, context, workers=workers)
        self._placeholders = Placeholders(context)

    def references(self, obj: Object) -> Iterable[Reference]:
        return references({"fetch": _sources(obj)[0]})

    def sync_period(self, given: float | None) -> float:
        return _DEFAULT_SYNC_PERIOD if given is None else max(given, SHORTEST_SYNC_PERIOD)

    def reconcile(self, request: Request[Key]) -> Requeue | None:
        # A placeholder that appeared during a run would count as a change, and cause a second.
        repository = self.objects.lister.get(request.key)
        if repository is not None and not repository.deletion_timestamp:
            with contextlib.suppress(ApiError):  # the fetch tries again, and reports it
                self._placeholders.create(repository, _sources(repository)[1])
        return super().reconcile(request)

    def sync(self, run: Run) -> None:
        # The templater finds the Secrets to keep out of its messages in a spec like an App's.
        owner = Object({**run.obj, "spec": {"fetch": _sources(run.obj)[0]}})
        is_bundle = run.obj.at("spec", "fetch", "imgpkgBundle") is not None
        templater = self.context.templater
        with self.context.dirs.new() as work:
            tree = run.stage("fetch", lambda: self._fetch(run, work)).directory
            contents = run.stage(
                "template", lambda: render(templater, owner, tree, run.stop, pin_images=is_bundle)
            )
        self._deploy(run, "Deploying", lambda publisher: publisher.publish(contents.entries))

    def remove(self, run: Run) -> None:
        self._deploy(run, "Deleting", Publisher.withdraw)

    def _fetch(self, run: Run, work: Path) -> FetchResult:
        sources, placeholders = _sources(run.obj)
        try:
            self._placeholders.create(run.obj, placeholders)
        except ApiError as error:
            return FetchResult.failure(f"Creating placeholder secret: {error}")
        unverified = self.context.config().skip_tls_verify
        return self.context.fetcher.fetch(
            run.obj, sources, work, run.stop, skip_tls_verify=unverified, hint=False
        )

    def _deploy(self, run: Run, activity: str, work: Callable[[Publisher], str]) -> None:
        def stage() -> Result:
            try:
                # One write at a time is limit enough. Under the shared one, a large repository
                # would hold up the status of every App.
                with self.context.client.fork(qps=None) as client:
                    output = work(Publisher(client, run.obj.key, run.stop))
                return Result(stdout=clip(output))
            except Stopped:
                return Result.failure(f"{activity}: {CANCELED}")
            except KubeloopError as error:
                return Result.like_a_program(error, activity)

        run.stage("deploy", stage)


def _sources(repository: Object) -> tuple[list[Mapping[str, Any]], list[str]]:
    """Its source as an App would list it, and the placeholder that this needs, if any."""
    return with_placeholders(repository, [repository.at("spec", "fetch", default={})])
