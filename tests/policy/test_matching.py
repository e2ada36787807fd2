"""Kind selectors, match, exclude and exceptions."""

import dataclasses

import pytest

from kubeloop import Kind
from kubeloop.policy import Evaluation, KindSelector, PolicyError, Trigger, compile_exception

from .world import ANY_KIND, World, compiled, condition, making, thing

METADATA = {"labels": {"tier": "web", "a.io/x": "1"}, "annotations": {"note": "hello"}}
APP = Trigger(thing(metadata=METADATA), operation="CREATE")
TEAM = thing("Namespace", "team", "", metadata={"labels": {"env": "prod"}})
USER = {
    "roles": ["team:editor"],
    "clusterRoles": ["view"],
    "userInfo": {"username": "system:serviceaccount:team:bot", "groups": ["devs"]},
}


def applies(match=ANY_KIND, exclude=None, trigger=APP, home="", **options):
    policy = compiled({"match": match, "exclude": exclude, "generate": making()}, home=home)
    return World(TEAM).engine.mismatch(policy, policy.rules[0], trigger, **options) is None


def block(**resources):
    return {"resources": {"kinds": ["*"], **resources}}


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("Pod", "* * Pod"),
        ("v1/Role", "* v1 Role"),
        ("v2beta1/Thing", "* v2beta1 Thing"),
        ("*/Pod", "* * Pod"),
        ("apps/v1/Deployment", "apps v1 Deployment"),
        ("apps/*/Deployment", "apps * Deployment"),
        ("*/v1/Pod", "* v1 Pod"),
        ("a.b.io/v1/*", "a.b.io v1 *"),
        ("Pod/exec", "* * Pod exec"),
        ("Pod.status", "* * Pod status"),
        ("*/status", "* * * status"),
        ("*/*", "* * * *"),
        ("v1/Pod/status", "* v1 Pod status"),
        ("apps/v1/Deployment.scale", "apps v1 Deployment scale"),
    ],
)
def test_a_kind_selector_fills_in_what_is_left_out(text, parts):
    assert KindSelector.parse(text) == KindSelector(*parts.split())


@pytest.mark.parametrize("text", ["", "Pod/", "a/b/c/d/e", "apps//Deployment"])
def test_a_malformed_kind_selector_is_refused(text):
    with pytest.raises(PolicyError, match="is not a kind"):
        KindSelector.parse(text)


@pytest.mark.parametrize(
    ("text", "subresource", "expected"),
    [
        ("Pod", "", True),
        ("pod", "", False),
        ("P?d*", "", True),
        ("Pod", "status", False),
        ("Pod/status", "", False),
        ("Pod", "ephemeralcontainers", True),
        ("*/*", "", True),
        ("*/*", "exec", True),
        ("apps/v1/Pod", "", False),
    ],
)
def test_a_selector_without_a_subresource_means_the_main_one(text, subresource, expected):
    assert KindSelector.parse(text).matches(Kind("v1", "Pod"), subresource) is expected


@pytest.mark.parametrize(
    ("field", "fits", "misses"),
    [
        ("kinds", ["Pod", "ConfigMap"], ["Pod"]),
        ("name", "a*", "b*"),
        ("names", ["x", "ap?"], ["ap"]),
        ("namespaces", ["te*"], ["app"]),
        ("operations", ["CREATE"], ["UPDATE", "DELETE"]),
        ("annotations", {"n*": "h*"}, {"note": "h*", "other": "*"}),
        ("selector", {"matchLabels": {"tier": "web"}}, {"matchLabels": {"tier": "db"}}),
        ("selector", {"matchLabels": {"a.io/*": "?"}}, {"matchLabels": {"a.io/*": "web"}}),
        ("selector", {}, {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}),
        ("namespaceSelector", {"matchLabels": {"env": "p*"}}, {"matchLabels": {"tier": "web"}}),
    ],
)
def test_each_field_narrows_both_match_and_exclude(field, fits, misses):
    assert applies(block(**{field: fits}))
    assert not applies(block(**{field: misses}))
    assert not applies(exclude=block(**{field: fits}))
    assert applies(exclude=block(**{field: misses}))


def test_any_needs_one_block_and_all_needs_each():
    blocks = [block(name="app"), block(name="other")]
    assert applies({"any": blocks})
    assert not applies({"all": blocks})
    assert not applies(exclude={"any": blocks})
    assert applies(exclude={"all": blocks})


def test_an_empty_block_matches_nothing():
    assert not applies({"all": [block(), {"resources": {}}]})
    assert applies(exclude={"any": [{}]})


def test_a_namespace_is_matched_by_its_name_and_never_by_a_namespace_selector():
    assert applies(block(namespaces=["team"]), trigger=Trigger(TEAM))
    assert not applies(block(namespaceSelector={}), trigger=Trigger(TEAM))


def test_another_cluster_scoped_object_has_a_namespace_without_labels():
    absent = {"matchExpressions": [{"key": "env", "operator": "DoesNotExist"}]}
    assert applies(block(namespaceSelector=absent), trigger=Trigger(thing("Node", namespace="")))


def test_generate_name_stands_in_for_a_missing_name():
    trigger = Trigger(thing(name="", metadata={"generateName": "job-"}))
    assert applies(block(name="job-*"), trigger=trigger)


def test_a_subresource_is_matched_as_its_parent():
    options = {"apiVersion": "v1", "kind": "PodExecOptions"}
    request = {"name": "app", "namespace": "team"}
    trigger = Trigger(options, None, "CONNECT", "exec", request, kind=Kind("v1", "Pod"))
    assert applies(block(kinds=["Pod/exec"], name="app", namespaces=["team"]), trigger=trigger)


def test_a_policy_sees_only_its_own_namespace():
    assert applies(home="team")
    assert not applies(home="team", trigger=Trigger(thing(namespace="other")))
    assert not applies(
        home="team", trigger=Trigger(TEAM, None, "CREATE", "", {"namespace": "team"})
    )


def test_operations_match_nothing_in_the_background_unless_they_are_ignored():
    background, on_create = Trigger(thing()), block(operations=["CREATE"])
    assert not applies(on_create, trigger=background)
    assert applies(on_create, trigger=background, ignore_operations=True)
    assert applies(exclude=on_create, trigger=background, ignore_operations=True)


@pytest.mark.parametrize(
    ("field", "fits", "misses"),
    [
        ("roles", "team:editor", "other:editor"),
        ("clusterRoles", "view", "admin"),
        ("subjects", {"kind": "Group", "name": "dev*"}, {"kind": "User", "name": "devs"}),
        (
            "subjects",
            {"kind": "ServiceAccount", "namespace": "team", "name": "bot"},
            {"kind": "ServiceAccount", "namespace": "other", "name": "bot"},
        ),
    ],
)
def test_the_requester_counts_only_when_it_is_known(field, fits, misses):
    known = dataclasses.replace(APP, requester=USER)
    assert applies(block() | {field: [fits]}, trigger=known)
    assert not applies(block() | {field: [misses]}, trigger=known)
    assert not applies(exclude={field: [fits]}, trigger=known)
    assert applies(block() | {field: [misses]})
    assert applies(exclude=block() | {field: [fits]})


def exception(policy="p", rule="r*", **spec):
    spec = {"exceptions": [{"policyName": policy, "ruleNames": [rule]}], "match": ANY_KIND, **spec}
    return compile_exception(thing("PolicyException", "e", spec=spec))


@pytest.mark.parametrize(
    ("fields", "home", "excepted"),
    [
        ({}, "", True),
        ({}, "team", False),
        ({"policy": "team/p"}, "team", True),
        ({"rule": "other"}, "", False),
        ({"match": block(name="other")}, "", False),
        ({"conditions": {"all": [condition("{{ request.namespace }}", value="team")]}}, "", True),
        ({"conditions": {"any": [condition(False)]}}, "", False),
        ({"conditions": {"all": [condition("{{ request.nope }}")]}}, "", False),
        ({"conditions": [condition("{{ is_external_url('https://host.test') }}")]}, "", False),
    ],
)
def test_an_exception_skips_the_rules_and_triggers_that_it_names(fields, home, excepted):
    result = World(exceptions=[exception(**fields)]).evaluate({"generate": making()}, home=home)
    if excepted:
        assert (result.cause, result.message) == ("exception", "the PolicyException team/e applies")
    else:
        assert isinstance(result, Evaluation)


def test_a_faulty_exception_is_refused_by_name_and_field():
    with pytest.raises(
        PolicyError, match=r"PolicyException team/e: conditions\.all\[0\]\.operator"
    ):
        exception(conditions={"all": [condition(1, "Resembles")]})
