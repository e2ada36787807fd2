"""SIGTERM and SIGINT."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..machinery.stop import Stop


@contextmanager
def stop_on_signals(stop: Stop) -> Iterator[Stop]:
    """Within this block the first SIGTERM or SIGINT sets `stop`, and a second exits with status 1.

    It leaves alone a signal that the program handles or ignores already, and does nothing off the
    main thread, which alone can handle signals.
    """
    asked = False

    def handle(number: int, frame: object) -> None:
        nonlocal asked
        if asked:
            os.write(2, b"a second signal: exiting without waiting for work to end\n")
            os._exit(1)
        asked = True
        stop.set()

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                previous[number] = signal.signal(number, handle)
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
