import codecs

import pytest

from kubeloop.policy.documents import load_documents
from kubeloop.policy.errors import LimitExceeded, PolicyError
from kubeloop.policy.json_data import compact_json
from kubeloop.policy.limits import MAX_DOCUMENT_DEPTH
from kubeloop.policy.yaml_reader import parse_yaml


def load(data):
    return load_documents(data, source="in.yaml")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[(word, True) for word in ("y", "Yes", "ON", "true")],
        *[(word, False) for word in ("N", "no", "Off", "FALSE")],
        *[(word, None) for word in ("", "~", "null", "NULL")],
        *[(t, t) for t in ("2024-01-31", "2024-01-31T12:00:00Z", "1:30", "=", "yEs", "1.2.3")],
        *[(t, t) for t in ("1e999", "0x", "+", ".", "._5")],
        ("0644", 420),
        ("0o17", 15),
        ("-0x1F", -31),
        ("0b11", 3),
        ("08", 8),
        ("1_000", 1000),
        ("1e3", 1000),
        ("2.0", 2),
        (".5", 0.5),
        ("9007199254740993", 9007199254740993),
        ("'yes'", "yes"),
        ("!!str 12", "12"),
        ("!!int '12'", 12),
        ("!!binary aGk=", "hi"),
        ("!custom 12", "12"),
        ("|\n  12\n", "12\n"),
    ],
)
def test_scalars_are_read_as_kubernetes_reads_them(text, value):
    found = parse_yaml(f"key: {text}")["key"]
    assert (found, type(found)) == (value, type(value))


def test_keys_become_strings():
    assert list(parse_yaml("{80: a, on: b, 1.5: c, '<<': d}")) == ["80", "true", "1.5", "<<"]


def test_a_merge_key_takes_the_first_of_its_maps_and_yields_to_later_keys():
    text = "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2, s: 2}\nc: {<<: [*a, *b], s: 3}"
    assert parse_yaml(text)["c"] == {"p": 1, "q": 1, "r": 2, "s": 3}


def test_an_alias_is_a_copy():
    document = parse_yaml("a: &x {list: []}\nb: *x")
    document["a"]["list"].append(1)
    assert document["b"] == {"list": []}


TEXT = "---\r\n# nothing\r\n---\r\nname: é\r\nnote: |\r\n  a\r\n  b\r\n---\r\n"


@pytest.mark.parametrize(
    "data",
    [
        TEXT,
        "\ufeff" + TEXT,
        *map(TEXT.encode, ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    ],
    ids=range(8),
)
def test_encodings_line_ends_and_empty_documents_make_no_difference(data):
    assert load(data) == [{"name": "é", "note": "a\nb\n"}]


def test_json_may_have_tabs_surrogate_pairs_and_several_objects():
    assert load('{\n\t"a": "\\ud83d\\ude00"\n}\n{"b": 1.0}') == [{"a": "😀"}, {"b": 1}]
    assert load('{"a": 1}\n---\n{b: 2}') == [{"a": 1}, {"b": 2}]


def test_lists_are_flattened_and_typed_lists_give_their_items_a_kind():
    text = """
    kind: List
    items:
    - {kind: List, items: null}
    - {apiVersion: v1, kind: PodList, items: [{spec: 1}]}
    - {kind: AllowList, spec: 2}
    """
    assert load(text) == [
        {"apiVersion": "v1", "kind": "Pod", "spec": 1},
        {"kind": "AllowList", "spec": 2},
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a: 1\nb: c: d\n", "line 2: not valid YAML"),
        ("a: 1\n---\n- b\n", "line 3: expected an object"),
        ("a: 1\nb: {{ request.name }}\n", "line 2: a key must be"),
        ("a: 1\nb: *nowhere\n", "line 2: an alias"),
        ("a: &a [*a]", "line 1: an alias"),
        ("a: 1\nb: .inf", "line 2: JSON has no number"),
        ("a: !!int x", "line 1: .*!!int"),
        ("<<: 3", "line 1: '<<' takes"),
        ("kind: List\nitems: 3", "line 1: the items"),
        ("a: 1\nb: \x01", "line 2: .*control character"),
        (b"a: 1\nb: \xff", "line 2: not valid UTF-8"),
        ('{"a": 1,\n "b": }x', "line 2: "),
    ],
)
def test_an_error_names_the_source_and_the_line(data, message):
    with pytest.raises(PolicyError, match=f"^in.yaml: {message}"):
        load(data)


def test_an_alias_bomb_is_refused():
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(LimitExceeded, match="aliases expand"):
        load("\n".join(["a0: &a0 " + "x" * 1000, *lines]))


def test_depth_is_limited_in_yaml_in_json_and_through_aliases():
    def nested(depth, inner=""):
        return "[" * depth + inner + "]" * depth

    assert load("a: " + nested(MAX_DOCUMENT_DEPTH - 1))
    for text in (
        "a: " + nested(MAX_DOCUMENT_DEPTH),
        '{"a": ' + nested(100_000) + "}",
        f"a: &a {nested(100)}\nb: {nested(100, '*a')}",
    ):
        with pytest.raises(LimitExceeded, match="nested more than"):
            load(text)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"b": [1.0, True, None], "a": {}}, '{"a":{},"b":[1,true,null]}'),
        ("<é&\n>", '"\\u003cé\\u0026\\n\\u003e"'),
        ([1e20, 1e21, 0.00001, 1.5e-7], "[100000000000000000000,1e+21,0.00001,1.5e-7]"),
    ],
)
def test_json_is_written_as_go_writes_it(value, text):
    assert compact_json(value) == text
