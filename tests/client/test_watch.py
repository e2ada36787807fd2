"""Watches, and objects that could spoil a list or a stream."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeloop import Client, Kind, Stop
from kubeloop.client import (
    ConnectionFailed,
    DeadlineExceeded,
    Gone,
    ResourceVersionTooLarge,
    ServerError,
)
from kubeloop.machinery import Stopped
from kubeloop.testing import eventually

CONFIG_MAP, NAMESPACE = Kind("v1", "ConfigMap"), Kind("v1", "Namespace")
EXPIRED = {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"}


def event(change, name, **fields):
    obj = {"kind": "ConfigMap", "metadata": {"name": name, "resourceVersion": "7"}, **fields}
    return json.dumps({"type": change, "object": obj}).encode() + b"\n"


def watch_from_now(client, kind, namespace, **options):
    version = client.list(kind, namespace=namespace).resource_version
    return client.watch(kind, namespace=namespace, resource_version=version, **options)


@pytest.mark.parametrize("metadata_only", [False, True])
@pytest.mark.parametrize("custom", [False, True])
def test_a_watch_continues_where_a_list_left_off(
    kube_client, kube_namespace, manifest, gadget, custom, metadata_only
):
    kind = gadget if custom else CONFIG_MAP
    kube_client.create(manifest(kind, "old"))
    version = kube_client.list(kind, namespace=kube_namespace).resource_version
    key = kube_client.create(manifest(kind, "new", data={"x": "1"})).key
    kube_client.patch(kind, key, {"data": {"x": "2"}})
    kube_client.delete(kind, key)
    with kube_client.watch(
        kind, namespace=kube_namespace, resource_version=version, metadata_only=metadata_only
    ) as watch:
        events = [next(watch) for _ in range(3)]
    assert [e.type for e in events] == ["ADDED", "MODIFIED", "DELETED"]
    for _, obj in events:
        assert (obj.kind, obj.key, obj.partial) == (kind, key, metadata_only)
        assert ("data" in obj) != metadata_only


def test_a_watch_from_no_version_begins_with_what_exists_and_ends_at_its_timeout(kube_client):
    with kube_client.watch(NAMESPACE, field_selector="metadata.name=default", timeout=1) as watch:
        seen = [(change, obj.name) for change, obj in watch if change != "BOOKMARK"]
    assert seen == [("ADDED", "default")]


def test_an_expired_version_is_gone(kube_client, manifest, gadget):
    kube_client.create(manifest(gadget, "a"))  # its cache began long after version 1
    with pytest.raises(Gone), kube_client.watch(gadget, resource_version="1") as watch:
        next(watch)


@pytest.mark.parametrize(
    "step",
    [
        (410, EXPIRED),
        (200, {"type": "ERROR", "object": EXPIRED}),
        lambda h: h.stream(json.dumps({"type": "ERROR", "object": EXPIRED}).encode() + b"\n"),
    ],
    ids=["status", "unchunked event", "chunked event"],
)
def test_410_is_gone_in_every_form(connect, server, step):
    server.script.append(step)
    with pytest.raises(Gone, match="too old") as caught, connect().watch(CONFIG_MAP) as watch:
        next(watch)
    assert caught.value.code == 410


def test_a_server_behind_the_client_is_recognised(connect, server):
    details = {"causes": [{"reason": "ResourceVersionTooLarge"}]}
    status = {"kind": "Status", "code": 504, "reason": "Timeout", "details": details}
    server.script.append((200, {"type": "ERROR", "object": status}))
    with pytest.raises(ResourceVersionTooLarge), connect().watch(CONFIG_MAP) as watch:
        next(watch)


def test_an_event_may_run_to_megabytes(kube_client, kube_namespace, manifest):
    text = "<" * 500_000  # which the server writes as six bytes each
    with watch_from_now(kube_client, CONFIG_MAP, kube_namespace) as watch:
        kube_client.create(manifest(CONFIG_MAP, "large", data={"x": text, "y": text}))
        kube_client.create(manifest(CONFIG_MAP, "small"))
        assert next(watch).object["data"] == {"x": text, "y": text}
        assert next(watch).object.name == "small"


def test_events_do_not_depend_on_how_they_are_cut(connect, server):
    data = event("ADDED", "a") + b"\r\n" + event("BOOKMARK", "") + event("DELETED", "b").strip()
    server.script.append(lambda h: h.stream(*(data[i : i + 7] for i in range(0, len(data), 7))))
    with connect().watch(CONFIG_MAP) as watch:
        seen = [(change, obj.name, obj.resource_version) for change, obj in watch]
    assert seen == [("ADDED", "a", "7"), ("BOOKMARK", "", "7"), ("DELETED", "b", "7")]
    assert "allowWatchBookmarks=true" in server.seen[0].path


def test_an_odd_event_affects_no_other(connect, server, caplog):
    odd = [b'{"type":"ADDED","object":null}\n', event("NEW", "a"), event("ADDED", "b", kind="Pod")]
    mistyped = event("ADDED", "", metadata={"name": "c", "labels": 1, "generation": None})
    server.script.append(lambda h: h.stream(*odd, mistyped))
    with connect().watch(CONFIG_MAP) as watch:
        assert [obj.name for _, obj in watch] == ["c"]
    assert caplog.text.count("skipped") == 3


def test_an_odd_item_affects_no_other(connect, server):
    items = [None, {"metadata": None}, {"metadata": {"name": "a", "labels": []}}]
    server.script += [(200, {"items": items}), (200, {"items": None})]
    client = connect()
    assert [obj.name for obj in client.list(CONFIG_MAP)] == ["a"]
    assert client.list(CONFIG_MAP) == []


@pytest.mark.parametrize("body", [b"<html>Log in</html>", b"{}", b"", b'{"items": [{'])
def test_an_answer_that_is_no_list_is_not_taken_for_an_empty_one(connect, server, body):
    server.script.append((200, body))
    with pytest.raises(ServerError, match="cannot be read"):
        connect().list(CONFIG_MAP)


@pytest.mark.parametrize("depth", [900, 2000])
def test_a_deeply_nested_object_spoils_neither_list_nor_watch(
    kube_client, kube_namespace, manifest, gadget, depth
):
    nested = "[" * depth + "]" * depth
    body = json.dumps(manifest(gadget, "deep", spec="NESTED")).replace('"NESTED"', nested)
    path = f"/apis/{gadget.api_version}/namespaces/{kube_namespace}/gadgets"
    with watch_from_now(kube_client, gadget, kube_namespace) as watch:
        kube_client.request("POST", path, body=body.encode())
        plain = kube_client.create(manifest(gadget, "plain"))
        watched = [next(watch).object, next(watch).object]
    for deep, other in (watched, kube_client.list(gadget, namespace=kube_namespace)):
        assert other == plain and not other.partial
        assert deep.name == "deep" and isinstance(deep["spec"], list)
        assert deep.partial == (b"too deeply" in json.dumps(innermost(deep["spec"])).encode())
    assert kube_client.get(gadget, deep.key).uid == deep.uid
    assert kube_client.delete(gadget, deep.key) is None


def innermost(value):
    while isinstance(value, list) and value:
        value = value[0]
    return value


@pytest.mark.parametrize("end", [True, False])
def test_a_stream_that_ends_within_an_event_is_a_failure(connect, server, end):
    chunks = event("ADDED", "a"), event("ADDED", "b")[:20]
    server.script.append(lambda h: (h.stream(*chunks, end=end), h.drop()))
    with connect().watch(CONFIG_MAP) as watch:
        assert next(watch).object.name == "a"
        with pytest.raises(ConnectionFailed):
            next(watch)


@pytest.mark.parametrize(
    ("fault", "error"), [("black_hole", DeadlineExceeded), ("reset", ConnectionFailed)]
)
def test_a_dead_connection_ends_the_watch(control_plane, fault_proxy, kube_namespace, fault, error):
    with Client.connect(control_plane.kubeconfig_for(server=fault_proxy.url)) as client:
        with watch_from_now(client, CONFIG_MAP, kube_namespace, idle_timeout=1) as watch:
            getattr(fault_proxy, fault)()
            with pytest.raises(error):
                next(watch)
        assert client.list(CONFIG_MAP, namespace=kube_namespace) == []


def test_a_watch_outlives_the_request_deadline(connect, server):
    def slowly(handler):
        handler.stream(end=False)
        handler.server.closing.wait(0.8)
        handler.wfile.write(b"%x\r\n%s\r\n" % (len(event("ADDED", "a")), event("ADDED", "a")))

    server.script.append(slowly)
    with connect(timeout=0.5).watch(CONFIG_MAP) as watch:
        assert next(watch).object.name == "a"


@pytest.mark.parametrize("how", ["close", "stop"])
def test_another_thread_can_end_a_blocked_watch(
    control_plane, fault_proxy, kube_client, kube_namespace, manifest, how
):
    stop, first = Stop(), threading.Event()
    with (
        Client.connect(control_plane.kubeconfig_for(server=fault_proxy.url)) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        watch = watch_from_now(client.bound(stop), CONFIG_MAP, kube_namespace)
        kube_client.create(manifest(CONFIG_MAP, "a"))
        reader = pool.submit(lambda: [first.set() for _ in watch])
        assert first.wait(10)
        watch.close() if how == "close" else stop.set()
        error = reader.exception(timeout=10)
        assert error is None if how == "close" else isinstance(error, Stopped)
        assert stop.is_set() == (how == "stop")
        eventually(lambda: not fault_proxy.connections())


@pytest.mark.parametrize("how", ["close", "stop"])
def test_no_event_is_delivered_after_the_end(connect, server, how):
    stop = Stop()
    server.script.append(lambda h: h.stream(event("ADDED", "a") + event("ADDED", "b"), end=False))
    with connect().bound(stop).watch(CONFIG_MAP) as watch:
        assert next(watch).object.name == "a"
        watch.close() if how == "close" else stop.set()
        with pytest.raises(StopIteration if how == "close" else Stopped):
            next(watch)


def test_a_signal_handler_can_close_the_watch_that_its_own_thread_is_reading(connect, server):
    server.script.append(lambda h: h.stream(end=False))
    alarm = threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1))
    with connect().watch(CONFIG_MAP) as watch:
        previous = signal.signal(signal.SIGUSR1, lambda *_: watch.close())
        try:
            alarm.start()
            assert list(watch) == []
        finally:
            alarm.join()
            signal.signal(signal.SIGUSR1, previous)
