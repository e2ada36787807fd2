"""Installs subjects under .tools/bench, each apart, so that one failure costs only one subject.

Every Python subject gets the same interpreter: 3.14 from conda-forge. Without a conda client they
all get the harness's own, and those that need more are missing.
"""

import configparser
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .errors import NotInstalled
from .roster import GoProgram, PythonProgram

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools" / "bench"

_GO_SOURCE = ROOT / "bench" / "subjects" / "go"
_GO_MODULES = r"dep\s+\S*/(client-go|controller-runtime)\s+(\S+)"


@dataclass(frozen=True)
class Installed:
    command: list[str]
    versions: dict[str, str]


class Installer:
    def __init__(self, say: Callable[[str], None], folder: Path = TOOLS) -> None:
        self._say, self._folder = say, folder

    def install(self, name: str, program: PythonProgram | GoProgram) -> Installed:
        """Quick if it is already there. Raises NotInstalled."""
        self._folder.mkdir(parents=True, exist_ok=True)
        if isinstance(program, GoProgram):
            return self._build(name, program)
        return self._pip_install(name, program)

    def _build(self, name: str, program: GoProgram) -> Installed:
        if not shutil.which("go"):
            raise NotInstalled("Go is not on PATH")
        binary = self._folder / name
        if not binary.exists():
            self._say(f"Building {name}")
        _run(["go", "build", "-buildvcs=false", "-o", binary, f"./{program.package}"], _GO_SOURCE)
        built = _run(["go", "version", "-m", binary], _GO_SOURCE)
        go = re.findall(r": go(\S+)", built)[0]
        return Installed([str(binary)], {"Go": go, **dict(re.findall(_GO_MODULES, built))})

    def _pip_install(self, name: str, program: PythonProgram) -> Installed:
        base = self._interpreter(free_threaded=program.free_threaded)
        venv = self._folder / name
        python, receipt = venv / "bin" / "python", venv / "receipt.json"
        ours = "." in program.requirements
        wanted = [str(base), *program.requirements]
        if ours:
            wanted.append(_dependencies())
        if not receipt.exists() or json.loads(receipt.read_text())["wanted"] != wanted:
            self._say(f"Installing {name}")
            _run([base, "-m", "venv", "--clear", venv])
            if program.requirements:
                editable = ["--editable"] if ours else []
                _run([python, "-m", "pip", "install", *editable, *program.requirements])
            receipt.write_text(json.dumps({"wanted": wanted}))
        command = [str(python), "-m", f"bench.subjects.{program.module}"]
        return Installed(command, _python_versions(python, program))

    def _interpreter(self, *, free_threaded: bool) -> Path:
        abi = "cp314t" if free_threaded else "cp314"
        prefix = self._folder / abi
        python = prefix / "bin" / "python"
        if python.exists():
            return python
        conda = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
        if conda is None:
            if free_threaded:
                raise NotInstalled("free-threaded Python needs micromamba, mamba or conda on PATH")
            return Path(sys.executable)
        self._say(f"Installing Python ({abi}) from conda-forge")
        channel = ["--override-channels", "--channel", "conda-forge"]
        _run([conda, "create", "--yes", "--prefix", prefix, *channel, f"python=3.14.*=*_{abi}"])
        return python


def _dependencies() -> str:
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    return setup["options"]["install_requires"]


def _python_versions(python: Path, program: PythonProgram) -> dict[str, str]:
    def normal(name: str) -> str:
        return name.lower().replace("-", ".").replace("_", ".")

    shown = {normal(pin.partition("==")[0]) for pin in (*program.requirements, *program.reported)}
    version = _run([python, "--version"]).split()[1] + ("t" if program.free_threaded else "")
    folders = [str(path) for path in python.parent.parent.glob("lib/*/site-packages")]
    packages = sorted((p.name, p.version) for p in importlib.metadata.distributions(path=folders))
    return {"Python": version} | {name: v for name, v in packages if normal(name) in shown}


def _run(command: Sequence[str | Path], folder: Path = ROOT) -> str:
    environment = {**os.environ, "CGO_ENABLED": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    shown = " ".join([Path(command[0]).name, *map(str, command[1:4])])
    try:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    except OSError as error:
        raise NotInstalled(f"`{shown}` cannot run: {error}") from error
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        raise NotInstalled(f"`{shown}` failed: {lines[-1]}")
    return done.stdout
