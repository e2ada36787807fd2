"""The policy controller: a `Keeper` for each policy, and for each record whose policy has gone."""

import contextlib
import functools
import logging

from ....client import ApiError, Forbidden, Invalid, RequestTooLarge
from ....machinery import Key, Stop, Stopped
from ....workqueue import ExponentialBackoff
from ... import Controller, Request, Requeue
from .book import Book
from .keeper import Keeper
from .kit import Kit
from .pairs import Pair
from .records import UnreadableRecord, policy_of
from .served import Served

log = logging.getLogger("kubeloop.kyverno")


class Policies(Controller[Key]):
    def __init__(
        self,
        kit: Kit,
        served: dict[Key, Served],
        work: Controller[Pair],
        *,
        standalone: bool,
        rescan: float,
    ) -> None:
        """`served` is where the workers find the policies. Only this controller changes it."""
        super().__init__("policy", workers=2, rate_limiter=ExponentialBackoff(base=0.05, cap=30))
        self._kit, self._served = kit, served
        self.book = Book(kit.informers, self.enqueue)
        self._keepers: dict[Key, Keeper] = {}
        self._new_keeper = functools.partial(
            Keeper, kit, self.book, work=work, standalone=standalone, rescan=rescan
        )
        self.watch(kit.records.informer, keys=policy_of, when=lambda old, new: old is None)

    def run(self, stop: Stop) -> None:
        """All that it holds belongs to one term: the next starts again from the records."""
        subscription = self._kit.services.schemas.subscribe(self._kinds_changed)
        try:
            if self.book.open(stop):
                super().run(stop)
        finally:
            subscription.close()
            self.book.close()
            for key, keeper in list(self._keepers.items()):
                with contextlib.suppress(ApiError, Stopped):  # then some events are served twice
                    keeper.save_checkpoints()
                self._dismiss(key)

    def reconcile(self, request: Request[Key]) -> Requeue | None:
        try:
            return self._advance(request.key)
        except (Forbidden, Invalid, RequestTooLarge, UnreadableRecord) as error:
            # With no record nothing runs, and the policy's author cannot read our log.
            if (current := self.book.read(request.key)[0]) is not None:
                self._kit.report(current[1], "", str(error))
            raise

    def _advance(self, key: Key) -> Requeue | None:
        if (keeper := self._keepers.get(key)) is None:
            current, wishes = self.book.read(key)
            if current is None and not self._kit.records.exists(key):
                self.book.forget(key, wishes)
                return None
            keeper = self._new_keeper(key, look_again=lambda s: self.enqueue(key, after=s))
            self._keepers[key], self._served[key] = keeper, keeper.served
        if (pause := keeper.advance()) is not None:
            return Requeue(after=pause)
        self._dismiss(key)
        self._kit.records.delete(key)  # also one that could not be trusted
        self.cancel(key)
        return None

    def _dismiss(self, key: Key) -> None:
        del self._served[key]
        self._keepers.pop(key).close()

    def _kinds_changed(self) -> None:
        for keeper in list(self._keepers.values()):
            keeper.check_soon()
