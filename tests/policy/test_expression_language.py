import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeloop.policy.errors import LimitExceeded, PolicyError
from kubeloop.policy.expressions import check, interpreter, root_names, search
from kubeloop.policy.expressions.functions import NAMES
from kubeloop.policy.json_data import compact_json

DATA = {"a": {"b": [{"c": 1}, {"d": 2}], "none": None, "text": "x"}}


@pytest.mark.parametrize(
    "expression",
    ["no", "a.no", "a.no.c", "a.b[1].no", "a.no[0]", "a && a.no", "(a || a).no", "no.[a]"],
)
def test_a_plain_path_fails_at_a_missing_key(expression):
    with pytest.raises(PolicyError, match='Unknown key "no" in path'):
        search(expression, DATA)


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("a.none", None),
        ("a.none.no", None),
        ("a.text.no", None),
        ("a.b[5]", None),
        ("a.no || 'else'", "else"),
        ('a.no || ""', None),
        ("a.no.length(@) || `0`", 0),
        ("a.no && a", None),
        ("!(a.no)", True),
        ("a.no == `null`", True),
        ("type(a.no)", "null"),
        ("[a.no, a.text]", [None, "x"]),
        ("{k: a.no}", {"k": None}),
        ("a.no | type(@)", "null"),
        ("a | no", None),
        ("a.b[*].c", [1]),
        ("a.b[?d].d", [2]),
        ("a.no[]", None),
        ("a.no[:1]", None),
        ("a.*.no", []),
        ("map(&c, a.b)", [1, None]),
    ],
)
def test_everywhere_else_a_missing_key_is_null(expression, result):
    assert search(expression, DATA) == result


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("`1` == `1.0`", "true"),
        ("`[1]` == `[true]`", "false"),
        ('`{"a": 0}` != `{"a": false}`', "true"),
        ("'a' < 'b'", "null"),
        ("`1` < 'b'", "null"),
        ("`0` && 'zero is true'", '"zero is true"'),
        (r"'it\'s `so`'", '"it\'s `so`"'),
        (r"'a\\'b'", r'''"a\\'b"'''),
        (r"'\d\\d'", r'"\\d\\\\d"'),
        ("{p: `1` q: `2`}", '{"p":1,"q":2}'),
        ("a.b[0].keys(@)", '["c"]'),
    ],
)
def test_comparisons_and_literals_are_those_of_go(expression, result):
    assert compact_json(search(expression, DATA)) == result


def test_a_whole_result_is_an_int():
    assert [type(n) for n in search("[`2.0`, avg(`[1, 3]`), divide(`4`, `2`)]", {})] == [int] * 3


def test_a_result_may_be_changed_without_harm_to_the_next():
    search("`[]`", {}).append(1)
    assert search("`[]`", {}) == []


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (" ", "empty"),
        ("a.", "syntax error"),
        ("a[", "ends too early"),
        ("labels.my-key", "double quotes"),
        ("labels.a/b", "double quotes"),
        ("'open", "never closed"),
        ("`word`", "not valid JSON"),
        ("`NaN`", "not valid JSON"),
        ("a || nothing(b)", r"unknown function nothing\(\)"),
        ("to_array(&a)", "belongs only"),
        ("a[::0]", "step"),
        ("'a'(b)", "syntax error"),
    ],
)
def test_check_finds_faults_without_data(expression, message):
    with pytest.raises(PolicyError, match=message):
        check(expression)


@pytest.mark.parametrize(
    ("expression", "names"),
    [
        ("a.b[0].c", "a"),
        ("a[?b == c].d | e", "a"),
        ("a.b || length(c) > d", "a c d"),
        ("{k: a, l: [b, 'c']}", "a b"),
        ("sort_by(a, &b)[:1]", "a"),
        ('@."a-b".c', "a-b"),
        ("@ | a", "a"),
        ("a.keys(@)", "a"),
        ("keys(@)", "@"),
        ("@.*.a", "@"),
        ("*", "@"),
        ("[@][0].a", "@"),
        ("`1`", ""),
    ],
)
def test_root_names_are_what_is_read_from_the_top(expression, names):
    assert root_names(expression) == set(names.split())


@pytest.mark.parametrize(
    "expression",
    [
        "(" * 5000 + "a" + ")" * 5000,
        "a" + " || a" * 200,
        "'" + "a" * 300_000 + "'",
        "big" + " | [@, @]" * 40,
        "replace_all(big, '', big)",
        "join(big, split(big, ''))",
        "regex_replace_all_literal('', big, big)",
        "regex_replace_all('.+', big, replace_all(big, 'x', '$0'))",
        "big" + " | base64_encode(@)" * 40,
    ],
    ids=lambda expression: expression[:30],
)
def test_an_expression_that_explodes_is_refused(expression):
    with pytest.raises(LimitExceeded):
        search(expression, {"big": "x" * 10_000})


def test_an_expression_that_runs_too_long_is_refused(monkeypatch):
    monkeypatch.setattr(interpreter, "MAX_EXPRESSION_SECONDS", 0.001)
    with pytest.raises(LimitExceeded, match="ran for more"):
        search("[?@ == `1`]", [0] * 1_000_000)


WORDS = [
    "",
    "a",
    "1",
    "-5m",
    "1h",
    "1.5Gi",
    "9e999",
    "1.2.3",
    "2024-01-31T12:00:00Z",
    "(a*",
    "/w==",
]
VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 2.5, 1e308, 10**400, *WORDS]) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)
TOKENS = [*"ab.[]*@|&!(){}:,<'`\"0-\\", "[]", "[?", "||", "&&", "==", "`1`", "map(&", "sort_by("]


def search_or_refuse(expression, data):
    before = copy.deepcopy(data)
    try:
        compact_json(search(expression, data)).encode()
    except PolicyError as error:
        assert str(error)
    assert data == before


@settings(max_examples=300)
@given(st.lists(st.sampled_from(TOKENS), max_size=8).map("".join), VALUES)
def test_any_text_gives_json_or_a_policy_error(expression, data):
    search_or_refuse(expression, data)


@settings(max_examples=25)
@given(st.lists(VALUES, min_size=4, max_size=4))
def test_any_arguments_give_json_or_a_policy_error(arguments):
    for name in sorted(NAMES):
        for count in range(5):
            search_or_refuse(f"{name}({', '.join(f'[{n}]' for n in range(count))})", arguments)
