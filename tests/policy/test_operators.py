import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeloop.policy.errors import LimitExceeded, PolicyError
from kubeloop.policy.operators import holds, is_operator

ORDERINGS = ["GreaterThan", "GreaterThanOrEquals", "LessThan", "LessThanOrEquals"]
SETS = ["AnyIn", "AllIn", "AnyNotIn", "AllNotIn"]
DURATIONS = [f"Duration{name}" for name in ORDERINGS]
ALL = ["Equal", "Equals", "NotEqual", "NotEquals", "In", "NotIn", *SETS, *ORDERINGS, *DURATIONS]


def holding(operators, key, value):
    return [operator for operator in operators if holds(key, operator, value)]


@pytest.mark.parametrize(
    ("key", "value", "same"),
    [
        (True, True, True),
        (True, "true", False),
        (True, 1, False),
        (1, True, False),
        (1, 1.0, True),
        (1, "1", True),
        (1.5, "1.50", True),
        ("1", 1, False),
        ([1, {"a": 2}], [1.0, {"a": 2}], True),
        ([1, 2], [2, 1], False),
        ({"a": 1}, {"a": True}, False),
        ("1h", "60m", True),
        ("1h", 3600, True),
        ("0", 0, False),
        ("0", "0s", False),
        ("1Gi", "1024Mi", True),
        ("1.10", "1.1", True),
        ("1Gi", "*", False),
        ("nginx", "ng?n*", True),
        ("ng*", "nginx", False),
        ("", "", True),
        ("", None, False),
    ],
)
def test_equality_goes_by_the_type_of_the_key(key, value, same):
    assert holding(["Equals", "NotEquals"], key, value) == ["Equals" if same else "NotEquals"]


INSIDE, OUTSIDE, PARTLY = ["AnyIn", "AllIn"], ["AnyNotIn", "AllNotIn"], ["AnyIn", "AnyNotIn"]


@pytest.mark.parametrize(
    ("key", "value", "operators"),
    [
        ("a", ["a", "b"], INSIDE),
        ("c", ["a", "b"], OUTSIDE),
        ("a", [], OUTSIDE),
        (["a", "c"], ["a", "b"], PARTLY),
        ([], ["a"], ["AllIn", "AllNotIn"]),
        ([1.0, True], ["1", "true"], INSIDE),
        ("ab", ["a*"], INSIDE),
        ("a*", ["ab"], INSIDE),
        (["ab", "b"], "a*", PARTLY),
        ("b", "a", OUTSIDE),
        ([1, 10], "1-10", INSIDE),
        (["512Mi", "2Gi"], "1Mi-1Gi", PARTLY),
        (11, "1-10", OUTSIDE),
        (["a", "c"], '["a", "b"]', PARTLY),
        ("5", "5", INSIDE),
        ("6", "5", []),
        ("1", "[1]", []),
        ("a", None, []),
        ("a", {"a": 1}, []),
        ({"a": 1}, ["a"], []),
        (1, 1, []),
        ([1, 2], 1, PARTLY),
        ([1], 1, ["AnyIn"]),
        ([False], True, ["AnyNotIn"]),
    ],
)
def test_set_operators_compare_items_as_text(key, value, operators):
    assert holding(SETS, key, value) == operators


@pytest.mark.parametrize(
    ("key", "value", "operators"),
    [
        ("ab", ["a*"], ["In"]),
        ("ab", "a*", ["In"]),
        ("b", '["a"]', ["NotIn"]),
        ("b", "a", []),
        (5, "1-10", []),
        (["a"], ["a", "b"], ["In"]),
        (["a"], "a", ["In"]),
        (["a", "c"], '["a", "b"]', ["NotIn"]),
        (["ab"], ["a*"], ["NotIn"]),
        ("a", None, []),
    ],
)
def test_the_deprecated_set_operators_know_no_ranges_and_no_globs_in_subsets(key, value, operators):
    assert holding(["In", "NotIn"], key, value) == operators


@pytest.mark.parametrize(
    ("less", "more"),
    [
        (2, 10),
        ("2", 10.5),
        ("2", "10"),
        ("59m", "1h"),
        (59, "1m"),
        ("900m", "1"),
        ("1G", "1Gi"),
        ("1.9.0", "1.10.0"),
        ("1.0.0-rc.1", "1.0.0"),
    ],
)
def test_orderings_take_the_first_reading_that_fits(less, more):
    assert holding(ORDERINGS, less, more) == ORDERINGS[2:]
    assert holding(ORDERINGS, more, less) == ORDERINGS[:2]
    assert holding(ORDERINGS, more, more) == ORDERINGS[1::2]


@pytest.mark.parametrize(
    ("key", "value"), [("a", "b"), ("1Gi", 5), (True, 0), ([1], [2]), ("v1.0.0", "v2.0.0")]
)
def test_what_has_no_order_is_neither_greater_nor_less(key, value):
    assert holding(ORDERINGS + DURATIONS, key, value) == []


def test_duration_operators_take_numbers_as_whole_seconds():
    assert holding(DURATIONS, 60.9, "1m") == DURATIONS[1::2]
    assert holding(DURATIONS, 2, 1) == DURATIONS[:2]
    assert holding(DURATIONS, "0", "1s") == DURATIONS[2:]


def test_names_are_compared_ignoring_case():
    assert is_operator("anyIN") and holds("a", "EQUALS", "a")
    assert not is_operator("Contains")
    with pytest.raises(PolicyError, match="unknown operator 'Contains'"):
        holds("a", "Contains", "a")


def test_long_lists_are_refused_only_if_they_are_globs():
    names = [str(number) for number in range(2000)]
    assert holds(names, "AllIn", names)
    with pytest.raises(LimitExceeded):
        holds(names, "AllIn", [f"{name}*" for name in names])


VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1.5, 1e308, 10**400, "1h", "9e999", "1-2", '["a"]', "1.2.3"])
    | st.text('01.-*?[]"hGi', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("a"), inner),
    max_leaves=4,
)


@given(VALUES, VALUES)
def test_any_operands_give_a_boolean_and_a_null_key_gives_false(key, value):
    assert {type(holds(key, operator, value)) for operator in ALL} == {bool}
    assert holding(ALL, None, value) == []
