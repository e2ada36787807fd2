"""The UpdateRequest controller: states, tries and deletion.

The cache holds a few fields of each request, and a request's body is in memory only while it is
being worked on. The items of a request are keys of their own, so a slow one holds up no other, and
one that has succeeded is not run again when another fails.
"""

import contextlib
import time
from typing import Any, NamedTuple

from .....client import Conflict, NotFound, UnknownKind
from .....machinery import Key, Object, Stop
from .....workqueue import ExponentialBackoff
from .... import Controller, Request, Requeue
from ...kinds import UPDATE_REQUESTS
from ...kinds import served as served_version
from ..book import Book, kind_of
from ..failures import TRIES
from ..kit import Kit
from ..served import Served
from .attempt import Attempt, Progress
from .names import Names
from .orders import BadRequest, Order
from .room import Room

_FIRST_PAUSE = 0.5  # after a failure; it doubles
_STATELESS_FOR = 60.0  # then its maker has died between creating it and setting Pending
_POLICY_PAUSES = (0.25, 30.0)  # the shortest and longest, until its policy is in force


class Part(NamedTuple):
    request: Key
    item: int | None = None  # None for the request as a whole

    def __str__(self) -> str:
        return str(self.request) if self.item is None else f"{self.request}[{self.item}]"


def _summary(request: Object) -> dict[str, Any]:
    """A transform."""
    spec = request.get("spec") or {}
    return {
        "type": spec.get("requestType"),
        "policy": spec.get("policy"),
        "items": len(spec.get("ruleContext") or ()),
        "state": request.at("status", "state", default=""),
        "seen": time.monotonic(),
    }


def _is_news(old: Object | None, new: Object | None) -> bool:
    return new is None or old is None or old.at("state") != new.at("state")


class UpdateRequests(Controller[Part]):
    def __init__(self, kit: Kit, book: Book, served: dict[Key, Served], *, workers: int) -> None:
        super().__init__(
            "background", workers=workers, rate_limiter=ExponentialBackoff(base=0.1, cap=30)
        )
        self._kit, self._book, self._served = kit, book, served
        self._names = Names(kit.cluster)
        self._places = 2 * workers
        self._begin_term()
        if (kind := served_version(kit.client, UPDATE_REQUESTS)) is None:
            raise UnknownKind("the cluster has no UpdateRequests: install Kyverno's CRDs")
        self._requests = kit.informers.get(
            kind, namespace=kit.services.namespace, transform=_summary
        )
        self.watch(self._requests, keys=lambda obj: [Part(obj.key)], when=_is_news)
        kit.services.metrics.count_update_requests(lambda: self._requests.status().objects)

    def run(self, stop: Stop) -> None:
        self._begin_term()
        super().run(stop)

    def reconcile(self, request: Request[Part]) -> Requeue | None:
        key, item = request.key
        attempt = self._room.attempt(key)
        if item is not None:
            if attempt is not None and item in attempt.left():
                self._run_item(attempt, item)
                if not attempt.left():
                    self.enqueue(Part(key))
            return None
        if attempt is not None and attempt.left():
            return None
        self._room.leave(key)
        try:
            return self._finish(attempt, request) if attempt else self._begin(key, request)
        except NotFound:  # deleted under us
            self._progress.pop(key, None)
            return None
        finally:
            if self._room.attempt(key) is None:
                self._room.leave(key)
            if (waiting := self._room.next()) is not None:
                self.enqueue(Part(waiting))

    def _begin_term(self) -> None:
        self._progress: dict[Key, Progress] = {}  # each entry is its own request's to change
        self._room, self._began = Room(self._places), time.monotonic()

    def _begin(self, key: Key, request: Request[Part]) -> Requeue | None:
        summary = self._requests.lister.get(key)
        if summary is None or summary.at("type") not in ("generate", "mutate"):
            self._progress.pop(key, None)
            return None
        if (pause := self._pause_for(summary)) is not None:
            return Requeue(after=pause) if pause > 0 else None
        large = summary.at("items") > 1
        if (large and not self._room.enter(key)) or not (attempt := self._open(summary, request)):
            return None
        attempt.delete_listed(policy_is_gone=self._book.cached(attempt.order.policy) is None)
        left = attempt.left()
        if large and len(left) > 1:
            self._room.settle(key, attempt)
            for item in left:
                self.enqueue(Part(key, item))
            return None
        for item in left:
            self._run_item(attempt, item)
        return self._finish(attempt, request)

    def _open(self, summary: Object, request: Request[Part]) -> Attempt | None:
        """Read it whole and make it Pending. None if there is nothing to run."""
        whole = self._kit.client.get(summary.kind, summary.key)
        state = whole.at("status", "state", default="")
        if state == "Completed":
            self._remove(whole)
        if state in ("Completed", "Skip"):
            return None
        if state != "Pending":
            whole = self._set_status(whole, state="Pending")
        try:
            order = Order.of(whole)
        except BadRequest as error:
            request.log.error("dropping it: %s", error)
            self._remove(whole)
            return None
        progress = self._progress.get(whole.key)
        if progress is None or progress.uid != whole.uid:
            tries = whole.at("status", "retryCount", default=0)
            progress = self._progress[whole.key] = Progress(whole.uid, tries)
        return Attempt(self._kit, whole, order, progress, summary.at("seen"))

    def _pause_for(self, summary: Object) -> float | None:
        """How long it has to wait; 0 until it changes, or None if it need not."""
        state, now = summary.at("state"), time.monotonic()
        if state == "Skip":
            return 0
        if state == "Completed":
            return None
        progress = self._progress.get(summary.key)
        due = progress.not_before if progress and progress.uid == summary.uid else 0.0
        due = due if state else summary.at("seen") + _STATELESS_FOR
        if now < due:
            return float(due - now)
        with contextlib.suppress(AttributeError, ValueError):  # reading the order reports it
            if not self._is_known(Key.parse(summary.at("policy"))):
                shortest, longest = _POLICY_PAUSES
                waited: float = now - max(summary.at("seen"), self._began)
                return min(max(waited / 2, shortest), longest)
        return None

    def _is_known(self, policy: Key) -> bool:
        """Whether the policy's rules are in force as they stand, or it is surely gone."""
        cached, served = self._book.cached(policy), self._served.get(policy)
        if cached is None:
            return self._kit.cluster.read(kind_of(policy), policy, metadata_only=True) is None
        serving = served and served.policy
        return bool(
            serving and (serving.uid, serving.generation) == (cached.uid, cached.generation)
        )

    def _run_item(self, attempt: Attempt, index: int) -> None:
        attempt.run(index, self._served.get(attempt.order.policy), self._names)

    def _finish(self, attempt: Attempt, request: Request[Part]) -> Requeue | None:
        whole, progress = attempt.request, attempt.progress
        if not attempt.failures:
            self._remove(self._set_status(whole, state="Completed", message=""))
            return None
        message = "; ".join(failure.message for failure in attempt.failures[:10])
        progress.tries += 1
        if progress.tries >= TRIES:
            request.log.error("gave up after %d tries: %s", progress.tries, message)
            served = self._served.get(attempt.order.policy)
            if served is not None and served.policy is not None:
                rule = attempt.failures[0].rule
                self._kit.report(served.policy, rule, f"gave up on {whole.name}: {message}")
            self._remove(whole)
            return None
        pause = _FIRST_PAUSE * 2 ** (progress.tries - 1)
        progress.not_before = time.monotonic() + pause
        counted = {} if whole.kind.version == "v1beta1" else {"retryCount": progress.tries}
        self._set_status(whole, state="Failed", message=message, **counted)
        return Requeue(after=pause)

    def _set_status(self, whole: Object, **fields: object) -> Object:
        return self._kit.client.patch(
            whole.kind, whole.key, {"status": fields}, subresource="status"
        )

    def _remove(self, whole: Object) -> None:
        with contextlib.suppress(NotFound, Conflict):
            self._kit.client.delete(whole.kind, whole.key, uid=whole.uid)
        self._progress.pop(whole.key, None)
