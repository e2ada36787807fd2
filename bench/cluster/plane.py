"""Starts a control plane, or finds the one that `serve` keeps up. Never any other cluster."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from kubeloop.testing import ControlPlane

from ..errors import BenchError
from .widgets import CRD


@dataclass(frozen=True)
class Plane:
    kubeconfig: str
    etcd_url: str
    gzip: bool


@contextmanager
def start(*, gzip: bool) -> Iterator[Plane]:
    flags = [] if gzip else ["--feature-gates=APIResponseCompression=false"]
    with ControlPlane(apiserver_flags=flags) as control_plane:
        control_plane.install_crds(CRD)
        yield Plane(str(control_plane.kubeconfig), _client_url(control_plane.pids["etcd"]), gzip)


def _client_url(etcd_pid: int) -> str:
    arguments = Path(f"/proc/{etcd_pid}/cmdline").read_text().split("\0")
    return dict(argument.partition("=")[::2] for argument in arguments)["--listen-client-urls"]


@contextmanager
def publish(plane: Plane, path: Path) -> Iterator[None]:
    """Let `find` see the plane. The lock dies with this process, so a stale file is harmless."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BenchError("A control plane is already being served. Use --attach.") from None
        file.truncate(0)
        json.dump(asdict(plane), file)
        file.flush()
        yield


def find(path: Path) -> Plane:
    if path.exists():
        with path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return Plane(**json.load(file))
    raise BenchError("No control plane to attach to. Start one: make bench ARGS=--serve")
