import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeloop import Controller, Kind
from kubeloop.client import DiscoveryFailed, ServerError
from kubeloop.controllers.crdsync import SchemaRegistry
from kubeloop.machinery import Stopped
from kubeloop.policy.patches import built_in_merge_keys
from kubeloop.testing import eventually

POD, ROLE = Kind("v1", "Pod"), Kind("rbac.authorization.k8s.io/v1", "Role")
DEPLOYMENT = Kind("apps/v1", "Deployment")
HPA = "HorizontalPodAutoscaler"


@pytest.fixture(scope="module")
def registry(control_plane):
    with control_plane.client() as client:
        yield SchemaRegistry(client)


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        (("", "v1", "Pod"), ["v1 Pod"]),
        (("*", "*", "Deployment"), ["apps/v1 Deployment"]),
        (("*", "v1", "Event"), ["v1 Event", "events.k8s.io/v1 Event"]),
        (("auto*", "*", HPA), [f"autoscaling/v2 {HPA}"]),
        (("autoscaling", "v?", HPA), [f"autoscaling/v2 {HPA}", f"autoscaling/v1 {HPA}"]),
        (("autoscaling", "v1", "*"), [f"autoscaling/v1 {HPA}"]),
        (("batch", "*", "*J?b"), ["batch/v1 CronJob", "batch/v1 Job"]),
        (("", "*", "Deployment"), []),
        (("*", "*", "pod"), []),
        (("*", "*", "[P]o*"), []),
        (("*", "*", "*e" * 200 + "!"), []),
    ],
)
def test_selectors_are_case_sensitive_globs(registry, selector, expected):
    assert [str(found.kind) for found in registry.resources(*selector)] == expected


@pytest.mark.parametrize(
    ("kind", "path", "keys"),
    [
        (POD, "spec.containers", ("name",)),
        (POD, "spec.volumes", ("name",)),
        (POD, "spec.containers.volumeMounts", ("mountPath",)),
        (POD, "spec.containers.ports", ("containerPort", "protocol")),
        (POD, "metadata.ownerReferences", ("uid",)),
        (POD, "metadata.finalizers", ()),
        (DEPLOYMENT, "spec.template.spec.containers.env", ("name",)),
        (POD, "spec.tolerations", None),
        (POD, "spec.containers.args", None),
        (POD, "spec.containers.resources.claims", None),  # keyed for server-side apply alone
        (POD, "spec.nothing.here", None),
        (POD, "metadata.labels", None),
        (Kind("apps/v1", "Pod"), "spec.containers", None),
    ],
)
def test_a_list_merges_by_key_only_where_its_patch_strategy_says_so(registry, kind, path, keys):
    assert registry.merge_keys(kind, tuple(path.split("."))) == keys
    assert built_in_merge_keys(kind, tuple(path.split("."))) == keys


def test_every_built_in_kind_has_a_skeleton_of_the_right_shape(registry):
    kinds = [r.kind for r in registry.resources("*", "*", "*") if not r.kind.group.endswith("test")]
    kinds = [kind for kind in kinds if "." not in kind.group or kind.group.endswith(".k8s.io")]
    assert len(kinds) > 50
    for kind in [*kinds, Kind("autoscaling/v1", "Scale")]:
        faults = {error.fault for error in registry.validate(registry.skeleton(kind))}
        assert faults <= {"value", "required"}, kind
    (container,) = registry.skeleton(POD)["spec"]["containers"]
    assert (container["args"], container["stdin"]) == ([""], False)


def test_no_reader_can_change_what_the_others_see(registry):
    with pytest.raises(TypeError):
        registry.schema(POD)["properties"]["spec"] = {}
    registry.skeleton(POD)["spec"].clear()
    assert registry.skeleton(POD)["spec"]


def test_schemas_are_fetched_once_and_only_for_groups_in_use(spy):
    registry = SchemaRegistry(spy)
    assert spy.calls == []
    with ThreadPoolExecutor(4) as pool:
        schemas = list(pool.map(registry.schema, [ROLE] * 8))
    assert all(schema is schemas[0] for schema in schemas)
    assert "description" not in json.dumps(schemas[0], default=dict)
    assert registry.merge_keys(Kind("example.com/v1", "Widget"), ("spec", "parts")) is None
    assert spy.calls == ["discover", f"/openapi/v3/apis/{ROLE.api_version}"]


def test_made_up_kinds_reach_no_url_and_cause_few_requests(spy):
    registry = SchemaRegistry(spy)
    for number in range(200):
        assert registry.schema(Kind(f"../../{number}/v1", "Nothing")) is None
    assert registry.schema(Kind("*/*", "Pod")) is None
    assert set(spy.calls) == {"discover"}
    assert len(spy.calls) < 5


class Impatient(Controller):
    def __init__(self, work):
        super().__init__("impatient", timeout=0.05, max_retries=0)
        self.work, self.errors = work, []

    def reconcile(self, request):
        try:
            self.work()
        except Stopped as error:
            self.errors.append(error)


def test_a_slow_group_holds_up_only_its_own_readers_and_those_can_be_stopped(spy):
    registry, entered, release = SchemaRegistry(spy), threading.Event(), threading.Event()

    def hold(path):
        if "rbac" in path:
            entered.set()
            assert release.wait(60)

    spy.before_request = hold
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(registry.schema, ROLE)
        assert entered.wait(60)
        assert registry.schema(Kind("coordination.k8s.io/v1", "Lease"))
        assert registry.resources(ROLE.group, "*", "Role")
        reader = Impatient(lambda: registry.schema(ROLE))
        reader.enqueue("key")
        reader.run_until_idle()
        assert reader.errors and not slow.done()
        release.set()
    assert slow.result()


def test_a_failure_is_never_taken_for_an_absence_and_its_end_is_announced(spy):
    registry, heard = SchemaRegistry(spy), []
    registry.subscribe(lambda: 1 / 0)
    registry.subscribe(lambda: heard.append("open"))
    registry.subscribe(lambda: heard.append("closed")).close()

    def fail(path):
        raise ServerError("overloaded", code=503)

    spy.before_request = fail
    for _ in range(20):
        with pytest.raises(DiscoveryFailed, match=f"{ROLE.api_version}: overloaded"):
            registry.schema(ROLE)
    assert len(spy.calls) < 5

    spy.before_request = lambda path: None
    registry.refresh_schemas(ROLE.api_version)
    schema = registry.schema(ROLE)
    assert schema and heard == ["open"]

    spy.before_request = fail
    with pytest.raises(DiscoveryFailed):
        registry.refresh_schemas(ROLE.api_version)
    assert registry.schema(ROLE) is schema


def test_an_empty_answer_is_no_schema_and_garbage_is_a_failure(spy, monkeypatch):
    registry = SchemaRegistry(spy)
    registry.refresh_kinds()
    monkeypatch.setattr(spy, "request", lambda _, path, **__: b"" if "rbac" in path else b"<html>")
    assert registry.schema(ROLE) is None
    with pytest.raises(DiscoveryFailed, match="not an OpenAPI document"):
        registry.schema(POD)


def test_a_custom_resource_has_all_its_lists_replaced(registry, crds):
    item = {"type": "object", "required": ["id"], "properties": {"id": {"type": "string"}}}
    keyed = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id"]}
    spec = {"type": "object", "properties": {"parts": {"type": "array", "items": item, **keyed}}}
    crds.apply(kind := crds.new_kind(), spec)
    eventually(lambda: SchemaRegistry(crds.client).schema(kind))
    registry.refresh_kinds()

    for path in (("spec", "parts"), ("metadata", "finalizers")):
        assert registry.merge_keys(kind, path) is None
