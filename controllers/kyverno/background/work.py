"""The workers that run rules, one pair at a time, for everything but UpdateRequests."""

import dataclasses

from ....machinery import Key
from ....workqueue import ExponentialBackoff
from ... import Controller, Request, TerminalError
from .decide import Decision
from .failures import TRIES, RuleFailed
from .kit import Kit
from .pairs import Due, Pair
from .run import Run
from .served import Active, Served


class Work(Controller[Pair]):
    def __init__(self, kit: Kit, served: dict[Key, Served], *, workers: int) -> None:
        super().__init__(
            "rules", workers=workers, rate_limiter=ExponentialBackoff(base=0.25, cap=60)
        )
        self._kit, self._served = kit, served

    def reconcile(self, request: Request[Pair]) -> None:
        pair = request.key
        if (served := self._served.get(pair.policy)) is None:
            return
        with served.running(pair.rule) as active, self._kit.turns.hold(pair):
            if (due := served.ledger.take(pair)) is None:
                return
            if active is None:
                served.ledger.settle(pair)
            else:
                self._attempt(request, served, active, due)

    def _attempt(self, request: Request[Pair], served: Served, active: Active, due: Due) -> None:
        pair = request.key
        run = Run(self._kit, served, active, pair, fresh=due.edited)
        run.patched.update(due.patched)
        try:
            with run:
                Decision(self._kit, served, active, pair, run).act_on(due)
        except BaseException as error:
            failure = error if isinstance(error, RuleFailed) else None
            served.note_refusal(pair, failure.refused if failure else None)
            may_heal = failure is not None and failure.may_heal
            if not may_heal and request.attempt >= TRIES and not request.stop.is_set():
                served.ledger.settle(pair)
                if failure is None:
                    self._kit.report(active.policy, pair.rule, "gave up: see the controller's log")
                    raise
                raise TerminalError(str(error)) from None
            served.ledger.put_back(pair, dataclasses.replace(due, patched=frozenset(run.patched)))
            if failure is not None and failure.lacks_only_sources and run.hears_of_sources:
                request.log.info("waiting for its source: %s", error)
                return
            raise
        served.note_refusal(pair, None)
        served.ledger.settle(pair)
