"""Context entries, their deferred loading, and preconditions."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeloop.policy import LimitExceeded, LookupFailed, PolicyError, Presets, Skipped, Trigger

from .world import World, api_call, compiled, condition, config_map, making, thing, variable

TRUE, FALSE, BROKEN = condition(True), condition(False), condition("{{ request.nope }}")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"value": {"a": "{{ request.namespace }}"}}, {"a": "team"}),
        ({"value": False, "default": True}, False),
        ({"value": {"a": 1}, "jmesPath": "a"}, 1),
        ({"value": {"a": 1}, "jmesPath": "b", "default": 0}, 0),
        ({"jmesPath": "request.{{ 'namespace' }}"}, "team"),
        ({"jmesPath": "request.nope", "default": "{{ request.namespace }}"}, "team"),
        ({"jmesPath": "request.oldObject", "default": ""}, ""),
        ({"default": [1]}, [1]),
    ],
)
def test_a_variable_entry_is_its_value_or_path_or_default(fields, expected):
    assert World().value("{{ v }}", context=[variable("v", **fields)]) == expected


@pytest.mark.parametrize(
    "fields",
    [{"jmesPath": "request.oldObject"}, {"value": {"a": None}, "jmesPath": "a", "default": 1}],
)
def test_a_variable_entry_may_not_end_as_null(fields):
    with pytest.raises(PolicyError, match="context entry v: its value is null"):
        World().value("{{ v }}", context=[variable("v", **fields)])


def test_an_entry_sees_the_one_that_it_shadows():
    context = [variable("v", value="a"), variable("w", jmesPath="v"), variable("v", value="{{v}}b")]
    assert World().value("{{ v }} {{ w }}", context=context) == "ab a"


def test_a_config_map_is_in_the_policys_namespace_or_default():
    world = World(*(thing(name="s", namespace=n, data={"in": n}) for n in ("team", "default")))
    context = [{"name": "cm", "configMap": {"name": "s"}}]
    assert world.value("{{ cm.data.in }}", context=context) == "default"
    assert world.value("{{ cm.data.in }}", context=context, home="team") == "team"


def test_an_api_call_posts_its_data_and_narrows_the_answer():
    world = World(answers={"/x/team?a=b": {"items": [1, 2]}})
    data = [{"key": "who", "value": {"name": "{{ request.object.metadata.name }}"}}]
    call = api_call("/x/{{ request.namespace }}?a=b", method="POST", data=data, jmesPath="items[1]")
    assert world.value("{{ answer }}", context=[call]) == 2
    assert world.calls == [("/x/team?a=b", "POST", {"who": {"name": "app"}})]


def test_the_default_of_a_failed_call_skips_the_path():
    call = api_call("/x", jmesPath="a", default={"a": 1})
    assert World().value("{{ answer }}", context=[call]) == {"a": 1}


def test_services_images_and_global_entries_get_their_arguments():
    service = {"url": "svc/{{ request.namespace }}", "headers": [{"key": "K", "value": "{{ g }}"}]}
    context = [
        {"name": "g", "globalReference": {"name": "entry.part", "jmesPath": "[0]"}},
        {"name": "s", "apiCall": {"service": service}},
        {"name": "i", "imageRegistry": {"reference": "{{ s }}", "jmesPath": "registry"}},
    ]
    world = World(answers={"entry": ["one"], "svc/team": "tool:1", "tool:1": {"registry": "r"}})
    assert world.value("{{ i }}", context=context) == "r"
    assert world.calls == [
        ("entry", "part"),
        ("svc/team", "GET", None, {"K": "one"}),
        ("tool:1", None),
    ]


def test_a_failed_look_up_is_the_cause_of_the_error():
    rule = {"context": [config_map()], "preconditions": [condition("{{ cm.data.a || '' }}")]}
    with pytest.raises(PolicyError, match="context entry cm: no ConfigMap team/settings") as caught:
        World().evaluate(rule | {"generate": making()})
    assert isinstance(caught.value.__cause__, LookupFailed)


def test_a_look_up_that_fails_inside_a_function_is_the_cause_too():
    with pytest.raises(PolicyError, match="is_external_url") as caught:
        World().value("{{ is_external_url('https://host.test') }}")
    assert isinstance(caught.value.__cause__, LookupFailed)


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0"), (True, "true"), (False, "false"), (None, "")]
)
def test_a_header_that_is_no_string_is_sent_as_it_is_written(value, text):
    world = World(answers={"svc": 1})
    service = {"url": "svc", "headers": [{"key": "K", "value": value}]}
    world.value("{{ s }}", context=[{"name": "s", "apiCall": {"service": service}}])
    assert world.calls == [("svc", "GET", None, {"K": text})]


def test_an_entry_loads_once_and_only_if_it_is_read():
    world = World(answers={"/used": 1})
    context = [api_call("/unused", name="namespace"), api_call("/used")]
    assert (
        world.value("{{ answer }}{{ request.namespace }}{{ answer }}", context=context) == "1team1"
    )
    assert world.calls == [("/used", "GET", None)]


def test_a_failed_entry_is_not_tried_again_for_each_element():
    world = World()
    loop = making({"v": "{{ answer }}"}, list="`[1, 2]`")
    rule = {"context": [api_call("/x")], "generate": {"foreach": [loop]}}
    failures = world.evaluate(rule).generate().failures
    assert [str(failure).count("element") for failure in failures] == [1, 1]
    assert len(world.calls) == 1


def test_without_deferred_loading_every_entry_loads_first():
    rule = {"context": [api_call("/x")], "preconditions": [FALSE], "generate": making()}
    assert World().evaluate(rule).cause == "preconditions"
    with pytest.raises(PolicyError, match="no answer for /x"):
        World(deferred_loading=False).evaluate(rule)


def test_the_size_of_the_context_counts_all_entries_and_no_default_hides_it():
    context = [api_call("/x", name="a"), api_call("/x", name="b")]
    context.append(variable("both", jmesPath="length([a, b])", default=0))
    world = World(answers={"/x": "x" * 600}, max_context_size=1000)
    assert world.value("{{ length(a) }}", context=context) == 600
    with pytest.raises(LimitExceeded, match="maxContextSize"):
        world.value("{{ both }}", context=context)


def test_the_entries_of_one_element_do_not_count_against_the_next():
    loop = making({"v": "{{ length(answer) }}"}, list="`[1, 2, 3]`", context=[api_call("/x")])
    world = World(answers={"/x": "x" * 600}, max_context_size=1000)
    assert len(world.made({"generate": {"foreach": [loop]}})) == 3


def test_a_chain_of_entries_has_a_stated_limit():
    first, link = variable("v", value=1), variable("v", value={"a": "{{ v }}"}, jmesPath="a")
    assert World().value("{{ v }}", context=[first, *[link] * 31]) == 1
    with pytest.raises(LimitExceeded, match="more than 32 context entries"):
        World().value("{{ v }}", context=[first, *[link] * 32])


def test_a_rule_that_takes_too_long_is_refused(monkeypatch):
    evaluation = World().evaluate({"generate": {"foreach": [making(list="`[1]`")]}})
    monkeypatch.setattr("kubeloop.policy.scope.MAX_RULE_SECONDS", -1)
    with pytest.raises(LimitExceeded, match="processor time"):
        evaluation.generate()


def test_presets_stand_in_for_entries_that_fetch():
    presets = Presets({'cm.data."a.b"': 1, "request.object.metadata.name": "other"})
    template = '{{ cm.data."a.b" }} {{ request.object.metadata.name }} {{ request.namespace }}'
    world = World()
    assert world.value(template, context=[config_map()], presets=presets) == "1 other team"
    assert world.calls == []


@pytest.mark.parametrize(
    ("preconditions", "reason"),
    [
        ([], None),
        ({}, None),
        ({"all": []}, None),
        ({"any": []}, "none of preconditions.any holds"),
        ({"any": [FALSE, TRUE, BROKEN], "all": [TRUE]}, None),
        ({"any": [FALSE], "all": [BROKEN]}, "none of preconditions.any holds"),
        ({"any": [TRUE], "all": [TRUE, FALSE, BROKEN]}, "preconditions.all[1] does not hold"),
        ([FALSE | {"message": "why"}], "preconditions[0] does not hold: why"),
        ([condition("{{ request.namespace }}", "anyin", ["t*"])], None),
    ],
)
def test_preconditions_go_in_order_and_stop_early(preconditions, reason):
    result = World().evaluate({"preconditions": preconditions, "generate": making()})
    assert (result.message if isinstance(result, Skipped) else None) == reason


def test_an_unresolved_variable_in_a_precondition_is_an_error():
    with pytest.raises(PolicyError, match=r"preconditions\.all\[0\]: key: "):
        World().evaluate({"preconditions": {"all": [BROKEN]}, "generate": making()})


def test_threads_share_a_policy_and_an_engine():
    context = [variable("v", jmesPath="request.object.metadata.name")]
    policy = compiled({"context": context, "generate": making({"v": "{{ v }}"})})
    engine, names = World().engine, [f"n{i}" for i in range(200)]

    def run(name):
        evaluation = engine.evaluate(policy, policy.rules[0], Trigger(thing(name=name)))
        return evaluation.generate().downstream[0].manifest["data"]["v"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, names)) == names
