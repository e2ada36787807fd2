import pytest
import yaml
from builders import manifest

from kubeloop.controllers.crdsync import SchemaRegistry
from kubeloop.controllers.kyverno.kinds import CLUSTER_POLICY
from kubeloop.controllers.kyverno.mutation_check import check_mutations
from kubeloop.policy import compile_policy
from kubeloop.testing import eventually


@pytest.fixture(scope="module")
def registry(control_plane):
    with control_plane.client() as client:
        yield SchemaRegistry(client)


@pytest.fixture
def check(registry):
    """The problems of a rule that matches `kinds`. `mutate` and `rest` are YAML."""

    def check(kinds, mutate, rest="{}", **spec):
        match = {"any": [{"resources": {"kinds": kinds.split()}}]}
        rule = {"name": "r", "match": match, "mutate": yaml.safe_load(mutate)}
        rules = [rule | yaml.safe_load(rest)]
        policy = compile_policy(manifest(CLUSTER_POLICY, "p", spec={"rules": rules, **spec}))
        assert policy.rules, policy.problems
        return check_mutations(policy, registry)

    return check


def merge(patch):
    return f"patchStrategicMerge: {patch}"


def operations(*lines):
    return yaml.safe_dump({"patchesJson6902": "\n".join(f"- {line}" for line in lines)})


def loop(*bodies):
    entries = [{"list": "request.object.spec.containers", **yaml.safe_load(b)} for b in bodies]
    return yaml.safe_dump({"foreach": entries})


def targeting(api_version, kind, mutate):
    return f"targets: [{{apiVersion: {api_version}, kind: '{kind}'}}]\n{mutate}"


GUARD = "preconditions: [{key: '{{request.object.kind}}', operator: Equals, value: Pod}]"


@pytest.mark.parametrize(
    ("kinds", "mutate", "fault"),
    [
        ("Pod", merge("{spec: {hostNetwrok: true}}"), "spec.hostNetwrok: unknown field"),
        ("Pod", merge("{metadata: {labels: {a: true}}}"), "labels.a: must be a string"),
        ("Pod", merge("{spec: {hostPID: 0}}"), "spec.hostPID: must be a boolean"),
        ("Pod", merge("{spec: {+(priority): high}}"), "spec.priority: must be an integer"),
        ("Pod", merge("{spec: {containers: [{(name): '*', imag: a}]}}"), "imag: unknown field"),
        ("Pod", merge("{spec: {containers: [{(image): '?*', tty: a}]}}"), "tty: must be a boolean"),
        ("Pod", merge("{spec: {nodeNam: '{{request.namespace}}'}}"), "nodeNam: unknown field"),
        ("Pod", merge("{spec: {tolerations: {key: a}}}"), "tolerations: must be a list"),
        ("Pod", operations("{op: add, path: /metadata/labels/a/b, value: c}"), "must be a string"),
        (
            "Pod",
            loop(operations('{op: add, path: "/spec/containers/{{elementIndex}}/x", value: 1}')),
            "spec.containers[0].x: unknown field",
        ),
        ("Nothing Pod Deployment", merge("{spec: {hostPID: true}}"), "in apps/v1 Deployment, spec"),
        ("Node/status", merge("{status: {capcity: {}}}"), "status.capcity: unknown field"),
        (
            "Pod",
            targeting("v1", "ConfigMap", merge("{spec: {}}")),
            "in v1 ConfigMap, spec: unknown",
        ),
        (
            "Pod",
            targeting("apps/v1", "Deployment/scale", merge("{spec: {replicas: '2'}}")),
            "in autoscaling/v1 Scale, spec.replicas: must be an integer",
        ),
    ],
)
def test_a_mistake_in_a_patch_is_found(check, kinds, mutate, fault):
    (problem,) = check(kinds, mutate)
    assert fault in problem.message
    assert str(problem).startswith("policy p, rule r: mutate.")
    assert check(kinds, mutate, schemaValidation=False) == []


@pytest.mark.parametrize(
    ("kinds", "mutate"),
    [
        ("Pod", merge("{spec: {priority: '{{request.object.spec.priority}}'}}")),
        ("Pod", merge("{spec: {containers: '{{request.object.spec.containers}}'}}")),
        ("Pod", merge("{spec: {tolerations: ['{{request.object.spec.tolerations[0]}}']}}")),
        ("Pod", merge("{spec: {'{{request.namespace}}': {a: 1}}}")),
        ("Pod", merge("{spec: {nodeName: null, securityContext: {$patch: replace}}}")),
        ("Pod", merge("{spec: {containers: [{name: a, resources: {limits: {cpu: 1}}}]}}")),
        ("Pod", merge("{spec: {tolerations: [{key: a}], volumes: [{name: a, $patch: delete}]}}")),
        ("Pod", loop(merge("{spec: {priority: '{{elementIndex}}'}}"))),
        ("Pod", operations("{op: replace, path: /metadata/labels/a, value: b}")),
        ("Pod", operations("{op: add, path: /metadata/labels/0, value: b}")),
        ("Service", operations("{op: copy, from: /spec/ports/0/targetPort, path: /spec/type}")),
        ("Pod Deployment", merge("{(kind): Pod, spec: {hostPID: true}}")),
        ("Pod Deployment", loop(merge("{spec: {hostPID: true}}"), merge("{spec: {paused: true}}"))),
        ("Event", merge("{note: a}")),
        ("HorizontalPodAutoscaler", merge("{spec: {targetCPUUtilizationPercentage: 5}}")),
        ("* Nothing Pod/eviction", merge("{deleteOptions: {}}")),
        ("Pod", targeting("v1", "ConfigMap", merge("{data: {a: b}}"))),
        ("Pod", targeting("v1", "{{request.object.kind}}", merge("{data: {a: b}}"))),
    ],
)
def test_what_may_be_right_raises_no_alarm(check, kinds, mutate):
    assert check(kinds, mutate) == []


def test_behind_preconditions_a_fault_must_hold_for_every_kind(check):
    assert check("Pod Deployment", merge("{spec: {hostPID: true}}"), GUARD) == []
    assert check("Pod Deployment", merge("{spec: {nothing: true}}"), GUARD)


def test_a_custom_resource_is_checked_as_far_as_its_schema_goes(check, registry, gadgets):
    eventually(
        lambda: all(registry.schema(r.kind) for r in registry.resources("*", "v?", "Gadget"))
    )
    eventually(lambda: check("Gadget", merge("{metadata: {lables: {}}}")))
    assert check("Gadget", merge("{spec: {anything: 1}}")) == []


def test_upstreams_own_policies_raise_no_alarm(registry, corpus):
    checked, alarms = 0, []
    for path in sorted((corpus / "kyverno").rglob("*.yaml")):
        if "mutate:" not in (text := path.read_text()):
            continue
        for document in yaml.load_all(text, yaml.CSafeLoader):
            if document and document.get("kind") in ("ClusterPolicy", "Policy"):
                policy = compile_policy(document)
                checked += sum(not rule.generates for rule in policy.rules)
                alarms += [f"{path}: {problem}" for problem in check_mutations(policy, registry)]
    assert checked > 50
    assert alarms == []
