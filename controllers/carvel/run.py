"""One run of an App or PackageRepository: its stages, and what each leaves in the status.

A new generation is reported step by step. A mere resync is reported once, at its end, so that an
object at rest does not flicker through `Reconciling`, unless kapp turns out to have work to do.
"""

import contextlib
import logging
import re
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from ...client import ApiError
from ...delivery.kapp import DeployResult
from ...delivery.programs import ALREADY_CANCELED
from ...delivery.results import Result
from ...machinery import Key, KubeloopError, Object, Stopped
from .. import Request, add_finalizer
from .context import Context
from .status import Status, now

log = logging.getLogger("kubeloop.carvel")

R = TypeVar("R", bound=Result)
Stage = Literal["fetch", "template", "deploy"]

_APPLYING = re.compile(r"---- applying \d+ changes")


class RunFailed(KubeloopError):
    """Ends a run, and becomes its condition."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.error)
        self.result = result


class Run:
    """`obj` is the object as the run found it. Give `stop` to whatever may take long."""

    def __init__(
        self, context: Context, obj: Object, request: Request[Key], finalizer: str, *, loud: bool
    ) -> None:
        self.obj, self.stop = obj, request.stop.child()
        # An Object has no lock, so other threads ask these.
        self.generation, self.deleting = obj.generation, bool(obj.deletion_timestamp)
        self.status = Status(context.client, obj)
        self._context, self._request = context, request
        self._finalizer, self._loud = finalizer, loud

    def stage(self, name: Stage, work: Callable[[], R]) -> R:
        """Call `work`, make its result the stage's block, and raise RunFailed unless it is ok.

        Before `deploy` the object gets its finalizer. A deletion reports in that block too.
        """
        if name == "deploy" and not self.deleting:
            self._hold()
        block = self._begin(name)
        timed = self._context.metrics.timed(self.obj.kind.kind, self.obj.key, name)
        with contextlib.nullcontext() if self.deleting else timed:
            result = work()
        self.check_not_stopped()
        block.pop("stdout", None)
        block.update(block_of(result))
        if name == "deploy":
            block["finished"] = True
        if isinstance(result, DeployResult) and result.resources:
            block["kapp"] = {"associatedResources": result.resources.to_status()}
        if not result.ok:
            raise RunFailed(result)
        if name != "deploy":  # which the final condition follows at once
            self.report()
        return result

    def show_output(self, stdout: str) -> None:
        """Report what kapp has printed so far."""
        self.status.fields["deploy"].update(block_of(Result(stdout=stdout)))
        self._loud = self._loud or bool(_APPLYING.search(stdout))
        try:
            self.report()
        except ApiError as error:  # no reason to end a deploy halfway
            log.warning("cannot report kapp's output: %s", error)

    def report(self) -> None:
        """Write the status, unless this run reports only its end."""
        if self._loud:
            self.status.write()

    def check_not_stopped(self) -> None:
        """A process that stops or loses its lease leaves the run to the next, and no failure."""
        if self._request.stop.is_set():
            raise Stopped("the run was cut short")

    def _hold(self) -> None:
        try:
            held = add_finalizer(self._context.client, self.status.obj, self._finalizer)
        except ApiError as error:
            raise RunFailed(Result.failure(f"Blocking for deploy: {error}")) from error
        self.status.obj = held
        if held.deletion_timestamp:
            raise RunFailed(Result.failure(f"Deploying: {ALREADY_CANCELED}"))

    def _begin(self, name: Stage) -> dict[str, Any]:
        block: dict[str, Any] = {"exitCode": 0}
        if name != "template":
            block["startedAt"] = now()
        if name == "deploy":
            block["finished"] = False
            if kapp := self.status.fields.get(name, {}).get("kapp"):
                block["kapp"] = kapp
        self.status.fields[name] = block
        return block


def block_of(result: Result) -> dict[str, Any]:
    """The fields that every stage's block has."""
    texts = {"stdout": result.stdout, "stderr": result.stderr, "error": result.error}
    given = {name: text for name, text in texts.items() if text}
    return {**given, "exitCode": result.exit_code, "updatedAt": now()}
