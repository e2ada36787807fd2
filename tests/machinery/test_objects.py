import copy
import pickle
import subprocess
import sys
from dataclasses import dataclass
from typing import TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeloop import Key, Kind, Object
from kubeloop.machinery import LabelSelector


def secret(**metadata):
    metadata = {"namespace": "ns", "name": "a", "uid": "u", "resourceVersion": "7", **metadata}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"k": "aHVzaA=="}}


@pytest.mark.parametrize(("text", "key"), [("ns/a", Key("ns", "a")), ("a", Key("", "a"))])
def test_a_key_reads_and_prints_as_in_client_go(text, key):
    assert Key.parse(text) == key
    assert str(key) == text


@pytest.mark.parametrize("text", ["", "ns/", "a/b/c"])
def test_a_malformed_key_is_refused(text):
    with pytest.raises(ValueError, match="is not a key"):
        Key.parse(text)


def test_a_kind_knows_its_group_and_version():
    assert (Kind("apps/v1", "Deployment").group, Kind("apps/v1", "Deployment").version) == (
        "apps",
        "v1",
    )
    assert (Kind("v1", "Pod").group, Kind("v1", "Pod").version) == ("", "v1")


def test_the_shortcuts_follow_edits_to_the_mapping():
    obj = Object(secret(generation=2))
    assert (obj.key, obj.uid, obj.resource_version, obj.generation) == (Key("ns", "a"), "u", "7", 2)
    assert (obj.kind, obj.deletion_timestamp) == (Kind("v1", "Secret"), None)

    obj["metadata"].update(name="b", generation=3, deletionTimestamp="now")
    obj["kind"] = "ConfigMap"
    assert (obj.name, obj.generation, obj.deletion_timestamp) == ("b", 3, "now")
    assert obj.kind == Kind("v1", "ConfigMap")
    del obj["metadata"]
    assert obj.key == Key("", "")


@pytest.mark.parametrize("field", ["labels", "annotations"])
def test_labels_and_annotations_are_live_views_that_a_write_creates(field):
    obj = Object(secret())
    view = getattr(obj, field)
    assert view == {}
    assert view.pop("absent", None) is None
    assert field not in obj.to_dict()["metadata"]

    view["a"] = "b"
    assert obj["metadata"][field] == {"a": "b"}
    obj["metadata"][field]["c"] = "d"
    del view["a"]
    assert dict(view) == {"c": "d"}


@pytest.mark.parametrize(
    "duplicate",
    [Object, copy.copy, copy.deepcopy, Object.to_dict, lambda o: pickle.loads(pickle.dumps(o))],
)
def test_a_copy_has_the_edits_and_shares_nothing(duplicate):
    obj = Object(secret())
    obj["data"]["edit"] = "x"
    twin = duplicate(obj)
    assert twin == obj
    twin["data"]["k"] = "changed"
    assert obj["data"] == {"k": "aHVzaA==", "edit": "x"}


def test_repr_shows_identity_and_no_content():
    assert f"{Object(secret())}" == repr(Object(secret())) == "<Object v1 Secret ns/a>"


def test_mistyped_metadata_counts_as_absent():
    obj = Object(secret(generation="two", labels={"a": 1, "b": "c"}, uid=None))
    assert (obj.name, obj.generation, obj.uid, dict(obj.labels)) == ("a", 0, "", {"b": "c"})


def test_it_converts_to_models_dataclasses_and_typed_dicts():
    from kubernetes.client import V1Secret

    @dataclass
    class AsClass:
        data: dict[str, str]

    class AsDict(TypedDict):
        kind: str

    obj = Object(secret() | {"fromTheFuture": True})
    assert obj.to(V1Secret).metadata.resource_version == "7"
    assert obj.to(AsClass) == AsClass({"k": "aHVzaA=="})
    assert obj.to(AsDict) == {"kind": "Secret"}
    assert Object(obj.to(V1Secret)) == secret()


def test_a_misfit_names_the_field_and_quotes_no_value():
    from kubernetes.client import V1Secret

    with pytest.raises(ValueError, match="Secret ns/a does not fit V1Secret: immutable") as caught:
        Object(secret() | {"immutable": "hush"}).to(V1Secret)
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize("touched", [None, "kind", "spec"])
def test_at_reads_a_path_whatever_has_been_decoded(touched):
    obj = Object(
        secret() | {"spec": {"a": {'odd "key"\\': 0, "é": [1]}, "null": None, "text": "x"}}
    )
    obj.get(touched) if touched else None
    assert (obj.at("spec", "a", 'odd "key"\\'), obj.at("spec", "a", "é")) == (0, [1])
    assert (obj.at("kind"), obj.at("data")) == ("Secret", {"k": "aHVzaA=="})
    for path in (
        ["gone"],
        ["gone", "x"],
        ["spec", "null"],
        ["spec", "null", "x"],
        ["spec", "text", "x"],
    ):
        assert obj.at(*path, default="absent") == "absent"
    obj["spec"]["text"] = "edited"
    obj.at("spec")["text"] = "only in the copy"
    assert obj.at("spec", "text") == "edited"


@pytest.mark.parametrize("touched", [None, "spec"])
def test_at_steps_into_lists(touched):
    obj = Object(secret() | {"spec": {"ports": [{"n": 80}, {"n": 443}], "text": "abc"}})
    obj.get(touched) if touched else None
    assert (obj.at("spec", "ports", 0, "n"), obj.at("spec", "ports", -1)) == (80, {"n": 443})
    for path in (["ports", 2], ["ports", -3], ["ports", "n"], ["text", 0], ["gone", 0], [0]):
        assert obj.at("spec", *path, default="absent") == "absent"


@pytest.mark.parametrize("field", ["labels", "annotations"])
def test_a_view_stored_back_in_its_own_object_is_explained(field):
    obj = Object(secret())
    view = getattr(obj, field)
    view["a"] = "b"
    other = Object(secret())
    other["metadata"][field] = view
    assert other.to_dict()["metadata"][field] == {"a": "b"}

    obj["metadata"][field] = view
    for use in (obj.to_dict, lambda: view["a"], lambda: view.update(c="d")):
        with pytest.raises(TypeError, match=f"{field} is a live view"):
            use()


def test_a_parsed_selector_is_not_written_as_one_that_selects_everything():
    with pytest.raises(TypeError, match="LabelSelector cannot be written as JSON"):
        Object({"spec": {"podSelector": LabelSelector.parse("app=web")}})


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@given(st.dictionaries(st.sampled_from(["kind", "metadata", "spec", "x"]), JSON), st.data())
def test_any_json_survives_whichever_fields_were_read(document, data):
    obj = Object(document)
    for field in data.draw(st.lists(st.sampled_from(["kind", "metadata", "spec", "x"]))):
        assert obj.get(field) == document.get(field)
    assert obj.to_dict() == document
    assert len(obj) == len(document)


FIRST_USE = """
import sys, threading, msgspec
from concurrent.futures import ThreadPoolExecutor
from kubeloop import Object

sys.setswitchinterval(1e-6)
together = threading.Barrier(4)

def size(model):
    together.wait()
    return Object({"spec": {"sizes": [3]}}).to(model).spec.sizes[0]

with ThreadPoolExecutor(4) as pool:
    for _ in range(300):
        spec = msgspec.defstruct("Spec", [("sizes", "list[int]")], module="__main__")
        model = msgspec.defstruct("Widget", [("spec", spec)], module="__main__")
        assert list(pool.map(size, [model] * 4)) == [3] * 4
"""


def test_workers_may_all_convert_to_a_type_that_none_has_used_yet():
    """In a process of its own, since the failure is a segmentation fault."""
    ran = subprocess.run([sys.executable, "-c", FIRST_USE], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
