"""data, clone, cloneList and foreach."""

import copy

import pytest

from kubeloop import Key
from kubeloop.policy import LimitExceeded, PolicyError, SourceMissing, labels

from .world import World, condition, making, thing, variable

OWN = {
    "app.kubernetes.io/managed-by": "kyverno",
    "generate.kyverno.io/policy-name": "p",
    "generate.kyverno.io/policy-namespace": "",
    "generate.kyverno.io/rule-name": "r",
    "generate.kyverno.io/trigger-group": "",
    "generate.kyverno.io/trigger-version": "v1",
    "generate.kyverno.io/trigger-kind": "ConfigMap",
    "generate.kyverno.io/trigger-namespace": "team",
    "generate.kyverno.io/trigger-uid": "uid-app",
}
CLONE = making(clone={"namespace": "vault", "name": "source"})


def source(name="source", kind="ConfigMap", namespace="vault", **metadata):
    return thing(kind, name, namespace, metadata=metadata, data={"t": "{{ request.namespace }}"})


def names(made):
    return [f"{obj['kind']} {obj['metadata']['name']}" for obj in made]


def test_data_is_the_whole_object_under_the_rules_name_and_labels():
    metadata = {"name": "x", "namespace": "y", "labels": {labels.MANAGED_BY: "helm", "a": "b"}}
    data = {"apiVersion": "v9", "metadata": metadata, "data": {"k": None}}
    assert World().made({"generate": making() | {"data": data}}) == [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "out", "namespace": "team", "labels": OWN | {"a": "b"}},
            "data": {"k": None},
        }
    ]


def test_a_label_that_a_variable_made_a_number_or_a_boolean_is_written_as_text():
    given = {"n": "{{ length('abc') }}", "b": "{{ `true` }}", "none": "{{ `null` }}"}
    (made,) = World().made({"generate": making() | {"data": {"metadata": {"labels": given}}}})
    assert made["metadata"]["labels"] == OWN | {"n": "3", "b": "true"}


def test_what_is_generated_shares_nothing_with_the_rule_or_the_trigger():
    trigger = thing(data={"list": []})
    evaluation = World().evaluate({"generate": making([[], "{{ request.object.data }}"])}, trigger)
    first = evaluation.generate().downstream[0].manifest
    expected = copy.deepcopy(first)
    first["data"][0].append(1)
    first["data"][1]["list"].append(1)
    assert evaluation.generate().downstream[0].manifest == expected


def test_a_kind_without_an_api_version_is_the_preferred_one():
    (made,) = World().made({"generate": making(apiVersion=None, kind="Role")})
    assert made["apiVersion"] == "rbac.authorization.k8s.io/v1"


def test_a_cluster_scoped_object_gets_no_namespace():
    (downstream,) = World().evaluate({"generate": making(kind="Namespace")}).generate().downstream
    assert downstream.key == Key("", "out")
    assert "namespace" not in downstream.manifest["metadata"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"kind": "Unknown"}, "the cluster has no kind v1/Unknown"),
        ({"kind": "{{ 'Sec*' }}"}, "wildcard"),
        ({"name": "{{ '' }}"}, "the name is empty"),
        ({"name": "{{ `1` }}"}, "name: expected `str`, got `int`"),
        ({"namespace": "{{ '' }}"}, "a ConfigMap needs one"),
        ({"data": "{{ `[]` }}"}, "data must be a map"),
        ({"data": {"kind": "Secret"}}, "data.kind differs"),
        ({"data": {"metadata": {"labels": ["a"]}}}, "must be maps"),
    ],
)
def test_a_form_that_names_no_object_fails_with_the_reason(fields, message):
    with pytest.raises(PolicyError, match=message):
        World().made({"generate": making() | fields})


def test_a_clone_is_its_source_without_what_the_server_set():
    server = dict.fromkeys(["resourceVersion", "creationTimestamp", "managedFields", "selfLink"], 1)
    original = source(
        labels={"a": "b", labels.TRIGGER_NAME: "old"},
        annotations={"c": "d"},
        ownerReferences=[{"uid": "o"}],
        **server,
    )
    (downstream,) = World(original).evaluate({"generate": CLONE}).generate().downstream
    assert downstream.source == original
    assert downstream.manifest["data"] == original["data"]
    assert downstream.manifest["metadata"] == {
        "name": "out",
        "namespace": "team",
        "annotations": {"c": "d"},
        "labels": {
            **OWN,
            "a": "b",
            "generate.kyverno.io/clone-source": "",
            "generate.kyverno.io/source-group": "",
            "generate.kyverno.io/source-version": "v1",
            "generate.kyverno.io/source-kind": "ConfigMap",
            "generate.kyverno.io/source-namespace": "vault",
            "generate.kyverno.io/source-uid": "uid-source",
        },
    }


def test_a_clone_keeps_its_owners_within_a_namespace():
    world = World(source(ownerReferences=[{"uid": "o"}]))
    (made,) = world.made({"generate": CLONE | {"namespace": "vault"}})
    assert made["metadata"]["ownerReferences"] == [{"uid": "o"}]


def test_a_clone_onto_itself_does_nothing():
    world = World(source())
    assert world.made({"generate": CLONE | {"namespace": "vault", "name": "source"}}) == []
    assert world.calls == []


def test_a_missing_source_is_a_failure_of_its_own_class():
    with pytest.raises(SourceMissing, match=r"rule r: generate: clone: .* ConfigMap vault/source"):
        World().made({"generate": CLONE})


def clone_list(namespace="team", **fields):
    sources = {"namespace": "vault", "kinds": ["v1/Secret", "v1/ConfigMap"], **fields}
    return {"generate": {"namespace": namespace, "cloneList": sources}}


def test_a_clone_list_copies_each_match_under_its_own_name():
    wanted = {"labels": {"share": "team"}}
    world = World(
        source("a", **wanted),
        source("b", "Secret", **wanted),
        source("c"),
        source("d", namespace="other", **wanted),
    )
    made = world.made(clone_list(selector={"matchLabels": {"share": "{{ request.namespace }}"}}))
    assert names(made) == ["Secret b", "ConfigMap a"]
    assert {obj["metadata"]["namespace"] for obj in made} == {"team"}
    assert world.calls[0] == ("select", "Secret", "vault", "share=team")


def test_a_clone_list_into_its_own_namespace_does_nothing():
    assert World(source()).made(clone_list("vault")) == []


def test_a_clone_list_never_reads_every_namespace():
    rule = clone_list()
    rule["generate"]["cloneList"]["namespace"] = "{{ '' }}"
    with pytest.raises(PolicyError, match="clone from is empty"):
        World(source()).made(rule)


def test_a_clone_list_refuses_cluster_scoped_sources():
    with pytest.raises(PolicyError, match="v1/Node is cluster-scoped"):
        World().made(clone_list(kinds=["v1/Node"]))


def loop(expression, **fields):
    return making(name="{{ elementIndex }}-{{ element }}", list=expression) | fields


def test_foreach_skips_nulls_and_takes_a_lone_value_for_one_element():
    rule = {"generate": {"foreach": [loop("['a', `null`, 'b']"), loop("'c'"), loop("`null`")]}}
    assert names(World().made(rule)) == ["ConfigMap 0-a", "ConfigMap 2-b", "ConfigMap 0-c"]


def test_an_elements_context_shadows_the_rules_for_one_turn():
    entry = loop(
        "['a', 'b', 'c']",
        name="{{ v }}",
        context=[variable("v", value="{{ v }}-{{ element }}")],
        preconditions={"all": [condition("{{ v }}", "NotEquals", "rule-b")]},
    )
    rule = {"context": [variable("v", value="rule")], "generate": {"foreach": [entry]}}
    assert names(World().made(rule)) == ["ConfigMap rule-a", "ConfigMap rule-c"]


def test_a_failing_element_or_list_spares_the_others():
    cloning = loop("['gone', 'source']", clone={"namespace": "vault", "name": "{{ element }}"})
    rule = {"generate": {"foreach": [loop("request.nope"), cloning]}}
    generated = World(source()).evaluate(rule).generate()
    assert [downstream.key.name for downstream in generated.downstream] == ["1-source"]
    assert [str(failure).split(": ")[1] for failure in generated.failures] == [
        "generate.foreach[0]",
        "generate.foreach[1], element 0",
    ]


@pytest.mark.parametrize(
    ("count", "size", "message"), [(10_001, 1, "elements"), (40, 2**20, "MiB")]
)
def test_the_output_of_foreach_is_bounded(count, size, message):
    entry = loop("request.object.list", data={"data": "{{ request.object.text }}"})
    trigger = thing(list=[1] * count, text="x" * size)
    with pytest.raises(LimitExceeded, match=message):
        World().evaluate({"generate": {"foreach": [entry]}}, trigger).generate()
