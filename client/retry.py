"""Read, change, write, and again if somebody else wrote first. Mirrors client-go's util/retry."""

import random
from collections.abc import Callable
from typing import TypeVar

import tenacity

from ..machinery.stop import Stop
from ..machinery.wait import sleep
from .errors import Conflict

T = TypeVar("T")


def retry_on_conflict(work: Callable[[], T], *, attempts: int = 10, stop: Stop | None = None) -> T:
    """Call `work` until it does not raise Conflict, and return its result.

    `work` must read the object afresh each time. The pauses are random, and grow from 10 ms to
    1 s. The last Conflict is raised after `attempts` calls, and Stopped if `stop` (by default the
    running reconcile's) is set during a pause.
    """
    if attempts < 1:
        raise ValueError(f"attempts must be 1 or more, not {attempts}")
    # Most calls need one attempt, and setting tenacity up costs as much as a tenth of a request.
    try:
        return work()
    except Conflict:
        if attempts == 1:
            raise
    sleep(random.uniform(0, 0.01), stop)
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Conflict),
        stop=tenacity.stop_after_attempt(attempts - 1),
        wait=tenacity.wait_random_exponential(multiplier=0.02, max=1),
        sleep=lambda seconds: sleep(seconds, stop),
        reraise=True,
    )(work)
