"""What each change does to a generated object, with and without `synchronize`."""

import pytest
from background_support import (
    CONFIG_MAP,
    PREFIX,
    SECRET,
)
from builders import manifest

from kubeloop import Kind

CLONES = ["clone", "cloneList"]
every_form = pytest.mark.parametrize("form", ["data", *CLONES])
either_way = pytest.mark.parametrize("sync", [False, True], ids=["once", "synchronized"])


def serve(world, form, sync, **generate):
    world.source()
    world.policy(world.rule(form, synchronize=sync, **generate))
    trigger = world.trigger()
    world.becomes("1")
    return trigger


@every_form
def test_a_generated_object_has_kyvernos_labels(world, form):
    trigger = serve(world, form, False)
    expected = {
        "policy-name": world.name,
        "policy-namespace": "",
        "rule-name": "rule",
        "trigger-group": "",
        "trigger-version": "v1",
        "trigger-kind": "ConfigMap",
        "trigger-namespace": world.name,
        "trigger-uid": trigger.uid,
    }
    source = world.get(f"{world.vault}/a")
    if form != "data":
        expected |= {"clone-source": "", "source-uid": source.uid, "source-namespace": world.vault}
        expected |= {"source-group": "", "source-version": "v1", "source-kind": "Secret"}
    labels = world.get().labels
    assert {k.removeprefix(PREFIX): v for k, v in labels.items() if PREFIX in k} == expected
    assert labels["app.kubernetes.io/managed-by"] == "kyverno"
    assert (PREFIX + "clone-source" in source.labels) == (form != "data")


@every_form
@either_way
def test_an_edit_or_deletion_is_undone_only_if_synchronized(world, form, sync):
    serve(world, form, sync)
    world.set("a", value="edited", extra="added")
    world.stays("1" if sync else "edited")
    assert ("extra" in world.values()) != sync
    world.delete(SECRET)
    world.stays("1" if sync else None)
    world.edit(again="yes")  # the rule runs again
    world.becomes("1")


@every_form
@either_way
@pytest.mark.parametrize("end", ["deleted", "unmatched"])
def test_it_follows_its_trigger_out_only_if_synchronized(world, form, sync, end):
    serve(world, form, sync)
    world.delete(CONFIG_MAP) if end == "deleted" else world.unmatch()
    world.stays(None if sync else "1")


@either_way
def test_failing_the_preconditions_counts_as_not_matching(world, sync):
    condition = {"key": "{{ request.object.data.on || 'yes' }}", "operator": "Equals"}
    world.policy(
        world.rule(synchronize=sync, also={"preconditions": [condition | {"value": "yes"}]})
    )
    world.trigger(other="")
    world.becomes("1")
    world.edit(on="no")
    world.stays(None if sync else "1")


def test_preconditions_that_fail_for_another_reason_delete_nothing(world):
    world.client.create(manifest(CONFIG_MAP, world.key("switch"), data={"on": "yes"}))
    also = {
        "context": [{"name": "switch", "configMap": {"namespace": world.name, "name": "switch"}}],
        "preconditions": [{"key": "{{ switch.data.on }}", "operator": "Equals", "value": "yes"}],
    }
    world.policy(world.rule(synchronize=True, also=also))
    world.trigger()
    world.becomes("1")
    world.edit("switch", on="no")
    world.edit(unrelated="change")
    world.stays("1")


def test_a_rule_for_creations_alone_is_still_repaired_and_never_cleans_up(world):
    world.policy(world.rule(synchronize=True, match=world.match(operations=["CREATE"])))
    world.trigger()
    world.becomes("1")
    world.edit(any="change")
    world.set("a", value="edited")
    world.stays("1")
    world.delete(CONFIG_MAP)
    world.stays("1")


@either_way
def test_a_triggers_update_renders_it_again_only_if_synchronized(world, sync):
    world.policy(world.rule(synchronize=sync, value="{{ request.object.data.size }}"))
    world.trigger(size="1")
    world.becomes("1")
    world.edit(size="2")
    world.stays("2" if sync else "1")


@pytest.mark.parametrize("form", CLONES)
@either_way
def test_it_follows_its_source_only_if_synchronized(world, form, sync):
    serve(world, form, sync)
    source = f"{world.vault}/a"
    world.set(source, value="2", extra="added")
    world.stays("2" if sync else "1")
    world.client.patch(SECRET, source, {"data": {"extra": None}})
    world.catch_up()
    assert "extra" not in world.values()
    world.delete(SECRET, source)
    world.stays(None if sync else "1")
    world.source(value="3")
    world.stays("3" if sync else "1")


def test_a_deleted_source_takes_only_its_own_copies(world):
    world.source("b")
    serve(world, "cloneList", True)
    world.becomes("1", "b")
    world.delete(SECRET, f"{world.vault}/b")
    world.becomes(None, "b")
    world.stays("1")


def test_a_source_that_comes_to_match_a_list_is_cloned(world):
    world.secret(f"{world.vault}/b", "2")
    serve(world, "cloneList", True)
    world.client.patch(SECRET, f"{world.vault}/b", {"metadata": {"labels": {"share": "yes"}}})
    world.becomes("2", "b")


@either_way
def test_a_source_that_comes_late_is_cloned_for_the_triggers_that_wait(world, sync):
    world.policy(world.rule("clone", synchronize=sync))
    world.trigger()
    world.stays(None)
    world.source()
    world.becomes("1")


@either_way
def test_an_edit_to_the_rules_data_spreads_only_if_synchronized(world, sync):
    serve(world, "data", sync)
    world.policy(world.rule(synchronize=sync, value="2"))
    world.stays("2" if sync else "1")


@every_form
@either_way
def test_a_rule_that_names_something_else_releases_the_old(world, form, sync):
    serve(world, form, sync)
    world.policy(world.rule(form, synchronize=sync, namespace=world.namespace("-other").name))
    assert PREFIX + "policy-name" not in world.get().labels
    world.set("a", value="edited")
    world.delete(CONFIG_MAP)
    world.delete_policy()
    assert world.value() == "edited"


@every_form
@pytest.mark.parametrize("setting", ["once", "synchronized", "orphaning"])
@pytest.mark.parametrize("end", ["rule", "policy"])
def test_the_end_of_a_synchronized_rule_deletes_all_but_plain_clones(world, form, setting, end):
    serve(world, form, setting != "once", orphanDownstreamOnPolicyDelete=setting == "orphaning")
    world.policy() if end == "rule" else world.delete_policy()
    assert world.value() == (None if setting == "synchronized" and form != "clone" else "1")


def test_the_last_word_of_a_policy_counts_even_if_it_is_deleted_at_once(world):
    serve(world, "data", True)
    world.put_policy(world.rule(synchronize=True, orphanDownstreamOnPolicyDelete=True))
    world.delete_policy()
    assert world.value() == "1"


@either_way
def test_somebody_elses_object_is_taken_over_only_if_synchronized(world, sync):
    world.secret("a", "theirs")
    world.policy(world.rule(synchronize=sync))
    world.trigger()
    world.stays("1" if sync else "theirs")
    assert (PREFIX + "rule-name" in world.get().labels) == sync


def test_stripped_labels_come_back_and_finalizers_stay(world):
    serve(world, "data", True)
    metadata = {"labels": None, "finalizers": ["example.com/hold"]}
    world.client.patch(SECRET, world.key("a"), {"metadata": metadata})
    world.catch_up()
    assert world.get().labels[PREFIX + "rule-name"] == "rule"
    assert world.get()["metadata"]["finalizers"] == ["example.com/hold"]


def test_server_side_apply_keeps_the_fields_of_others(world):
    world.source()
    world.policy(world.rule("clone", synchronize=True), useServerSideApply=True)
    world.trigger()
    world.becomes("1")
    world.set("a", value="edited", extra="added")
    world.becomes("1")
    assert world.values()["extra"] == "added"
    managers = {entry["manager"] for entry in world.get()["metadata"]["managedFields"]}
    assert "kyverno-generate" in managers


def test_every_rule_cleans_up_whatever_kind_a_variable_chose(world):
    chosen = world.rule(name="chosen", synchronize=True, kind="{{ request.object.data.kind }}")
    chosen["generate"]["data"] = {}
    world.policy(world.rule(synchronize=True), chosen)
    world.trigger(kind="ServiceAccount")
    account = Kind("v1", "ServiceAccount")
    world.stays("1")
    assert world.get(kind=account) is not None
    world.delete(CONFIG_MAP)
    world.stays(None)
    assert world.get(kind=account) is None


def test_one_block_with_operations_does_not_switch_off_the_clean_up_of_another(world):
    blocks = [*world.match()["any"], *world.match("Service", operations=["CREATE"])["any"]]
    world.policy(world.rule(synchronize=True, match={"any": blocks}))
    world.trigger()
    world.becomes("1")
    world.delete(CONFIG_MAP)
    world.becomes(None)


def test_a_new_name_within_a_foreach_is_generated_and_the_old_one_still_follows_its_trigger(world):
    def looping(name):
        rule = world.rule(synchronize=True)
        entry = world.rule()["generate"] | {"list": "['x']", "name": name}
        return rule | {"generate": {"synchronize": True, "foreach": [entry]}}

    world.policy(looping("old"))
    world.trigger()
    world.becomes("1", "old")
    world.policy(looping("new"))
    world.becomes("1", "new")
    world.delete(CONFIG_MAP)
    world.becomes(None, "old")
    world.becomes(None, "new")


def test_a_rule_that_names_something_else_may_change_its_context_too(world):
    serve(world, "data", True)
    context = {"context": [{"name": "size", "variable": {"value": "2"}}]}
    other = world.namespace("-other").name
    world.policy(world.rule(synchronize=True, namespace=other, value="{{ size }}", also=context))
    world.trigger("b")
    world.becomes("2", f"{other}/b")
