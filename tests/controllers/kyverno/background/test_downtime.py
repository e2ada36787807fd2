"""What standalone mode makes of all that happened while it was not running."""

import json

from background_support import (
    CONFIG_MAP,
    NAMESPACE,
    PREFIX,
    QUOTA,
    SECRET,
    World,
)

from kubeloop import Kind
from kubeloop.testing import eventually

NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy")


def served(world, *triggers, form="data", **generate):
    world.policy(world.rule(form, **generate))
    for name in triggers:
        world.trigger(name)
        world.becomes("1", name)


def test_triggers_and_downstream_of_a_synchronized_rule_converge(world):
    world.trigger("older")
    served(world, "deleted", "unmatched", "edited", "lost", "reborn", synchronize=True)
    with world.program.down():
        world.trigger("new")
        world.delete(CONFIG_MAP, "deleted")
        world.unmatch("unmatched")
        world.set("edited", value="wrong")
        world.delete(SECRET, "lost")
        world.delete(CONFIG_MAP, "reborn")
        reborn = world.trigger("reborn")
    world.catch_up()
    secrets = {secret.name for secret in world.client.list(SECRET, namespace=world.name)}
    assert secrets == {"new", "edited", "lost", "reborn"}
    assert world.value("edited") == "1"
    assert world.get("reborn").labels[PREFIX + "trigger-uid"] == reborn.uid


def test_a_rule_that_runs_once_serves_only_what_is_new(world):
    for name in ("older", "changed", "status"):
        world.trigger_of(QUOTA, name)
    world.policy(world.rule(match=world.match("ResourceQuota"), value="{{ request.operation }}"))
    world.trigger_of(QUOTA, "served")
    world.becomes("CREATE", "served")
    world.delete(SECRET, "served")
    with world.program.down():
        world.trigger_of(QUOTA, "new")
        world.client.patch(QUOTA, world.key("changed"), {"spec": {"hard": {"pods": "1"}}})
        for name in ("new", "status", "served"):
            world.write_status(name)
    world.catch_up()
    names = [secret.name for secret in world.client.list(SECRET, namespace=world.name)]
    assert {name: world.value(name) for name in names} == {"new": "CREATE", "changed": "UPDATE"}


def test_sources_that_changed_came_and_went_are_followed(world):
    world.source("a")
    world.source("gone")
    served(world, "a", form="cloneList", synchronize=True)
    world.becomes("1", "gone")
    with world.program.down():
        world.set(f"{world.vault}/a", value="2")
        world.delete(SECRET, f"{world.vault}/gone")
        world.source("new")
    world.stays("2")
    assert (world.value("gone"), world.value("new")) == (None, "1")


def test_a_trigger_goes_on_waiting_for_its_source(world):
    world.policy(world.rule("clone"))
    world.trigger()
    world.stays(None)
    with world.program.down():
        world.source()
    world.becomes("1")


def test_policies_that_came_and_went_are_acted_on_by_their_records(world):
    orphaning, unrecorded, new = (World(world.client, world.program) for _ in range(3))
    served(world, "a", synchronize=True)
    served(orphaning, "a", synchronize=True, orphanDownstreamOnPolicyDelete=True)
    served(unrecorded, "a", synchronize=True)
    with world.program.down():
        for each in (world, orphaning, unrecorded):
            each.delete_policy(wait=False)
        world.client.delete(CONFIG_MAP, unrecorded.record().key)
        new.trigger("older")
        new.put_policy(new.rule())
        new.trigger()
    world.catch_up()
    assert [each.value() for each in (world, orphaning, unrecorded, new)] == [None, "1", "1", "1"]
    assert new.value("older") is None
    assert world.record() is None and orphaning.record() is None
    new.delete_policy()


def test_an_orphan_left_on_purpose_outlives_a_new_policy_and_a_restart(world):
    served(world, "a", "b", synchronize=True, orphanDownstreamOnPolicyDelete=True)
    world.delete_policy()
    world.delete(CONFIG_MAP, "a")
    world.policy(world.rule(synchronize=True))
    with world.program.down():
        world.delete(CONFIG_MAP, "b")
    world.stays("1")
    assert world.value("b") is None


def test_a_restart_writes_to_no_source_or_downstream(world):
    world.source()
    ingress = [{"ports": [{"port": 80}]}]  # the server adds a protocol and policyTypes
    defaulted = world.rule(name="defaulted", synchronize=True, generateExisting=True)
    defaulted["generate"].update(
        apiVersion=NETWORK_POLICY.api_version,
        kind=NETWORK_POLICY.kind,
        data={"spec": {"podSelector": {}, "ingress": ingress}},
    )
    world.policy(world.rule("clone", synchronize=True), defaulted)
    world.trigger()
    world.catch_up()

    def versions():
        objects = world.get(), world.get(f"{world.vault}/a"), world.get(kind=NETWORK_POLICY)
        return [obj.resource_version for obj in objects]

    before = versions()
    with world.program.down():
        pass
    world.catch_up()
    ran = world.program.metric("kyverno_policy_results_total", policy_name=world.name)
    assert ran >= 2 and versions() == before


def rewrite_record(world, change):
    record = world.record()
    text = json.dumps(change(json.loads(record["data"]["record.json"])))
    world.client.patch(CONFIG_MAP, record.key, {"data": {"record.json": text}})


def test_a_record_of_the_first_format_is_read(world):
    served(world, "a", synchronize=True)
    rule = {
        "identity": "0123456789abcdef",
        "since": {"version": 1, "time": 1798000000},
        "synchronize": True,
        "kinds": [["v1", "Secret"]],
        "accounted": True,
        "checkpoints": {"ConfigMap": {"version": 2, "time": 1798000001, "known": {"u": "d"}}},
        "accepted": {"name": "rule"},
    }
    home = world.client.get(NAMESPACE, "kyverno").uid
    stored = {"format": 1, "policy": world.name, "uid": "u", "generation": 1, "home": home}
    with world.program.down():
        world.delete_policy(wait=False)
        rewrite_record(world, lambda _: stored | {"rules": {"rule": rule}})
    world.becomes(None)


def test_a_record_from_a_backup_or_a_later_release_deletes_nothing(world):
    later = World(world.client, world.program)
    for each in (world, later):
        served(each, "a", synchronize=True)
    with world.program.down():
        world.delete_policy(wait=False)
        rewrite_record(world, lambda record: record | {"home": "another-cluster"})
        later.delete(CONFIG_MAP)
        rewrite_record(later, lambda record: record | {"format": 2})
    assert "it has format 2" in eventually(later.errors, timeout=60)
    world.stays("1")
    assert later.value() == "1"
    world.client.delete(CONFIG_MAP, later.record().key)
    later.delete_policy()
