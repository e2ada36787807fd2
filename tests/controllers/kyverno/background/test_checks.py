"""What standalone mode says on a policy that it cannot run, and how that heals."""

import pytest
from background_support import (
    CONFIG_MAP,
    POLICY,
    PREFIX,
    SECRET,
    Program,
    allow,
    grant,
)
from builders import crd

from kubeloop import Key, Kind
from kubeloop.testing import eventually

USER = "least"
ALL = "get list watch create update patch delete"


@pytest.fixture(scope="module")
def program(plane, tmp_path_factory):
    with plane.client() as client:
        rules = [
            allow(ALL, "kyverno.io", "*"),
            allow(ALL, "", "configmaps secrets"),
            allow(ALL, "example.test", "*"),
            allow("get list watch", "", "namespaces"),
            allow("list watch", "apiextensions.k8s.io", "customresourcedefinitions"),
            allow("list watch", "apiregistration.k8s.io", "apiservices"),
            allow("create patch", "events.k8s.io", "events"),
            allow("get create update", "coordination.k8s.io", "leases"),
        ]
        grant(client, USER, rules)
    folder, kubeconfig = tmp_path_factory.mktemp("logs"), plane.kubeconfig_for(user=USER)
    with Program(plane, folder, "--standalone", kubeconfig=kubeconfig) as program:
        yield program


def as_tenant(world):
    world.policy_kind, world.policy_key = POLICY, Key(world.name, world.name)


def test_ready_counts_the_rules_and_names_those_that_need_a_webhook(world):
    validate = {"name": "check", "match": world.match(), "validate": {"pattern": {"a": "b"}}}
    assert "webhook: check" in world.policy(world.rule(), validate)
    status = world.client.get(world.policy_kind, world.policy_key)["status"]
    assert status["rulecount"] == {"generate": 1, "validate": 1, "mutate": 0, "verifyimages": 0}
    assert status["conditions"][0]["reason"] == "Succeeded"


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"value": "{{ nonsense.a }}"}, "nonsense"),
        ({"kind": "Sekret"}, "no kind"),
        ({"match": {"subjects": [{"kind": "User", "name": "u"}]}}, "subjects"),
        ({"match": {"resources": {"kinds": ["Pod/exec"]}}}, "no watch shows Pod/exec"),
    ],
)
def test_a_rule_that_cannot_run_is_named_and_spares_the_others(world, change, said):
    bad = world.rule(name="bad", **change)
    if "subjects" in bad["match"]:
        bad["match"] = {"resources": {"kinds": ["ConfigMap"]}, **bad["match"]}
    world.put_policy(bad, world.rule())
    message = world.ready(False)
    assert message.startswith("rule bad: ") and said in message
    world.trigger()
    world.becomes("1")
    assert said in eventually(world.errors)


def test_a_schema_error_in_a_mutation_names_its_field(world):
    world.put_policy(world.mutation({"metadata": {"lables": {"a": "b"}}}))
    assert "metadata.lables" in world.ready(False)


def test_an_unknown_field_is_logged_once_for_each_generation(world):
    def warnings():
        world.catch_up()
        return world.program.log().count(f"policy {world.name}, rule rule: generate.synchronise: ")

    world.policy(world.rule(synchronise=True))
    world.client.patch(world.policy_kind, world.policy_key, {"metadata": {"labels": {"a": "b"}}})
    assert warnings() == 1
    world.policy(world.rule(synchronise=True, value="2"))
    assert warnings() == 2


@pytest.mark.parametrize("sync", [False, True])
def test_a_rule_whose_name_fits_no_label_is_refused_and_can_be_renamed(world, sync):
    world.put_policy(world.rule(name="two words", synchronize=sync))
    assert "two words" in world.ready(False).removeprefix("rule two words: ")
    world.trigger()
    world.policy(world.rule(synchronize=sync, generateExisting=True))
    world.becomes("1")


def test_missing_rbac_is_reported_and_heals_with_no_trigger_lost(world):
    account = Kind("v1", "ServiceAccount")
    world.put_policy(world.rule(kind="ServiceAccount", data={}))
    assert "may not get, create v1 ServiceAccount" in world.ready(False)
    assert "may not" in eventually(world.errors)
    assert 'reason="forbidden"' in world.program.fetch("metrics", "/metrics")
    world.trigger()
    grant(world.client, USER, [allow("get create", "", "serviceaccounts")], world.name)
    world.ready(True)
    eventually(lambda: world.get(kind=account))


def test_a_refusal_that_only_running_shows_reaches_the_status_and_heals(world):
    world.policy(world.rule(kind="{{ request.object.data.kind }}", data={}))
    world.trigger(kind="ServiceAccount")
    assert "serviceaccounts" in world.ready(False)
    grant(world.client, USER, [allow("get create", "", "serviceaccounts")], world.name)
    world.ready(True)
    assert world.get(kind=Kind("v1", "ServiceAccount")) is not None


def test_a_kind_that_comes_later_works_without_a_restart(world, plane):
    kind = Kind("example.test/v1", "Late")
    world.put_policy(world.rule(match=world.match("example.test/v1/Late")))
    assert "no kind" in world.ready(False)
    plane.install_crds(crd(kind))
    world.trigger_of(kind)
    world.becomes("1")
    world.ready(True)


def test_watches_start_and_stop_with_the_policy(world):
    world.program.settle()
    before = world.program.watched()
    world.source()
    world.policy(world.rule("clone", synchronize=True))
    world.trigger()
    world.becomes("1")
    assert len(world.program.watched() - before) == 3  # triggers, copies and sources
    world.delete_policy()
    eventually(lambda: world.program.watched() == before)


def test_an_edit_that_the_webhook_would_refuse_stops_the_rule_until_it_is_undone(world):
    world.policy(world.rule(synchronize=True))
    world.trigger()
    world.becomes("1")
    world.put_policy(world.rule(synchronize=True, match=world.match(names=["b"])))
    assert "match: " in world.ready(False)
    world.trigger("b")
    world.stays(None, "b")
    world.policy(world.rule(synchronize=True))
    world.becomes("1", "b")
    assert world.value() == "1"


def test_a_rule_that_breaks_keeps_what_it_generated(world):
    world.policy(world.rule(synchronize=True))
    world.trigger()
    world.becomes("1")
    world.put_policy(world.rule(synchronize=True, value="{{ nonsense }}"))
    world.ready(False)
    world.stays("1")


def test_a_tenant_cannot_generate_elsewhere_or_call_a_service(world):
    as_tenant(world)
    service = {"url": f"http://{world.program.address('debug')}/debug/status.json"}
    call = {"context": [{"name": "x", "apiCall": {"service": service}}]}
    world.put_policy(
        world.rule(name="away", namespace=world.vault),
        world.rule(name="call", value="{{ x }}", also=call),
        world.rule(name="sly", namespace="{{ request.object.data.where }}"),
    )
    message = world.ready(False)
    assert "rule away: " in message and "rule call: " in message
    world.trigger(where=world.vault)
    world.stays(None, f"{world.vault}/a")
    assert world.value() is None


def test_a_tenants_clean_up_stays_in_its_namespace_whatever_the_labels_say(world):
    as_tenant(world)
    world.policy(world.rule(synchronize=True))
    world.trigger()
    world.becomes("1")
    labels = dict(world.get().labels)
    world.secret(f"{world.vault}/foreign", labels=labels)
    world.secret("other-rule", labels=labels | {PREFIX + "rule-name": "other"})
    world.delete(CONFIG_MAP)
    world.becomes(None)
    world.delete_policy()
    assert world.get(f"{world.vault}/foreign", SECRET) and world.get("other-rule")
