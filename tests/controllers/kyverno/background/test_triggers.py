"""Which events fire a rule in standalone mode, and what a mutate-existing rule then does."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from background_support import (
    CONFIG_MAP,
    NAME,
    NAMESPACE,
    QUOTA,
    SECRET,
)

from kubeloop.controllers.kyverno.background.own_writes import MANAGER
from kubeloop.testing import eventually

COUNT = json.dumps([{"op": "add", "path": "/metadata/finalizers/-", "value": "a.test/x"}])


def test_an_older_trigger_is_untouched_until_it_really_changes(world):
    world.trigger_of(QUOTA)
    world.policy(world.rule(match=world.match("ResourceQuota")))
    world.write_status()
    world.stays(None)
    world.client.patch(QUOTA, world.key("a"), {"spec": {"hard": {"pods": "2"}}})
    world.becomes("1")


def test_a_rule_on_the_status_fires_only_for_the_status(world):
    world.policy(world.rule(match=world.match("ResourceQuota/status")))
    world.trigger_of(QUOTA)
    world.stays(None)
    world.write_status()
    world.becomes("1")


def test_generate_existing_serves_older_triggers_with_no_operation(world):
    world.trigger()
    world.policy(world.rule(generateExisting=True, value="{{ request.operation || 'none' }}"))
    world.becomes("none")


def test_a_trigger_made_right_after_the_policy_or_a_new_rule_is_served(world):
    world.put_policy(world.rule())
    world.trigger()
    world.becomes("1")
    world.put_policy(world.rule(), world.rule(name="second") | {"generate": second(world)})
    world.trigger("b")
    world.becomes("2", "b-second")
    world.stays(None, "a-second")


def second(world):
    return world.rule(value="2")["generate"] | {"name": f"{NAME}-second"}


def test_apply_rules_one_stops_at_the_first_that_applies(world):
    rules = world.rule(), world.rule(name="second") | {"generate": second(world)}
    world.policy(*rules, applyRules="One")
    world.trigger()
    world.becomes("1")
    world.stays(None, "a-second")


def test_the_request_is_built_from_the_event(world):
    value = (
        "{{ request.operation }} {{ request.name }} {{ request.resource.resource }} "
        "{{ request.oldObject.data.size }}>{{ request.object.data.size }}"
    )
    world.policy(world.rule(value=value, match=world.match(operations=["UPDATE"])))
    world.trigger(size="1")
    world.stays(None)
    world.edit(size="2")
    world.becomes("UPDATE a configmaps 1>2")


@pytest.mark.parametrize("finalizer", [False, True])
def test_a_deletion_fires_once_when_it_is_asked_for(world, finalizer):
    world.trigger(size="last")
    if finalizer:
        world.client.patch(CONFIG_MAP, world.key("a"), {"metadata": {"finalizers": ["a.test/x"]}})
    match = world.match(operations=["DELETE"])
    world.policy(world.rule(value="{{ request.object.data.size }}", match=match))
    world.delete(CONFIG_MAP)
    world.becomes("last")
    world.delete(SECRET)
    if finalizer:
        world.client.patch(CONFIG_MAP, world.key("a"), {"metadata": {"finalizers": None}})
    world.stays(None)


@pytest.mark.parametrize("skip", [True, False])
def test_its_own_writes_fire_only_the_rules_that_ask_for_them(world, skip):
    first = world.rule(name="first", kind="ConfigMap", match=world.match("ResourceQuota"))
    first["generate"]["data"] = {"metadata": {"labels": {"trigger": ""}}}
    world.policy(first, world.rule(also={"skipBackgroundRequests": skip}))
    world.trigger_of(QUOTA)
    eventually(lambda: world.get(kind=CONFIG_MAP))
    world.stays(None if skip else "1")


def test_admission_false_keeps_events_from_the_policy(world):
    world.policy(world.rule(), admission=False)
    world.trigger()
    world.stays(None)


def test_a_namespace_selector_sees_a_label_that_was_set_a_moment_ago(world):
    world.policy(world.rule(match=world.match(namespaceSelector={"matchLabels": {"on": "yes"}})))
    world.trigger("early")
    world.stays(None, "early")
    world.client.patch(NAMESPACE, world.name, {"metadata": {"labels": {"on": "yes"}}})
    world.trigger()
    world.becomes("1")


def test_a_filtered_object_is_no_trigger(world):
    world.hide("ConfigMap", "hidden")
    world.policy(world.rule())
    world.catch_up()
    world.trigger("hidden")
    world.trigger()
    world.becomes("1")
    world.stays(None, "hidden")


def test_a_filter_on_the_status_hides_only_the_writes_to_it(world):
    world.hide("ResourceQuota/status", "hidden")
    world.policy(world.rule(match=world.match("ResourceQuota/*")))
    for name in ("hidden", "a"):
        world.trigger_of(QUOTA, name)
        world.becomes("1", name)
        world.delete(SECRET, name)
        world.write_status(name)
    world.becomes("1")
    world.stays(None, "hidden")


def test_a_terminating_namespace_ends_the_work_without_an_error(world):
    target = world.namespace("-going").name
    world.policy(world.rule(synchronize=True, namespace=target))
    world.trigger()
    world.becomes("1", f"{target}/a")
    world.client.delete(NAMESPACE, target)
    world.delete(SECRET, f"{target}/a")
    world.stays(None, f"{target}/a")
    assert world.program.metric("kyverno_policy_results_total", **failed(world)) == 0


def test_many_triggers_that_patch_one_target_all_land(world):
    world.secret("target")
    world.policy(world.mutation({"metadata": {"labels": {NAME: "seen"}}}))
    names = {f"t{number}" for number in range(30)}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(world.trigger, names))
    eventually(lambda: set(world.get("target").labels) == names, timeout=60)


def test_a_mutation_serves_older_triggers_only_when_asked_to(world):
    world.secret("target")
    world.trigger()
    world.policy(world.mutation({"stringData": {"value": "2"}}))
    world.stays("1", "target")
    patch = {"stringData": {"value": "2"}}
    world.policy(world.mutation(patch, mutateExistingOnPolicyUpdate=True))
    world.becomes("2", "target")


def test_a_failing_target_neither_stops_nor_repeats_the_others_and_is_reported(world):
    world.secret("target")
    rule = world.mutation(COUNT)
    rule["mutate"]["targets"].insert(0, rule["mutate"]["targets"][0] | {"name": "absent"})
    world.policy(rule)
    world.trigger()
    eventually(lambda: world.program.metric("kyverno_policy_results_total", **failed(world)) >= 3)
    assert world.get("target")["metadata"]["finalizers"] == ["a.test/x"]
    assert "absent" in eventually(world.errors)


def failed(world):
    return {"policy_name": world.name, "rule_result": "error"}


def test_a_trigger_that_cannot_be_served_is_given_up_and_spares_the_others(world):
    world.policy(world.rule(value="{{ request.object.data.size }}"))
    world.trigger("bad")
    world.trigger(size="1")
    world.becomes("1")
    eventually(lambda: "gave up" in world.program.log().partition(f"{world.name}/bad")[2])
    assert world.program.metric("kyverno_policy_results_total", **failed(world)) == 5
    assert f"policy {world.name}/rule error: " in eventually(world.errors)


def test_a_subresource_is_what_is_read_and_written(world):
    world.trigger_of(QUOTA)
    rule = world.mutation({"status": {"used": {"pods": "7"}}})
    rule["mutate"]["targets"][0].update(kind="ResourceQuota/status", name="a")
    world.policy(rule)
    world.trigger()
    eventually(lambda: world.get(kind=QUOTA).at("status", "used") == {"pods": "7"})
    writers = world.get(kind=QUOTA)["metadata"]["managedFields"]
    assert [one["manager"] for one in writers if one.get("subresource")] == [MANAGER]


@pytest.mark.parametrize("shape", ["string", "map"])
def test_a_value_that_the_server_rejects_reaches_no_event_or_log(world, shape):
    labelled = {"metadata": {"labels": {"a": "{{ request.object.data.word }}"}}}
    if shape == "string":
        world.policy(world.rule(data=labelled))
        world.trigger(word="open sesame")
    else:
        spec = {"selector": {"matchLabels": {"a": "b"}}, "template": labelled}
        world.policy(world.rule(apiVersion="apps/v1", kind="Deployment", data={"spec": spec}))
        world.trigger(word="sesame")
    assert "metadata.labels: Invalid value: " in eventually(world.errors)
    eventually(lambda: "Invalid value" in world.program.log().partition(world.name)[2])
    assert "sesame" not in world.errors() + world.program.log()
