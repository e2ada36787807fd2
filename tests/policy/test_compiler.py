"""What a compiled policy says of its rules, and what the compiler refuses."""

import copy
from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeloop.policy import Form, KindSelector, check_edit, compile_policy, paths
from kubeloop.policy.documents import load_documents

from .world import (
    World,
    api_call,
    compiled,
    condition,
    config_map,
    making,
    manifest,
    variable,
)

MERGE = {"patchStrategicMerge": {"a": 1}}
TARGETS = {"targets": [{"kind": "Secret"}]}
GENERATE = {"generate": making()}


def only_rule(rule, **spec):
    (found,) = compiled(rule, **spec).rules
    return found


def matching(**resources):
    return {"match": {"any": [{"resources": {"kinds": ["Pod"], **resources}}]}, **GENERATE}


def deep_loop(depth):
    return {"foreach": [{"list": "`1`", **deep_loop(depth - 1)}]} if depth else MERGE


@pytest.mark.parametrize(
    ("rule", "field", "words"),
    [
        (matching(names=["{{ request.name }}"]), "match.any[0].resources.names[0]", "precondition"),
        (matching(kinds=["a/b/c/d/e"]), "match.any[0].resources.kinds", "is not a kind"),
        (matching(kinds="Pod"), "match.any[0].resources.kinds", "expected a list, got `str`"),
        (matching(kinds=[], name="a"), "match", "names no kind"),
        (matching(operations=["create"]), "match.any[0].resources.operations[0]", "'create'"),
        (
            matching(selector={"matchLabels": {"a": True}}),
            "match.any[0].resources.selector",
            "quotes",
        ),
        ({"generate": making({"v": "{{ nope.a }}"})}, "generate.data.data.v", "no variable 'nope'"),
        ({"generate": making({"v": "{{ element }}"})}, "generate.data.data.v", "'element'"),
        ({"generate": making({"v": "{{ .Values }}"})}, "generate.data.data.v", "put \\ before it"),
        ({"generate": making(name="{{ nope() }}")}, "generate.name", "unknown function"),
        ({"generate": making(name=None)}, "generate.name", "missing"),
        ({"generate": making(synchronize="true")}, "generate.synchronize", "expected `bool`"),
        ({"generate": making({}, clone={"name": "s"})}, "generate", "one of data, clone"),
        ({"generate": {"foreach": [making()]}}, "generate.foreach[0].list", "missing"),
        ({"preconditions": [condition(1, "Is")], **GENERATE}, "preconditions[0].operator", "'Is'"),
        ({"context": [{"name": "a"}], **GENERATE}, "context[0]", "exactly one"),
        ({"context": [variable("request", value=1)], **GENERATE}, "context[0].name", "built-in"),
        ({"context": [api_call("")], **GENERATE}, "context[0].apiCall", "urlPath or service"),
        (
            {"context": [variable("v", jmesPath="a[")], **GENERATE},
            "context[0].variable.jmesPath",
            "syntax error",
        ),
        (
            {"mutate": {"targets": [{"kind": "Pod", "name": "{{ target.a }}"}], **MERGE}},
            "mutate.targets[0].name",
            "no variable 'target'",
        ),
        ({"mutate": {"mutateExistingOnPolicyUpdate": True, **MERGE}}, "mutate.targets", "missing"),
        ({"mutate": TARGETS}, "mutate", "give patchStrategicMerge"),
        ({"mutate": {"patchStrategicMerge": [1]}}, "mutate.patchStrategicMerge", "a map"),
        (
            {"mutate": {"patchesJson6902": "op: add"}},
            "mutate.patchesJson6902",
            "list of operations",
        ),
        (
            {"mutate": {"patchesJson6902": "- op: remove\n  path: /{{ request.name }}"}},
            "mutate.patchesJson6902",
            "only inside a foreach",
        ),
        ({"mutate": deep_loop(12)}, "mutate" + ".foreach[0]" * 9, "nested more than"),
        ({"context": [variable("v", value=1)] * 201, **GENERATE}, "", "200 context entries"),
        ({"generate": making(reduce(lambda v, _: [v], range(900), 1))}, "", "nested more than"),
        ({"mutate": MERGE, **GENERATE}, "", "make it two rules"),
        ({"generate": {"nope": 1}}, "generate", "give data, clone"),
        ({"mutate": {"nope": 1}}, "mutate", "give patchStrategicMerge"),
        ({"generat": making()}, "", "it has no generate"),
    ],
)
def test_a_faulty_rule_is_refused_by_field_and_spares_the_next(rule, field, words):
    policy = compile_policy(manifest(rule, {"name": "good", **GENERATE}))
    (problem,) = policy.problems
    assert problem.field == field
    assert words in problem.message
    assert str(problem).startswith(f"policy p, rule r: {field}")
    assert [rule.name for rule in policy.rules] == ["good"]


def test_two_rules_of_one_name_are_both_refused():
    policy = compile_policy(manifest(GENERATE, GENERATE))
    assert (policy.rules, policy.problems[0].field) == ((), "spec.rules[1].name")


def test_the_retired_name_of_generate_existing_works_with_a_warning():
    policy = compiled(GENERATE, generateExistingOnPolicyUpdate=True)
    assert policy.rules[0].serves_existing
    assert [warning.field for warning in policy.warnings] == ["spec.generateExistingOnPolicyUpdate"]


def test_an_unknown_field_is_a_warning_since_the_server_would_prune_it():
    (warning,) = compiled({"generate": making(synchronise=True)}).warnings
    assert warning.field == "generate.synchronise"


def test_other_rule_types_are_passed_over_unchecked():
    policy = compiled(
        {"name": "v", "validate": {"pattern": "{{ ("}},
        {"name": "i", "verifyImages": [{}]},
        {"name": "m", "mutate": MERGE},
    )
    assert policy.passed_over == ("v", "i")
    assert policy.rule_types == {"v": "validate", "i": "verifyImages", "m": "mutate"}


def test_the_empty_maps_that_go_clients_write_mean_nothing():
    empties = {"exclude": {"resources": {}}, "validate": {"allowExistingViolations": True}}
    rule = {"generate": {"clone": {}, "cloneList": {}}, "mutate": MERGE, **empties}
    assert compiled(rule).rule_types == {"r": "mutate"}


@pytest.mark.parametrize(
    "rule",
    [
        {"generate": {"generateExisting": False}, "mutate": MERGE},
        {"mutate": {"mutateExistingOnPolicyUpdate": False}, **GENERATE},
    ],
)
def test_a_false_setting_of_the_other_rule_type_means_nothing(rule):
    assert only_rule(rule).generates is ("kind" in rule["generate"])


@pytest.mark.parametrize(
    ("own", "shared", "expected"), [(None, True, True), (False, True, False), (True, None, True)]
)
def test_a_rules_own_setting_for_existing_triggers_wins(own, shared, expected):
    generate = {"generate": making(generateExisting=own)}
    mutate = {"mutate": {"mutateExistingOnPolicyUpdate": own, **TARGETS, **MERGE}}
    assert only_rule(generate, generateExisting=shared).serves_existing is expected
    assert only_rule(mutate, mutateExistingOnPolicyUpdate=shared).serves_existing is expected


def test_a_rule_tells_what_there_is_to_watch():
    blocks = [
        {"resources": {"kinds": ["Pod"], "operations": ["CREATE"]}},
        {"resources": {"kinds": ["Pod", "Job"], "operations": ["DELETE"]}},
    ]
    rule = only_rule(
        {
            "match": {"any": blocks},
            "exclude": {"roles": ["a"], "resources": {"namespaceSelector": {}}},
            "generate": making(
                name="{{ serviceAccountName }}", clone={"name": "s", "namespace": "n"}
            ),
        }
    )
    assert [str(kind) for kind in rule.kinds] == ["Pod", "Job"]
    assert rule.operations == {"CREATE", "DELETE"}
    assert (rule.matches_user, rule.reads_user, rule.uses_namespace_selector) == (True,) * 3
    assert rule.forms == (
        Form("clone", "v1", "ConfigMap", "{{ serviceAccountName }}", "team", "n", "s"),
    )
    plain = only_rule(GENERATE)
    assert (plain.matches_user, plain.reads_user, plain.uses_namespace_selector) == (False,) * 3


def test_only_target_kinds_without_variables_are_known():
    targets = [{"apiVersion": "apps/v1", "kind": "Deployment/scale"}, {"kind": "{{ request.a }}"}]
    rule = only_rule({"mutate": {"targets": targets, **MERGE}})
    assert rule.target_kinds == (KindSelector("apps", "v1", "Deployment", "scale"),)


@pytest.mark.parametrize(
    ("template", "context", "expected"),
    [
        ("{{ request.object.metadata.labels.a || request.namespace }}", [], True),
        ("{{ v }}", [variable("v", jmesPath="request.oldObject.kind")], True),
        ("{{ answer.spec }}", [api_call("/{{ request.name }}", jmesPath="request.object")], True),
        ("{{ request.object.spec }}", [], False),
        ("{{ request.object }}", [], False),
        ('{{ "request"."object".spec }}', [], False),
        ("{{ request.object | spec }}", [], False),
        ("{{ request.object.metadataX }}", [], False),
        ("{{ *.object.spec }}", [], False),
        ("{{ images }}", [], False),
        ("{{ request.{{ request.name }} }}", [], False),
        ("{{ v }}", [variable("v", jmesPath="request.object.data")], False),
        ("<{{ v }}>", [variable("v", value="\\{{ request.object.spec }}")], False),
        ("<{{ cm.data.a }}>", [config_map()], False),
    ],
)
def test_metadata_is_enough_only_if_that_is_certain(template, context, expected):
    rule = only_rule({"context": context, "generate": making({"v": template})})
    assert rule.needs_only_metadata is expected


def test_a_rules_identity_is_what_it_names_and_is_the_same_in_every_release():
    def identity(**fields):
        return only_rule({"generate": making() | fields}).identity

    assert identity() == identity(data={"a": 1}, synchronize=True) == "7a68c538dbf1067f"
    changes = [{"name": "x"}, {"namespace": "x"}, {"kind": "Secret"}, {"clone": {"name": "x"}}]
    assert len({identity(), *(identity(**change) for change in changes)}) == 5


@pytest.mark.parametrize(
    ("edit", "synchronize", "fields"),
    [
        ({"context": [variable("v", value=1)]}, False, ["context"]),
        ({"preconditions": [condition(True)]}, False, ["preconditions"]),
        ({"exclude": {"resources": {"name": "a"}}}, False, ["exclude"]),
        ({"exclude": {"resources": {}}, "preconditions": {}}, False, []),
        ({"match": matching()["match"]}, False, []),
        ({"match": matching()["match"]}, True, ["match"]),
        ({"name": "renamed", "preconditions": [condition(True)]}, True, []),
        ({"generate": making({"new": "data"}, name="other")}, True, []),
    ],
)
def test_the_triggers_of_a_generate_rule_cannot_be_edited(edit, synchronize, fields):
    rule = {"generate": making(synchronize=synchronize)}
    assert [p.field for p in check_edit(manifest(rule), manifest(rule | edit))] == fields


def test_the_engine_checks_what_only_the_cluster_knows():
    policy = compiled(
        {"name": "kind", "generate": making(kind="Unknown")},
        {"name": "scope", "generate": making(namespace=None)},
        {"name": "later", "generate": making(kind="{{ request.name }}")},
    )
    found = [(problem.rule, problem.unknown_kind) for problem in World().engine.check(policy)]
    assert found == [("kind", True), ("scope", False)]


FULL = manifest(
    {
        "context": [config_map(), api_call("/a", data=[{"key": "a", "value": "b"}])],
        "preconditions": {"any": [condition("a", value="b")]},
        "exclude": {"resources": {"selector": {"matchLabels": {"a": "b"}}}},
        "generate": {"foreach": [making({"a": "b"}, list="a")]},
    },
    {"name": "m", "mutate": {**TARGETS, "foreach": [{"list": "a", "patchesJson6902": "[]"}]}},
)
PATHS = sorted({path for path, _ in paths.strings(FULL)}, key=str)
JUNK = [None, True, 1, "", "{{", "{{ }}", "$(a)", [], [None], [[]], {}, {"a": None}]


@settings(max_examples=300)
@given(st.sampled_from(PATHS), st.sampled_from(JUNK))
def test_no_damage_to_a_policy_makes_the_compiler_raise(path, junk):
    damaged = place = copy.deepcopy(FULL)
    for step in path[:-1]:
        place = place[step]
    place[path[-1]] = junk
    policy = compile_policy(damaged)
    assert not {rule.name for rule in policy.rules} & {p.rule for p in policy.problems}


def test_every_policy_of_the_conformance_suite_compiles(corpus):
    found = [
        (path, compile_policy(document))
        for path in (corpus / "kyverno" / "conformance").rglob("*.yaml")
        if b"rules:" in (data := path.read_bytes()) and not path.name.startswith("chainsaw-test")
        for document in load_documents(data, source=str(path))
        if document.get("kind") in ("ClusterPolicy", "Policy") and "spec" in document
    ]
    assert len(found) > 130
    assert [f"{path}: {problem}" for path, policy in found for problem in policy.problems] == []
