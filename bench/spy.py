"""Records a py-spy profile of each measured step of a Python subject."""

import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import BenchError

FORMATS = {"raw": "txt", "flamegraph": "svg", "speedscope": "json"}


@contextmanager
def record(folder: Path, style: str, subject: str, pid: int, label: str) -> Iterator[None]:
    program = Path(sys.executable).with_name("py-spy")
    if not program.exists():
        raise BenchError(f"{program} does not exist. Profile through `make bench`.")
    folder.mkdir(parents=True, exist_ok=True)
    output = folder / f"{subject}.{label}.{FORMATS[style]}"
    options = ["--pid", str(pid), "--format", style, "--output", output]
    with subprocess.Popen(
        [program, "record", "--threads", "--nonblocking", "--rate", "250", *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as spy:
        greeting = spy.stdout.readline()
        if "Sampling process" not in greeting:
            spy.kill()
            raise BenchError(f"py-spy cannot attach to {subject}: {greeting.strip()}")
        try:
            yield
        finally:
            spy.send_signal(signal.SIGINT)  # it writes the file on its way out
            spy.communicate()
