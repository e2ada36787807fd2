"""Our CRDs keep whatever they are given, and answer to Kyverno's names."""

import pytest
import yaml

from kubeloop import Kind
from kubeloop.client import Invalid
from kubeloop.controllers.kyverno import crds

RULE = {
    "name": "r",
    "match": {"any": [{"resources": {"kinds": ["Pod"]}}]},
    "context": [{"name": "n", "variable": {"value": None}}],
    "preconditions": [{"key": 1}],
    "mutate": {"patchStrategicMerge": {"metadata": {"labels": {"gone": None}}}},
}
SPECS = {
    "ClusterPolicy": {"rules": [RULE], "background": False},
    "Policy": {"rules": [RULE], "generateExistingOnPolicyUpdate": True},
    "UpdateRequest": {"policy": "p", "ruleContext": [{"trigger": {"uid": "u"}}], "context": {}},
    "PolicyException": {"exceptions": [], "match": {"all": []}, "conditions": {"any": []}},
    "GlobalContextEntry": {"kubernetesResource": {"version": "v1", "resource": "pods"}, "x": 1},
    "GenerateRequest": {"policy": "p", "resource": {"kind": "Pod"}, "context": {"userInfo": {}}},
}


@pytest.mark.parametrize("crd", crds.load(), ids=lambda crd: crd["spec"]["names"]["plural"])
def test_nothing_is_pruned_in_any_version(crd, put, kube_client):
    name = crd["spec"]["names"]["kind"]
    for version in crd["spec"]["versions"]:
        made = put(Kind(f"kyverno.io/{version['name']}", name), version["name"], spec=SPECS[name])
        assert made["spec"] == SPECS[name]
        if name != "PolicyException":
            status = {"state": "Pending", "rulecount": {"generate": 1}}
            assert kube_client.update_status({**made, "status": status})["status"] == status


def test_the_outline_is_checked(put):
    with pytest.raises(Invalid, match=r"rules\[0\].match"):
        put(Kind("kyverno.io/v1", "Policy"), "p", spec={"rules": [{"name": "r"}]})
    with pytest.raises(Invalid, match="oneOf"):
        put(Kind("kyverno.io/v2", "GlobalContextEntry"), "e", spec={})


def test_load_gives_those_named_and_refuses_a_stranger():
    assert [crd["metadata"]["name"] for crd in crds.load("policies")] == ["policies.kyverno.io"]
    with pytest.raises(ValueError, match="choose from clusterpolicies, "):
        crds.load("widgets")


@pytest.mark.parametrize("crd", crds.load(), ids=lambda crd: crd["spec"]["names"]["plural"])
def test_kyvernos_crd_can_replace_ours(crd, corpus):
    def outline(spec):
        versions = {one["name"]: one["storage"] for one in spec["versions"] if one["served"]}
        return spec["scope"], spec["names"]["kind"], spec["names"]["shortNames"], versions

    text = (corpus / f"kyverno/crds/kyverno.io_{crd['spec']['names']['plural']}.yaml").read_bytes()
    theirs = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    assert outline(crd["spec"]) == outline(theirs["spec"])
