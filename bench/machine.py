"""Describes the hardware and the checkout that a run's figures belong to."""

import datetime
import os
import platform
import re
import subprocess
from pathlib import Path

from .tools import ROOT


def describe() -> dict[str, str]:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cores = len(os.sched_getaffinity(0))
    return {
        "Date": datetime.date.today().isoformat(),
        "Commit": _commit(),
        "Processor": f"{model[1] if model else platform.machine()}, {cores} cores",
        "Memory": f"{memory / 2**30:.0f} GiB",
        "System": f"{platform.system()} {platform.release()} {platform.machine()}",
        "Load average at the start": f"{os.getloadavg()[0]:.2f}",
    }


def _commit() -> str:
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty"]
    try:
        return subprocess.check_output(
            command, cwd=ROOT, text=True, stderr=subprocess.DEVNULL
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
