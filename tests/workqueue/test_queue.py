import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeloop import Stop
from kubeloop.machinery import Stopped
from kubeloop.testing import FakeClock, eventually
from kubeloop.workqueue import DelayingQueue, Queue, ShutDown


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def threads():
    with ThreadPoolExecutor(16) as pool:
        yield pool


def test_a_key_added_while_held_runs_exactly_once_more():
    queue = Queue()
    queue.add("a")
    assert queue.get() == "a"
    for _ in range(3):
        queue.add("a")
    assert len(queue) == 0
    queue.done("a")
    assert len(queue) == 1


def test_done_on_a_key_that_is_not_held_does_nothing():
    queue = Queue()
    queue.add("a")
    queue.done("a")
    queue.done("unheard of")
    assert len(queue) == 1


def test_changes_overtake_low_priority_keys_which_keep_a_share():
    queue = Queue()
    for n in range(3):
        queue.add(f"old{n}", low_priority=True)
    for n in range(7):
        queue.add(n)
    assert [queue.get() for _ in range(10)] == [0, 1, 2, "old0", 3, 4, 5, "old1", 6, "old2"]


def test_get_ends_with_a_timeout_a_stop_or_shutdown(clock, threads):
    queue, stop = Queue(clock=clock), Stop()
    timed = threads.submit(queue.get, 5)
    stopped = threads.submit(queue.get, stop=stop)
    patient = threads.submit(queue.get)
    eventually(lambda: clock.waiters == 3)

    clock.advance(5)
    assert isinstance(timed.exception(30), TimeoutError)
    stop.set()
    assert isinstance(stopped.exception(30), Stopped)
    assert not patient.done()
    queue.shut_down()
    assert isinstance(patient.exception(30), ShutDown)


def test_a_drain_waits_for_queued_held_and_requeued_keys_and_wakes_every_waiter(clock, threads):
    queue = Queue(clock=clock)
    queue.add("held")
    queue.get()
    queue.add("held")
    queue.add("queued")
    drains = [threads.submit(queue.shut_down_with_drain) for _ in range(3)]
    eventually(lambda: clock.waiters == 3)

    queue.done("held")
    for expected in ("queued", "held"):
        assert not queue.shut_down_with_drain(timeout=0)
        assert not any(drain.done() for drain in drains)
        assert queue.get() == expected
        queue.done(expected)
    assert [drain.result(30) for drain in drains] == [True] * 3


def test_the_earlier_of_two_deadlines_wins_unless_postponed(clock):
    queue = DelayingQueue(clock=clock)
    for delay in (60, 5, 30):
        queue.add_after("early", delay)
    queue.add_after("postponed", 5)
    queue.postpone("postponed", 20)
    queue.add_after("cancelled", 5)
    assert (queue.cancel("cancelled"), queue.cancel("cancelled")) == (True, False)

    arrivals = {}
    for _ in range(100):
        clock.advance(1)
        while len(queue):
            key = queue.get()
            assert arrivals.setdefault(key, clock.now()) == clock.now()
            queue.done(key)
    assert arrivals == {"early": 5, "postponed": 20}


def test_blocked_getters_take_turns_at_the_timers_with_no_thread_of_the_queue(clock, threads):
    queue = DelayingQueue(clock=clock)
    getters = [threads.submit(queue.get) for _ in range(4)]
    eventually(lambda: clock.waiters == 4)
    running = threading.active_count()
    try:
        for delay in (3, 2, 1):
            queue.add_after(delay, delay)
        queue.add("now")  # may well go to the getter that was watching the clock
        assert threading.active_count() == running
        for served in (1, 2, 3, 4):
            eventually(lambda n=served: sum(getter.done() for getter in getters) == n)
            clock.advance(1)
        assert {getter.result() for getter in getters} == {"now", 1, 2, 3}
    finally:
        queue.shut_down()


def test_a_timer_fires_on_the_real_clock():
    queue = DelayingQueue()
    queue.add_after("a", 0.01)
    assert queue.get(timeout=30) == "a"


def test_debouncing_one_key_does_not_pile_up_timers(clock):
    queue = DelayingQueue(clock=clock)
    queue.add_after("first", 1)
    for delay in range(10_000):
        queue.postpone("busy", 10 + delay)
    assert len(queue._heap) < 100


@pytest.mark.parametrize("delay", [float("nan"), float("inf")])
def test_a_delay_must_be_a_number(delay):
    with pytest.raises(ValueError, match="must be a number of seconds"):
        DelayingQueue().add_after("a", delay)


def test_no_key_is_held_by_two_workers_and_no_add_is_lost(threads):
    queue, lock = DelayingQueue(), threading.Lock()
    wanted, seen, held, overlaps = Counter(), Counter(), set(), []

    def produce(seed):
        rng = random.Random(seed)
        for _ in range(5000):
            key = rng.randrange(20)
            with lock:
                wanted[key] += 1
            if rng.random() < 0.2:
                queue.add_after(key, rng.random() / 1000)
            else:
                queue.add(key, low_priority=rng.random() < 0.3)

    def work():
        while True:
            key = queue.get()
            with lock:
                overlaps.extend(held & {key})
                held.add(key)
                seen[key] = wanted[key]
            Stop().wait(1e-5)  # hand the processor to another worker while the key is held
            with lock:
                held.discard(key)
            queue.done(key)

    workers = [threads.submit(work) for _ in range(8)]
    try:
        list(threads.map(produce, range(4)))
        eventually(lambda: seen == wanted)
    finally:
        assert queue.shut_down_with_drain(30)
    assert overlaps == []
    assert all(isinstance(worker.exception(30), ShutDown) for worker in workers)


def test_a_signal_just_before_a_getter_sleeps_still_wakes_it():
    stop = Stop()

    class Interrupted(FakeClock):
        def wait(self, condition, deadline):
            stop.set()  # on the getter's own thread, as a signal handler would
            assert condition.wait(30)

    with pytest.raises(Stopped):
        Queue(clock=Interrupted()).get(stop=stop)
