"""Whatever happens to the connection or the server, the cache ends up right and says how it is."""

import contextlib
import http.server
import json
import logging
import threading
from urllib.parse import parse_qs, urlsplit

import pytest
from kubernetes.client import Configuration

from kubeloop import Client, Kind, Stop
from kubeloop.client.reader import IDLE_TIMEOUT
from kubeloop.informers import SyncTimeout
from kubeloop.testing import ControlPlane, FaultProxy, eventually


@pytest.fixture
def proxied(control_plane, fault_proxy):
    return control_plane.kubeconfig_for(server=fault_proxy.url)


def test_a_silent_connection_is_replaced_without_a_list_or_an_alarm(
    config_maps, proxied, fault_proxy, factory_on, watching, listen
):
    assert IDLE_TIMEOUT < 75
    informer = watching(config_maps, on=factory_on(proxied, idle_timeout=1.0))
    heard = listen(informer)
    fault_proxy.black_hole()
    config_maps.create("a")
    heard.becomes(("add", "a"))
    status = informer.status()
    assert (status.lists, status.errors, status.failing_seconds) == (1, 0, None)


def test_a_reset_is_a_routine_reconnect(
    config_maps, proxied, fault_proxy, factory_on, watching, listen, caplog
):
    informer = watching(config_maps, on=factory_on(proxied))
    heard = listen(informer)
    for n in range(3):
        config_maps.create(f"c{n}")
        eventually(lambda n=n: len(heard) > n)
        fault_proxy.reset()
    config_maps.create("last")
    heard.becomes(("add", "c0"), ("add", "c1"), ("add", "c2"), ("add", "last"))
    assert (informer.status().lists, informer.status().errors, caplog.messages) == (1, 0, [])


def test_a_15_second_outage_shows_and_costs_a_few_attempts_and_log_lines(
    config_maps, proxied, fault_proxy, factory_on, watching, listen, caplog
):
    caplog.set_level(logging.INFO, "kubeloop")
    informer = watching(config_maps, on=factory_on(proxied))
    heard, before = listen(informer), fault_proxy.accepted
    fault_proxy.partition()
    config_maps.create("a")
    status = eventually(lambda: ((s := informer.status()).failing_seconds or 0) > 15 and s)
    assert (status.state, status.synced) == ("failing", True)
    assert status.seconds_since_contact > 15
    assert fault_proxy.url in status.last_error
    assert fault_proxy.accepted - before <= 6

    fault_proxy.heal()
    eventually(lambda: heard == [("add", "a")], timeout=60)
    status = informer.status()
    assert (status.state, status.failing_seconds, status.lists) == ("watching", None, 1)
    assert 2 <= len(caplog.messages) <= 6
    assert "again after" in caplog.messages[-1]


def test_an_expired_version_is_healed_by_a_snapshot_and_its_differences(
    config_maps, factory_on, watching, listen
):
    with ControlPlane() as plane, FaultProxy(plane.url) as proxy, plane.client() as client:
        things = config_maps.through(client, namespace="kube-public")
        made = {name: things.create(name) for name in ("changed", "deleted", "reborn", "same")}
        factory = factory_on(plane.kubeconfig_for(server=proxy.url), max_backoff=0.2)
        informer = watching(things, on=factory)
        informer.add_index("uid", lambda obj: obj.uid)
        heard = listen(informer)
        heard.registration.wait_for_sync(30)
        heard.clear(), heard.objects.clear()

        proxy.partition()
        things.patch("changed", data={"a": "b"})
        things.delete("deleted"), things.delete("reborn")
        things.create("reborn"), things.create("new")
        plane.compact()
        plane.restart_apiserver()
        proxy.heal()

        heard.becomes(
            ("delete", "deleted"),
            ("update", "changed"),
            ("add", "new"),
            ("delete", "reborn"),
            ("add", "reborn"),
        )
        assert [obj.final_state_unknown for obj in heard.objects] == [
            True,
            False,
            False,
            True,
            False,
        ]
        assert not any(obj.in_initial_list for obj in heard.objects)
        assert heard.objects[3].uid == made["reborn"].uid != heard.objects[4].uid
        assert informer.lister.by_index("uid", made["deleted"].uid) == []
        assert informer.lister.list() and informer.status().lists == 2
        factory.stop()


def test_a_forbidden_informer_says_so_and_recovers_when_it_is_allowed(
    config_maps, control_plane, factory_on, caplog
):
    config_maps.create("a")
    user = config_maps.namespace
    factory = factory_on(control_plane.kubeconfig_for(user=user), max_backoff=0.05)
    informer = factory.get(config_maps.kind, namespace=config_maps.namespace)
    eventually(lambda: informer.status().errors >= 3)
    with pytest.raises(SyncTimeout, match=r"v1 ConfigMap.*cannot list resource.*Grant it with"):
        factory.wait_for_sync(0.01)
    assert len(caplog.messages) == 1

    rbac = "rbac.authorization.k8s.io"
    config_maps.through(config_maps.client, kind=Kind(f"{rbac}/v1", "RoleBinding")).create(
        "allow",
        subjects=[{"kind": "User", "name": user}],
        roleRef={"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
    )
    assert factory.wait_for_sync(30)
    assert informer.lister.keys() == [config_maps.key("a")]


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (Kind("v1", "Configmap"), {}, "no kind Configmap in v1. Did you mean ConfigMap"),
        (Kind("v1", "Node"), {"namespace": "default"}, "cluster-scoped: leave out the namespace"),
        (Kind("v1", "Pod"), {"field_selector": "spec.nope=1"}, "field label not supported"),
    ],
)
def test_a_sync_timeout_names_the_kind_and_the_servers_answer(factory, kind, options, message):
    informer = factory.get(kind, **options)
    eventually(lambda: informer.status().errors)
    for waiter in (informer, factory, informer.add_handler(on_add=print)):
        with pytest.raises(SyncTimeout, match=f"{kind}.*{message}"):
            waiter.wait_for_sync(0.01)
    stop = Stop()
    stop.set()
    assert factory.wait_for_sync(None, stop=stop) is False


def test_stopping_interrupts_a_blocked_list_and_a_blocked_watch(
    config_maps, proxied, fault_proxy, factory_on, watching, caplog
):
    idle = threading.active_count()
    factory = factory_on(proxied)
    watching(config_maps, on=factory)
    fault_proxy.black_hole(new=True)
    before = fault_proxy.accepted
    factory.get(config_maps.kind)
    eventually(lambda: fault_proxy.accepted > before)
    factory.stop()
    assert caplog.messages == []  # none was left behind
    eventually(lambda: threading.active_count() <= idle)


def status(code, reason, message="", **details):
    return {
        "kind": "Status",
        "code": code,
        "reason": reason,
        "message": message,
        "details": details,
    }


def config_map(name, version):
    metadata = {"namespace": "n", "name": name, "uid": name, "resourceVersion": version}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


def page(version, *items, token=None):
    return [{"metadata": {"resourceVersion": version, "continue": token}, "items": items}]


@contextlib.contextmanager
def scripted(replies):
    """For what a real server cannot be made to say. Once out of replies, it holds the request."""
    asked, over = [], Stop()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            if url.path == "/api/v1":
                reply = [{"resources": [{"name": "configmaps", "kind": "ConfigMap"}]}]
            else:
                query = {name: value for name, (value,) in parse_qs(url.query).items()}
                asked.append(query)
                if not replies:
                    over.wait()
                    return
                reply = replies.pop(0)
            self.send_response(reply["code"] if isinstance(reply, dict) else 200)
            self.end_headers()
            for line in [reply] if isinstance(reply, dict) else reply:
                self.wfile.write(
                    (line if isinstance(line, str) else json.dumps(line)).encode() + b"\n"
                )

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            with Client(Configuration(host=f"http://127.0.0.1:{server.server_port}")) as client:
                yield client, asked
        finally:
            over.set()
            server.shutdown()
            thread.join()


TOO_LARGE = status(504, "Timeout", causes=[{"reason": "ResourceVersionTooLarge"}])


@pytest.mark.parametrize(
    "refusal",
    [
        status(410, "Gone"),
        [{"type": "ERROR", "object": status(410, "Expired")}],
        TOO_LARGE,
        [{"type": "ERROR", "object": TOO_LARGE}],
        [{"type": "ERROR", "object": status(500, "", "Too large resource version: 9, current: 5")}],
    ],
)
def test_a_version_that_the_server_refuses_leads_to_one_consistent_snapshot(factory_on, refusal):
    replies = [page("9", config_map("a", "9")), refusal, page("5", config_map("b", "5"))]
    with scripted(replies) as (client, asked):
        informer = factory_on(client).get(Kind("v1", "ConfigMap"))
        eventually(lambda: len(asked) == 4)
        assert [query.get("resourceVersion") for query in asked] == [None, "9", None, "5"]
        assert [obj.name for obj in informer.lister.list()] == ["b"]
        assert informer.status().errors == 0
        informer.close()


def test_a_watch_resumes_from_a_bookmark_and_through_a_429(factory_on, listen):
    bookmark = {"type": "BOOKMARK", "object": config_map("", "20")}
    busy = status(429, "TooManyRequests")
    replies = [
        page("9", config_map("a", "3")),
        [bookmark],
        busy,
        [{"type": "ERROR", "object": busy}],
        [],
    ]
    with scripted(replies) as (client, asked):
        informer = factory_on(client, max_backoff=0.01).get(Kind("v1", "ConfigMap"))
        heard = listen(informer)
        eventually(lambda: len(asked) == 6)
        assert [query.get("resourceVersion") for query in asked] == [None, "9", *["20"] * 4]
        assert asked[1]["allowWatchBookmarks"] == "true"
        assert (heard, informer.status().errors) == ([("add", "a")], 3)
        informer.close()


@pytest.mark.parametrize(
    "trouble", [["<html>"], status(500, "InternalError"), status(403, "Forbidden")]
)
def test_no_other_answer_ends_an_informer(factory_on, trouble):
    replies = [trouble, page("1"), trouble, page("2", config_map("a", "2"))]
    with scripted(replies) as (client, asked):
        informer = factory_on(client, max_backoff=0.01).get(Kind("v1", "ConfigMap"))
        eventually(lambda: len(asked) == 5)
        assert (len(informer.lister.keys()), informer.status().errors) == (1, 2)
        informer.close()


def test_pages_of_an_expired_snapshot_never_reach_the_cache(factory_on, listen):
    replies = [
        page("1", config_map("a", "1"), token="t"),
        status(410, "Expired"),
        page("2", config_map("b", "2")),
    ]
    with scripted(replies) as (client, asked):
        informer = factory_on(client).get(Kind("v1", "ConfigMap"))
        heard = listen(informer)
        heard.registration.wait_for_sync(30)
        assert heard == [("add", "b")]
        assert [query.get("limit") for query in asked[:3]] == ["500", "500", None]
        informer.close()
