import pytest
from prometheus_client import Counter

from kubeloop import Controller, Key, Kind, Manager, Request
from kubeloop.controllers import add_finalizer, create_or_update
from kubeloop.informers import NamespaceSet
from kubeloop.machinery import SelectorError
from kubeloop.testing import OfflineManager, RecordedEvent

WIDGET = Kind("example.com/v1", "Widget")


def widget(name, namespace="default", **labels):
    metadata = {"namespace": namespace, "name": name, "labels": labels}
    return {
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "metadata": metadata,
        "spec": {"n": 3},
    }


class Widgets(Controller):
    def __init__(self, manager):
        super().__init__("widgets")
        self.client, self.recorder = manager.client, manager.recorder("widgets")
        self.widgets = manager.informers.get(WIDGET)
        self.watch(self.widgets)

    def reconcile(self, request):
        if (found := self.widgets.lister.get(request.key)) is not None:
            self.client.apply({"data": {"n": found["spec"]["n"]}}, owner=found)
            self.recorder.normal(found, "Applied", "done")


def test_reconcile_runs_against_plain_dicts():
    manager = OfflineManager([widget("a")])
    Widgets(manager).reconcile(Request(Key("default", "a")))

    (applied,), options = manager.client.apply.call_args
    assert applied == {"data": {"n": 3}}
    assert options["owner"].uid
    assert manager.events == [RecordedEvent("Normal", Key("default", "a"), "Applied", "done")]


def test_an_event_keeps_its_action_and_what_it_relates_to():
    manager = OfflineManager([widget("a"), widget("b")])
    lister = manager.informers.get(WIDGET).lister
    a, b = lister.get("default/a"), lister.get("default/b")
    manager.recorder("widgets").warning(a, "Clash", "taken", action="Bind", related=b)
    assert manager.events == [RecordedEvent("Warning", a.key, "Clash", "taken", "Bind", b.key)]


def test_the_mock_client_refuses_a_call_that_the_real_one_would():
    with pytest.raises(TypeError):
        OfflineManager().client.apply({}, no_such_option=True)


def test_listers_honour_namespaces_selectors_indexes_and_later_changes():
    manager = OfflineManager([widget("a", tier="x"), widget("b"), widget("c", "other", tier="x")])
    namespaces = NamespaceSet(["default"])
    informer = manager.informers.get(
        WIDGET, namespace=namespaces, label_selector="tier", metadata_only=True
    )
    informer.add_index("tier", lambda obj: obj.labels["tier"])
    assert [obj.name for obj in informer.lister.by_index("tier", "x")] == ["a"]
    assert "spec" not in informer.lister.get("default/a")

    manager.put(widget("b", tier="x"))
    manager.remove(WIDGET, "default/a")
    namespaces.add("other")
    assert sorted(obj.name for obj in informer.lister.by_index("tier", "x")) == ["b", "c"]


def test_an_object_without_a_kind_is_refused():
    with pytest.raises(ValueError, match="needs an apiVersion, a kind"):
        OfflineManager([{"metadata": {"name": "a"}}])


def test_the_helpers_for_reconcile_work_on_the_mock_client():
    manager = OfflineManager([widget("a")])
    cached = manager.informers.get(WIDGET).lister.get("default/a")
    held = add_finalizer(manager.client, cached, "example.com/hold")
    assert (held["metadata"]["finalizers"], held.deletion_timestamp) == (["example.com/hold"], None)

    def ensure(name):
        return create_or_update(manager.client, WIDGET, f"default/{name}", lambda obj: None).action

    assert (ensure("a"), ensure("b")) == ("unchanged", "created")


def test_the_mock_client_lists_the_same_objects():
    objects = [widget("b", tier="x"), widget("a"), widget("c", "other", tier="x")]
    client = OfflineManager(objects).client

    def names(**options):
        return [obj.name for obj in client.list(WIDGET, **options)]

    assert names() == ["a", "b", "c"]
    assert names(namespace="default", label_selector="tier") == ["b"]
    assert names(field_selector="metadata.name!=b") == ["a", "c"]
    assert client.list(Kind("v1", "Pod")) == []
    assert list(client.pages(WIDGET)) == [client.list(WIDGET)]
    assert all(obj.partial for obj in client.list(WIDGET, metadata_only=True))
    assert "spec" not in client.get(WIDGET, "default/a", metadata_only=True)


def test_a_listers_missing_selector_does_not_select_everything():
    lister = OfflineManager([widget("a")]).informers.get(WIDGET).lister
    assert len(lister.list(label_selector={})) == 1
    with pytest.raises(SelectorError, match="None"):
        lister.list(label_selector=lister.get("default/a").at("spec", "selector"))


def test_it_offers_all_that_a_constructor_may_ask_of_a_manager():
    for _ in range(2):  # which a shared registry would refuse
        manager = OfflineManager()
        Counter("made", "Things made.", registry=manager.registry).inc()
        assert manager.registry.get_sample_value("made_total") == 1
    manager.add(Widgets(manager))
    manager.add_ready_check("backend", lambda: False)
    assert isinstance(manager, Manager) and manager.is_leader
    assert manager.status()["readyz"]["backend"] == "the check returned False"
    with pytest.raises(RuntimeError, match="cannot run: call the controller's reconcile"):
        manager.run()


def test_the_generation_rises_with_the_spec_alone():
    manager, bigger = OfflineManager(), widget("a") | {"spec": {"n": 4}}
    states = [widget("a"), widget("a", tier="x"), bigger]
    assert [manager.put(state).generation for state in states] == [1, 1, 2]

    read = manager.informers.get(WIDGET).lister.get("default/a")
    read["spec"]["n"] = 5
    edited = manager.put(read)
    assert edited.generation == 3
    assert edited.resource_version != read.resource_version
