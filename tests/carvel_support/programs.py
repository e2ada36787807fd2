"""Finding and calling the real programs."""

import os
import shutil
import subprocess
from pathlib import Path

PATIENCE = 90  # seconds, for whatever waits on one of them
TOOLS = Path(__file__).resolve().parents[2] / ".tools" / "bin"
_DEBIAN = {
    "docker-registry": "docker-registry",
    "git": "git",
    "gpg": "gnupg",
    "gpgconf": "gnupg",
    "ps": "procps",
    "ssh": "openssh-client",
    "ssh-keygen": "openssh-client",
    "sshd": "openssh-server",
}


def search_path():
    """A value for PATH: what `make tools` installed, then the rest."""
    return os.pathsep.join(dict.fromkeys([str(TOOLS), *os.get_exec_path(), "/usr/sbin"]))


def find(name):
    found = shutil.which(name, path=search_path())
    return found and Path(found)


def why_missing(name):
    cure = f"install Debian's {_DEBIAN[name]}" if name in _DEBIAN else "run `make tools`"
    return f"{name} was not found: {cure}"


def call(name, *args, stdin="", env=(), cwd=None):
    """Run a program that must succeed, and return its output."""
    done = subprocess.run(
        [find(name), *map(str, args)],
        input=stdin,
        env={**os.environ, **dict(env)},
        cwd=cwd,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{name} failed: {done.stderr}"
    return done.stdout


def is_running(pid):
    """A zombie is not. It lists all, since for one id ps fails alike if that or ps is at fault."""
    states = dict(line.split() for line in call("ps", "-A", "-o", "pid=,stat=").splitlines())
    return not states.get(str(pid), "Z").startswith("Z")
