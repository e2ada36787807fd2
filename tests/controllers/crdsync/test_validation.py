"""The server judges each object too, in a dry run, and the registry must agree with it."""

import pytest
from builders import manifest

from kubeloop import Kind
from kubeloop.client import BadRequest, Invalid
from kubeloop.controllers.crdsync import SchemaRegistry
from kubeloop.testing import eventually

SECRET = "hunter2"
STRING, INTEGER = {"type": "string"}, {"type": "integer"}
OPEN = {"x-kubernetes-preserve-unknown-fields": True}
EMBEDDED = {"x-kubernetes-embedded-resource": True}


def fields(required=(), **properties):
    return {"type": "object", "properties": properties} | (
        {"required": list(required)} if required else {}
    )


def list_of(items, **extensions):
    named = {f"x-kubernetes-list-{name.replace('_', '-')}": v for name, v in extensions.items()}
    return {"type": "array", "items": items, **named}


SPEC = fields(
    count=INTEGER | {"minimum": 1, "maximum": 10, "exclusiveMaximum": True},
    ratio={"type": "number"},
    word=STRING | {"pattern": r"^[[:lower:]]+\d?$", "maxLength": 5},
    slow=STRING | {"pattern": "^(a|a?)+(a*)*b$"},
    huge=STRING | {"pattern": "^(" + "[ab]c?" * 50 + "){1000}$"},
    colour=STRING | {"enum": ["red", "green"]},
    when=STRING | {"format": "date-time"},
    port={"x-kubernetes-int-or-string": True},
    size={"x-kubernetes-int-or-string": True, "anyOf": [INTEGER, STRING]},
    needs=fields(["plain", "nil", "given"], plain=STRING, nil=STRING | {"nullable": True}),
    defaults=fields(["on"], on={"type": "boolean", "default": False}),
    names=list_of(STRING),
    gaps=list_of(STRING | {"nullable": True}),
    tags=list_of(STRING, type="set"),
    parts=list_of(fields(["id"], id=STRING, n=INTEGER), type="map", map_keys=["id"]),
    counts={"type": "object", "additionalProperties": INTEGER},
    empty={"type": "object"},
    anything=OPEN,
    loose=fields(strict=fields(a=STRING)) | OPEN,
    bag=list_of(fields(a=STRING)) | OPEN,
    resource={"type": "object"} | EMBEDDED | OPEN,
    template=fields(spec=fields(a=STRING)) | EMBEDDED,
    either=fields(a=STRING, b=fields(c=STRING, d=STRING))
    | {
        "oneOf": [
            {"required": ["a"]},
            {"required": ["b"], "properties": {"b": {"required": ["c"]}}},
        ]
    },
)
SPEC["properties"]["needs"]["properties"]["given"] = STRING | {"default": "x"}
HEAD = {"apiVersion": "v1", "kind": "Pod"}

CUSTOM = [
    ({}, None),
    ({"count": 3, "ratio": 3}, None),
    ({"count": 3.0}, None),
    ({"count": 3.5}, "spec.count: must be an integer, not a number"),
    ({"count": True}, "spec.count: must be an integer, not a boolean"),
    ({"count": SECRET}, "spec.count: must be an integer, not a string"),
    ({"count": 0}, "spec.count: must be at least 1"),
    ({"count": 10}, "spec.count: must be below 10"),
    ({"count": None, "names": None}, None),
    ({"cuont": 1}, 'spec.cuont: unknown field; did you mean "count"?'),
    ({"a\nb": SECRET}, 'spec["a\\nb"]: unknown field'),
    ({"word": "abc1"}, None),
    ({"word": "abc\n"}, r'spec.word: must match the pattern "^[[:lower:]]+\\d?$"'),
    ({"word": SECRET}, "spec.word: must have at most 5 characters"),
    ({"colour": SECRET}, 'spec.colour: must be one of "red", "green"'),
    ({"when": "2024-01-02T03:04:05.5+01:00"}, None),
    ({"when": SECRET}, "spec.when: must be a time such as 2006-01-02T15:04:05Z"),
    ({"port": 80, "size": "1Gi"}, None),
    ({"port": "http", "size": 1}, None),
    ({"port": [SECRET]}, "spec.port: must be an integer or a string, not a list"),
    ({"size": 1.5}, "spec.size: must be an integer or a string, not a number"),
    ({"needs": {"plain": "", "nil": None}, "defaults": {}}, None),
    ({"needs": {"plain": None, "nil": ""}}, "spec.needs.plain: is required"),
    ({"needs": {"plain": ""}}, "spec.needs.nil: is required"),
    ({"gaps": [None]}, None),
    ({"names": ["a", None]}, "spec.names[1]: must be a string, not null"),
    ({"tags": [SECRET, "b", SECRET]}, "spec.tags[2]: repeats item 0"),
    ({"parts": [{"id": "a"}, {"id": "a", "n": 1}]}, 'spec.parts[1]: has the same ["id"] as item 0'),
    ({"counts": {"a": 1, "b": None}}, None),
    ({"counts": {"a.b/c": SECRET}}, 'spec.counts["a.b/c"]: must be an integer, not a string'),
    ({"empty": {"a": 1}}, "spec.empty.a: unknown field"),
    ({"anything": [{"a": None}], "loose": {"b": {"c": 1}}, "bag": [{"b": 1}]}, None),
    ({"loose": {"strict": {"b": 1}}}, "spec.loose.strict.b: unknown field"),
    ({"resource": HEAD | {"metadata": {"name": "a"}, "b": 1}, "template": HEAD}, None),
    ({"resource": {"apiVersion": "v1"}}, "spec.resource.kind: is required"),
    ({"resource": HEAD | {"metadata": {"z": 1}}}, "spec.resource.metadata.z: unknown field"),
    ({"template": HEAD | {"z": 1}}, "spec.template.z: unknown field"),
    ({"either": {"b": {"c": "", "d": ""}}}, None),
    ({"either": {}}, "spec.either: must fit exactly one of the schema's alternatives"),
]

CONTAINER = "spec.containers[0]"
BUILT_IN = [
    ({}, None),
    ({"resources": {"limits": {"cpu": 0.5, "memory": "1Gi"}}, "args": None}, None),
    ({"imagePullPolicy": "", "ports": [{"containerPort": 80}]}, None),
    ({"livenessProbe": {"httpGet": {"port": "web"}}}, None),
    ({"livenessProbe": {"httpGet": {"port": 80}}}, None),
    ({"name": None}, f"{CONTAINER}.name: is required"),
    ({"args": SECRET}, f"{CONTAINER}.args: must be a list, not a string"),
    ({"envs": []}, f'{CONTAINER}.envs: unknown field; did you mean "env"?'),
    (
        {"env": [{"name": "A", "value": 1}]},
        f"{CONTAINER}.env[0].value: must be a string, not an integer",
    ),
    (
        {"resources": {"limits": {"cpu": SECRET}}},
        f"{CONTAINER}.resources.limits.cpu: must be a quantity such as 1.5Gi",
    ),
    (
        {"ports": [{"containerPort": 2**31}]},
        f"{CONTAINER}.ports[0].containerPort: must be a 32-bit integer",
    ),
]


@pytest.fixture(scope="module")
def registry(crds):
    return SchemaRegistry(crds.client)


@pytest.fixture(scope="module")
def custom(crds, registry):
    crds.apply(kind := crds.new_kind(), SPEC)

    eventually(lambda: SchemaRegistry(crds.client).schema(kind))
    registry.refresh_kinds()
    return lambda spec: named(*kind, spec=spec)


@pytest.fixture
def agree(registry, crds):
    def check(obj, expected):
        assert [str(error) for error in registry.validate(obj)] == ([expected] if expected else [])
        try:
            crds.client.create(obj, dry_run=True, field_validation="Strict")
        except (BadRequest, Invalid) as refusal:
            assert expected, refusal
        else:
            assert not expected

    return check


def named(api_version, kind, **rest):
    return manifest(Kind(api_version, kind), "default/a", {"creationTimestamp": None}, **rest)


@pytest.mark.parametrize(("spec", "expected"), CUSTOM)
def test_a_custom_resource_is_judged_as_the_server_judges_it(agree, custom, spec, expected):
    agree(custom(spec), expected)


@pytest.mark.parametrize(("container", "expected"), BUILT_IN)
def test_a_pod_is_judged_as_the_server_judges_it(agree, container, expected):
    containers = [{"name": "a", "image": "a", **container}]
    agree(named("v1", "Pod", spec={"containers": containers}), expected)


def test_bytes_are_base64_and_raw_json_is_anything(agree):
    agree(named("v1", "Secret", data={"a": "YQ==\n"}), None)
    agree(named("v1", "Secret", data={"a": f"{SECRET}!"}), "data.a: must be base64")
    agree(named("apps/v1", "ControllerRevision", revision=1, data={"a": [{}]}), None)


def test_what_the_server_has_stored_is_valid(registry, crds, custom):
    kinds = ("Namespace", "Service", "ClusterRole", "FlowSchema", "CustomResourceDefinition")
    for name in (*kinds, "APIService"):
        (resource,) = registry.resources("*", "*", name)[:1]
        objects = crds.client.list(resource.kind)[:10]
        assert objects
        assert [error for obj in objects for error in registry.validate(obj)] == []


def test_a_pattern_that_would_take_for_ever_is_left_to_the_server(registry, custom):
    errors = registry.validate(custom({"slow": "a" * 5000 + "cb", "huge": "x", "count": "1"}))
    assert [error.path for error in errors] == [("spec", "count")]


def test_what_cannot_be_validated_says_so(registry):
    (error,) = registry.validate(named("v1", "Nothing"))
    assert (error.fault, error.field) == ("unchecked", "kind")
    assert [error.field for error in registry.validate({"kind": "Pod"})] == ["apiVersion"]

    schema = {}
    for _ in range(2000):
        schema = {"not": schema}
    spec = {"versions": [{"schema": {"openAPIV3Schema": schema}}]}
    (error,) = registry.validate(
        named("apiextensions.k8s.io/v1", "CustomResourceDefinition", spec=spec)
    )
    assert error.fault == "unchecked"
