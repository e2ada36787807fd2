"""Targets, the order of patches, autogen and the dry run."""

import copy

import pytest

from kubeloop.policy import (
    PLACEHOLDER,
    LimitExceeded,
    PolicyError,
    Skipped,
    TargetMissing,
    Trigger,
    compile_policy,
    dry_patch,
    with_autogen,
)
from kubeloop.policy.errors import NoSuchKind

from .world import LABEL, World, compiled, condition, config_map, making, manifest, thing, variable

SECRETS = [
    thing("Secret", "a", metadata={"labels": {"tier": "web"}}),
    thing("Secret", "b"),
    thing("Secret", "a", "other"),
]
CONTAINERS = [
    {"name": name, "ports": [{"containerPort": 1}, {"containerPort": 2}]} for name in "ab"
]
POD = thing("Pod", spec={"containers": CONTAINERS})
EACH = "request.object.spec.containers"


def targeting(*targets, patch=LABEL):
    return {"mutate": {"targets": [{"kind": "Secret", **one} for one in targets], **patch}}


def patched(mutate, trigger=POD):
    return World().evaluate({"mutate": mutate}, trigger).patch_trigger()


@pytest.mark.parametrize(
    ("target", "keys", "calls"),
    [
        (
            {"namespace": "team", "name": "b", "selector": {"matchLabels": {"x": "y"}}},
            "team/b",
            "get",
        ),
        ({"namespace": "{{ request.namespace }}"}, "team/a team/b", "select"),
        ({"apiVersion": "*", "name": "a"}, "team/a other/a", "select"),
        ({"apiVersion": "v1", "namespace": "o*", "name": "?"}, "other/a", "select"),
        ({"selector": {"matchLabels": {"tier": "w*"}}}, "team/a", "select"),
        ({"namespace": "none"}, "", "select"),
        ({"kind": "Namespace", "name": "team"}, "team", "get"),
        ({"kind": "Namespace", "name": "none"}, "", "get"),
    ],
)
def test_a_full_name_is_one_get_and_anything_else_a_selection(target, keys, calls):
    world = World(*SECRETS, thing("Namespace", "team", ""))
    targets = world.evaluate(targeting(target)).targets()
    assert ([str(found.key) for found in targets.found], targets.failures) == (keys.split(), [])
    assert [call[0] for call in world.calls] == [calls]


def test_a_missing_target_or_kind_fails_and_spares_the_others():
    rule = targeting({"namespace": "team", "name": "gone"}, {"kind": "Unknown"}, {"name": "b"})
    targets = World(*SECRETS).evaluate(rule).targets()
    assert [target.key.name for target in targets.found] == ["b"]
    assert [type(failure) for failure in targets.failures] == [TargetMissing, NoSuchKind]


@pytest.mark.parametrize(
    "target", [{"name": "{{ `null` }}"}, {"selector": {"matchLabels": {"a": "{{ `null` }}"}}}]
)
def test_a_null_does_not_widen_a_target_to_every_object(target):
    targets = World(*SECRETS).evaluate(targeting(target)).targets()
    assert (targets.found, len(targets.failures)) == ([], 1)


def test_a_subresource_is_read_for_each_selected_object():
    world = World(POD)
    (target,) = world.evaluate(targeting({"kind": "Pod/status"})).targets().found
    assert target.resource.subresource == "status"
    assert world.calls == [("select", "Pod", "", ""), ("get", "Pod/status", "team/app")]


def test_each_target_has_its_own_context_and_preconditions():
    entry = {
        "namespace": "team",
        "context": [variable("v", jmesPath="target.metadata.name")],
        "preconditions": [condition("{{ v }}", value="b")],
    }
    patch = {"patchStrategicMerge": {"data": {"k": "{{ v }} {{ request.object.kind }}"}}}
    evaluation = World(*SECRETS).evaluate(targeting(entry, patch=patch))
    first, second = map(evaluation.patch, evaluation.targets().found)
    assert first.cause == "preconditions"
    assert second == SECRETS[1] | {"data": {"k": "b ConfigMap"}}


def test_an_unchanged_target_is_skipped_and_the_one_read_is_left_alone():
    evaluation = World(*SECRETS).evaluate(targeting({"name": "b"}))
    (target,) = evaluation.targets().found
    assert evaluation.patch(target, evaluation.patch(target)).cause == "unchanged"
    assert target.object == SECRETS[1]


def test_after_a_conflict_everything_is_read_and_evaluated_again():
    counter = thing(name="settings", data={"n": "1"})
    patch = {"patchStrategicMerge": {"data": {"n": "{{ @ }}+{{ cm.data.n }}"}}}
    rule = targeting({"kind": "ConfigMap"}, patch=patch) | {
        "context": [config_map()],
        "preconditions": [condition("{{ cm.data.n }}", "NotEquals", "stop")],
    }
    evaluation = World(counter).evaluate(rule)
    (target,) = evaluation.targets().found
    assert evaluation.patch(target)["data"] == {"n": "1+1"}
    counter["data"] = {"n": "2"}
    assert evaluation.patch(target, copy.deepcopy(counter))["data"] == {"n": "2+2"}
    counter["data"] = {"n": "stop"}
    assert evaluation.patch(target, copy.deepcopy(counter)).cause == "preconditions"


def test_the_present_value_is_found_through_anchors_and_lists():
    patch = {"(kind)": "{{ @ }}", "x": 1}
    assert patched({"patchStrategicMerge": patch})["x"] == 1
    patch = {"spec": {"containers": [{"name": "{{ @ }}", "image": "i"}]}}
    assert patched({"patchStrategicMerge": patch})["spec"]["containers"][0]["image"] == "i"
    with pytest.raises(PolicyError, match=r"spec\.nope: .* no value at this path"):
        patched({"patchStrategicMerge": {"spec": {"nope": "{{ @ }}"}}})


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        ("op: remove, path: /kind", "field `kind`"),
        ("op: add, path: /apiVersion, value: 1", "apiVersion: expected `str`"),
        ("op: add, path: /metadata, value: a", "metadata: expected a map"),
        ("op: add, path: /metadata/namespace, value: 1", "metadata.namespace: expected `str`"),
        ("op: add, path: /metadata/labels, value: [a]", "metadata.labels: expected a map"),
    ],
)
def test_a_patch_must_leave_an_object_that_the_next_rule_can_read(operation, message):
    with pytest.raises(PolicyError, match=f"the patch leaves no valid object: .*{message}"):
        patched({"patchesJson6902": f"- {{{operation}}}"})


def test_a_merge_wins_over_a_json_patch():
    both = LABEL | {"patchesJson6902": "- {op: add, path: /x, value: 1}"}
    assert patched(both) == patched(LABEL)


def test_variables_go_into_a_json_patch_before_it_is_parsed():
    text = "- op: add\n  path: /copy\n  value: {{ request.object.spec }}"
    assert patched({"patchesJson6902": text})["copy"] == POD["spec"]


@pytest.mark.parametrize(
    ("order", "names"), [(None, "ab"), ("Descending", "ab"), ("Ascending", "ba")]
)
def test_merges_go_backwards_so_that_a_list_keeps_its_order(order, names):
    patch = {"spec": {"containers": [{"name": "{{ element.name }}", "at": "{{ elementIndex }}"}]}}
    result = patched({"foreach": [{"list": EACH, "order": order, "patchStrategicMerge": patch}]})
    assert [(c["name"], c["at"]) for c in result["spec"]["containers"]] == [
        (name, "ab".index(name)) for name in names
    ]


def test_nested_loops_name_their_elements_by_depth():
    value = "{{ element0.name }}{{ elementIndex0 }}{{ elementIndex1 }}{{ element.containerPort }}"
    inner = {
        "list": "element.ports",
        "preconditions": {"all": [condition(value, "NotEquals", "b101")]},
        "patchesJson6902": f"- op: add\n  path: /seen/-\n  value: {value}",
    }
    assert patched({"foreach": [{"list": EACH, "foreach": [inner]}]})["seen"] == [
        "a001",
        "a012",
        "b112",
    ]


def test_a_later_loop_sees_the_patched_trigger_but_never_a_target_in_its_place():
    loops = [
        {"list": "`1`", "patchStrategicMerge": {"x": "patched"}},
        {"list": "`1`", "patchStrategicMerge": {"y": "{{ request.object.x }}"}},
    ]
    assert patched({"foreach": loops}, thing(x="trigger"))["y"] == "patched"
    rule = targeting({"name": "b"}, patch={"foreach": loops})
    evaluation = World(*SECRETS).evaluate(rule, thing(x="trigger"))
    assert evaluation.patch(evaluation.targets().found[0])["y"] == "trigger"


def test_the_first_error_in_a_loop_ends_the_rule_and_says_where():
    loop = {"list": EACH, "patchesJson6902": "- {op: replace, path: /nope, value: 1}"}
    with pytest.raises(PolicyError, match=r"mutate\.foreach\[0\]: element 0: patchesJson6902: "):
        patched({"foreach": [loop]})


def test_nested_loops_share_one_limit():
    inner = {"list": "request.object.nulls", **LABEL}
    trigger = thing(list=[1] * 200, nulls=[None] * 200)
    with pytest.raises(LimitExceeded, match="more than 10000 elements"):
        patched({"foreach": [{"list": "request.object.list", "foreach": [inner]}]}, trigger)


def test_a_dry_run_applies_each_patch_once_with_placeholders():
    text = "- op: add\n  path: /list/{{ elementIndex }}\n  value: {{ element.a }}"
    loops = [
        {"list": "request.nope", "preconditions": [condition(False)], "patchesJson6902": text},
        {"list": "request.nope", "patchesJson6902": "{{ element }}"},
        {"list": "request.nope", "patchStrategicMerge": {"k-{{ element }}": ["{{ element }}"]}},
    ]
    (rule,) = compiled({"mutate": {"foreach": loops}}).rules
    expected = {"list": [PLACEHOLDER, ""], f"k-{PLACEHOLDER}": [PLACEHOLDER]}
    assert dry_patch(rule, thing(list=[""])) == thing(**expected)


def pod_rule(mutate=LABEL, **resources):
    return {"match": {"any": [{"resources": {"kinds": ["Pod"], **resources}}]}, "mutate": mutate}


def test_autogen_moves_the_patch_and_the_expressions_into_the_template():
    patch = {"spec": {"x": "{{ request.object.spec.y }} {{ request.object.metadata.name }}"}}
    policy = with_autogen(compiled(pod_rule({"patchStrategicMerge": patch})))
    assert [rule.name for rule in policy.rules] == ["r", "autogen-r", "autogen-cronjob-r"]

    def run(rule, kind, spec):
        evaluation = World().engine.evaluate(policy, rule, Trigger(thing(kind, spec=spec)))
        return evaluation if isinstance(evaluation, Skipped) else evaluation.patch_trigger()["spec"]

    job = {"template": {"metadata": {"name": "n"}, "spec": {"y": "y"}}}
    done = {"template": {"metadata": {"name": "n"}, "spec": {"y": "y", "x": "y n"}}}
    cron_job = {"jobTemplate": {"spec": job}}
    assert run(policy.rules[1], "Job", job) == done
    assert run(policy.rules[1], "CronJob", cron_job).cause == "match"
    assert run(policy.rules[2], "CronJob", cron_job) == {"jobTemplate": {"spec": done}}


@pytest.mark.parametrize(
    "other",
    [
        pod_rule(names=["a"]),
        pod_rule(selector={}),
        pod_rule(annotations={"a": "b"}),
        pod_rule(kinds=["Pod", "Service"]),
        pod_rule({"patchesJson6902": "[]"}),
        {"generate": making()},
        pod_rule(None, name="a") | {"validate": {"deny": {}}},
    ],
)
def test_one_rule_that_cannot_be_moved_turns_autogen_off(other):
    assert [*with_autogen(compiled(pod_rule(), other | {"name": "o"})).rule_types] == ["r", "o"]


@pytest.mark.parametrize(
    ("annotation", "kinds"), [("none", []), ("Job,CronJob", [["Job"], ["CronJob"]])]
)
def test_an_annotation_narrows_autogen(annotation, kinds):
    policy = manifest(pod_rule())
    policy["metadata"]["annotations"] = {"pod-policies.kyverno.io/autogen-controllers": annotation}
    copies = with_autogen(compile_policy(policy)).rules[1:]
    assert [[selector.kind for selector in rule.kinds] for rule in copies] == kinds
