"""The subject's end of the line protocol. It needs only the standard library.

A subject imports its library, builds its client and prints `{}`. Then it reads one JSON command
a line, `{"do": NAME, ...arguments}`, and answers each with one line once the work is done.
Between commands it blocks on its input, and so costs nothing.

    sync      Cache `kind`, in `namespace` unless that is empty. Answer when a handler has seen
              `count` adds. If `read`, the handler sums FIELD of each spec into the checksum.
    updates   Answer when that handler has seen the `events` updates which `sync` announced.
    list      List the cache again and again for `seconds`. If `read`, sum FIELD as well.
    collect   Collect garbage and hand free memory back to the system.
    children  Give each of `count` Widgets a ConfigMap, on `workers` workers.
    follow    Reconcile Widgets. Answer when `count` unchanged ones have been reconciled.
    delays    Answer, after `events` changes, with the microseconds that each took to arrive.

Answers hold `count` and `checksum`, which the harness compares with what it put on the server.
"""

import contextlib
import ctypes
import gc
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Hashable, Sized
from typing import Any, NoReturn

GROUP, VERSION = "bench.example.com", "v1"
FIELD = "terminationGracePeriodSeconds"  # both Pods and Widgets have it

Reply = dict[str, Any]


class Subject:
    """Each public method is a command."""

    def collect(self) -> Reply:
        gc.collect()
        with contextlib.suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(0)
        return {}


def serve(subject: Subject) -> NoReturn:
    threading.excepthook = _crash
    logging.basicConfig(handlers=[_ErrorsAreFatal()])
    print("{}", flush=True)
    try:
        for line in sys.stdin:
            arguments = json.loads(line)
            reply = getattr(subject, arguments.pop("do"))(**arguments)
            print(json.dumps(reply), flush=True)
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)  # shutting down is not measured, and some peers wait for their watch to time out


def _crash(failure: threading.ExceptHookArgs) -> None:
    threading.__excepthook__(failure)
    os._exit(1)


class _ErrorsAreFatal(logging.StreamHandler):
    """Libraries log a handler's exception and carry on, which here would be a hang."""

    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        if record.levelno >= logging.ERROR:
            os._exit(1)


def in_background(work: Callable[[], object]) -> None:
    """Run a library's main loop until the process ends."""
    threading.Thread(target=work, name="subject", daemon=True).start()


class Tally:
    """Counts pieces of work, from any thread, and sums a value from each."""

    def __init__(self, goal: int) -> None:
        self._goal = goal
        self._reached = threading.Event()
        self._lock = threading.Lock()  # guards the fields below
        self._count = self._checksum = 0
        self._seen: set[Hashable] = set()

    def add(self, value: int = 0) -> None:
        with self._lock:
            self._count += 1
            self._checksum += value
            if self._count == self._goal:
                self._reached.set()

    def add_once(self, key: Hashable) -> None:
        with self._lock:
            if key in self._seen:
                return
            self._seen.add(key)
        self.add()

    def wait(self) -> Reply:
        self._reached.wait()
        with self._lock:
            return {"count": self._count, "checksum": self._checksum}


class Stopwatch:
    """What a reconciler records for `follow` and `delays`."""

    def __init__(self, count: int, events: int) -> None:
        self.unchanged = Tally(count)
        self._changed = Tally(events)
        self._delays: list[int] = []

    def record(self, *, began_ns: int, changed_us: int) -> None:
        if changed_us:
            self._delays.append(began_ns // 1000 - changed_us)
            self._changed.add(changed_us)
        else:
            self.unchanged.add()

    def wait(self) -> Reply:
        return {**self._changed.wait(), "delays": self._delays}


def repeat(seconds: float, one_round: Callable[[], tuple[int, int]]) -> Reply:
    """Call `one_round`, which gives a count and a checksum, until the seconds are over."""
    deadline = time.monotonic() + seconds
    rounds = 0
    while True:
        count, checksum = one_round()
        rounds += 1
        if time.monotonic() >= deadline:
            return {"rounds": rounds, "count": count, "checksum": checksum}


class Cache(Subject):
    """The cache commands. A subclass says how its library starts, lists and reads."""

    adds: Tally
    changes: Tally
    reads: bool

    def _start(self, kind: str, namespace: str) -> None:
        """Start an informer whose handlers call `_added` and `_changed`."""
        raise NotImplementedError

    def _objects(self) -> Sized:
        raise NotImplementedError

    def _field(self, obj: Any) -> int:
        return obj["spec"][FIELD]

    def _added(self, obj: Any) -> None:
        self.adds.add(self._field(obj) if self.reads else 0)

    def _changed(self, obj: Any) -> None:
        self.changes.add(self._field(obj) if self.reads else 0)

    def sync(self, kind: str, namespace: str, count: int, events: int, read: bool) -> Reply:
        self.adds, self.changes, self.reads = Tally(count), Tally(events), read
        self._start(kind, namespace)
        return self.adds.wait()

    def updates(self) -> Reply:
        return self.changes.wait()

    def list(self, read: bool, seconds: float) -> Reply:
        def one_round() -> tuple[int, int]:
            objects = self._objects()
            return len(objects), sum(map(self._field, objects)) if read else 0

        return repeat(seconds, one_round)
