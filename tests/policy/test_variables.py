"""Variables and references in all their forms, and whose text is never evaluated."""

import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeloop.policy import LimitExceeded, PolicyError, Trigger, templates

from .world import World, api_call, config_map, making, problems, thing, variable

DATA = {"n": 3, "s": "x", "list": [1, "a"], "map": {"a": 1}, "none": None, "key": "s"}
D = "request.object.spec"
BAIT = "{{ request.object.metadata.name }} $(./../name) \\{{ kept }}"


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ D.n }}", 3),
        ("{{D.list}}", [1, "a"]),
        ("{{ D.none }}", None),
        (" {{ D.n }}", " 3"),
        ("{{ D.n }}{{ D.s }}{{ D.none }}{{ D.map }}", '3xnull{"a":1}'),
        ("{{ divide(`6`, `2`) }}!", "3!"),
        ("{{ {a: D.s} }}", {"a": "x"}),
        ('{"a":{{ D.n }}}', '{"a":3}'),
        ("{{ D.{{ D.key }} }}", "x"),
        ("{{ D.list[{{ D.map.a }}] }}", "a"),
        ("{{ to_upper('{{ D.\"{{ D.key }}\" }}') }}", "X"),
        ("{{ length(`{{ D.list }}`) }}", 2),
        ("{{\n D.s\n}}", "x"),
        ("\\{{ D.s }}", "{{ D.s }}"),
        ("\\{{ a {{ D.s }} }} {{ D.s }}", "{{ a x }} x"),
        ("{{ unclosed", "{{ unclosed"),
        ("}} {", "}} {"),
        ({"k-{{ D.s }}": ["{{ D.n }}"]}, {"k-x": [3]}),
    ],
)
def test_a_variable_alone_keeps_its_type_and_is_otherwise_spliced(template, expected):
    def spelt(value):
        if isinstance(value, dict):
            return {spelt(k): [*map(spelt, v)] for k, v in value.items()}
        return value.replace("D.", f"{D}.") if "\\{{ D" not in value else value

    assert World().value(spelt(template), thing(spec=DATA)) == expected


def test_an_error_names_the_policy_the_rule_the_field_and_the_variable():
    with pytest.raises(PolicyError) as caught:
        World().value(["{{ request.object.nope }}"])
    place = "policy p, rule r: generate: data.data.v[0]: {{ request.object.nope }}: "
    assert str(caught.value).startswith(place)


def test_a_key_must_come_to_a_string():
    with pytest.raises(PolicyError, match="a key must be a string"):
        World().value({"{{ `1` }}": 1})


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("<{{ cm.data.t }}>", "<app>"),
        ("{{ cm.data }}", {"t": "app"}),
        ("<{{ cm.data.{{ request.object.data.which }} }}>", "<app>"),
        ("{{ cm.data.t }}", "{{ request.object.metadata.name }}"),
        ("<{{- cm.data.t }}>", "<{{ request.object.metadata.name }}>"),
        ("{{- cm.data }}", {"t": "{{ request.object.metadata.name }}"}),
    ],
)
def test_the_authors_text_is_scanned_again_unless_whole_or_shallow(template, expected):
    world = World(thing(name="settings", data={"t": "{{ request.object.metadata.name }}"}))
    assert world.value(template, thing(data={"which": "t"}), context=[config_map()]) == expected


def test_a_variable_escaped_in_the_context_is_evaluated_where_it_is_spliced():
    context = [variable("later", value="\\{{ request.namespace }}")]
    assert World().value("<{{ later }}>", context=context) == "<team>"


@pytest.mark.parametrize(
    ("expression", "context"),
    [
        ("request.object.data.t", []),
        ("@.request.object.data.t", []),
        ("base64_decode(request.object.data.coded)", []),
        ("base64_decode('{{ request.object.data.coded }}')", []),
        ("v", [variable("v", jmesPath="request.object.data.t")]),
        ("v", [variable("v", value="{{ request.object.data.t }}")]),
        ("v", [variable("v", value="{{ request.object }}", jmesPath="data.t")]),
        ("v", [variable("v", jmesPath="request.nope", default="{{ request.object.data.t }}")]),
        ("v", [variable("v", jmesPath="base64_decode('{{ request.object.data.coded }}')")]),
        ("w", [variable("v", jmesPath="request.object"), variable("w", jmesPath="v.data.t")]),
        ("cm.data.t", [config_map(source="app")]),
        ("answer.data.t", [api_call("/the/trigger")]),
    ],
)
def test_a_triggers_text_stays_text_by_every_route(expression, context):
    trigger = thing(data={"t": BAIT, "coded": base64.b64encode(BAIT.encode()).decode()})
    world = World(trigger, answers={"/the/trigger": trigger})
    templates = [f"<{{{{ {expression} }}}}>", f"{{{{ [{expression}] }}}}"]
    assert world.value(templates, trigger, context=context) == [f"<{BAIT}>", [BAIT]]


def test_a_triggers_text_stays_text_as_an_element_or_a_key():
    loop = making({"v": "<{{ element }}>", "all": "{{ request.object.spec }}"})
    rule = {"generate": {"foreach": [loop | {"list": "keys(request.object.spec)"}]}}
    (made,) = World().made(rule, thing(spec={BAIT: BAIT}))
    assert made["data"] == {"v": f"<{BAIT}>", "all": {BAIT: BAIT}}


def test_a_targets_text_stays_text_even_when_a_context_entry_reads_it():
    patch = {"data": {"t": "<{{ @ }}>", "a": "<{{ target.data.t }}>", "b": "<{{ cm.data.t }}>"}}
    mutate = {"targets": [{"kind": "ConfigMap"}], "patchStrategicMerge": patch}
    world = World(thing(name="settings", data={"t": BAIT}))
    evaluation = world.evaluate({"context": [config_map()], "mutate": mutate})
    (target,) = evaluation.targets().found
    assert evaluation.patch(target)["data"] == dict.fromkeys("tab", f"<{BAIT}>")


def test_two_values_cannot_join_up_into_a_variable():
    trigger = thing(data={"a": "{{ request", "b": ".namespace }}"})
    joined = World().value("{{ request.object.data.a }}{{ request.object.data.b }}", trigger)
    assert joined == "{{ request.namespace }}"


@pytest.mark.parametrize(
    ("template", "text", "expected"),
    [
        ("{{ 'T' }}", "' || secret || '", "' || secret || '"),
        ("{{ request.object.data.\"T\" || 'none' }}", 'x" || secret || "', "none"),
        ('{{ `"T"` }}', "` || secret || `", "` || secret || `"),
    ],
)
def test_a_triggers_text_cannot_leave_its_quotes(template, text, expected):
    template = template.replace("T", "{{ request.object.data.t }}")
    context = [variable("secret", value="hush")]
    assert World().value(template, thing(data={"t": text}), context=context) == expected


@pytest.mark.parametrize(
    ("template", "text"), [("{{ request.T }}", "nope || secret"), ("{{ 'T' }}", "a\\")]
)
def test_a_triggers_text_that_would_be_syntax_is_refused(template, text):
    template = template.replace("T", "{{ request.object.data.t }}")
    with pytest.raises(PolicyError, match="would change the expression"):
        World().value(template, thing(data={"t": text}), context=[variable("secret", value="x")])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$(./../other)", "team"),
        ("a $(../other) $(/name)", "a team out"),
        ("$(/generate/data/data/list/1)", "second"),
        ("$(<=./../number)", "<=5"),
        ("$(./../anchored)", "found"),
        ("\\$(HOME)/\\$(USER)", "$(HOME)/$(USER)"),
        ("$(date +%s)", "$(date +%s)"),
    ],
)
def test_a_reference_copies_a_string_before_variables(text, expected):
    others = {"other": "{{ request.namespace }}", "list": ["first", "second"], "number": 5}
    (made,) = World().made({"generate": making({"v": text, "(anchored)": "found", **others})})
    assert made["data"]["v"] == expected


def test_an_unresolved_reference_says_how_to_escape_it():
    ((field, message),) = problems({"generate": making({"v": "echo $(HOME)"})})
    assert field == "generate.data.data.v"
    assert "write \\$(HOME)" in message


def test_the_request_describes_the_event():
    old, requester = thing(data={"a": "0"}), {"userInfo": {"username": "system:serviceaccount:n:s"}}
    trigger = Trigger(thing(), old, "UPDATE", request={"uid": "u"}, requester=requester)
    template = (
        "{{ [request.operation, request.name, request.uid, request.kind.kind,"
        " request.oldObject.data.a, serviceAccountNamespace, serviceAccountName] }}"
    )
    assert World().value(template, trigger) == ["UPDATE", "app", "u", "ConfigMap", "0", "n", "s"]


def test_a_null_user_name_is_no_service_account():
    trigger = Trigger(thing(), requester={"userInfo": {"username": None}})
    assert World().value("{{ serviceAccountName }}", trigger) == ""


def test_a_namespace_is_its_own_namespace_only_in_a_request():
    namespace = thing("Namespace", "team", "")
    template = "{{ [request.namespace, request.operation || 'BACKGROUND'] }}"
    assert World().value(template, Trigger(namespace, operation="CREATE")) == ["team", "CREATE"]
    assert World().value(template, namespace) == ["", "BACKGROUND"]


def test_on_delete_both_objects_are_the_old_one():
    template = "{{ request.object.metadata.name }} {{ request.oldObject.metadata.name }}"
    assert World().value(template, Trigger(thing(), operation="DELETE")) == "app app"


def test_images_are_found_in_a_workloads_template():
    pod = {"spec": {"initContainers": [{"name": "c", "image": "team/tool"}]}}
    job = thing("CronJob", spec={"jobTemplate": {"spec": {"template": pod}}})
    found = World(default_registry="r.test").value("{{ images.initContainers.c }}", job)
    assert (found["name"], found["referenceWithTag"]) == ("tool", "r.test/team/tool:latest")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": "<{{ cm.data.a }}>"}, "levels deep"),
        (
            {k: f"{{{{ cm.data.{n} }}}}" * 30 for k, n in zip("abcd", "bcde", strict=True)}
            | {"e": ""},
            "times in all",
        ),
        ({"a": "{{ cm.data.b }}" * 100, "b": "x" * 100_000}, "MiB"),
    ],
)
def test_rescans_are_bounded(data, message):
    with pytest.raises(LimitExceeded, match=message):
        World(thing(name="settings", data=data)).value("<{{ cm.data.a }}>", context=[config_map()])


def test_nesting_is_bounded():
    ((_, message),) = problems({"generate": making({"v": "{{ a." * 5000 + "b" + " }}" * 5000})})
    assert "nested more than" in message


PIECES = ["{{", "}}", "{", "}", "\\", "-", " ", "'", '"', "`", "@", ".", "$(", ")", "v", "request"]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=14).map("".join)


@given(texts)
def test_the_parser_loses_nothing_but_escapes(text):
    parts = templates.parse(text)
    again = "".join(part if isinstance(part, str) else part.source for part in parts)
    assert again.replace("\\", "") == text.replace("\\", "")
    assert again == text or "\\{{" in text


@settings(max_examples=200)
@given(texts)
def test_any_template_gives_a_value_or_a_policy_error(text):
    world = World(thing(name="settings", data={"t": text}))
    context = [config_map(), variable("v", value="v")]
    try:
        value = world.value("<{{ cm.data.t }}>", context=context)
    except PolicyError as error:
        assert str(error).startswith("policy p, rule r: ")
    else:
        assert value == f"<{text}>" or "{{" in text


@given(texts)
def test_any_text_of_a_trigger_comes_through_unchanged(text):
    assert World().value("<{{ request.object.data }}>", thing(data=text)) == f"<{text}>"
