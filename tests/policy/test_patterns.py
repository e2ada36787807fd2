import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeloop.policy.patterns import matches, strip_anchor


# Each row is a pattern, values that match it, and values that do not.
@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (True, [True], ["true", 1, None]),
        (2, [2, 2.0, "2"], [3, "two", True]),
        (None, [None, 0, "", False], ["a", 1, {}]),
        ("?*", ["a", 0, False], ["", None, {}]),
        ("*:latest", ["a:latest"], ["a:1"]),
        ("!*:latest", ["a:1"], ["a:latest", None]),
        ("true", [True, "true"], [False]),
        ("a | b*", ["a", "bc", "a | b*"], ["c"]),
        (">1 & <=3 | 7", [2, "3", 7], [1, 4, "a"]),
        (">= 1Gi", ["1024Mi", 2**31], ["1G", "a"]),
        ("<1h", ["59m"], ["3600s"]),
        ("!1Gi", ["1G", "a"], ["1024Mi"]),
        (">a", [], ["b"]),
        ("1-10", [1, "10", 5.5], [0, 11]),
        ("-5--1", [-3], [0]),
        ("1Gi!-2Gi", ["1Mi", "3Gi"], ["1Gi", "2Gi"]),
        ("a*", [["ab", "ac"], []], [["ab", "b"]]),
        (["a*"], [["ab"]], ["ab", ["b"]]),
        ([], [], [[], [1]]),
        ({}, [{}, {"a": 1}], [None, "a", []]),
        ({"a": 1, "b": "*"}, [{"a": 1, "b": {}, "c": 0}], [{"a": 1}, {"a": 2, "b": 1}]),
        ([{"a": 1}], [[{"a": 1}, {"a": 1, "b": 2}], []], [[{"a": 1}, {"a": 2}], {"a": 1}]),
        ([[1], [2]], [[[1], [2, 2]]], [[[1]], [[2], [1]]]),
        ({"=(a)": 1}, [{}, {"a": 1}], [{"a": 2}]),
        ({"X(a)": None}, [{"b": 1}], [{"a": None}]),
        ({"^(a)": [{"b": 1}]}, [{"a": [{"b": 2}, {"b": 1}]}, {}], [{"a": [{"b": 2}]}, {"a": []}]),
        ({"(a)": 1}, [{"a": 1}], [{"a": 2}, {}]),
        (
            [{"(a)": 1, "b": 1}],
            [[{"a": 1, "b": 1}, {"a": 2, "b": 2}]],
            [[{"a": 1, "b": 2}], [{"a": 2, "b": 1}]],
        ),
    ],
    ids=str,
)
def test_a_pattern_matches_just_what_it_describes(pattern, good, bad):
    assert [value for value in good + bad if matches(pattern, value)] == good


def test_strip_anchor_leaves_other_keys_alone():
    keys = ["(a)", "+(a)", "<(a)", "=(a)", "X(a)", "^(a)", "a", "f(a)", "()"]
    assert list(map(strip_anchor, keys)) == ["a"] * 7 + ["f(a)", "()"]


KEYS = st.sampled_from(["a", "(a)", "=(a)", "X(a)", "^(a)", "<(a)", "+(a)", "()"])
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1e308]) | st.text("01-!<>=|& *hGi", max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=5,
)


@given(VALUES, VALUES)
def test_any_pattern_and_value_give_a_boolean(pattern, value):
    assert isinstance(matches(pattern, value), bool)
