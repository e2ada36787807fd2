"""The store, the overlay of own writes and the handlers' stream, against a model of the server.

The model is the server's log of changes. The watch lags by any amount, or starts again from a
snapshot, while we and others write.
"""

import time
from types import SimpleNamespace

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from kubeloop import Key, Kind, Object
from kubeloop.informers.lister import Lister
from kubeloop.informers.query import Query
from kubeloop.informers.shared import SharedInformer
from kubeloop.machinery import FieldSelector, LabelSelector
from kubeloop.machinery.objects import record_of

KIND = Kind("v1", "Thing")
ALL_KEYS = [Key("a", "x"), Key("a", "y"), Key("b", "x")]
KEYS, COLOURS = st.sampled_from(ALL_KEYS), st.sampled_from(["red", "green", "hidden"])


class CacheModel(RuleBasedStateMachine):
    @initialize()
    def start(self):
        selector = LabelSelector.parse("colour!=hidden")
        query = Query(KIND, None, selector, FieldSelector(), False, None, False)
        self.shared = SharedInformer(None, query, None, 0)
        self.shared.cache.add_part("")
        self.shared.cache.set_running(True)
        self.shared.add_index("colour", lambda obj: obj.labels["colour"])
        self.shared._deliveries = (self,)
        self.source = SimpleNamespace(part="", retired=False, has_listed=True)
        self.lister = Lister(self.shared.cache)
        self.history = [{}]  # the server's state at each version
        self.watched_up_to = 0
        self.at_least = {}  # by key, the version of our last write
        self.seen_uids, self.told = set(), {}
        self.announced, self.ever_shown, self.given_up = set(), set(), set()
        self.relist()

    # The handler's side: it must be able to rebuild the watched state from what it is told.

    def push(self, change):
        old, new, _ = change
        key = (new or old).key
        assert (key in self.told) == (old is not None)
        assert old is None or self.told[key].uid == old.uid == (new or old).uid
        self.told[key] = new
        self.announced.add((new or old).uid)
        if new is None:
            del self.told[key]

    def push_all(self, changes):
        for change in changes:
            self.push(change)

    def end_of_first_list(self):
        pass

    # The server's side.

    def selected(self, version):
        return {k: r for k, r in self.history[version].items() if r.labels["colour"] != "hidden"}

    def record(self, key, uid, colour, version):
        metadata = {**key._asdict(), "uid": uid, "resourceVersion": str(version)}
        metadata["labels"] = {"colour": colour}
        return record_of(Object({"apiVersion": "v1", "kind": "Thing", "metadata": metadata}))

    @rule(key=KEYS, colour=COLOURS, ours=st.booleans(), answer_is_late=st.booleans())
    def write(self, key, colour, ours, answer_is_late):
        state, version = self.history[-1], len(self.history)
        record = self.record(
            key, state[key].uid if key in state else f"uid{version}", colour, version
        )
        self.history.append({**state, key: record})
        if ours:
            if answer_is_late:
                self.deliver(99)
            if colour == "hidden":  # we took it out of sight ourselves, so we know
                self.given_up |= set(self.shared.known_uids(key))
            self.given_up |= set(self.shared.known_uids(key)) - {record.uid}  # or saw it replaced
            self.shared.written(key, record)
            self.at_least[key] = version

    @rule(key=KEYS, ours=st.booleans())
    def delete(self, key, ours):
        state = dict(self.history[-1])
        if (gone := state.pop(key, None)) is None:
            return
        earlier = self.shared.known_uids(key)
        # The documented limit: others made and deleted an object that the cache has yet to see.
        unseen = {s[key].uid for s in self.history[self.watched_up_to :] if key in s}
        unseen -= {gone.uid, *earlier, *self.seen_uids}
        self.history.append(state)
        if ours:
            self.shared.deleted(key, [*earlier, gone.uid])
            self.seen_uids |= {*earlier, gone.uid}
            if not unseen:
                self.at_least[key] = len(self.history) - 1

    @precondition(lambda self: self.watched_up_to < len(self.history) - 1)
    @rule(count=st.integers(1, 3))
    def deliver(self, count):
        for version in range(self.watched_up_to + 1, len(self.history))[:count]:
            before, after = self.selected(version - 1), self.selected(version)
            for key in ALL_KEYS:
                if key in after and after[key] is not before.get(key):
                    self.shared.apply(self.source, after[key], False)
                elif key in before and key not in after:
                    last = self.record(key, before[key].uid, before[key].labels["colour"], version)
                    self.shared.apply(self.source, last, True)
            self.watched_up_to = version

    @rule()
    def bookmark(self):
        self.shared.mark(self.source, str(self.watched_up_to))
        if self.watched_up_to == len(self.history) - 1:
            assert not self.shared.cache._ahead and not self.shared.cache._watched

    @rule()
    def relist(self):
        version = self.watched_up_to = len(self.history) - 1
        records = list(self.selected(version).values())
        self.shared.replace(self.source, records, str(version), time.monotonic())

    @invariant()
    def handlers_follow_the_watch(self):
        assert self.told == self.selected(self.watched_up_to)

    @invariant()
    def listers_show_nothing_older_than_the_watch_or_our_writes(self):
        for key in ALL_KEYS:
            shown = self.lister.get(key)
            floor = max(self.watched_up_to, self.at_least.get(key, 0))
            allowed = [
                self.selected(version).get(key) for version in range(floor, len(self.history))
            ]
            assert (shown and record_of(shown)) in allowed
            self.ever_shown |= {shown.uid} if shown else set()

    @invariant()
    def handlers_hear_in_the_end_of_every_object_that_a_lister_showed(self):
        if self.watched_up_to == len(self.history) - 1:
            assert self.ever_shown - self.given_up <= self.announced

    @invariant()
    def every_way_of_reading_agrees(self):
        shown = {key: obj for key in ALL_KEYS if (obj := self.lister.get(key)) is not None}
        assert sorted(self.lister.keys()) == sorted(shown)
        assert {obj.key for obj in self.lister.list(namespace="a")} == shown.keys() - {
            Key("b", "x")
        }
        for colour in ("red", "green"):
            expected = {key: obj for key, obj in shown.items() if obj.labels["colour"] == colour}
            assert {obj.key: obj for obj in self.lister.by_index("colour", colour)} == expected
            assert {
                obj.key: obj for obj in self.lister.list(label_selector={"colour": colour})
            } == expected
        store = self.shared.cache.store
        assert store.size() == (len(shown), sum(record_of(obj).size for obj in shown.values()))
        assert all(store._indexes["colour"].buckets.values())


TestCacheModel = CacheModel.TestCase
TestCacheModel.settings = settings(max_examples=150, stateful_step_count=40)
