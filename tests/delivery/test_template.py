import json
import uuid

import pytest
import yaml
from carvel_support import Link, write_files
from carvel_support.samples import SEE_MESSAGE, lock

from kubeloop import Stop
from kubeloop.delivery.template import Templater

SHOW_VALUES = {"show.yml": '#@ load("@ytt:data", "data")\n--- #@ data.values\n'}
CHART = {
    "chart/Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
    "chart/crds/crd.yaml": "crd: true",
    "chart/templates/show.yaml": """
release: {{ .Release.Namespace }}/{{ .Release.Name }}
version: {{ .Capabilities.KubeVersion.Version }}
live: {{ .Capabilities.APIVersions.Has "apiregistration.k8s.io/v1" }}
values: {{ toJson .Values }}
""",
}


@pytest.fixture
def template(sidecar, kube_client, dirs, access, make_app, require_programs):
    require_programs("helm", "cue", "sops")
    templater = Templater(sidecar, kube_client.get, dirs, access, controller_version="0.53.0")
    metadata = {"labels": {"tier": "web"}, "annotations": {"a.b/c": "dotted", "plain": "yes"}}

    def template(files, *steps, **options):
        app = make_app(metadata, serviceAccountName="deployer", template=list(steps))
        with dirs.new() as work:
            return templater.template(app, steps, write_files(work, files), Stop(), **options)

    return template


@pytest.fixture
def rendered(template):
    def rendered(files, *steps, **options):
        result = template(files, *steps, **options)
        assert (result.error, result.exit_code, result.stdout) == ("", 0, ""), result.stderr
        return list(yaml.safe_load_all(result.output))

    return rendered


@pytest.fixture
def live_version(kube_client):
    return json.loads(kube_client.request("GET", "/version"))["gitVersion"].partition("-")[0][1:]


def downward(*items):
    return {"valuesFrom": [{"downwardAPI": {"items": list(items)}}]}


def test_a_later_step_gets_the_stream_and_with_paths_only_if_it_asks(rendered):
    files = {"a.yml": "a: #@ 1 + 1", "b.yml": "b: 3"}
    first = {"ytt": {"paths": ["/a.yml"]}}
    assert rendered(files, first, {"ytt": {}}) == [{"a": 2}]
    assert rendered(files, first, {"ytt": {"paths": ["b.yml"]}}) == [{"b": 3}]
    assert rendered(files, first, {"ytt": {"paths": ["-", "b.yml"]}}) == [{"a": 2}, {"b": 3}]
    assert rendered(files, {"ytt": {}}, stream=b"c: 4") == [{"c": 4}]


def test_ytt_takes_marks_comments_and_inline_files(rendered, secret):
    sources = [{"secretRef": {**secret({"c.yml": "c: 3"}), "directoryPath": "more"}}]
    step = {
        "ignoreUnknownComments": True,
        "fileMarks": ["plain:type=yaml-plain"],
        "inline": {"paths": {"b.yml": "# a comment\nb: #@ 2"}, "pathsFrom": sources},
    }
    assert rendered({"plain": "a: 1"}, {"ytt": step}) == [{"a": 1}, {"b": 2}, {"c": 3}]


def test_ytt_knows_its_version(rendered):
    check = '#@ load("@ytt:version", "version")\n#@ version.require_at_least("0.40.0")\na: 1'
    assert rendered({"a.yml": check}, {"ytt": {}}) == [{"a": 1}]


def test_later_values_win_and_the_keys_of_an_object_are_sorted(rendered, secret, config_maps):
    config_maps.create("values", data={"v": "{b: map, c: map}"})
    sources = [
        {"secretRef": secret({"2.yml": "{a: second, b: second}", "1.yml": "a: first"})},
        {"configMapRef": {"name": "values"}},
        {"path": "values.yml"},
    ]
    step = {"ytt": {"paths": ["show.yml"], "valuesFrom": sources}}
    (values,) = rendered({**SHOW_VALUES, "values.yml": "c: path"}, step)
    assert values == {"a": "second", "b": "map", "c": "path"}


def test_values_may_come_from_the_stream(rendered):
    step = {"ytt": {"paths": ["show.yml"], "valuesFrom": [{"path": "-"}]}}
    assert rendered(SHOW_VALUES, step, stream=b"a: 1") == [{"a": 1}]


def test_the_downward_api_gives_fields_and_given_or_live_versions(
    rendered, kube_namespace, live_version
):
    items = downward(
        {"name": "app.name", "fieldPath": "metadata.name"},
        {"name": "app.namespace", "fieldPath": "{.metadata.namespace}"},
        {"name": "uid", "fieldPath": ".metadata.uid"},
        {"name": r"one\.key", "fieldPath": "metadata.annotations['a.b/c']"},
        {"name": "escaped", "fieldPath": r"metadata.annotations.a\.b/c"},
        {"name": "text", "fieldPath": 'metadata.annotations["plain"]'},
        {"name": "labels", "fieldPath": "metadata.labels"},
        {"name": "only", "fieldPath": "metadata.labels.*"},
        {"name": "given.kubernetes", "kubernetesVersion": {"version": "1.0.0"}},
        {"name": "given.controller", "kappControllerVersion": {"version": "2.0.0"}},
        {"name": "given.apis", "kubernetesAPIs": {"groupVersions": ["a/v1"]}},
        {"name": "live.kubernetes", "kubernetesVersion": {}},
        {"name": "live.controller", "kappControllerVersion": {}},
        {"name": "apis", "kubernetesAPIs": {}},
    )
    (values,) = rendered(SHOW_VALUES, {"ytt": items})
    assert {"v1", "apps/v1"} <= set(values.pop("apis"))
    assert uuid.UUID(values.pop("uid"))
    assert values == {
        "app": {"name": "shop", "namespace": kube_namespace},
        "one.key": "dotted",
        "escaped": "dotted",
        "text": "yes",
        "labels": {"tier": "web"},
        "only": "web",
        "given": {"kubernetes": "1.0.0", "controller": "2.0.0", "apis": ["a/v1"]},
        "live": {"kubernetes": live_version, "controller": "0.53.0"},
    }


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ({"name": "a"}, "Invalid downward API item given"),
        *(({"name": name}, f"Invalid name was provided '{name}'") for name in (".a", "a.", "a..b")),
        ({"name": "a", "fieldPath": "metadata.labels['absent']"}, "absent is not found"),
        ({"name": "a", "fieldPath": "spec.serviceAccountName"}, "spec is not found"),
        ({"name": "a", "fieldPath": "metadata.annotations[*]"}, "exactly one result"),
        ({"name": "a", "fieldPath": "metadata.labels['open"}, "Invalid fieldPath"),
    ],
)
def test_a_bad_downward_item_is_named(template, item, cause):
    error = template(SHOW_VALUES, {"ytt": downward(item)}).error
    assert error.startswith("Preparing template values: ")
    assert cause in error


def test_helm_defaults_to_the_apps_name_and_asks_the_cluster_on_request(
    rendered, secret, kube_namespace, live_version
):
    sources = [{"secretRef": secret({"v": "a: 1"})}]
    step = {"path": "chart", "kubernetesVersion": {}, "kubernetesAPIs": {}, "valuesFrom": sources}
    assert rendered(CHART, {"helmTemplate": step}) == [
        {"crd": True},
        {
            "release": f"{kube_namespace}/shop",
            "version": f"v{live_version}",
            "live": True,
            "values": {"a": 1},
        },
    ]


def test_helm_takes_a_given_name_and_version(rendered):
    step = {"path": "chart", "name": "a", "namespace": "b"}
    step["kubernetesVersion"] = {"version": "1.20.0"}
    _, shown = rendered(CHART, {"helmTemplate": step})
    assert (shown["release"], shown["version"], shown["live"]) == ("b/a", "v1.20.0", False)


def test_kbld_pins_images_by_the_lock_and_by_the_registry(rendered, registry):
    locked, tagged = (registry.push_image(name, {"a": name}) for name in ("locked", "tagged"))
    pod = {"kind": "Pod", "spec": [{"image": "shop"}, {"image": f"{registry.host}/tagged"}]}
    files = {**lock({"shop": locked}), "pod.yml": json.dumps(pod)}
    steps = [{"ytt": {"paths": ["pod.yml"]}}, {"kbld": {"paths": ["-", ".imgpkg/images.yml"]}}]
    (pinned,) = rendered(files, *steps)
    assert pinned["spec"] == [{"image": locked}, {"image": tagged}]


@pytest.mark.parametrize("paths", [[], ["/"], ["shop.cue"]])
def test_cue_takes_values_at_its_input_and_exports_its_output(rendered, secret, paths):
    files = {"shop.cue": "package shop\nvals: {a: int, b: string}\nout: {sum: vals.a + 1, vals}"}
    sources = downward({"name": "b", "fieldPath": "metadata.name"})["valuesFrom"]
    sources.append({"secretRef": secret({"a.yaml": "a: 1"})})
    step = {"inputExpression": "vals:", "outputExpression": "out", "valuesFrom": sources}
    assert rendered(files, {"cue": {**step, "paths": paths}}) == [{"sum": 2, "a": 1, "b": "shop"}]


@pytest.mark.parametrize("scheme", ["age", "pgp"])
def test_sops_replaces_encrypted_files_under_its_paths(rendered, secret, request, scheme):
    key = request.getfixturevalue(f"{scheme}_key")
    files = {"app/a.sops.yaml": key.encrypt("a: hidden"), "other/b.sops.yml": "not: encrypted"}
    step = {scheme: {"privateKeysSecretRef": secret({"key": key.private})}, "paths": ["app"]}
    assert rendered(files, {"sops": step}, {"ytt": {}}) == [{"a": "hidden"}, {"not": "encrypted"}]


def test_sops_without_the_right_key_fails_as_a_program(template, secret, age_key):
    step = {"sops": {"age": {"privateKeysSecretRef": secret({"key": ""})}}}
    result = template({"a.sops.yml": age_key.encrypt("a: hidden")}, step)
    assert (result.error, result.exit_code) == ("Decrypting dir: exit status 128", 128)
    assert "Failed to get the data key" in result.useful_message


def test_a_failed_step_ends_the_run_and_yields_no_manifests(template):
    result = template({"a.yml": "a: 1"}, {"ytt": {}}, {"helmTemplate": {}}, {"ytt": {}})
    assert (result.error, result.exit_code) == (f"Templating helm chart: {SEE_MESSAGE}", 1)
    assert (result.output, result.stdout) == (b"", "")
    assert template({"a.yml": "#@ 1 +"}, {"ytt": {}}).error == f"Templating dir: {SEE_MESSAGE}"


@pytest.mark.parametrize("path", ["..\nrest", "..\r", ".. /"])
def test_a_path_that_a_program_would_cut_short_does_not_show_other_apps(template, dirs, path):
    with dirs.new() as other:
        write_files(other, {"theirs.yml": "apiVersion: v1\nkind: Theirs"})
        result = template({}, {"kbld": {"paths": [path]}})
    assert result.output == b""
    assert result.error.startswith(f"Invalid path: {path!r}")


def test_neither_a_decrypted_value_nor_a_secret_one_is_reported(template, secret, age_key):
    show = 'a: #@ fail("saw " + data.read("a.yml") + data.values.token)'
    files = {
        "a.sops.yml": age_key.encrypt("password: hunter2"),
        "show.yml": f'#@ load("@ytt:data", "data")\n{show}',
    }
    sops = {"age": {"privateKeysSecretRef": secret({"key": age_key.private})}}
    ytt = {"valuesFrom": [{"secretRef": secret({"v.yml": "token: swordfish"})}]}
    result = template(files, {"sops": sops}, {"ytt": ytt})
    assert "saw password: <redacted>" in result.useful_message
    assert "hunter2" not in repr(result)
    assert "swordfish" not in repr(result)


def test_a_secret_of_values_that_does_not_parse_is_not_quoted(template, secret):
    ytt = {"valuesFrom": [{"secretRef": secret({"v.yml": "token: *swordfish"})}]}
    message = template(SHOW_VALUES, {"ytt": ytt}).useful_message
    assert "unknown anchor" in message
    assert "swordfish" not in message


@pytest.mark.parametrize(
    ("steps", "error"),
    [
        ([], "Expected at least one template option"),
        ([{"kustomize": {}}], "Unsupported way to template"),
        ([{"ytt": {"paths": ["-"]}}], "Expected stdin to be available when using it as path"),
        ([{"ytt": {"paths": ["../x"]}}], "Invalid path: ../x"),
        ([{"ytt": {"paths": ["out/x"]}}], "Invalid path: out/x"),
        ([{"ytt": {"paths": ["name=/x"]}}], "Invalid path: name=/x"),
        ([{"ytt": {"inline": {"paths": {"../x": ""}}}}], "Invalid path: ../x"),
        ([{"ytt": {"valuesFrom": [{"path": "../x"}]}}], "values: Invalid path: ../x"),
        ([{"ytt": {"valuesFrom": [{"secretRef": {"name": "x"}}]}}], 'values: secrets "x" not'),
        ([{"ytt": {"valuesFrom": [{}]}}], "values: Expected one of secretRef"),
        ([{"ytt": {"fileMarks": ["--help"]}}], "Invalid ytt.fileMarks '--help'"),
        ([{"kbld": {"paths": ["a,/x"]}}], "Invalid path: a,/x"),
        ([{"helmTemplate": {"path": ".."}}], "Invalid path: .."),
        ([{"helmTemplate": {"name": "--help"}}], "Invalid helmTemplate.name '--help'"),
        ([{"helmTemplate": {"valuesFrom": [{"path": "a,/x"}]}}], "Invalid path: a,/x"),
        ([{"cue": {"paths": ["--help"]}}], "Invalid cue.paths '--help'"),
        ([{"cue": {"paths": ["../x"]}}], "Invalid path: ../x"),
        ([{"ytt": {"paths": ["a.yml"]}}, {"cue": {}}], "Templating stream is not supported"),
        ([{"ytt": {"paths": ["a.yml"]}}, {"sops": {}}], "Templating data is not supported"),
        ([{"sops": {}}], "Building config: Expected sops.age or sops.pgp"),
        ([{"sops": {"pgp": {"privateKeysSecretRef": {"name": "x"}}}}], "Building config: secrets"),
    ],
)
def test_bad_input_is_refused_by_name(template, tmp_path, steps, error):
    result = template({"a.yml": "a: 1", "out": Link(str(tmp_path))}, *steps)
    assert error in result.error
    assert (result.exit_code, result.output) == (-1, b"")
