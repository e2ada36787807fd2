"""The queue against a model that is too simple to be wrong."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from prometheus_client import CollectorRegistry

from kubeloop.testing import FakeClock
from kubeloop.workqueue import DelayingQueue, ShutDown

KEYS = st.sampled_from("abcde")


class QueueModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.clock, self.registry = FakeClock(), CollectorRegistry()
        self.queue = DelayingQueue("model", clock=self.clock, registry=self.registry)
        self.lanes = {False: [], True: []}  # by whether the priority is low
        self.held, self.again, self.timers = set(), {}, {}
        self.overtaken, self.closed, self.steps = 0, False, 0

    def model_add(self, key, low):
        if self.closed or key in self.lanes[False]:
            return
        if key in self.held:
            self.again[key] = low and self.again.get(key, True)
        elif key not in self.lanes[True]:
            self.lanes[low].append(key)
        elif not low:
            self.lanes[True].remove(key)
            self.lanes[False].append(key)

    @rule(key=KEYS, low=st.booleans())
    def add(self, key, low):
        self.queue.add(key, low_priority=low)
        self.model_add(key, low)

    @rule(key=KEYS, delay=st.integers(-1, 5), low=st.booleans(), postpone=st.booleans())
    def schedule(self, key, delay, low, postpone):
        self.steps += 1
        if delay > 0:
            delay -= 1 / (1 + self.steps)  # no two deadlines are equal
        (self.queue.postpone if postpone else self.queue.add_after)(key, delay, low_priority=low)
        if postpone:
            self.timers.pop(key, None)
        if delay <= 0:
            self.model_add(key, low)
        elif not self.closed:
            due, was_low = self.timers.get(key, (float("inf"), True))
            self.timers[key] = (min(due, self.clock.now() + delay), low and was_low)

    @rule(key=KEYS)
    def cancel(self, key):
        assert self.queue.cancel(key) == (self.timers.pop(key, None) is not None)

    @rule(seconds=st.integers(1, 3))
    def advance(self, seconds):
        self.clock.advance(seconds)
        for key, (due, low) in sorted(self.timers.items(), key=lambda item: item[1]):
            if due <= self.clock.now():
                del self.timers[key]
                self.model_add(key, low)

    @rule()
    def get(self):
        ordinary, low = self.lanes[False], self.lanes[True]
        if not (ordinary or low):
            with pytest.raises(ShutDown if self.closed else TimeoutError):
                self.queue.get(timeout=0)
            return
        lane = low if low and (not ordinary or self.overtaken == 3) else ordinary
        self.overtaken = 0 if lane is low else self.overtaken + bool(low)
        self.held.add(lane[0])
        assert self.queue.get(timeout=0) == lane.pop(0)

    @rule(key=KEYS)
    def done(self, key):
        self.queue.done(key)
        self.held.discard(key)
        if key in self.again:
            self.lanes[self.again.pop(key)].append(key)

    @precondition(lambda self: self.steps > 6)
    @rule()
    def drain(self):
        self.closed, self.timers = True, {}
        empty = not (self.held or self.lanes[False] or self.lanes[True])
        assert self.queue.shut_down_with_drain(timeout=0) == empty

    @rule()  # not an invariant: looking releases due timers, which would hide a call that does not
    def look(self):
        ready = len(self.lanes[False]) + len(self.lanes[True])
        assert len(self.queue) == ready
        labels = {"name": "model", "controller": "model"}
        assert self.registry.get_sample_value("workqueue_depth", labels) == ready + len(self.again)


TestQueueModel = QueueModel.TestCase
TestQueueModel.settings = settings(max_examples=200, stateful_step_count=60)
