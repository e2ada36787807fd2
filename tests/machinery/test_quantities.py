from dataclasses import dataclass
from decimal import Decimal

import pytest

from kubeloop import Object
from kubeloop.machinery import Quantity

SPELLINGS = [
    *("0", "0Mi", "1", ".5", "1000", "1500", "1024", "1000m", "1500m", "12e6", "12E7", "1e-3"),
    *("1.5Gi", "1024Mi", "0.5Ki", "1.1Ki", "1000Ki", "1E", "1Ei", "7Ei", "2000M"),
]


def test_the_canonical_form_is_the_api_servers(kube_client, kube_namespace):
    written = {f"example.com/r{i}": text for i, text in enumerate(SPELLINGS)}
    stored = kube_client.create(
        {
            "apiVersion": "v1",
            "kind": "LimitRange",
            "metadata": {"namespace": kube_namespace, "name": "spellings"},
            "spec": {"limits": [{"type": "example.com/kind", "max": written}]},
        }
    )
    ours = {name: str(Quantity.parse(text)) for name, text in written.items()}
    assert ours == stored["spec"]["limits"][0]["max"]


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("0Mi", "0"),
        ("1000", "1k"),
        ("1500m", "1500m"),
        ("-1.5", "-1500m"),
        ("0.1n", "1n"),
        ("1.5Gi", "1536Mi"),
        ("1024Mi", "1Gi"),
        ("0.5Ki", "512"),
        ("1.1Ki", "1126400m"),
        ("12E7", "120e6"),
        ("1e0", "1"),
        ("1E", "1E"),
        ("9Ei", str(2**63 - 1)),
    ],
)
def test_it_prints_with_the_largest_suffix_that_loses_nothing(text, canonical):
    assert str(Quantity.parse(text)) == canonical


def test_it_compares_by_value_whatever_the_spelling():
    assert Quantity.parse("1Ki") == Quantity.parse("1.024k") == Quantity(Decimal(1024))
    assert Quantity.parse("999m") < Quantity.parse("1") < Quantity.parse("1Ki")


@pytest.mark.parametrize("text", ["", "1 Gi", "1K", "1gi", "Gi", "1e", "1e99999", "1\n", "NaN"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        Quantity.parse(text)


def test_equal_amounts_hash_alike_and_none_can_be_changed():
    assert len({Quantity.parse("1Ki"), Quantity.parse("1024"), Quantity(1024)}) == 1
    with pytest.raises(AttributeError):
        Quantity(1).value = Decimal(2)


def test_a_json_number_is_a_quantity_too():
    assert [str(Quantity.parse(number)) for number in (2, 0.1, 2000)] == ["2", "100m", "2k"]
    assert str(Quantity(3 << 30, format="BinarySI")) == "3Gi"


@pytest.mark.parametrize("value", [None, True, float("nan"), ["1"]])
def test_no_other_json_is_one(value):
    with pytest.raises(ValueError, match="is not a quantity"):
        Quantity.parse(value)


def test_in_a_manifest_it_is_its_text(gadgets):
    @dataclass
    class Typed:
        spec: dict[str, Quantity]

    stored = gadgets.create("a", spec={"cpu": Quantity.parse("0.5"), "pods": 3})
    assert stored["spec"] == {"cpu": "500m", "pods": 3}
    assert stored.to(Typed).spec == {"cpu": Quantity.parse("500m"), "pods": Quantity(3)}
    with pytest.raises(ValueError, match=r"not a quantity.*\$\.spec") as caught:
        Object({"spec": {"cpu": "hush"}}).to(Typed)
    assert "hush" not in str(caught.value)
