"""The worker pool, which needs no cluster."""

import logging
import sys
import threading
from collections import Counter

import pytest
from prometheus_client import CollectorRegistry

from kubeloop import Controller, Requeue, Stop, TerminalError
from kubeloop.testing import eventually
from kubeloop.workqueue import ExponentialBackoff, FastSlow

NEVER_SOON = FastSlow(fast=1000, slow=1000, attempts=1)


class Scripted(Controller):
    def __init__(self, action=lambda request: None, **options):
        self.registry, self.requests, self.action = CollectorRegistry(), [], action
        super().__init__("test", registry=self.registry, **options)

    def reconcile(self, request):
        self.requests.append(request)
        return self.action(request)

    def keys(self):
        return [request.key for request in self.requests]

    def metric(self, name, **labels):
        labels = {"controller": "test", **labels}
        return self.registry.get_sample_value(f"controller_runtime_{name}", labels)


def failing(error):
    def action(request):
        raise error

    return action


def test_all_workers_run_at_once_and_never_on_one_key():
    barrier, active, overlaps = threading.Barrier(4, timeout=30), Counter(), []

    def action(request):
        active[request.key] += 1
        if len(controller.requests) <= 4:
            controller.enqueue(request.key)
            barrier.wait()
        overlaps.append(active[request.key])
        active[request.key] -= 1

    controller = Scripted(action, workers=4)
    for key in "abcd" * 2:
        controller.enqueue(key)
    assert controller.run_until_idle().ok
    assert overlaps == [1] * 8
    assert controller.metric("max_concurrent_reconciles") == 4


def test_a_failure_is_retried_with_growing_delays_that_success_resets(caplog):
    outcomes = iter([ValueError("no"), ValueError("no"), Requeue(after=0), ValueError("no"), None])

    def action(request):
        if isinstance(outcome := next(outcomes), Exception):
            raise outcome
        return outcome

    controller = Scripted(action, rate_limiter=ExponentialBackoff(base=0.001))
    controller.enqueue("a")
    assert controller.run_until_idle().ok
    assert [request.attempt for request in controller.requests] == [1, 2, 3, 1, 2]
    causes = [str(cause) for request in controller.requests for cause in request.causes]
    assert causes == ["enqueue", "retry", "retry", "requeue", "retry"]
    assert [line.split("retrying in ")[1][:6] for line in caplog.messages] == [
        "0.001s",
        "0.002s",
        "0.001s",
    ]
    assert all(line.startswith("[test a] ") for line in caplog.messages)
    results = ("error", "requeue_after", "success", "requeue")
    assert [controller.metric("reconcile_total", result=r) for r in results] == [3, 1, 1, 0]
    assert (
        controller.metric("reconcile_errors_total")
        == controller.metric("reconcile_panics_total")
        == 3
    )
    assert controller.metric("reconcile_time_seconds_count") == 5
    assert (
        controller.registry.get_sample_value(
            "workqueue_retries_total", {"name": "test", "controller": "test"}
        )
        == 4
    )


def wrapped():
    error = RuntimeError("while working")
    error.__cause__ = TerminalError("hopeless")
    return error


@pytest.mark.parametrize(
    ("action", "runs", "terminal"),
    [
        (failing(TerminalError("hopeless")), 1, 1),
        (failing(wrapped()), 1, 1),
        (failing(KeyError("k")), 3, 0),
        (failing(KeyboardInterrupt()), 3, 0),
        (lambda request: sys.exit(1), 3, 0),
        (lambda request: True, 3, 0),
    ],
)
def test_nothing_kills_a_worker_and_the_report_says_what_failed(action, runs, terminal):
    controller = Scripted(lambda r: action(r) if r.key == "bad" else None, max_retries=2)
    controller.enqueue("bad")
    controller.enqueue("good", after=0.05)
    report = controller.run_until_idle()
    assert Counter(controller.keys()) == {"bad": runs, "good": 1}
    assert (list(report.failed), report.unfinished, report.ok) == (["bad"], set(), False)
    assert controller.metric("terminal_reconcile_errors_total") == terminal
    assert controller.status()["failing"] == 0


def test_a_new_trigger_does_not_wait_for_the_back_off_and_replaces_it(in_background):
    controller = Scripted(lambda r: 1 / (r.attempt - 1) and None, rate_limiter=NEVER_SOON)
    controller.enqueue("a")
    run = in_background(controller.run_until_idle)
    (retrying,) = eventually(lambda: controller.status()["retrying"])
    assert retrying["error"] == "ZeroDivisionError: division by zero"
    assert (retrying["key"], retrying["causes"], retrying["retry_in"] > 900) == (
        "a",
        ["enqueue"],
        True,
    )
    controller.enqueue("a")
    assert run.result(30).ok


def test_a_requeue_can_be_cancelled_or_postponed(in_background):
    controller = Scripted(lambda request: Requeue(after=1000))
    controller.enqueue("a")
    controller.enqueue("b", after=1000)
    controller.postpone("b", after=2000)
    controller.enqueue("c", after=0.05)
    run = in_background(controller.run_until_idle)
    eventually(lambda: len(controller.requests) == 2 and controller.status()["delayed"] == 3)
    timers = controller._Controller__engine.agenda._timers
    assert timers["b"].due - timers["a"].due > 900
    assert [controller.cancel(key) for key in "abcd"] == [True, True, True, False]
    assert run.result(30).ok
    assert controller.keys() == ["a", "c"]


def test_a_stop_ends_new_work_at_once_and_lets_running_work_finish(in_background):
    release = Stop()
    controller = Scripted(lambda request: release.wait() and None)
    for key in "abc":
        controller.enqueue(key)
    run = in_background(controller.run_until_idle)
    eventually(lambda: controller.requests)
    assert (controller.metric("active_workers"), controller.status()["running"][0]["key"]) == (
        1,
        "a",
    )
    with pytest.raises(RuntimeError, match="already running"):
        controller.run(Stop())
    run.stop.set()
    release.set()
    report = run.result(30)
    assert (report.unfinished, report.stopped, report.ok) == ({"b", "c"}, True, False)
    assert not controller.requests[0].stop.is_set()

    assert controller.run_until_idle().ok
    assert sorted(controller.keys()) == ["a", "b", "c"]


def test_work_that_outlasts_the_grace_period_is_stopped_and_kept_for_the_next_run(in_background):
    controller = Scripted(lambda request: request.stop.wait() and None, grace_period=0.01)
    controller.enqueue("a")
    run = in_background(controller.run_until_idle)
    eventually(lambda: controller.requests)
    run.stop.set()
    assert (run.result(30).unfinished, run.result().failed) == ({"a"}, {})
    assert controller.metric("reconcile_errors_total") == 0


def test_an_overrun_is_told_to_stop_logged_with_its_stack_and_retried(caplog):
    def dawdle(request):
        if request.attempt == 1:
            request.stop.wait()

    controller = Scripted(dawdle, timeout=0.5)
    controller.enqueue("a")
    assert controller.run_until_idle().ok
    assert controller.keys() == ["a", "a"]
    assert "[test a] overran its timeout of 0.5s" in caplog.messages[0]
    assert "in dawdle" in caplog.messages[0]
    assert controller.metric("reconcile_timeouts_total") == 1


def test_the_log_of_a_request_names_controller_key_and_caller(caplog):
    caplog.set_level(logging.INFO)
    controller = Scripted(lambda request: request.log.info("%d%%", 5, extra={"own": 1}))
    controller.enqueue("100%s")
    assert controller.run_until_idle().ok
    (record,) = caplog.records
    assert record.getMessage() == "[test 100%s] 5%"
    assert (record.controller, record.key, record.own) == ("test", "100%s", 1)
    assert record.pathname == __file__


def test_finished_keys_leave_nothing_behind():
    def odd_keys_fail_once(request):
        if request.key % 2 and request.attempt == 1:
            raise ValueError

    controller = Scripted(odd_keys_fail_once, workers=3)
    for key in range(50):
        controller.enqueue(key, after=key % 3 / 1000)
    assert controller.run_until_idle().ok
    agenda = controller._Controller__engine.agenda
    assert [
        name
        for name, value in vars(agenda).items()
        if isinstance(value, dict | set | list) and value
    ] == []
    assert agenda.num_requeues(1) == 0


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Scripted(workers=0), "at least 1 worker"),
        (lambda: Scripted(timeout=0), "positive number of seconds"),
        (lambda: Scripted(max_retries=-1), "cannot be negative"),
        (lambda: Controller("plain"), "must define reconcile"),
        (lambda: Scripted().watch("ConfigMap"), "expected an Informer"),
        (lambda: Requeue(after="1m"), "number of seconds"),
    ],
)
def test_a_mistake_is_refused_where_it_is_made(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


@pytest.mark.parametrize("after", [0, 0.01])
def test_a_key_enqueued_with_low_priority_is_overtaken_and_says_why_it_ran(after):
    controller = Scripted()
    for key in ("swept", "promoted"):
        controller.enqueue(key, after=after, low_priority=True)
    eventually(lambda: controller.status()["depth"] == 2)
    controller.enqueue("urgent")
    controller.enqueue("promoted")
    assert controller.run_until_idle().ok
    assert controller.keys() == ["urgent", "promoted", "swept"]
    assert [list(map(str, request.causes)) for request in controller.requests] == [["enqueue"]] * 3
