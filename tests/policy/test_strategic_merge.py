import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeloop.policy.errors import LimitExceeded, PolicyError
from kubeloop.policy.patches import growth, strategic_merge
from kubeloop.policy.yaml_reader import parse_yaml

POD = {"apiVersion": "v1", "kind": "Pod"}
SAME = object()
TWO = "containers: [{name: a, image: 'a:1'}, {name: b, image: 'b:latest', tty: false}]"


def spec(text):
    return {"spec": parse_yaml("{" + text + "}")}


def check(before, patch, after):
    expected = before if after is SAME else after
    assert strategic_merge(POD | spec(before), spec(patch)) == POD | spec(expected)


@pytest.mark.parametrize(
    ("before", "patch", "after"),
    [
        ("m: {a: 1, b: 2}", "m: {b: null, c: 3, d: null}", "m: {a: 1, c: 3}"),
        ("m: null", "m: {a: {b: null}, c: {}}", "m: {a: {}, c: {}}"),
        ("m: {a: 1}", "m: {}", SAME),
        ("m: {a: 1}", "m: {$patch: replace, b: 2}", "m: {b: 2}"),
        ("m: {a: 1}, k: 1", "m: {$patch: delete}", "k: 1"),
        ("tolerations: [{key: a}]", "tolerations: [{key: b}]", "tolerations: [{key: b}]"),
        ("tolerations: [{key: a}]", "tolerations: []", "tolerations: []"),
        ("volumes: [{name: a}]", "volumes: []", SAME),
        ("", "volumes: [{emptyDir: {}}]", "volumes: [{emptyDir: {}}]"),
        (
            "volumes: [{name: a}, {name: b, p: 1}, {name: c}]",
            "volumes: [{name: d}, {name: b, q: 2}]",
            "volumes: [{name: d}, {name: b, p: 1, q: 2}, {name: a}, {name: c}]",
        ),
        (
            "volumes: [{name: a}, {name: b, p: 1}]",
            "volumes: [{name: a, $patch: delete}, {name: b, $patch: replace}]",
            "volumes: [{name: b}]",
        ),
        ("volumes: [{name: a}]", "volumes: [{name: b, $patch: delete}]", SAME),
        ("volumes: [{name: a}]", "volumes: [{name: b}, {$patch: replace}]", "volumes: [{name: b}]"),
        ("volumes: [{name: a}]", "volumes: [{$patch: delete}]", ""),
        (
            "",
            "volumes: [{name: a, p: 1}, {name: a, p: 2, q: 2}]",
            "volumes: [{name: a, p: 1, q: 2}]",
        ),
        (
            "volumes: [{name: a, p: 1}, {name: a, p: 2}, {name: b}, {name: b}]",
            "volumes: [{name: a, q: 1}]",
            "volumes: [{name: a, p: 2, q: 1}, {name: b}, {name: b}]",
        ),
    ],
)
def test_maps_merge_and_lists_merge_by_key_or_are_replaced(before, patch, after):
    check(before, patch, after)


def test_a_second_merge_key_counts_where_both_sides_have_it():
    def service(ports):
        return {"apiVersion": "v1", "kind": "Service", **spec(f"ports: [{ports}]")}

    before = service("{port: 53, protocol: TCP}, {port: 80, protocol: TCP}")
    assert strategic_merge(before, service("{port: 53, protocol: UDP}, {port: 80, name: w}")) == (
        service(
            "{port: 53, protocol: UDP}, {port: 80, protocol: TCP, name: w}, "
            "{port: 53, protocol: TCP}"
        )
    )


def test_finalizers_merge_as_a_set():
    merged = strategic_merge(
        POD | {"metadata": {"finalizers": ["a", "b"]}}, {"metadata": {"finalizers": ["c", "b"]}}
    )
    assert merged["metadata"]["finalizers"] == ["c", "b", "a"]


def test_the_lists_of_a_custom_resource_are_replaced_unless_the_caller_knows_their_keys():
    widget = {"apiVersion": "example.com/v1", "kind": "Widget", **spec("parts: [{id: 1}]")}
    patch = spec("parts: [{id: 2}]")
    keys = {(("example.com/v1", "Widget"), ("spec", "parts")): ("id",)}
    assert strategic_merge(widget, patch) == widget | patch
    merged = strategic_merge(widget, patch, merge_keys=lambda *place: keys.get(place))
    assert merged == widget | spec("parts: [{id: 2}, {id: 1}]")


@pytest.mark.parametrize(
    ("before", "patch", "after"),
    [
        ("a: 1, b: null", "+(a): 2, +(b): 2, +(c): 2", "a: 1, b: null, c: 2"),
        ("", "+(a): {+(b): {}}", "a: {b: {}}"),
        ("a: {}", "+(a): {+(b): 1}", SAME),
        ("a: 1", "(a): 1, b: 2", "a: 1, b: 2"),
        ("m: {a: 1}", "m: {(a): 2}, b: 2", SAME),
        ("", "m: {(a): '*'}, b: 2", SAME),
        ("m: {a: xy}", "(m): {a: 'x*', X(c): null}, b: 2", "m: {a: xy}, b: 2"),
        ("a: 1", "<(a): '>1', b: 2", SAME),
        ("m: {a: 1}", "(m): {+(a): 2, +(b): 2}", "m: {a: 1, b: 2}"),
        ("", "(m): {+(a): 2}, b: 2", SAME),
        (TWO, "containers: [{<(image): 'b:*', tty: true}], k: 1", TWO + ", k: 1"),
        (TWO, "containers: [{<(image): 'c:*'}], k: 1", SAME),
        ("", "volumes: [{<(emptyDir): {}}], k: 1", SAME),
        ("volumes: []", "volumes: [{<(emptyDir): {}}], k: 1", SAME),
        (
            "containers: [{name: a}, {name: b, env: [{name: E}]}]",
            "containers: [{env: [{<(name): E}]}], k: 1",
            "containers: [{name: a}, {name: b, env: [{name: E}]}], k: 1",
        ),
    ],
)
def test_anchors_add_what_is_absent_and_drop_the_patch_if_a_condition_fails(before, patch, after):
    check(before, patch, after)


@pytest.mark.parametrize(
    ("before", "patch", "after"),
    [
        (
            TWO,
            "containers: [{(image): '*:latest', tty: true}]",
            "containers: [{name: b, image: 'b:latest', tty: true}, {name: a, image: 'a:1'}]",
        ),
        (
            TWO,
            "containers: [{+(tty): true}]",
            "containers: [{name: a, image: 'a:1', tty: true}, "
            "{name: b, image: 'b:latest', tty: false}]",
        ),
        (TWO, "containers: [{(name): c, tty: true}], k: 1", TWO + ", k: 1"),
        (TWO, "containers: [{(name): b}]", SAME),
        (TWO, "containers: [{(name): b, +(tty): true}]", SAME),
        ("", "initContainers: [{(name): '*', tty: true}]", SAME),
        ("tolerations: [{key: a}]", "tolerations: [{(key): a, value: b}]", SAME),
        (
            TWO,
            "containers: [{(image): '*:latest', $patch: delete}, {name: c}]",
            "containers: [{name: c}, {name: a, image: 'a:1'}]",
        ),
        (
            "volumes: [{name: a, emptyDir: {}}, {name: b}]",
            "volumes: [{(emptyDir): {+(sizeLimit): 1Gi}}]",
            "volumes: [{name: a, emptyDir: {sizeLimit: 1Gi}}, {name: b}]",
        ),
        (
            "containers: [{name: a, volumeMounts: [{name: v, mountPath: /v}]}]",
            "containers: [{(name): '*', volumeMounts: [{(name): v, readOnly: true}]}]",
            "containers: [{name: a, volumeMounts: [{name: v, mountPath: /v, readOnly: true}]}]",
        ),
    ],
)
def test_a_list_item_with_anchors_is_a_template_for_each_named_element(before, patch, after):
    check(before, patch, after)


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (spec("m: [1]"), "spec.m: cannot merge array into object"),
        (spec("m: {$patch: remove}"), "must be merge, replace or delete"),
        (spec("$retainKeys: [m]"), "not supported"),
        (spec("volumes: [{emptyDir: {}}]"), "spec.volumes: each item needs its name"),
        (spec("tolerations: [{key: a, $patch: delete}]"), "no merge key"),
        (spec("=(m): {a: 1}"), "only inside a condition"),
        ({"$patch": "delete"}, "whole object"),
        ("text", "must be an object"),
    ],
)
def test_a_patch_that_makes_no_sense_is_refused(patch, message):
    with pytest.raises(PolicyError, match=message):
        strategic_merge(POD | spec("m: {}, volumes: [{name: a}]"), patch)


def test_a_template_may_not_multiply_without_bound():
    pod = POD | {"spec": {"containers": [{"name": str(number)} for number in range(1000)]}}
    with pytest.raises(LimitExceeded):
        strategic_merge(pod, {"spec": {"containers": [{"(name)": "*", "image": "x" * 100_000}]}})


def test_many_items_that_share_their_first_key_are_refused(monkeypatch):
    monkeypatch.setattr(growth, "MAX_PATCH_GROWTH", 10_000)
    ports = [{"port": 1, "protocol": str(number)} for number in range(100)]
    service = {"apiVersion": "v1", "kind": "Service", "spec": {"ports": ports}}
    with pytest.raises(LimitExceeded):
        strategic_merge(service, service)


def test_the_result_shares_nothing_with_the_arguments_or_itself():
    pod, patch = POD | spec(TWO + ", m: {}"), spec("containers: [{(name): '*', args: [a]}]")
    merged = strategic_merge(pod, patch)["spec"]
    merged["m"]["new"] = 1
    merged["containers"][0]["args"].clear()
    assert merged["containers"][1]["args"] == patch["spec"]["containers"][0]["args"] == ["a"]
    assert pod["spec"]["m"] == {}


def any_maps(keys):
    keys = st.sampled_from(keys)
    values = st.recursive(
        st.sampled_from([None, True, 1, "a", "*", "delete", "replace"]),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=8,
    )
    return st.dictionaries(keys, values, max_size=3)


FIELDS = ["name", "containers", "env"]
ANCHORED = [f"{anchor}({field})" for anchor in ("", "+", "<", "^") for field in FIELDS]


@settings(max_examples=200)
@given(any_maps(FIELDS), any_maps([*FIELDS * 3, *ANCHORED, "$patch"]))
def test_any_patch_merges_or_is_refused_and_changes_no_argument(present, patch):
    before = copy.deepcopy((present, patch))
    try:
        assert strategic_merge(POD | {"spec": present}, {"spec": patch})["kind"] == "Pod"
    except PolicyError as error:
        assert str(error)
    assert (present, patch) == before


def pods():
    """Well-typed, so that every merge succeeds."""

    def items(required, **optional):
        return st.lists(st.fixed_dictionaries(required, optional=optional), max_size=3)

    word = st.sampled_from("abc")
    labels = st.none() | st.dictionaries(word, st.none() | word)
    ports = items({"containerPort": st.integers(1, 2)}, protocol=word, name=word)
    containers = items({"name": word}, args=st.lists(word, max_size=2), ports=ports, limits=labels)
    metadata = st.fixed_dictionaries({"labels": labels, "finalizers": st.lists(word, max_size=3)})
    return st.builds(
        lambda m, c: POD | {"metadata": m, "spec": {"containers": c}}, metadata, containers
    )


@settings(max_examples=150)
@given(pods(), pods())
def test_merging_a_patch_without_anchors_twice_equals_merging_it_once(pod, patch):
    once = strategic_merge(pod, patch)
    assert strategic_merge(once, patch) == once
