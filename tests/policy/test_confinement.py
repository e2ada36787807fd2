"""A namespaced Policy stays in its namespace: when it is compiled, and again when it runs."""

import pytest

from kubeloop.policy import OutOfBounds

from .world import LABEL, World, api_call, compiled, config_map, making, problems, thing, variable

GIVEN = "{{ request.object.given }}"


def reading(entry):
    return {"context": [entry | {"name": "e"}], "generate": making({"v": "{{ e }}"})}


def pulling(**credentials):
    return reading({"imageRegistry": {"reference": "i", "imageRegistryCredentials": credentials}})


WAYS_OUT = {
    "generate.namespace": lambda text: {"generate": making(namespace=text)},
    "generate.foreach[0].namespace": lambda text: {
        "generate": {"foreach": [making(namespace=text, list="`1`")]}
    },
    "generate.clone.namespace": lambda text: {
        "generate": making(clone={"namespace": text, "name": "s"})
    },
    "generate.cloneList.namespace": lambda text: {
        "generate": {"namespace": "team", "cloneList": {"namespace": text, "kinds": ["v1/Secret"]}}
    },
    "context[0].configMap.namespace": lambda text: reading(config_map(namespace=text)),
    "context[0].apiCall.urlPath": lambda text: reading(
        api_call(f"/api/v1/namespaces/{text}/secrets", default="hidden")
    ),
    "context[0].imageRegistry.imageRegistryCredentials": lambda text: pulling(
        secrets=[f"{text}/s"]
    ),
}


def refused(rule, given, home="team", **settings):
    world = World(**settings)
    with pytest.raises(OutOfBounds) as caught:
        world.made(rule, thing(given=given), home)
    assert world.calls == []
    return str(caught.value)


@pytest.mark.parametrize("field", WAYS_OUT)
def test_another_namespace_is_refused_as_text_and_as_a_variable(field):
    rule = WAYS_OUT[field]
    assert [found for found, _ in problems(rule("other"), home="team")] == [field]
    assert problems(rule("team"), home="team") == problems(rule("other")) == []
    assert "team" in refused(rule(GIVEN), "other", tenant_service_calls=True)


@pytest.mark.parametrize(
    "path",
    [
        "/api/v1/secrets",
        "/api/v1/namespaces",
        "/api/v1/namespaces/team-b/secrets",
        "/api/v1/namespaces/team/../other/secrets",
        "/api/v1/namespaces/team/%2e%2E/other/secrets",
        "/api/v1/namespaces/team/..%2Fother/secrets",
        "/api/v1/namespaces/team/%252e%252e/other",
        "/api/v1/namespaces/team/..\\other",
        "/api/v1/namespaces/team//secrets",
        "/api/v1/namespaces/team/./secrets",
        "//api/v1/namespaces/team/secrets",
        "/api/v1/secrets?x=/namespaces/team/",
        "/api/v1/secrets#/namespaces/team/",
        "/api/v1/nodes/n/proxy/namespaces/team/x",
        "/apis/v1/namespaces/team/x",
        "/api/v1/namespaces/team/services/s/proxy/x",
        "/api/v1/namespaces/team/secrets\r\nX: y",
        "/",
    ],
)
def test_a_path_that_leaves_the_namespace_is_refused(path):
    assert len(problems(reading(api_call(path)), home="team")) == 1
    refused(reading(api_call(GIVEN)), path)


@pytest.mark.parametrize(
    "path",
    [
        "/api/v1/namespaces/team",
        "/api/v1/namespaces/team/secrets/?labelSelector=a%2Fb=c",
        "/apis/rbac.authorization.k8s.io/v1/namespaces/team/roles/a%3Ab",
    ],
)
def test_a_path_inside_the_namespace_is_sent_as_it_is(path):
    assert (
        World(answers={path: 1}).value("{{ answer }}", context=[api_call(path)], home="team") == 1
    )


def test_the_known_part_of_a_path_is_checked_early():
    assert problems(reading(api_call(f"/api/v1/namespaces/other/secrets/{GIVEN}")), home="team")


@pytest.mark.parametrize(
    "rule",
    [
        {"generate": making(name=GIVEN)},
        {"generate": making(clone={"namespace": "team", "name": GIVEN})},
        reading(config_map(source=GIVEN)),
        reading(api_call(f"/api/v1/namespaces/team/secrets/{GIVEN}")),
    ],
)
@pytest.mark.parametrize("home", ["team", ""])
def test_no_policy_lets_a_name_climb_out_of_its_path(rule, home):
    refused(rule, "../../other/secrets/s", home)


def test_a_default_does_not_hide_a_refusal():
    context = [config_map(namespace=GIVEN), variable("v", jmesPath="cm", default="hidden")]
    refused({"context": context, "generate": making({"v": "{{ v }}"})}, "other")


def test_a_cluster_scoped_kind_is_refused():
    assert "cluster-scoped" in refused({"generate": making(kind=GIVEN)}, "Namespace")
    assert problems({"generate": making(kind="Namespace", namespace=None)}, home="team")
    for rule in (
        {"generate": making(kind="Namespace")},
        {"mutate": {"targets": [{"kind": "Namespace"}], **LABEL}},
    ):
        (problem,) = World().engine.check(compiled(rule, home="team"))
        assert "Namespace is cluster-scoped" in problem.message
        assert World().engine.check(compiled(rule)) == ()


def test_what_is_the_whole_clusters_is_refused():
    for rule in (reading({"globalReference": {"name": "g"}}), pulling(providers=["amazon"])):
        ((_, message),) = problems(rule, home="team")
        assert "use a ClusterPolicy" in message


def test_a_pull_secret_is_looked_for_in_the_policys_namespace():
    world = World(answers={"i": {}}, tenant_service_calls=True)
    world.made(pulling(secrets=["s"]), home="team")
    assert world.calls == [("i", {"secrets": ["team/s"]})]


@pytest.mark.parametrize(
    ("callee", "source"),
    [
        ("a service", {"apiCall": {"service": {"url": "svc"}, "default": "hidden"}}),
        ("an image registry", {"imageRegistry": {"reference": "svc"}}),
    ],
)
def test_a_call_to_another_host_needs_the_operators_leave(callee, source):
    rule = reading(source)
    assert f"may not call {callee}" in refused(rule, "")
    assert World(answers={"svc": 1}).made(rule)[0]["data"] == {"v": 1}
    assert len(World().engine.check(compiled(rule, home="team"))) == 1
    world = World(answers={"svc": 1}, tenant_service_calls=True)
    assert world.made(rule, home="team")[0]["data"] == {"v": 1}
    assert world.engine.check(compiled(rule, home="team")) == ()


@pytest.mark.parametrize("namespace", ["", "*", "other", GIVEN])
def test_targets_are_always_in_the_policys_namespace(namespace):
    world = World(thing("Secret"), thing("Secret", namespace="other"), thing("Node", namespace=""))
    entries = [{"kind": kind, "namespace": namespace} for kind in ("*", "Node")]
    evaluation = world.evaluate(
        {"mutate": {"targets": entries, **LABEL}}, thing(given="other"), "team"
    )
    targets = evaluation.targets()
    assert [str(target.key) for target in targets.found] == ["team/app"]
    assert [type(failure) for failure in targets.failures] == [OutOfBounds]
    assert {call[2] for call in world.calls} == {"team"}


@pytest.mark.parametrize("path", ["/metadata/namespace", "/metadata/name", "/kind", "/apiVersion"])
def test_a_patch_cannot_turn_its_target_into_another_object(path):
    text = f"- {{op: replace, path: {path}, value: other}}"
    rule = {"mutate": {"targets": [{"kind": "Secret"}], "patchesJson6902": text}}
    evaluation = World(thing("Secret")).evaluate(rule, home="team")
    with pytest.raises(OutOfBounds, match="may not change"):
        evaluation.patch(evaluation.targets().found[0])
