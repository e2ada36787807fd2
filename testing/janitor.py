"""Kills its own process group and removes a folder, once its parent has died.

Run as a script by `processes.Workspace`, so it imports the standard library only. A separate
process is the one portable way to clean up after kill -9: Linux's parent-death signal follows
the thread that forked, not the process, and removes no files.
"""

import contextlib
import os
import select
import shutil
import signal
import sys
import time


def main(parent: int, folder: str) -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)

    # The parent holds the other end of stdin, so its death shows at once as end of file.
    # The timeout is for a parent whose forked children keep that end open.
    while os.getppid() == parent and not select.select([sys.stdin], [], [], 1)[0]:
        pass

    # A group's leader cannot leave it, so a child steps outside to do the work.
    group = os.getpid()
    if os.fork():
        os.wait()
        return
    os.setsid()
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    for _ in range(50):  # a dying server may still create a file
        time.sleep(0.1)
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
