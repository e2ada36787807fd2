"""Finds etcd and the Kubernetes servers, and installs them if this machine has none.

The order is KUBEBUILDER_ASSETS, the cache, PATH, conda-forge, the envtest archive.
Installs take a lock, and count only once a marker file says that they finished.
"""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from . import installers
from .errors import ControlPlaneError, MissingControllerManager
from .installers import Progress

_CONDA_FOLDER = f"conda-forge-{installers.KUBERNETES_VERSION}"
_ENVTEST_FOLDER = f"envtest-{installers.ENVTEST_VERSION}"
_MARKER = ".complete"


@dataclass(frozen=True)
class Binaries:
    etcd: Path
    apiserver: Path
    controller_manager: Path | None
    kubectl: Path | None


def cache_folder() -> Path:
    if chosen := os.environ.get("KUBELOOP_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kubeloop").absolute()


def find_binaries(progress: Progress, *, controller_manager: bool = False) -> Binaries:
    """The first set that has all that is needed. `progress` hears of installs only."""

    def search() -> Binaries | None:
        usable = (b for b in _installed() if b and (b.controller_manager or not controller_manager))
        return next(usable, None)

    if found := search():
        return found
    conda = installers.find_conda()
    if controller_manager and not conda:
        raise MissingControllerManager(
            "kube-controller-manager was not found, and the envtest archive has none. "
            "Install micromamba, mamba or conda so that it can come from conda-forge, or put it "
            "beside etcd and kube-apiserver in the folder that KUBEBUILDER_ASSETS names."
        )
    cache = cache_folder()
    try:
        with _locked(cache, progress):
            # Whoever held the lock before may have done the work.
            return search() or _install(cache, conda, progress, controller_manager)
    except OSError as error:
        raise ControlPlaneError(
            f"Cannot install the control plane in {cache}: {error}. "
            "Set KUBELOOP_CACHE_DIR to a writable folder with 1 GB free."
        ) from error


def _installed() -> Iterator[Binaries | None]:
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        found = _look_in(assets)
        if found is None:  # carrying on would test against a version that was not asked for
            raise ControlPlaneError(
                f"KUBEBUILDER_ASSETS names {assets}, which does not hold both etcd and "
                "kube-apiserver as executables. Correct it, or unset it to have them installed."
            )
        yield found
    for name in (_CONDA_FOLDER, _ENVTEST_FOLDER):
        folder = cache_folder() / name
        if os.path.exists(folder / _MARKER):
            yield _look_in(folder / "bin")
    yield _look_in(*os.get_exec_path())


def _look_in(*folders: str | Path) -> Binaries | None:
    def find(name: str) -> Path | None:
        paths = (Path(folder, name).absolute() for folder in folders)
        return next((path for path in paths if shutil.which(path)), None)

    etcd, apiserver = find("etcd"), find("kube-apiserver")
    if etcd is None or apiserver is None:
        return None
    return Binaries(etcd, apiserver, find("kube-controller-manager"), find("kubectl"))


@contextlib.contextmanager
def _locked(cache: Path, progress: Progress) -> Iterator[None]:
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "install.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress(f"Waiting for another process that is installing into {cache}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _install(
    cache: Path, conda: Path | None, progress: Progress, controller_manager: bool
) -> Binaries:
    failures = []
    if conda:
        try:
            return _fill(
                cache / _CONDA_FOLDER, lambda to: installers.from_conda(conda, to, progress)
            )
        except ControlPlaneError as error:
            if controller_manager:
                raise MissingControllerManager(
                    f"kube-controller-manager could not be installed from conda-forge. {error}"
                ) from error
            failures.append(str(error))
            progress(f"{conda.name} failed; trying the envtest archive")
    try:
        return _fill(cache / _ENVTEST_FOLDER, lambda to: installers.from_envtest(to, progress))
    except ControlPlaneError as error:
        cure = "Check the network" if conda else "Check the network, install micromamba"
        summary = (
            f"Cannot install etcd and kube-apiserver: {error}. "
            f"{cure}, or set KUBEBUILDER_ASSETS to a folder that holds them."
        )
        raise ControlPlaneError("\n".join([summary, *failures])) from error


def _fill(folder: Path, install: Callable[[Path], None]) -> Binaries:
    # In place rather than by rename, since a conda environment cannot be moved.
    shutil.rmtree(folder, ignore_errors=True)
    try:
        install(folder)
        found = _look_in(folder / "bin")
        if found is None:
            raise ControlPlaneError(f"the install left no etcd or no kube-apiserver in {folder}")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    (folder / _MARKER).touch()
    return found
