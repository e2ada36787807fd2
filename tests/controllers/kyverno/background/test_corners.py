"""Where two features of standalone mode meet."""

from background_support import CONFIG_MAP, NAME, QUOTA, SECRET, World


def test_a_filtered_object_fires_no_rule_when_it_is_deleted(world):
    world.hide("ConfigMap", "hidden")
    world.policy(world.rule(match=world.match(operations=["DELETE"])))
    for name in ("hidden", "a"):
        world.trigger(name)
        world.delete(CONFIG_MAP, name)
    world.becomes("1")
    world.stays(None, "hidden")


def test_the_controllers_own_records_are_no_triggers(world):
    world.policy(world.rule(match={"resources": {"kinds": ["ConfigMap"]}}, generateExisting=True))
    world.trigger()
    world.becomes("1")
    world.stays(None, world.record().name)


def test_a_rule_for_creations_alone_follows_its_source_out(world):
    world.source()
    creation = {"key": "{{ request.operation }}", "operator": "Equals", "value": "CREATE"}
    world.policy(world.rule("clone", synchronize=True, also={"preconditions": {"all": [creation]}}))
    world.trigger()
    world.becomes("1")
    world.delete(SECRET, f"{world.vault}/a")
    world.stays(None)


def test_a_copy_stays_when_its_trigger_comes_to_name_a_source_that_is_missing(world):
    world.source()
    origin = {"namespace": world.vault, "name": "{{ request.object.data.source }}"}
    world.policy(world.rule("clone", synchronize=True, clone=origin))
    world.trigger(source="a")
    world.becomes("1")
    world.edit(source="misspelt")
    world.stays("1")


def test_what_a_change_of_status_generated_is_repaired(world):
    world.policy(world.rule(match=world.match("ResourceQuota/status"), synchronize=True))
    world.trigger_of(QUOTA)
    world.write_status()
    world.becomes("1")
    world.set("a", value="edited")
    world.stays("1")


def test_a_first_rule_that_a_ready_policy_gains_during_downtime_misses_no_trigger(world):
    world.policy()
    with world.program.down():
        world.put_policy(world.rule())
        world.trigger()
    world.stays("1")


def test_a_restart_rewrites_neither_a_generated_source_nor_a_rendered_operation(world):
    rendering = World(world.client, world.program)
    rendering.policy(rendering.rule(synchronize=True, value="{{ request.operation || 'none' }}"))
    rendering.trigger()
    made = world.rule(name="made", synchronize=True, namespace=world.vault)
    copied = world.rule("clone", synchronize=True)
    copied["generate"]["name"] = f"copy-of-{NAME}"
    world.policy(made, copied)
    world.trigger()
    world.becomes("1", "copy-of-a")
    rendering.becomes("CREATE")
    rendering.set("a", value="edited")
    rendering.becomes("none")

    def versions():
        world.catch_up()
        objects = world.get(f"{world.vault}/a"), world.get("copy-of-a"), rendering.get()
        return [obj.resource_version for obj in objects]

    before = versions()
    with world.program.down():
        pass
    assert versions() == before
    rendering.delete_policy()
