"""What a real server cannot be made to do in a test: lose writes, or be away for minutes."""

import time

import pytest

from kubeloop import Key, Object
from kubeloop.informers import StaleCache
from kubeloop.informers.cache import Cache
from kubeloop.machinery.objects import record_of

KEY = Key("a", "x")


def record(version):
    return record_of(
        Object({"metadata": {**KEY._asdict(), "uid": "u", "resourceVersion": version}})
    )


@pytest.fixture
def cache(monkeypatch):
    """Of the namespaces a and b, with every deletion long enough ago to be forgotten."""
    monkeypatch.setattr("kubeloop.informers.cache._HIDE_DELETED_FOR", -1)
    cache = Cache(0, str)
    cache.set_running(True)
    for part in "ab":
        cache.add_part(part)
        cache.replace(part, [], "1", time.monotonic())
    assert cache.becomes_filled()
    return cache


def test_a_snapshot_after_a_restore_overrules_our_writes_and_deletes(cache):
    cache.apply("a", KEY, record("5"), "5")
    cache.lay_over(KEY, record("9"), 9)
    cache.hide(KEY, ["u"])
    cache.replace("a", [record("5")], "6", time.monotonic() + 1)
    assert cache.store.get(KEY) == record("5")


def test_a_deletion_is_forgotten_only_when_its_own_watch_has_passed_it(cache):
    cache.hide(KEY, ["u"])
    cache.mark("b", "9")
    cache.apply("a", KEY, record("5"), "5")
    cache.mark("a", "5")
    assert cache.store.get(KEY) is None
    cache.apply("a", KEY, None, "6")
    cache.mark("a", "9")
    assert (cache._deleted, cache._watched) == ({}, {})


def test_readers_wait_for_an_unseen_write_until_a_later_one_settles_it(cache):
    cache.lay_over(KEY, None, 5)
    cache.expect(KEY, 6, "u", selected=True)
    with pytest.raises(StaleCache):
        cache.require_fresh(*KEY)
    cache.lay_over(KEY, None, 7)
    cache.require_fresh(*KEY)
