import gc
import threading
import weakref

import pytest
from prometheus_client import CollectorRegistry

from kubeloop import Key, Kind, Stop
from kubeloop.informers import InformerClosed, InformerFactory, StaleCache, drop_managed_fields
from kubeloop.machinery import SelectorError
from kubeloop.testing import eventually


def test_a_handler_sees_the_first_list_and_then_each_change_in_order(config_maps, watching, listen):
    config_maps.create("old")
    informer = watching(config_maps)
    heard, pairs = listen(informer), []
    informer.add_handler(on_update=lambda old, new: pairs.append((old["data"], new["data"])))
    assert heard.registration.wait_for_sync(30)
    assert heard == [("add", "old")]

    config_maps.create("new", data={"n": "1"})
    config_maps.patch("new", data={"n": "2"})
    config_maps.delete("new")
    heard.becomes(("add", "old"), ("add", "new"), ("update", "new"), ("delete", "new"))
    assert [obj.in_initial_list for obj in heard.objects] == [True, False, False, False]
    assert not heard.objects[-1].final_state_unknown
    assert {obj.kind for obj in heard.objects} == {config_maps.kind}
    assert eventually(lambda: pairs) == [({"n": "1"}, {"n": "2"})]


def test_handlers_added_during_a_stream_miss_nothing_and_get_nothing_twice(
    config_maps, watching, listen
):
    informer, listeners = watching(config_maps), []
    for n in range(40):
        config_maps.create(f"c{n}")
        listeners.append(listen(informer))
    for heard in listeners:
        heard.becomes(*(("add", f"c{n}") for n in range(40)))


def test_a_removed_handler_loses_its_backlog_and_is_not_waited_for(config_maps, watching, listen):
    for name in "abc":
        config_maps.create(name)
    informer, release, seen = watching(config_maps), Stop(), []
    registration = informer.add_handler(on_add=lambda obj: (seen.append(obj.name), release.wait()))
    eventually(lambda: seen)
    registration.close()
    registration.close()
    assert registration.wait_for_sync(30) is False
    release.set()
    informer.close()  # joins the handler's thread
    assert seen == ["a"]


def test_a_slow_handler_delays_nobody_and_is_named(
    config_maps, watching, listen, factory_on, control_plane, caplog, monkeypatch
):
    monkeypatch.setattr("kubeloop.informers.handlers._WARN_AT_BACKLOG", 5)
    registry, release, entered = CollectorRegistry(), Stop(), Stop()
    with control_plane.client(registry=registry) as client:
        informer = watching(config_maps, on=factory_on(client))
        informer.add_handler(on_add=lambda obj: (entered.set(), release.wait()), name="sloth")
        heard = listen(informer)
        try:
            config_maps.create("first")
            assert entered.wait(30)
            for n in range(8):
                config_maps.create(f"c{n}")
            eventually(lambda: len(heard) == 9)
            labels = {"informer": informer.status().name, "handler": "sloth"}
            assert registry.get_sample_value("kubeloop_informer_handler_backlog", labels) == 8
        finally:
            release.set()
    assert len(informer.lister.keys()) == 9
    assert caplog.text.count("the handler sloth is 5 changes behind") == 1


def test_resync_is_per_handler_and_makes_no_request(config_maps, watching, listen):
    config_maps.create("a")
    informer = watching(config_maps)
    contact = informer._shared._reflectors[config_maps.namespace].last_contact
    eager, content = listen(informer, resync=0.01), listen(informer)
    eventually(lambda: eager.count(("update", "a")) >= 5)
    assert content == [("add", "a")]
    assert informer.status().lists == 1
    assert informer._shared._reflectors[config_maps.namespace].last_contact == contact


def test_nothing_that_a_reader_does_changes_the_cache(config_maps, watching):
    config_maps.create("a", {"labels": {"k": "v"}}, data={"k": "v"})
    informer = watching(config_maps)

    def vandalise(obj):
        obj.labels["k"] = obj["data"]["k"] = "spoilt"
        return "spoilt"

    informer.add_index("vandal", vandalise)
    informer.add_handler(on_add=vandalise).wait_for_sync(30)
    lister = informer.lister
    for obj in [
        lister.get(config_maps.key("a")),
        *lister.list(),
        *lister.by_index("vandal", "spoilt"),
    ]:
        vandalise(obj)
    assert lister.list(label_selector="k=v") == [config_maps.get("a")]


def test_selectors_are_the_servers_and_leaving_one_is_a_delete(config_maps, watching, listen):
    config_maps.create("in", {"labels": {"mine": "yes"}})
    config_maps.create("out")
    heard = listen(watching(config_maps, label_selector={"mine": "yes"}))
    named = watching(config_maps, field_selector="metadata.name=out")
    config_maps.patch("out", metadata={"labels": {"mine": "yes"}})
    config_maps.patch("in", metadata={"labels": None})
    heard.becomes(("add", "in"), ("add", "out"), ("delete", "in"))
    assert named.lister.keys() == [config_maps.key("out")]


def test_a_metadata_only_cache_holds_no_content_and_cannot_be_written_back(config_maps, watching):
    config_maps.create("listed", data={"big": "x" * 100_000})
    informer = watching(config_maps, metadata_only=True)
    config_maps.create("watched", data={"big": "x" * 100_000})
    eventually(lambda: informer.status().objects == 2)
    assert informer.status().bytes < 5000
    for obj in informer.lister.list():
        assert (obj.kind, sorted(obj)) == (config_maps.kind, ["apiVersion", "kind", "metadata"])
        with pytest.raises(ValueError, match="Use patch"):
            config_maps.client.update(obj)


def test_a_transform_runs_page_by_page_and_cannot_lose_the_identity(
    config_maps, watching, factory_on, control_plane
):
    made = [config_maps.create(f"c{n}", data={"keep": "1", "drop": "2"}) for n in range(6)]
    registry, pages_read = CollectorRegistry(), []
    labels = {"code": "200", "method": "GET", "host": control_plane.url.partition("//")[2]}

    def trim(obj):
        pages_read.append(registry.get_sample_value("rest_client_requests_total", labels))
        return {"keep": obj["data"]["keep"]}

    with control_plane.client(registry=registry) as client:
        informer = watching(config_maps, on=factory_on(client, page_size=2), transform=trim)
    assert [n - pages_read[0] for n in pages_read] == [0, 0, 1, 1, 2, 2]
    kept = informer.lister.get(made[0].key)
    assert (kept["keep"], kept.uid, kept.partial, "data" in kept) == ("1", made[0].uid, True, False)
    trimmed = watching(config_maps, transform=drop_managed_fields).lister.get(made[0].key)
    assert "managedFields" in made[0]["metadata"].keys() - trimmed["metadata"].keys()


def test_an_odd_object_or_failing_callback_affects_that_object_alone(gadgets, watching, caplog):
    def size_of(obj):
        return str(obj["spec"]["size"] + 1)

    gadgets.create("mistyped", spec={"size": "large"})
    informer, handled = watching(gadgets, transform=lambda obj: size_of(obj) and None), []
    informer.add_index("size", size_of)
    informer.add_handler(on_add=lambda obj: handled.append(size_of(obj)))
    gadgets.create("empty")
    gadgets.create("huge", spec={"size": 1, "text": "<" * 200_000, "more": "x" * 200_000})
    gadgets.create("plain", spec={"size": 1}, unknownToAnySchema=[1])

    eventually(lambda: handled == ["2", "2"])
    assert len(informer.lister.keys()) == 4
    assert sorted(obj.name for obj in informer.lister.by_index("size", "2")) == ["huge", "plain"]
    assert informer.lister.get(gadgets.key("plain"))["unknownToAnySchema"] == [1]
    for culprit in ("transform", "index 'size'", "handler"):
        assert sum(culprit in line and "/mistyped" in line for line in caplog.messages) == 1
    assert informer.status().errors == 0


def test_an_index_is_back_filled_kept_current_and_added_once(config_maps, watching):
    config_maps.create("a", data={"x": "", "y": ""})
    informer = watching(config_maps)
    informer.add_index("keys", lambda obj: list(obj.get("data", ())))
    informer.add_index("keys", lambda obj: ["ignored"])

    def filed(value, index="keys"):
        return [obj.name for obj in informer.lister.by_index(index, value)]

    assert (filed("x"), filed("ignored"), filed(config_maps.namespace, "namespace")) == (
        ["a"],
        [],
        ["a"],
    )
    config_maps.patch("a", data={"x": None, "z": ""})
    eventually(lambda: filed("z"))
    assert (filed("x"), filed("y")) == ([], ["a"])
    with pytest.raises(KeyError, match="no index 'nope', only namespace, keys"):
        filed("x", "nope")


@pytest.mark.parametrize("spell", [Key.parse, str, lambda text: [Key.parse(text), text]])
def test_in_an_index_a_key_stands_for_its_text(config_maps, watching, spell):
    config_maps.create("a", data={"secret": "ns/tls"})
    informer = watching(config_maps)
    informer.add_index("secret", lambda obj: spell(obj["data"]["secret"]))
    values = (Key("ns", "tls"), "ns/tls", "ns", "tls")
    assert [len(informer.lister.by_index("secret", value)) for value in values] == [1, 1, 0, 0]


def test_a_lister_takes_one_namespace(config_maps, watching):
    with pytest.raises(TypeError, match="one namespace, or None for all"):
        watching(config_maps).lister.list(namespace=["a"])


def test_equal_requests_share_a_watch_that_ends_with_its_last_user(
    config_maps, factory, watching, listen
):
    idle = threading.active_count()
    first = watching(config_maps, label_selector="a!=1,b!=2")
    second = watching(
        config_maps, label_selector="b!=2, a notin (1)", namespace=[config_maps.namespace]
    )
    assert len(factory.status()) == 1
    dropped, kept = listen(first), listen(second)

    first.close()
    first.close()
    config_maps.create("a")
    kept.becomes(("add", "a"))
    assert dropped == []
    with pytest.raises(InformerClosed):
        listen(first)
    with pytest.raises(InformerClosed):
        first.lister.list()

    cache = weakref.ref(second._shared)
    second.close()
    assert (factory.status(), threading.active_count()) == ([], idle)
    del first, second, dropped, kept
    gc.collect()
    assert cache() is None
    assert watching(config_maps, label_selector="a!=1,b!=2").lister.keys() == [config_maps.key("a")]


def test_a_handler_can_close_its_own_informer(config_maps, factory, watching):
    informer = watching(config_maps)
    informer.add_handler(on_add=lambda obj: informer.close())
    config_maps.create("a")
    eventually(lambda: factory.status() == [])


def test_a_cache_that_is_not_filled_never_passes_for_an_empty_one(config_maps, listen):
    config_maps.create("a")
    factory = InformerFactory(config_maps.client)
    informer = factory.get(config_maps.kind, namespace=config_maps.namespace)
    heard = listen(informer)
    with pytest.raises(StaleCache, match=r"has not been started: call start\(\)"):
        informer.lister.get(config_maps.key("a"))
    with factory:
        assert informer.lister.keys() == [config_maps.key("a")]  # the read waits for the list
        heard.becomes(("add", "a"))
    with pytest.raises(InformerClosed):
        factory.get(config_maps.kind)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"label_selector": "a in b"}, SelectorError, "bad label selector"),
        ({"field_selector": "a"}, SelectorError, "bad field selector"),
        ({"namespace": "a,b"}, ValueError, "For several namespaces, pass a list"),
    ],
)
def test_a_bad_request_fails_where_it_is_made(factory, options, error, message):
    with pytest.raises(error, match=message):
        factory.get(Kind("v1", "Pod"), **options)
    assert factory.status() == []
