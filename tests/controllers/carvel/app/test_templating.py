"""Each template step, with values from the cluster."""

import json
import re

import pytest
import yaml
from carvel_support.samples import SEE_MESSAGE, config_map, kapp

from kubeloop.controllers.carvel.kinds import CONFIG_MAP
from kubeloop.controllers.carvel.versions import CONTROLLER_VERSION

YTT_VALUES = """\
#@ load("@ytt:data", "data")
#@ load("@ytt:json", "json")
---
apiVersion: v1
kind: ConfigMap
metadata: {name: made}
data:
  values: #@ json.encode(data.values)
"""
CUE_VALUES = """\
package app

import "encoding/json"

given: {...}
result: {
    apiVersion: "v1"
    kind: "ConfigMap"
    metadata: name: "made"
    data: values: json.Marshal(given)
}
"""
HELM_VALUES = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: made}
data:
  values: {{ toJson .Values | quote }}
  release: {{ .Release.Namespace }}/{{ .Release.Name }}
  kubernetes: {{ .Capabilities.KubeVersion.Version }}
  carvel: {{ .Capabilities.APIVersions.Has "kappctrl.k14s.io/v1alpha1" | quote }}
"""
SECRET_VALUE = "correct-horse-battery"


def files(paths):
    return [{"inline": {"paths": paths}}]


def downward(**sources):
    return {"downwardAPI": {"items": [{"name": name, **it} for name, it in sources.items()]}}


def values_of(tenant):
    return json.loads(tenant.data()["values"])


def test_a_file_mark_makes_a_file_without_extension_count(tenant):
    marks = ["plain:type=yaml-plain"]
    fetch = files({"plain": yaml.safe_dump(config_map(a="1"))})
    tenant.succeeds(tenant.app(fetch=fetch, template=[{"ytt": {"fileMarks": marks}}]))
    assert tenant.data() == {"a": "1"}


def test_ytt_takes_values_from_every_source_and_the_later_wins(tenant):
    tenant.secret("values", {"v.yml": "secret: s\nlast: secret"})
    tenant.create(CONFIG_MAP, "values", data={"v.yml": "configMap: c\nlast: configMap"})
    sources = [
        {"secretRef": {"name": "values"}},
        {"configMapRef": {"name": "values"}},
        {"path": "values.yml"},
        downward(
            name={"fieldPath": "metadata.name"},
            namespace={"fieldPath": "metadata.namespace"},
            uid={"fieldPath": "metadata.uid"},
            team={"fieldPath": "metadata.labels['team']"},
            notes={"fieldPath": "metadata.annotations"},
            kubernetes={"kubernetesVersion": {"version": "1.2.3"}},
            controller={"kappControllerVersion": {"version": "4.5.6"}},
            apis={"kubernetesAPIs": {"groupVersions": ["a/v1", "b/v2"]}},
        ),
    ]
    app = tenant.app(
        metadata={"labels": {"team": "blue"}, "annotations": {"note": "hello"}},
        fetch=files({"made.yml": YTT_VALUES, "values.yml": "path: p\nlast: path"}),
        template=[{"ytt": {"paths": ["made.yml"], "valuesFrom": sources}}],
    )
    tenant.succeeds(app)
    assert values_of(tenant) == {
        "secret": "s",
        "configMap": "c",
        "path": "p",
        "last": "path",
        "name": "app",
        "namespace": tenant.namespace,
        "uid": app.uid,
        "team": "blue",
        "notes": {"note": "hello"},
        "kubernetes": "1.2.3",
        "controller": "4.5.6",
        "apis": ["a/v1", "b/v2"],
    }


def test_cue_takes_a_secret_and_the_live_downward_values(tenant, require_programs):
    require_programs("cue")
    tenant.secret("values", {"v.yml": "password: wow"})
    live = downward(controller={"kappControllerVersion": {}}, apis={"kubernetesAPIs": {}})
    cue = {
        "inputExpression": "given:",
        "outputExpression": "result",
        "valuesFrom": [{"secretRef": {"name": "values"}}, live],
    }
    tenant.succeeds(tenant.app(fetch=files({"app.cue": CUE_VALUES}), template=[{"cue": cue}]))
    values = values_of(tenant)
    assert {"v1", "apps/v1"} <= set(values.pop("apis"))
    assert values == {"password": "wow", "controller": CONTROLLER_VERSION}


def test_helm_learns_the_release_and_what_the_cluster_is(tenant, require_programs):
    require_programs("helm")
    version = json.loads(tenant.client.request("GET", "/version"))["gitVersion"]
    version = re.search(r"\d+\.\d+\.\d+", version)[0]
    tenant.secret("values", {"v.yml": "password: wow"})
    chart = {"apiVersion": "v2", "name": "chart", "version": "1.0.0"}
    helm = {
        "kubernetesVersion": {},
        "kubernetesAPIs": {},
        "valuesFrom": [{"secretRef": {"name": "values"}}, downward(live={"kubernetesVersion": {}})],
    }
    fetch = files({"Chart.yaml": yaml.safe_dump(chart), "templates/made.yaml": HELM_VALUES})
    tenant.succeeds(tenant.app(fetch=fetch, template=[{"helmTemplate": helm}]))
    assert values_of(tenant) == {"password": "wow", "live": version}
    assert tenant.data().items() >= {
        ("release", f"{tenant.namespace}/app"),
        ("kubernetes", f"v{version}"),
        ("carvel", "true"),
    }


@pytest.mark.parametrize("scheme", ["age", "pgp"])
def test_a_decrypted_value_reaches_the_cluster_and_no_status_or_log(
    tenant, controller, request, scheme
):
    key = request.getfixturevalue(f"{scheme}_key")
    tenant.secret("keys", {"key": key.private})
    encrypted = key.encrypt(yaml.safe_dump(config_map(password=SECRET_VALUE)))
    app = tenant.app(
        fetch=files({"made.sops.yml": encrypted}),
        template=[{"sops": {scheme: {"privateKeysSecretRef": {"name": "keys"}}}}, {"ytt": {}}],
        deploy=kapp("--diff-changes=true", inspect={"rawOptions": ["--raw=true"]}),
    )
    status = tenant.status_when(app, lambda status: "inspect" in status)
    assert "made" in status["inspect"]["stdout"]
    assert SECRET_VALUE not in str(status) + controller.log
    assert tenant.data() == {"password": SECRET_VALUE}


def test_a_failed_template_shows_its_error_and_prunes_nothing(tenant):
    app = tenant.app()
    tenant.succeeds(app)
    tenant.change(app, fetch=files({"bad.yml": '#@ fail("no such size")'}))
    status = tenant.fails(app)
    assert status["template"]["error"] == f"Templating dir: {SEE_MESSAGE}"
    assert status["template"]["exitCode"] == 1
    assert "no such size" in status["usefulErrorMessage"] == status["template"]["stderr"]
    assert tenant.find(CONFIG_MAP, "made") is not None
