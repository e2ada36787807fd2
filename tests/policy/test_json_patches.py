import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeloop.policy.errors import LimitExceeded, PolicyError
from kubeloop.policy.patches import json_patch, parse_operations


def patch(*operations):
    obj = {"l": [1, 2], "m": {"a": 1}, "z": None}
    before = json.dumps(obj)
    try:
        return json_patch(obj, "".join(f"- {{{operation}}}\n" for operation in operations))
    finally:
        assert json.dumps(obj) == before


@pytest.mark.parametrize(
    ("operation", "changes"),
    [
        ("op: add, path: /m/a, value: null", {"m": {"a": None}}),
        ("op: add, path: /a~1b~01, value: 1", {"a/b~1": 1}),
        ("op: add, path: /l/0, value: 0", {"l": [0, 1, 2]}),
        ("op: add, path: /l/2, value: 0", {"l": [1, 2, 0]}),
        ("op: add, path: /l/-, value: 0", {"l": [1, 2, 0]}),
        ("op: add, path: /l/-1, value: 0", {"l": [1, 2, 0]}),
        ("op: add, path: /p/q/-, value: 0", {"p": {"q": [0]}}),
        ("op: add, path: /p/0/q, value: 0", {"p": [{"q": 0}]}),
        ("op: add, path: /p/-1/q/-1, value: 0", {"p": [{"q": [0]}]}),
        ("op: add, path: /l/-/q, value: 0", {"l": [1, 2, {"q": 0}]}),
        ("op: add, path: /p/1, value: 0", {"p": [None, 0]}),
        ("op: add, path: /l/2/q, value: 0", {"l": [1, 2, {"q": 0}]}),
        ("op: add, path: /z/q, value: 0", {"z": {"q": 0}}),
        ("op: remove, path: /l/-1", {"l": [1]}),
        ("op: remove, path: /m/a", {"m": {}}),
        ("op: remove, path: /l/2", {}),
        ("op: remove, path: /p/q", {}),
        ("op: replace, path: /l/-2, value: 0", {"l": [0, 2]}),
        ("op: replace, path: /z, value: 0", {"z": 0}),
        ("op: move, from: /l/0, path: /l/1", {"l": [2, 1]}),
        ("op: copy, from: /m, path: /m/b", {"m": {"a": 1, "b": {"a": 1}}}),
        ("op: test, path: /m, value: {a: 1.0}", {}),
        ("op: test, path: /p, value: null", {}),
    ],
)
def test_operations_follow_rfc_6902_with_three_leniencies(operation, changes):
    assert patch(operation) == patch() | changes


def test_the_empty_path_is_the_whole_object():
    assert patch("op: replace, path: '', value: {a: 1}") == {"a": 1}


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        ("op: replace, path: /p, value: 0", r"operation 1 \(replace /p\): .* no such path"),
        ("op: replace, path: /l/-3, value: 0", "no such path"),
        ("op: test, path: /m/a, value: true", "another value"),
        ("op: add, path: /l/3, value: 0", "only 2 items"),
        ("op: add, path: /l/a, value: 0", "needs an index"),
        ("op: add, path: /m/a/b, value: 0", "parent is number"),
        ("op: add, path: m/a, value: 0", "begin with '/'"),
        ("op: move, from: /m, path: /m/b", "no such path"),
        ("op: copy, from: /p, path: /q", "no such path"),
        ("op: remove, path: ''", "in place of the object"),
        ("op: append, path: /l", "needs an op"),
        ("op: add, path: /p", "has no 'value'"),
        ("op: move, path: /p, from: 1", "must be a string"),
    ],
)
def test_a_failure_names_the_operation_and_the_cause(operation, message):
    with pytest.raises(PolicyError, match=message):
        patch(operation)


def test_the_text_is_json_if_it_begins_with_a_bracket_and_otherwise_yaml():
    operations = [{"op": "remove", "path": "/a"}]
    assert parse_operations(json.dumps(operations, indent="\t")) == operations
    assert parse_operations(" [{op: remove, path: /a}]") == operations
    assert parse_operations("# nothing") == []
    for text in ("[{op: remove, path: /a}]", "op: remove\npath: /a"):
        with pytest.raises(PolicyError):
            parse_operations(text)


@pytest.mark.parametrize(
    "operations",
    [
        [f"op: add, path: /l/-, value: {'x' * 10_000}", *["op: copy, from: /l, path: /l/-"] * 40],
        ["op: copy, from: /m, path: /m/a"] * 200,
        ["op: add, path: /p/999999999999, value: 0"],
        [f"op: add, path: {'/p' * 5000}, value: 0"],
    ],
    ids=["doubling", "deepening", "padding", "parents"],
)
def test_a_patch_that_explodes_is_refused(operations):
    with pytest.raises(LimitExceeded):
        patch(*operations)


PATHS = st.lists(st.sampled_from(["/l", "/m", "/z", "/a", "/0", "/-", "/-1", "/3"]), max_size=3)
OPERATIONS = st.builds(
    "op: {}, path: '{}', from: '{}', value: {}".format,
    st.sampled_from(["add", "remove", "replace", "move", "copy", "test"]),
    PATHS.map("".join),
    PATHS.map("".join),
    st.sampled_from(["1", "null", "[]", "{}"]),
)


@given(st.lists(OPERATIONS, max_size=3))
def test_any_operations_give_an_object_or_a_policy_error(operations):
    try:
        assert isinstance(patch(*operations), dict)
    except PolicyError as error:
        assert str(error)
