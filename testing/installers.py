"""The two sources of binaries. Each fills `<folder>/bin` or raises ControlPlaneError."""

import contextlib
import hashlib
import http.client
import os
import platform
import shutil
import subprocess
import tarfile
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import yaml

from .errors import ControlPlaneError
from .processes import Workspace

Progress = Callable[[str], None]

KUBERNETES_VERSION = "1.34"
ENVTEST_VERSION = "v1.34.1"
_ENVTEST_INDEX = (
    "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml"
)
_ENVTEST_FILES = {f"controller-tools/envtest/{n}" for n in ("etcd", "kube-apiserver", "kubectl")}
_REPORT_EVERY = 10.0
_CONDA_TIMEOUT = 1800.0
_READ_TIMEOUT = 30.0


def architecture() -> str:
    """This machine's architecture, as Go names it."""
    machine = platform.machine().lower()
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)


def find_conda() -> Path | None:
    found = (shutil.which(name) for name in ("micromamba", "mamba", "conda"))
    return next((Path(path) for path in found if path), None)


def from_conda(conda: Path, folder: Path, progress: Progress) -> None:
    progress(
        f"Installing etcd and Kubernetes {KUBERNETES_VERSION} from conda-forge into {folder} "
        f"with {conda.name}. This happens once."
    )
    arguments = [
        *("create", "--yes", "--prefix", str(folder)),
        *("--override-channels", "--channel", "conda-forge"),
        "etcd",
        f"kubernetes-server={KUBERNETES_VERSION}",
        f"kubernetes-client={KUBERNETES_VERSION}",
    ]
    started = time.monotonic()
    # In a workspace, so that a killed run leaves no installer writing behind the next one.
    with contextlib.closing(Workspace()) as workspace:
        installer = workspace.spawn(conda, arguments)
        while installer.running:
            try:
                installer.process.wait(_REPORT_EVERY)
            except subprocess.TimeoutExpired:
                elapsed = time.monotonic() - started
                if elapsed > _CONDA_TIMEOUT:
                    raise installer.failure(f"did not finish in {_CONDA_TIMEOUT:g}s") from None
                progress(f"Still installing after {elapsed:.0f}s")
        if installer.process.returncode:
            raise installer.failure(installer.ending)


def from_envtest(folder: Path, progress: Progress) -> None:
    index = os.environ.get("KUBELOOP_ENVTEST_INDEX") or _ENVTEST_INDEX
    name = f"envtest-{ENVTEST_VERSION}-{platform.system().lower()}-{architecture()}.tar.gz"
    progress(f"Downloading {name} into {folder}. This happens once.")
    url, expected = _look_up(index, name)
    (folder / "bin").mkdir(parents=True)
    with tempfile.TemporaryFile(dir=folder) as archive:
        for chunk in _download(url, progress):
            archive.write(chunk)
        archive.seek(0)
        actual = hashlib.file_digest(archive, "sha512").hexdigest()
        if actual != expected:
            raise ControlPlaneError(
                f"the SHA-512 digest of {url} is {actual[:16]}..., but {index} promises "
                f"{expected[:16]}..., so the download was discarded"
            )
        archive.seek(0)
        try:
            _unpack(archive, folder / "bin")
        except (tarfile.TarError, EOFError) as error:
            raise ControlPlaneError(f"{url} is not a readable archive ({error})") from error


def _look_up(index: str, name: str) -> tuple[str, str]:
    text = b"".join(_download(index, lambda _: None))
    try:
        entry = yaml.safe_load(text)["releases"][ENVTEST_VERSION][name]
        return str(entry["selfLink"]), str(entry["hash"]).lower()
    except (yaml.YAMLError, LookupError, TypeError) as error:
        raise ControlPlaneError(f"{index} does not list {name}") from error


def _download(url: str, progress: Progress) -> Iterator[bytes]:
    received, reported = 0, time.monotonic()
    try:
        # urllib, since it follows the user's proxy settings. A new opener reads them afresh.
        with urllib.request.build_opener().open(url, timeout=_READ_TIMEOUT) as response:
            while chunk := response.read1(1 << 20):
                yield chunk
                received += len(chunk)
                if time.monotonic() - reported >= _REPORT_EVERY:
                    reported = time.monotonic()
                    progress(f"Downloaded {received / 1e6:.0f} MB")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise ControlPlaneError(f"the download of {url} failed ({error})") from error


def _unpack(archive: IO[bytes], folder: Path) -> None:
    # Known names only, so the archive has no say in where anything is written.
    with tarfile.open(fileobj=archive, mode="r:gz") as tar:
        for member in tar:
            wanted = member.isfile() and os.path.normpath(member.name) in _ENVTEST_FILES
            if wanted and (source := tar.extractfile(member)):
                target = folder / Path(member.name).name
                with target.open("wb") as file:
                    shutil.copyfileobj(source, file)
                target.chmod(0o755)
