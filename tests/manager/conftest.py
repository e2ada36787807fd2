import contextlib

import pytest

from kubeloop.testing import eventually


@pytest.fixture
def running(in_background):
    """`with running(manager):` runs it for the length of the block, and raises what it raised."""

    @contextlib.contextmanager
    def running(manager):
        run = in_background(manager.run)
        run.may_fail = True
        try:
            eventually(lambda: run.done() or manager.status()["state"] == "running", interval=0.01)
            yield manager
        finally:
            run.stop.set()
            run.result()

    return running
