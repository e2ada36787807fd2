import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeloop import Kind
from kubeloop.client import BadRequest
from kubeloop.machinery import FieldSelector, LabelSelector, SelectorError

LABELS = {"tier": "web", "size": "7", "empty": "", "in": "notin"}
MATCHING = ["", " ", "tier=web", "tier == web", "tier in (db, web)", "tier!=db", "gone!=x", "tier"]
MATCHING += ["gone notin (a)", "!gone", "size>5,size<8", "empty=", "empty in ()", "empty in (a,)"]
MATCHING += ["in in (notin)", "tier in(web)"]
NOT_MATCHING = [
    "tier=db",
    "tier notin (web)",
    "gone",
    "!tier",
    "gone=",
    "size>7",
    "tier>1",
    "gone<1",
]
MALFORMED = [
    "a,",
    ",a",
    "!a=b",
    "a=b=c",
    "a in b",
    "a in (b",
    "a>b",
    "a>-1",
    "-a",
    "a=b c",
    "A.com/b",
]
MALFORMED += ["a/b/c", "/a", "a=" + "x" * 64, "a in (b c)", "a b", "=b", "a>", "a=é"]


@pytest.mark.parametrize("text", MATCHING + NOT_MATCHING)
def test_a_label_selector_matches_by_its_form(text):
    selector = LabelSelector.parse(text)
    assert selector.matches(LABELS) == (text in MATCHING)
    assert LabelSelector.parse(str(selector)) == selector


@pytest.mark.parametrize("text", MALFORMED)
def test_a_malformed_label_selector_is_named(text):
    with pytest.raises(SelectorError, match="bad label selector") as caught:
        LabelSelector.parse(text)
    assert repr(text) in str(caught.value)


def test_the_server_agrees_about_every_case(kube_client, kube_namespace):
    metadata = {"namespace": kube_namespace, "name": "a", "labels": LABELS}
    kube_client.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    path = f"/api/v1/namespaces/{kube_namespace}/configmaps"
    for text in MATCHING + NOT_MATCHING:
        as_typed = b'"name":"a"' in kube_client.request("GET", path, query={"labelSelector": text})
        as_printed = kube_client.list(
            Kind("v1", "ConfigMap"), namespace=kube_namespace, label_selector=text
        )
        assert as_typed == bool(as_printed) == (text in MATCHING), text
    for text in MALFORMED:
        with pytest.raises(BadRequest):
            kube_client.request("GET", path, query={"labelSelector": text})


def test_the_three_spellings_are_one_selector():
    structured = {
        "matchLabels": {"b": "1"},
        "matchExpressions": [
            {"key": "a", "operator": "NotIn", "values": ["y", "x"]},
            {"key": "c", "operator": "DoesNotExist"},
        ],
    }
    assert str(LabelSelector.parse(structured)) == "a notin (x,y),b=1,!c"
    assert LabelSelector.parse({"b": "1", "a": "2"}) == LabelSelector.parse("b==1, a in (2)")
    assert LabelSelector.parse({"matchLabels": None}).matches({})


@pytest.mark.parametrize(
    ("selector", "complaint"),
    [
        ({"a": 1}, "1 is not a label value"),
        ({"matchLabels": {}, "a": "b"}, "cannot stand beside"),
        ({"matchLabels": ["a"]}, "must be a map"),
        ({"matchExpressions": 3}, "a list of maps"),
        ({"matchExpressions": [{"key": "a", "operator": "in"}]}, "is not one of In"),
        ({"matchExpressions": [{"key": "a", "operator": "In"}]}, "takes a list of values"),
        ({"matchExpressions": [{"key": "a", "operator": "Exists", "values": ["b"]}]}, "no values"),
        (["a=b"], "give a string or a mapping"),
    ],
)
def test_a_malformed_structured_selector_says_why(selector, complaint):
    with pytest.raises(SelectorError, match=complaint):
        LabelSelector.parse(selector)


@given(st.text("ab1 ,()=!<>/in", max_size=12))
def test_any_text_is_refused_or_survives_printing(text):
    try:
        selector = LabelSelector.parse(text)
    except SelectorError:
        return
    assert LabelSelector.parse(str(selector)) == selector


@pytest.mark.parametrize(
    ("text", "selected"),
    [
        ("spec.node=a\\,b,,metadata.name==x", True),
        ("spec.node!=a\\,b", False),
        ("spec.ready=true", True),
        ("spec.absent=", True),
        ("spec.absent=false", True),
        ("spec.absent=a", False),
    ],
)
def test_a_field_selector_matches_by_path(text, selected):
    obj = {"metadata": {"name": "x"}, "spec": {"node": "a,b", "ready": True}}
    assert FieldSelector.parse(str(FieldSelector.parse(text))).matches(obj) == selected


@pytest.mark.parametrize(
    "text", ["a", "a=b=c", "a in (b)", "a=b\\x", "a=b\\", "=b", None, {"a": None}, {"a=b,c": "x"}]
)
def test_a_malformed_field_selector_is_named(text):
    with pytest.raises(SelectorError, match="bad field selector"):
        FieldSelector.parse(text)


def test_the_spellings_of_a_field_selector_are_one_selector(config_maps):
    parsed = FieldSelector.parse({"metadata.name": "a"})
    assert {parsed} == {FieldSelector.parse("metadata.name==a"), FieldSelector.parse(parsed)}
    assert FieldSelector.parse("b!=2,a=1").terms == (("a", True, "1"), ("b", False, "2"))

    config_maps.create("a"), config_maps.create("b")
    found = config_maps.client.list(
        config_maps.kind, namespace=config_maps.namespace, field_selector=parsed
    )
    assert [obj.name for obj in found] == ["a"]
