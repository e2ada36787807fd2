import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeloop import Stop
from kubeloop.machinery import Backoff, Stopped, WaitTimeout, poll, until


def test_setting_a_stop_sets_those_beneath_it_and_no_others():
    root = Stop()
    branch, sibling = root.child(), root.child()
    leaf = branch.child()
    branch.set()
    assert [stop.is_set() for stop in (root, sibling, branch, leaf)] == [False, False, True, True]
    assert branch.child().is_set()


def test_it_wakes_every_waiter_beneath_it():
    root = Stop()
    assert root.wait(0) is False
    with ThreadPoolExecutor(8) as pool:
        waits = [pool.submit(root.child().child().wait) for _ in range(8)]
        root.set()
        assert [wait.result(30) for wait in waits] == [True] * 8


def test_a_dropped_child_leaves_nothing_in_its_parent():
    root = Stop()
    before = sys.getallocatedblocks()
    for _ in range(10_000):
        root.child().wait(0)
    assert sys.getallocatedblocks() - before < 1000


def test_a_callback_runs_once_and_only_within_its_block():
    root, calls = Stop(), []
    child = root.child()
    with child.on_set(lambda: calls.append("left")):
        pass
    with child.on_set(lambda: 1 / 0), child.on_set(lambda: calls.append("within")):
        child.set()
        root.set()
    with child.on_set(lambda: calls.append("late")):
        assert calls == ["within", "late"]


def test_a_signal_handler_can_set_the_stop_that_its_own_thread_is_using():
    previous = signal.signal(signal.SIGVTALRM, lambda *_: stop.set())
    try:
        for _ in range(50):
            stop = Stop()
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
            while not stop.wait(0):
                pass
            assert stop.is_set()
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def test_until_runs_at_once_and_ends_with_its_stop():
    stop, runs = Stop(), []
    until(lambda: runs.append(1) or (len(runs) == 3 and stop.set()), stop, period=0.001, jitter=1)
    until(lambda: runs.append(1), stop, period=1000)
    assert len(runs) == 3


def test_poll_ends_on_a_result_a_timeout_or_a_stop():
    answers = iter([None, 0, "found"])
    assert poll(lambda: next(answers), interval=0.001, timeout=30) == "found"
    with pytest.raises(WaitTimeout):
        poll(lambda: False, interval=1000, timeout=0.01)
    stop = Stop()
    with pytest.raises(Stopped):
        poll(stop.set, interval=1000, timeout=1000, stop=stop)


def test_backoff_doubles_to_its_cap_and_jitter_does_not_compound():
    backoff = Backoff(base=1, cap=8, jitter=0.5)
    for floor in [1, 2, 4, *[8] * 2000]:
        assert floor <= backoff.step() < 1.5 * floor
    backoff.reset()
    assert backoff.step() < 1.5
