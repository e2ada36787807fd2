from decimal import Decimal

import pytest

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
