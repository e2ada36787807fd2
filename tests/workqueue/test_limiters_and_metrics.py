import gc

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from kubeloop.testing import FakeClock
from kubeloop.workqueue import (
    Bucket,
    ExponentialBackoff,
    FastSlow,
    MaxOf,
    MaxWait,
    Queue,
    RateLimitingQueue,
    default_rate_limiter,
)


@pytest.mark.parametrize(
    ("limiter", "delays"),
    [
        (ExponentialBackoff(base=1, cap=5), [1, 2, 4, 5, 5]),
        (FastSlow(fast=1, slow=9, attempts=2), [1, 1, 9, 9]),
        (MaxOf(ExponentialBackoff(base=1), FastSlow(fast=3, slow=0, attempts=1)), [3, 2, 4]),
        (MaxWait(ExponentialBackoff(base=1), cap=3), [1, 2, 3, 3]),
        (default_rate_limiter(), [0.005, 0.01, 0.02]),
    ],
)
def test_each_key_has_its_own_history_until_forgotten(limiter, delays):
    assert [limiter.when("a") for _ in delays] == delays
    assert (limiter.num_requeues("a"), limiter.num_requeues("b")) == (len(delays), 0)
    assert limiter.when("b") == delays[0]
    limiter.forget("a")
    assert (limiter.num_requeues("a"), limiter.when("a")) == (0, delays[0])


def test_exponential_back_off_does_not_overflow_in_a_long_outage():
    limiter = ExponentialBackoff()
    assert [limiter.when("a") for _ in range(3000)][-1] == 1000


def test_a_bucket_is_shared_by_all_keys_and_runs_up_debt():
    clock = FakeClock()
    bucket = Bucket(rate=2, burst=2, clock=clock)
    assert [bucket.when(key) for key in "abcd"] == [0, 0, 0.5, 1]
    bucket.forget("d")
    clock.advance(1)
    assert (bucket.when("e"), bucket.num_requeues("e")) == (0.5, 0)
    clock.advance(1000)
    assert [bucket.when(key) for key in "abc"] == [0, 0, 0.5]


@pytest.mark.parametrize(
    "build",
    [
        lambda: ExponentialBackoff(base=0),
        lambda: ExponentialBackoff(base=2, cap=1),
        lambda: FastSlow(fast=-1, slow=1, attempts=1),
        lambda: Bucket(rate=0),
        lambda: MaxOf(),
        lambda: MaxWait(Bucket(), cap=-1),
    ],
)
def test_a_senseless_limiter_is_refused(build):
    with pytest.raises(ValueError, match=r"must|cannot|needs"):
        build()


def test_a_rate_limited_key_comes_back_after_its_delay():
    clock = FakeClock()
    queue = RateLimitingQueue(rate_limiter=ExponentialBackoff(base=2), clock=clock)
    for delay in (2, 4):
        queue.add_rate_limited("a")
        clock.advance(delay - 1)
        assert len(queue) == 0
        clock.advance(1)
        queue.done(queue.get(timeout=0))
    assert queue.num_requeues("a") == 2
    queue.forget("a")
    assert queue.num_requeues("a") == 0


def test_a_named_queue_reports_client_gos_metrics():
    clock, registry = FakeClock(), CollectorRegistry()
    queue = RateLimitingQueue("q", clock=clock, registry=registry)
    for key in "aabcd":
        queue.add(key)
    queue.add_after("later", 100)
    for _ in "abc":
        clock.advance(2)
        queue.get()
    clock.advance(1)
    queue.done("b")

    def value(name, **labels):
        return registry.get_sample_value(
            f"workqueue_{name}", {"name": "q", "controller": "q", **labels}
        )

    assert (value("depth"), value("adds_total"), value("retries_total")) == (1, 4, 1)
    assert value("queue_duration_seconds_sum") == 2 + 4 + 6
    assert value("work_duration_seconds_sum") == 3
    assert [value("work_duration_seconds_bucket", le=le) for le in ("1.0", "10.0")] == [0, 1]
    assert value("unfinished_work_seconds") == 5 + 1
    assert value("longest_running_processor_seconds") == 5


def test_equal_names_add_up_and_unnamed_or_dropped_queues_report_nothing():
    registry = CollectorRegistry()
    queues = [Queue(name, registry=registry) for name in ("twin", "twin", "")]
    for queue in queues:
        queue.add("a")
    lines = generate_latest(registry).decode().splitlines()
    depths = [line for line in lines if line.startswith("workqueue_depth")]
    assert depths == ['workqueue_depth{controller="twin",name="twin"} 2.0']
    del queues, queue
    gc.collect()
    assert generate_latest(registry) == b""
