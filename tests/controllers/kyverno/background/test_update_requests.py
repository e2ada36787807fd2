"""Beside Kyverno: started as its chart starts it, with the chart's RBAC, and sent its requests."""

import pytest
from background_support import (
    CHART,
    CONFIG_MAP,
    NAME,
    NAMESPACE,
    PREFIX,
    Program,
    World,
    grant_as_the_chart,
)
from builders import manifest

from kubeloop import Key, Kind
from kubeloop.controllers.kyverno import crds
from kubeloop.testing import ControlPlane, eventually

USER = "chart"
OTHERS = ("clusterpolicies", "policies", "policyexceptions", "globalcontextentries")


@pytest.fixture(scope="module", params=["v2", "v1beta1", "upstream v2", "upstream v1beta1"])
def setting(request, tmp_path_factory):
    version = request.param.split()[-1]
    if request.param.startswith("upstream"):
        folder = request.getfixturevalue("corpus") / "kyverno" / "crds"
        definitions = [folder / f"kyverno.io_{name}.yaml" for name in OTHERS]
        old = "v1.10.0" if version == "v1beta1" else ""
        definitions.append(folder / old / "kyverno.io_updaterequests.yaml")
    else:
        definitions = crds.load(*OTHERS, "updaterequests")
        definitions[-1]["spec"]["versions"][0]["name"] = version
    with ControlPlane() as plane, plane.client() as client:
        plane.install_crds(*definitions)
        client.create(manifest(NAMESPACE, "kyverno"))
        grant_as_the_chart(client, USER)
        logs, kubeconfig = tmp_path_factory.mktemp("logs"), plane.kubeconfig_for(user=USER)
        with Program(plane, logs, *CHART.split(), kubeconfig=kubeconfig) as program:
            yield plane, program, Kind(f"kyverno.io/{version}", "UpdateRequest")


class Admission(World):
    """Plays Kyverno's webhook. What it generates is a ConfigMap, `copy-of-` its trigger."""

    def __init__(self, client, program, kind):
        super().__init__(client, program)
        self.kind = kind

    def rule(self, form="data", *, value="1", **more):
        rule = super().rule(form, kind="ConfigMap", **more)
        rule["generate"]["name"] = f"copy-of-{NAME}"
        if form == "data":
            rule["generate"]["data"] = {"data": {"value": value}}
        return rule

    def policy(self, *rules, **spec):
        self.put_policy(*rules, **spec)
        eventually(self.record, timeout=60)

    def source(self, name="a", value="1"):
        source = manifest(CONFIG_MAP, f"{self.vault}/{name}", data={"value": value})
        return self.client.create(source)

    def copy(self, name="a"):
        return self.get(f"copy-of-{name}", CONFIG_MAP)

    def value(self, name="a"):
        copy = self.copy(name)
        return copy and copy.at("data", "value", default="")

    def ask(self, trigger, operation="", *, old=None, delete=False, type="generate", **more):
        """`trigger` may be a list. With no operation, it is named as a label would name it."""
        triggers = trigger if isinstance(trigger, list) else [trigger]
        references = [self._reference(one, named=bool(operation)) for one in triggers]
        spec = {
            "requestType": type,
            "policy": self.name,
            "rule": "rule",
            "resource": references[0],
            "deleteDownstream": delete,
            "context": self._context(triggers[0], operation, old),
        }
        if self.kind.version == "v2" and type == "generate":
            items = [{"rule": "rule", "trigger": r, "deleteDownstream": delete} for r in references]
            spec |= {"rule": "", "resource": {}, "deleteDownstream": False, "ruleContext": items}
        metadata = {"generateName": "ur-", "labels": {PREFIX + "policy-name": self.name}}
        request = manifest(self.kind, Key("kyverno", ""), metadata, spec=spec)
        status = {"status": {"state": "Pending", **more}}
        key = self.client.create(request).key
        return self.client.patch(self.kind, key, status, subresource="status")

    def done(self, request):
        eventually(lambda: self.get(str(request.key), self.kind) is None, timeout=60)

    def states(self, request):
        """Every status that it has from now until it is deleted."""
        options = {"namespace": "kyverno", "field_selector": {"metadata.name": request.name}}
        seen, version = [], request.resource_version
        with self.client.watch(self.kind, resource_version=version, **options) as events:
            for event in events:
                if event.type == "DELETED":
                    return seen
                if event.type == "MODIFIED":
                    seen.append(event.object["status"])
        raise AssertionError(f"it was not deleted, after {seen}")

    def _reference(self, trigger, *, named):
        reference = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": trigger.namespace}
        if self.kind.version == "v1beta1":
            return reference | {"name": trigger.name}
        return reference | {"uid": trigger.uid} | ({"name": trigger.name} if named else {})

    def _context(self, trigger, operation, old):
        if not operation:
            return {}
        user = {"username": "ada"}
        request = {
            "uid": "1",
            "kind": {"group": "", "version": "v1", "kind": "ConfigMap"},
            "resource": {"group": "", "version": "v1", "resource": "configmaps"},
            "name": trigger.name,
            "namespace": trigger.namespace,
            "operation": operation,
            "userInfo": user,
            "oldObject" if operation == "DELETE" else "object": trigger.to_dict(),
            **({"oldObject": old.to_dict()} if old else {}),
        }
        info = {"operation": operation, "admissionRequest": request}
        return {"userInfo": {"userInfo": user}, "admissionRequestInfo": info}

    def serve(self, name="a"):
        trigger = self.trigger(name)
        self.done(self.ask(trigger, "CREATE"))
        return trigger


@pytest.fixture
def world(setting):
    plane, program, kind = setting
    with plane.client() as client:
        world = Admission(client, program, kind)
        yield world
        world.delete_policy()


def test_a_request_is_carried_out_completed_and_deleted(world):
    world.policy(world.rule(value="{{ request.userInfo.username }} {{ request.operation }}"))
    trigger = world.trigger()
    world.stays(None)  # nothing watches triggers
    assert [s["state"] for s in world.states(world.ask(trigger, "CREATE"))] == ["Completed"]
    assert world.value() == "ada CREATE"
    assert world.client.get(world.policy_kind, world.policy_key).at("status") is None


def test_it_repairs_and_cleans_up_as_requests_ask(world):
    world.policy(world.rule(synchronize=True))
    first, second = world.serve("a"), world.serve("b")
    world.edit("copy-of-a", value="edited")
    world.done(world.ask(first))
    assert world.value() == "1"

    world.delete(CONFIG_MAP, "a")
    world.done(world.ask(first, "DELETE", delete=True))
    assert (world.value("a"), world.value("b")) == (None, "1")

    world.unmatch("b")
    world.done(world.ask(world.get("b", CONFIG_MAP), "UPDATE", old=second, delete=True))
    assert world.value("b") is None


def test_a_deleted_source_takes_only_its_copies_and_a_new_one_brings_them_back(world):
    world.source()
    world.policy(world.rule("clone", synchronize=True))
    trigger = world.serve()
    world.done(world.ask(trigger, delete=True))  # the source's deletion was refused
    assert world.value() == "1"
    world.delete(CONFIG_MAP, f"{world.vault}/a")
    world.done(world.ask(trigger, delete=True))
    assert world.value() is None
    world.source(value="2")
    world.becomes("2")


def test_a_mutation_runs_on_the_object_in_the_request(world):
    world.client.create(manifest(CONFIG_MAP, world.key("copy-of-a")))
    rule = world.mutation({"data": {"value": "{{ request.object.data.size }}"}}, target="copy-of-a")
    rule["mutate"]["targets"][0]["kind"] = "ConfigMap"
    world.policy(rule)
    old, new = world.trigger(size="1"), world.edit(size="2")
    world.edit(size="3")
    world.done(world.ask(new, "UPDATE", old=old, type="mutate"))
    assert world.value() == "2"


def test_the_policy_controller_serves_existing_triggers_spreads_edits_and_cleans_up(world):
    world.trigger()
    world.policy(world.rule(synchronize=True, generateExisting=True))
    world.becomes("1")
    world.policy(world.rule(synchronize=True, value="2"))
    world.becomes("2")
    world.delete_policy()
    assert world.value() is None
    assert not world.client.list(world.kind, label_selector={PREFIX + "policy-name": world.name})


def test_it_adopts_what_kyverno_generated_under_either_form_of_label(world):
    common = {"policy-name": world.name, "policy-namespace": "", "rule-name": "rule"}
    common |= {"trigger-group": "", "trigger-version": "v1", "trigger-kind": "ConfigMap"}
    common |= {"trigger-namespace": world.name}
    for name, own in [("a", {"trigger-uid": world.trigger("a").uid}), ("b", {"trigger-name": "b"})]:
        labels = {PREFIX + label: value for label, value in (common | own).items()}
        labels["app.kubernetes.io/managed-by"] = "kyverno"
        world.client.create(manifest(CONFIG_MAP, world.key(f"copy-of-{name}"), {"labels": labels}))
    world.trigger("b")
    world.policy(world.rule(synchronize=True))
    world.becomes("1", "a")
    world.becomes("1", "b")


only_ours = pytest.mark.parametrize("setting", ["v2"], indirect=True)


@pytest.mark.parametrize("setting", ["v2", "v1beta1"], indirect=True)
def test_a_change_that_never_happened_gets_five_tries_and_harms_nothing(world):
    world.policy(world.rule(synchronize=True))
    trigger = world.serve()
    states = world.states(world.ask(trigger, "DELETE", delete=True))
    assert [status["state"] for status in states] == ["Failed", "Pending"] * 4
    assert "has not been deleted" in states[0]["message"]
    assert states[-1].get("retryCount") == (4 if world.kind.version == "v2" else None)
    assert "gave up" in eventually(world.errors)
    assert world.value() == "1"


@only_ours
def test_one_failing_item_neither_stops_nor_repeats_the_others(world):
    world.policy(world.rule(value="{{ request.object.data.size }}"))
    triggers = [world.trigger("bad"), *(world.trigger(f"t{n}", size="1") for n in range(20))]
    request = world.ask(triggers)
    eventually(lambda: world.get(str(request.key), world.kind).at("status", "retryCount"))
    world.edit("bad", size="2")
    world.done(request)
    assert [world.value(one.name) for one in triggers] == ["2", *["1"] * 20]
    passed = {"policy_name": world.name, "rule_result": "pass"}
    assert world.program.metric("kyverno_policy_results_total", **passed) == 21


@only_ours
def test_a_backlog_of_large_requests_drains_after_a_restart(world):
    world.policy(world.rule())
    with world.program.down():
        pairs = [[world.trigger(f"{side}{n}") for side in "ab"] for n in range(30)]
        requests = [world.ask(pair) for pair in pairs]
    for request in requests:
        world.done(request)
    assert all(world.value(one.name) == "1" for pair in pairs for one in pair)


@only_ours
def test_requests_that_are_not_ours_to_run_are_left_alone(world):
    world.policy(world.rule())
    trigger = world.trigger()
    left = [world.ask(trigger, type="cel-generate"), world.ask(trigger, state="Skip")]
    world.stays(None)
    for request in left:
        assert world.get(str(request.key), world.kind).resource_version == request.resource_version
        world.client.delete(world.kind, request.key)


@only_ours
def test_a_request_for_a_policy_that_is_gone_deletes_only_what_is_listed_and_its_own(world):
    world.policy(world.rule())
    trigger, _ = world.serve("a"), world.serve("b")
    world.delete_policy()
    kind = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": world.name}
    listed = [kind | {"name": "copy-of-a"}, kind | {"name": "a"}]
    world.done(world.ask(trigger, delete=True, generatedResources=listed))
    assert (world.value("a"), world.value("b")) == (None, "1")
    assert world.get("a", CONFIG_MAP) is not None


@only_ours
def test_a_request_that_is_ahead_of_its_update_waits_for_it(world):
    world.policy(world.rule(synchronize=True, value="{{ request.object.data.size }}"))
    old = world.trigger(size="1")
    announced = world.get("a", CONFIG_MAP)
    announced["data"]["size"] = "2"
    request = world.ask(announced, "UPDATE", old=old)

    def has_been_tried():
        current = world.get(str(request.key), world.kind)
        return current is None or current.at("status", "retryCount")

    eventually(has_been_tried, timeout=60)
    world.edit(size="2")
    world.done(request)
    assert world.value() == "2"


@only_ours
def test_a_listed_object_that_may_not_be_read_fails_the_request_and_spares_the_rest(world):
    world.policy(world.rule())
    trigger = world.serve()
    world.delete_policy()
    place = {"apiVersion": "v1", "namespace": world.name, "name": "copy-of-a"}
    listed = [place | {"kind": "Secret"}, place | {"kind": "ConfigMap"}]
    request = world.ask(trigger, delete=True, generatedResources=listed)
    status = eventually(lambda: world.get(str(request.key), world.kind).at("status", "message"))
    assert "secrets" in status
    assert world.value() is None
    world.client.delete(world.kind, request.key)


@only_ours
def test_a_source_that_comes_after_the_request_has_gone_is_cloned_for_a_creation(world):
    world.policy(world.rule("clone", match=world.match(operations=["CREATE"])))
    request = world.ask(world.trigger(), "CREATE")
    eventually(lambda: world.get(str(request.key), world.kind).at("status", "retryCount"))
    world.client.delete(world.kind, request.key)
    world.source()
    world.becomes("1")
