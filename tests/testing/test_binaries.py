"""Where binaries come from. The installers are scripts, and the mirror is on loopback."""

import functools
import hashlib
import http.server
import io
import platform
import shlex
import shutil
import subprocess
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from kubeloop.testing import ControlPlane, ControlPlaneError, MissingControllerManager, eventually
from kubeloop.testing.binaries import find_binaries
from kubeloop.testing.installers import architecture

ARCHIVE = f"envtest-v1.34.1-{platform.system().lower()}-{architecture()}.tar.gz"
SERVERS = ("etcd", "kube-apiserver")

CONDA = """#!{python}
import pathlib, sys, time
here = pathlib.Path(__file__).parent
folder = pathlib.Path(sys.argv[sys.argv.index("--prefix") + 1], "bin")
folder.mkdir(parents=True)
for name in ("etcd", "kube-apiserver", "kube-controller-manager"):
    (folder / name).touch(0o755)
with (here / "calls").open("a") as calls:
    print(*sys.argv[1:], file=calls)
while (here / "hold").exists():
    time.sleep(0.01)
if (here / "fail").exists():
    sys.exit("nothing provides etcd")
"""


class Machine:
    """One with no binaries, no conda, an empty cache and an empty mirror."""

    def __init__(self, root, mirror_url):
        self.path, self.cache, self.mirror = root / "path", root / "cache", root / "mirror"
        self.mirror_url = mirror_url
        self.progress = []
        self.path.mkdir()
        self.mirror.mkdir()

    def find(self, **options):
        return find_binaries(self.progress.append, **options)

    def add_conda(self, name="micromamba"):
        (self.path / name).write_text(CONDA.format(python=sys.executable))
        (self.path / name).chmod(0o755)

    def conda_calls(self):
        calls = self.path / "calls"
        return calls.read_text().splitlines() if calls.exists() else []

    def publish(self, files=None, *, digest=None):
        files = files or {f"controller-tools/envtest/{name}": b"" for name in SERVERS}
        with tarfile.open(self.mirror / ARCHIVE, "w:gz") as tar:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        entry = {
            "hash": digest or hashlib.sha512((self.mirror / ARCHIVE).read_bytes()).hexdigest(),
            "selfLink": f"{self.mirror_url}/{ARCHIVE}",
        }
        index = {"releases": {"v1.34.1": {ARCHIVE: entry}}}
        (self.mirror / "index.yaml").write_text(yaml.safe_dump(index))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with http.server.HTTPServer(("127.0.0.1", 0), files) as server:
        machine = Machine(tmp_path, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
        monkeypatch.setenv("PATH", str(machine.path))
        monkeypatch.setenv("KUBELOOP_CACHE_DIR", str(machine.cache))
        monkeypatch.setenv("KUBELOOP_ENVTEST_INDEX", f"{machine.mirror_url}/index.yaml")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), name="mirror")
        thread.start()
        yield machine
        server.shutdown()
        thread.join()


@pytest.fixture
def real_binaries(control_plane):
    return find_binaries(print)


def put(folder, names):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).touch(0o755)
    return folder


def test_the_order_is_assets_then_cache_then_path(machine, monkeypatch, tmp_path):
    machine.publish()
    machine.find()
    put(machine.path, SERVERS)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(put(tmp_path / "assets", SERVERS)))
    assert machine.find().etcd == tmp_path / "assets" / "etcd"
    monkeypatch.delenv("KUBEBUILDER_ASSETS")
    assert machine.find().etcd.is_relative_to(machine.cache)
    shutil.rmtree(machine.cache)
    assert machine.find().etcd == machine.path / "etcd"


def test_wrong_assets_are_an_error_and_not_a_reason_to_install(machine, monkeypatch, tmp_path):
    machine.add_conda()
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(put(tmp_path / "assets", ["etcd"])))
    with pytest.raises(ControlPlaneError, match=r"KUBEBUILDER_ASSETS names .*assets"):
        machine.find()
    assert machine.conda_calls() == []


@pytest.mark.parametrize("tool", ["micromamba", "mamba", "conda"])
def test_conda_is_preferred_to_the_archive_and_runs_once(machine, tool):
    machine.add_conda(tool)
    machine.publish()
    assert machine.find() == machine.find()
    [call] = machine.conda_calls()
    assert "--override-channels --channel conda-forge etcd kubernetes-server=1.34" in call
    assert tool in machine.progress[0]


def test_concurrent_installs_become_one(machine):
    machine.add_conda()
    (machine.path / "hold").touch()
    with ThreadPoolExecutor(2) as pool:
        try:
            first = pool.submit(machine.find)
            eventually(machine.conda_calls)
            second = pool.submit(machine.find)
            eventually(lambda: any("Waiting" in line for line in machine.progress))
        finally:
            (machine.path / "hold").unlink()
    assert first.result() == second.result()
    assert len(machine.conda_calls()) == 1


def test_an_install_that_was_killed_is_done_again(machine):
    machine.add_conda()
    (machine.path / "hold").touch()
    script = "from kubeloop.testing import ControlPlane; ControlPlane().start()"
    with subprocess.Popen([sys.executable, "-c", script]) as run:
        try:
            eventually(machine.conda_calls)  # every file is in place by now
        finally:
            run.kill()
    (machine.path / "hold").unlink()
    machine.find()
    assert len(machine.conda_calls()) == 2


def test_a_failed_conda_falls_back_to_the_archive_and_is_quoted_if_that_fails_too(machine):
    machine.add_conda()
    (machine.path / "fail").touch()
    with pytest.raises(ControlPlaneError, match=r"(?s)404.*KUBEBUILDER_ASSETS.*nothing provides"):
        machine.find()
    machine.publish()
    assert "envtest" in str(machine.find().etcd.relative_to(machine.cache))


def test_a_downloaded_archive_runs_a_control_plane(real_binaries, machine, capsys):
    machine.publish(
        {
            f"controller-tools/envtest/{real.name}": (
                f'#!/bin/sh\nexec {shlex.quote(str(real))} "$@"\n'.encode()
            )
            for real in (real_binaries.etcd, real_binaries.apiserver)
        }
    )
    with ControlPlane() as plane:
        assert set(plane.pids) == set(SERVERS)
        assert plane.kubectl is None
    assert f"Downloading {ARCHIVE}" in capsys.readouterr().err


def test_an_archive_with_the_wrong_digest_is_discarded(machine):
    machine.publish(digest="ab" * 64)
    with pytest.raises(ControlPlaneError, match="SHA-512 digest"):
        machine.find()
    assert [path.name for path in machine.cache.iterdir()] == ["install.lock"]


def test_only_the_known_files_are_unpacked(machine, tmp_path):
    names = [*(f"controller-tools/envtest/{name}" for name in SERVERS), "../../../stray", "stray"]
    machine.publish(dict.fromkeys(names, b""))
    machine.find()
    assert list(tmp_path.rglob("stray")) == []


def test_an_archive_without_the_servers_is_no_install(machine):
    machine.publish({"controller-tools/envtest/etcd": b""})
    with pytest.raises(ControlPlaneError, match="no kube-apiserver"):
        machine.find()


@pytest.mark.parametrize("index", ["releases: {}", "<html>", "a: ["])
def test_an_index_without_this_platform_is_named(machine, index):
    (machine.mirror / "index.yaml").write_text(index)
    with pytest.raises(ControlPlaneError, match=f"index.yaml does not list {ARCHIVE}"):
        machine.find()


def test_the_controller_manager_needs_conda(machine):
    put(machine.path, SERVERS)
    with pytest.raises(MissingControllerManager, match="Install micromamba"):
        ControlPlane(controller_manager=True).start()
    machine.add_conda()
    assert machine.find(controller_manager=True).controller_manager.is_relative_to(machine.cache)


def test_a_cache_that_cannot_be_written_names_the_setting(machine):
    machine.cache.touch()
    with pytest.raises(ControlPlaneError, match="KUBELOOP_CACHE_DIR"):
        machine.find()


def test_a_binary_for_another_system_is_named(machine):
    put(machine.path, SERVERS)
    with pytest.raises(ControlPlaneError, match=r"Cannot run .*kube-apiserver"):
        ControlPlane().start()
