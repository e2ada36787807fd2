"""The table of merge keys. Run this file as a script to write it anew from a real server."""

import json
import re
from pathlib import Path

import pytest
import yaml

from kubeloop import Kind
from kubeloop.policy.patches import built_in_merge_keys, merge_keys
from kubeloop.testing import ControlPlane

POD, CRON_JOB = Kind("v1", "Pod"), Kind("batch/v1", "CronJob")
HEADER = "# Generated from a real server's OpenAPI by: python tests/policy/test_merge_keys.py\n"
BUILT_IN = (
    "io.k8s.api.",
    "io.k8s.apimachinery.pkg.apis.",
    "io.k8s.apiextensions-apiserver.pkg.apis.",
    "io.k8s.kube-aggregator.pkg.apis.",
)


def derive_table(documents):
    """The table for a server's OpenAPI v3 documents."""
    schemas = {
        short(name): schema
        for document in documents
        for name, schema in document.get("components", {}).get("schemas", {}).items()
        if name.startswith(BUILT_IN)
    }
    kinds = {
        merge_keys.kind_name(kind["group"], kind["kind"]): name
        for name in sorted(schemas)
        for kind in schemas[name].get("x-kubernetes-group-version-kind", ())
    }
    table = {"fields": {}, "lists": {}}
    leads = {}

    def leads_to_a_list(name):
        if name not in leads:
            leads[name] = False  # a definition may contain itself
            for field, schema in schemas.get(name, {}).get("properties", {}).items():
                keys = keys_of(schema)
                if keys is not None:
                    table["lists"].setdefault(name, {})[field] = keys
                # Nothing is merged inside a list that is replaced.
                inner = definition_of(schema["items"] if keys else schema)
                if inner and leads_to_a_list(inner):
                    table["fields"].setdefault(name, {})[field] = inner
            leads[name] = name in table["lists"] or name in table["fields"]
        return leads[name]

    return {"kinds": {kind: name for kind, name in kinds.items() if leads_to_a_list(name)}, **table}


def short(name):
    return ".".join(name.split(".")[-3:])


def definition_of(schema):
    return short(schema.get("allOf", [schema])[0].get("$ref", ""))


def keys_of(schema):
    if "merge" not in schema.get("x-kubernetes-patch-strategy", "").split(","):
        return None
    first = schema.get("x-kubernetes-patch-merge-key")
    others = [key for key in schema.get("x-kubernetes-list-map-keys", ()) if key != first]
    return [first, *others] if first else []


def table_of(client):
    # Other tests add groups of their own to a shared server, and some of those are broken.
    built_in = re.compile(r"api/v1|apis/([a-z]+|[a-z.]+\.k8s\.io)/v\d+")
    paths = filter(built_in.fullmatch, json.loads(client.request("GET", "/openapi/v3"))["paths"])
    return derive_table(json.loads(client.request("GET", f"/openapi/v3/{path}")) for path in paths)


def test_the_table_is_what_a_real_server_gives(kube_client):
    assert merge_keys.built_in_table() == table_of(kube_client)


@pytest.mark.parametrize(
    ("kind", "path", "keys"),
    [
        (POD, "spec.containers", ("name",)),
        (POD, "spec.containers.volumeMounts", ("mountPath",)),
        (POD, "spec.containers.ports", ("containerPort", "protocol")),
        (POD, "spec.volumes", ("name",)),
        (POD, "metadata.finalizers", ()),
        (POD, "spec.tolerations", None),
        (POD, "spec.containers.args", None),
        (POD, "no.such.containers", None),
        (CRON_JOB, "spec.jobTemplate.spec.template.spec.initContainers.env", ("name",)),
        (Kind("batch/v1beta1", "CronJob"), "metadata.ownerReferences", ("uid",)),
        (Kind("example.com/v1", "Pod"), "spec.containers", None),
        (Kind("example.com/v1", "Widget"), "metadata.finalizers", None),
    ],
)
def test_a_list_merges_only_where_the_built_in_schema_says(kind, path, keys):
    assert built_in_merge_keys(kind, tuple(path.split("."))) == keys


if __name__ == "__main__":
    with ControlPlane() as plane, plane.client() as admin:
        text = yaml.safe_dump(table_of(admin), default_flow_style=None, width=100)
    Path(merge_keys.__file__).with_suffix(".yaml").write_text(HEADER + text)
