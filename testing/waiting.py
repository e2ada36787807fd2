"""Waiting for a condition, in place of sleeping for it."""

import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from ..machinery import Stop

if TYPE_CHECKING:
    from ..manager import Manager

T = TypeVar("T")


def eventually(
    fn: Callable[[], T | None],
    *,
    timeout: float = 30.0,
    interval: float = 0.05,
    ignore: type[Exception] | tuple[type[Exception], ...] = (),
    message: str | None = None,
) -> T:
    """Call `fn` until it returns something true, and return that.

    An AssertionError, or an exception in `ignore`, counts as "not yet"; any other ends the wait.
    Calls are at most `interval` seconds apart. The last is made after `timeout` has passed, and
    if that fails too, AssertionError gives `message` and its value or error.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    if not callable(fn):
        raise TypeError(f"eventually() needs a function, not {fn!r}. Write `lambda:` before it.")
    deadline = time.monotonic() + timeout
    pause = min(0.001, interval)  # most conditions come true within milliseconds
    while True:
        remaining = deadline - time.monotonic()
        value, error = None, None
        try:
            value = fn()
        except Exception as caught:
            if not isinstance(caught, (AssertionError, ignore)):
                raise
            error = caught
        if value:
            return value
        if remaining <= 0:
            break
        time.sleep(min(pause, remaining))
        pause = min(pause * 2, interval)

    last = f"returned {value!r}" if error is None else f"raised {type(error).__name__}: {error}"
    if error is None and value is None:
        last += " (a function that only asserts must end with `return True`)"
    what = message or "The condition did not come true"
    raise AssertionError(f"{what}: after {timeout:g}s the last call {last}") from error


@contextlib.contextmanager
def running(manager: "Manager", *, timeout: float = 130.0) -> Iterator["Manager"]:
    """Run `manager` on a thread for the length of a `with` block, which begins once it leads.

    Whatever `manager.run` raises is raised here: at the start, such as SyncTimeout for a missing
    RBAC rule, or at the end.
    """
    stop = Stop()
    with ThreadPoolExecutor(1, thread_name_prefix="manager") as pool:
        outcome = pool.submit(manager.run, stop)
        try:
            eventually(
                lambda: manager.is_leader or outcome.done(),
                timeout=timeout,
                message="The manager did not come to lead",
            )
            if not outcome.done():
                yield manager
        finally:
            stop.set()
            outcome.result()
