"""pytest fixtures. Installing kubeloop registers them.

This loads in every test run of every user, so it imports little and nothing is autouse.
"""

from __future__ import annotations

import contextlib
import re
import sys
import threading
import time
import traceback
import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ..client import Client
    from .control_plane import ControlPlane
    from .fault_proxy import FaultProxy

# For a thread that was told to stop and is on its way out.
_THREAD_GRACE = 2.0


@pytest.fixture(scope="session")
def control_plane(pytestconfig: pytest.Config) -> Iterator[ControlPlane]:
    """A real etcd and kube-apiserver, shared by the whole run."""
    from .binaries import find_binaries
    from .control_plane import ControlPlane
    from .errors import ControlPlaneError

    def show(line: str) -> None:
        # Past pytest's capture, or a first run would seem to hang while it installs.
        capture = pytestconfig.pluginmanager.getplugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
            print(f"\n{line}", end=" ", file=sys.stderr, flush=True)

    plane = ControlPlane()
    try:
        find_binaries(show)
        plane.start()
    except ControlPlaneError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    try:
        yield plane
    finally:
        plane.stop()


@pytest.fixture
def kube_client(control_plane: ControlPlane) -> Iterator[Client]:
    """An administrator's client of `control_plane`."""
    with control_plane.client() as client:
        yield client


@pytest.fixture
def kube_namespace(request: pytest.FixtureRequest, kube_client: Client) -> str:
    """The name of a new, empty namespace. It stays until the control plane stops."""
    words = re.findall(r"[a-z0-9]+", request.node.name.lower())
    name = f"{'-'.join(words)[:30].rstrip('-') or 'test'}-{uuid.uuid4().hex[:8]}"
    kube_client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    return name


@pytest.fixture
def fault_proxy(control_plane: ControlPlane) -> Iterator[FaultProxy]:
    """A FaultProxy before `control_plane`. Reach it by `kubeconfig_for(server=proxy.url)`."""
    from .fault_proxy import FaultProxy

    with FaultProxy(control_plane.url) as proxy:
        yield proxy


@pytest.fixture
def no_leaked_threads() -> Iterator[None]:
    """Fails a test that leaves a thread running. Request it first, so that it is checked last."""
    before = set(threading.enumerate())
    yield
    deadline = time.monotonic() + _THREAD_GRACE
    while (leaked := _threads_since(before)) and time.monotonic() < deadline:
        with contextlib.suppress(RuntimeError):  # listed, but not yet started
            leaked[0].join(deadline - time.monotonic())
    if leaked:
        frames = sys._current_frames()
        report = [f"The test left {len(leaked)} thread(s) running. Stop and join them.\n"]
        for thread in leaked:
            report.append(f"\n{thread.name}:\n")
            if frame := frames.get(thread.ident or 0):
                report.extend(traceback.format_stack(frame))
        pytest.fail("".join(report), pytrace=False)


def _threads_since(before: set[threading.Thread]) -> list[threading.Thread]:
    # A dummy stands for a thread that C code started. Python never learns of its end.
    new = (thread for thread in threading.enumerate() if thread not in before)
    return [thread for thread in new if not isinstance(thread, threading._DummyThread)]
