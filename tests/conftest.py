"""What every test of this suite gets: no way to a real cluster, and a check for leaked threads."""

import contextlib
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import builders
import hypothesis
import pytest

from kubeloop import Key, Kind, Stop
from kubeloop.testing import ControlPlane, ControlPlaneError, MissingControllerManager, binaries

pytest_plugins = ["pytester"]

# At import, since the kubernetes package reads KUBECONFIG when a test module imports it.
for _name in list(os.environ):
    if _name == "KUBECONFIG" or _name.startswith("KUBERNETES_"):
        del os.environ[_name]

hypothesis.settings.register_profile(
    "kubeloop",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("kubeloop")


# These start first, and each on one worker: a folder shares its servers, and a file its long wait.
_SLOW = (
    "tests/manager/test_election_processes.py",
    "tests/controllers/carvel/",
    "tests/controllers/kyverno/background/",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def group(item):
        path = item.nodeid.partition("::")[0]
        return next((slow for slow in _SLOW if path.startswith(slow)), path)

    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))
    items.sort(key=lambda item: group(item) not in _SLOW)


def pytest_collection_finish(session):
    """Install the servers now, while the user's proxy settings are still in force."""
    if not session.config.option.collectonly and any(
        name.endswith("control_plane") for item in session.items for name in item.fixturenames
    ):
        with contextlib.suppress(ControlPlaneError):  # the fixture will report it
            binaries.find_binaries(print)


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    """No proxy, and a home folder that has all of the real one (go, conda, caches) but .kube."""
    home = tmp_path_factory.mktemp("home")
    with contextlib.suppress(OSError):
        for entry in Path.home().iterdir():
            if entry.name != ".kube":
                (home / entry.name).symlink_to(entry)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBELOOP_CACHE_DIR", str(binaries.cache_folder()))
        patch.setenv("HOME", str(home))
        for name in list(os.environ):
            if re.fullmatch(r"(https?|all|no)_proxy", name, re.IGNORECASE):
                patch.delenv(name)
        yield


@pytest.fixture(autouse=True)
def _check_threads_last(no_leaked_threads):
    """The outermost autouse fixture is set up first, and so torn down after all the others."""


@pytest.fixture(scope="session")
def require():
    """`require(condition, reason)` skips a test that lacks something. In CI nothing may lack."""

    def require(condition, reason):
        __tracebackhide__ = True
        if condition:
            return
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(f"{reason} (CI=true forbids skipping)", pytrace=False)
        pytest.skip(reason)

    return require


@pytest.fixture(scope="session")
def corpus(require):
    """Upstream's own test cases, which are no part of this repository."""
    beside = Path(__file__).resolve().parents[2] / "shared" / "corpus"
    folder = Path(os.environ.get("KUBELOOP_CORPUS") or beside).resolve()
    require(folder.is_dir(), f"the corpus of upstream cases is not at {folder} (KUBELOOP_CORPUS)")
    return folder


@pytest.fixture(scope="session")
def start_full_control_plane(require):
    """`with start_full_control_plane(**options) as plane:` has the controller manager, or skips."""

    @contextlib.contextmanager
    def start(**options):
        with contextlib.ExitStack() as stack:
            try:
                plane = stack.enter_context(ControlPlane(controller_manager=True, **options))
            except MissingControllerManager as error:
                require(False, str(error))
            yield plane

    return start


@pytest.fixture(scope="session")
def full_control_plane(start_full_control_plane):
    """A second control plane, with the garbage collector and the other built-in controllers."""
    with start_full_control_plane() as plane:
        yield plane


class Things:
    """Makes and changes objects of one kind in one namespace."""

    def __init__(self, client, kind, namespace):
        self.client, self.kind, self.namespace = client, kind, namespace

    def key(self, name):
        return Key(self.namespace, name)

    def manifest(self, name, metadata=(), **fields):
        return builders.manifest(self.kind, self.key(name), metadata, **fields)

    def create(self, name, metadata=(), **fields):
        return self.client.create(self.manifest(name, metadata, **fields))

    def get(self, name):
        return self.client.get(self.kind, self.key(name))

    def list(self):
        return self.client.list(self.kind, namespace=self.namespace)

    def patch(self, name, **fields):
        return self.client.patch(self.kind, self.key(name), fields)

    def delete(self, name):
        return self.client.delete(self.kind, self.key(name))

    def through(self, client, *, kind=None, namespace=None):
        return Things(client, kind or self.kind, namespace or self.namespace)

    def crd(self, scope="Namespaced"):
        """A CRD for the kind that takes any content, in v1 and v2, with status and scale."""
        scale = {"specReplicasPath": ".spec.n", "statusReplicasPath": ".status.n"}
        subresources = {"status": {}, "scale": scale}
        return builders.crd(self.kind, scope=scope, also=["v2"], subresources=subresources)


@pytest.fixture
def config_maps(kube_client, kube_namespace):
    return Things(kube_client, Kind("v1", "ConfigMap"), kube_namespace)


@pytest.fixture
def gadgets(control_plane, kube_client, kube_namespace):
    """A custom kind."""
    things = Things(kube_client, Kind("things.kubeloop.test/v1", "Gadget"), kube_namespace)
    control_plane.install_crds(things.crd())
    return things


@pytest.fixture
def in_background():
    """`in_background(run)` calls `run(stop)` on a thread, and returns its future, with `.stop`.

    Each is stopped after the test, and must not have failed unless `.may_fail` was set.
    """
    started = []

    def start(run):
        stop = Stop()
        future = pool.submit(run, stop)
        future.stop, future.may_fail = stop, False
        started.append(future)
        return future

    with ThreadPoolExecutor(16) as pool:
        yield start
        for future in started:
            future.stop.set()
    for future in started:
        if not future.may_fail:
            future.result()
