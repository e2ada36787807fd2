"""A sampling profile of CPU time. A thread that waits costs nothing, and does not appear.

The kernel says exactly how much CPU each thread has used. That time is charged to the thread's
stack when it is next caught running, so totals by thread are exact and the rest is statistical.
A thread whose work is always over too soon to be caught is charged as `(unsampled)`.
"""

import contextlib
import random
import re
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass

from ...machinery.errors import Stopped
from ...machinery.stop import Stop
from .stacks import current_frames, stack_of

SUPPORTED = sys.platform == "linux"

_PERIOD = 0.01
_GLANCE = 0.0002  # how long a thread's clock is watched, before a sample and after
_UNSEEN = ("(unsampled)",)
# A thread caught in one of these is only waking up. Its time was spent elsewhere.
_WAITS = re.compile(r"(threading|selectors|kubeloop\.machinery\.stop)\..*\._?(wait|join|select)\w*")
_one_at_a_time = threading.Lock()  # for the process, since the switch interval is the process's


class Busy(Exception):
    """Another profile is being taken."""


@dataclass(frozen=True)
class Profile:
    seconds: float
    stacks: Counter[tuple[str, ...]]
    """Nanoseconds of CPU, by the thread's name and then its functions from the outermost in."""

    def by_thread(self) -> Counter[str]:
        totals = Counter[str]()
        for stack, spent in self.stacks.items():
            totals[stack[0]] += spent
        return totals

    def by_function(self) -> list[tuple[str, int, int]]:
        """Each function, its own time, and its time with what it calls. The costliest first."""
        own, total = Counter[str](), Counter[str]()
        for stack, spent in self.stacks.items():
            own[stack[-1]] += spent
            total.update(dict.fromkeys(stack[1:], spent))
        rows = [(function, own[function], spent) for function, spent in total.items()]
        return sorted(rows, key=lambda row: (-row[1], -row[2], row[0]))

    def folded(self) -> str:
        """In microseconds, as flame graph tools read it."""
        return "".join(
            ";".join(re.sub(r"[;\s]", "_", name) for name in stack) + f" {spent // 1000}\n"
            for stack, spent in self.stacks.most_common()
            if spent >= 1000
        )


def sample(seconds: float, stop: Stop) -> Profile:
    """Raises Busy, or Stopped."""
    if not _one_at_a_time.acquire(blocking=False):
        raise Busy
    interval = sys.getswitchinterval()
    try:
        # By default a thread keeps the GIL for 5 ms, and so ends most reconciles unobserved.
        sys.setswitchinterval(min(interval, _GLANCE))
        return _sample(seconds, stop)
    finally:
        sys.setswitchinterval(interval + 1e-9)  # it is rounded down to microseconds
        _one_at_a_time.release()


def _sample(seconds: float, stop: Stop) -> Profile:
    began, stacks = time.monotonic(), Counter[tuple[str, ...]]()
    charged = _clocks()  # a thread that starts later has been charged nothing
    latest = dict(charged)
    last_seen: dict[threading.Thread, tuple[str, ...]] = {}

    def charge(thread: threading.Thread) -> None:
        if spent := latest[thread] - charged.get(thread, 0):
            stacks[thread.name, *last_seen.get(thread, _UNSEEN)] += spent
            charged[thread] = latest[thread]

    while time.monotonic() < began + seconds:
        # At random, so as not to fall into step with periodic work.
        if stop.wait(random.uniform(0.5, 1.5) * _PERIOD):
            raise Stopped("the profile was stopped")
        before = _clocks()
        time.sleep(_GLANCE)
        frames, during = current_frames(), _clocks()
        awake = {
            thread: stack_of(frames.get(thread.ident or 0))
            for thread, used in during.items()
            if used > before.get(thread, 0)
        }
        # It may have just gone to sleep. Only if it goes on is this stack where it works.
        time.sleep(_GLANCE)
        latest |= during | _clocks()
        for thread, stack in awake.items():
            went_on = latest[thread] - during[thread] > _GLANCE * 1e9 / 2
            if went_on and stack and not _WAITS.fullmatch(stack[0].function):
                last_seen[thread] = tuple(frame.function for frame in reversed(stack))
                charge(thread)
    for thread in latest:
        charge(thread)
    return Profile(time.monotonic() - began, stacks)


def _clocks() -> dict[threading.Thread, int]:
    """The nanoseconds of CPU that each other thread has used."""
    used, me = {}, threading.current_thread()
    for thread in threading.enumerate():
        if thread is not me and thread.native_id is not None:
            # Linux's id for a thread's CPU clock. pthread_getcpuclockid gives the same, but can
            # crash the process if the thread has just ended.
            with contextlib.suppress(OSError):
                used[thread] = time.clock_gettime_ns(~thread.native_id << 3 | 6)
    return used
