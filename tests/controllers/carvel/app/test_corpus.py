"""Upstream's own manifests, under upstream's CRDs and with only the rights that it grants."""

import pytest
from carvel_support.tenant import Tenant
from carvel_support.upstream import as_upstream_installs_it, documents

from kubeloop import Object
from kubeloop.controllers.carvel import crds
from kubeloop.controllers.carvel.kinds import APP, CONFIG_MAP
from kubeloop.testing import ControlPlane

SUCCEEDING = {
    "cue-values": ("cm-result", {"value": "cool", "k8sAPIs": '["test/test","test2/test2"]'}),
    "fetch-no-path": ("configmap", {}),
    "fetch-path": ("configmap", {}),
    "helm-values": ("carvel-group", {}),
    "multi-fetch": ("configmap", {"key": "value", "overlay-key": "overlay-value"}),
    "ytt-file-marks": ("configmap", {}),
    "ytt-values": ("cm-result", {}),
}
OTHERS = (
    "cancel-1",
    "deploy-failure",
    "noop-delete",
    "not-allowed-1",
    "pause-1",
    "secret-change-1",
)


class Case(Tenant):
    """A namespace that stands for the one which the manifests name."""

    def __init__(self, client, folder, name):
        super().__init__(client, name)
        self._folder = folder
        self.apply("rbac-namespace")
        self.first = self.apply(name)

    def apply(self, name):
        """Apply a file, its App last, and return that."""
        text = (self._folder / f"{name}.yml").read_text().replace("kappctrl-test", self.namespace)
        objects = sorted(map(Object, documents(text)), key=lambda obj: obj.kind == APP)
        for obj in objects:
            obj["metadata"]["namespace"] = self.namespace
            if obj.kind == APP:  # one file has a misspelt field, which only a create may drop
                found = self.find(APP, obj.name)
                return self.change(found, **obj["spec"]) if found else self.client.create(obj)
            self.client.apply(obj)
        return None


@pytest.fixture(scope="module")
def cases(corpus, carvel_path, require_programs):
    """Every case is begun at once, so that their waits overlap."""
    require_programs("cue", "helm")
    with ControlPlane() as plane, as_upstream_installs_it(plane, corpus, carvel_path) as client:
        yield {name: Case(client, corpus / "carvel/e2e", name) for name in (*SUCCEEDING, *OTHERS)}


def shape(node):
    """A CRD without its prose, and with no empty mapping."""
    if isinstance(node, list):
        return [shape(item) for item in node]
    if not isinstance(node, dict):
        return node
    kept = {k: shape(v) for k, v in node.items() if k != "description" or not isinstance(v, str)}
    return {key: value for key, value in kept.items() if value != {} or key == "status"}


def test_our_crds_have_upstreams_names_columns_and_fields(corpus):
    text = (corpus / "carvel/install/crds.yml").read_text()
    theirs = {crd["metadata"]["name"]: crd for crd in documents(text)}
    ours = {crd["metadata"]["name"]: crd for crd in crds.load()}
    assert set(ours) == set(theirs)
    for name, crd in ours.items():
        spec = shape(theirs[name]["spec"])
        del spec["names"]["listKind"], spec["names"]["singular"]  # the server's defaults
        assert shape(crd["spec"]) == spec
        assert crd["metadata"] == theirs[name]["metadata"]


@pytest.mark.parametrize("name", SUCCEEDING)
def test_an_app_of_upstreams_deploys(cases, name):
    case, (made, data) = cases[name], SUCCEEDING[name]
    case.succeeds(case.first)
    assert case.data(made).items() >= data.items()


@pytest.mark.parametrize("name", ["deploy-failure", "not-allowed-1"])
def test_an_app_of_upstreams_that_overreaches_is_forbidden(cases, name):
    case = cases[name]
    useful = " ".join(case.reaches(case.first, "ReconcileFailed")["usefulErrorMessage"].split())
    assert useful.startswith("kapp: Error: ") and useful.endswith("(reason: Forbidden)")


def test_upstreams_second_steps_have_their_effects(cases):
    secret, pause, cancel = cases["secret-change-1"], cases["pause-1"], cases["cancel-1"]
    for case in (secret, pause):
        case.succeeds(case.first)
    cancel.status_when(cancel.first, lambda status: status.get("deploy", {}).get("stdout"))
    for name in ("secret-change", "pause", "cancel", "not-allowed"):
        cases[f"{name}-1"].apply(f"{name}-2")

    secret.status_when(secret.first, lambda status: status["consecutiveReconcileSuccesses"] > 1)
    assert secret.data("configmap")["hello_msg"] == "updated"
    assert pause.succeeds(pause.first)["friendlyDescription"] == "Canceled/paused"
    assert "original" in pause.data("configmap").values()
    assert cancel.fails(cancel.first)["deploy"]["error"] == "Deploying: Process was canceled"
    cases["not-allowed-1"].succeeds(cases["not-allowed-1"].first)


def test_upstreams_apps_are_deleted_with_or_without_their_objects(cases):
    for name, stays in (("noop-delete", True), ("multi-fetch", False)):
        case = cases[name]
        case.reaches(case.first, "ReconcileSucceeded")
        case.delete(case.first)
        case.goes(case.first)
        assert ("configmap" in case.names(CONFIG_MAP)) == stays
