import json

import pytest
import yaml
from carvel_support.samples import SEE_MESSAGE

from kubeloop import Key, Stop
from kubeloop.delivery import programs
from kubeloop.delivery.kapp import Kapp
from kubeloop.delivery.references import CONFIG_MAP
from kubeloop.delivery.template import TemplateResult

RBAC = "rbac.authorization.k8s.io"
ENDLESS = {"kapp.k14s.io/exists": ""}  # kapp waits for somebody else to create the object


@pytest.fixture
def kapp(access, dirs, programs_on_path):
    return Kapp(access, dirs)


@pytest.fixture
def app_with(kube_client, kube_namespace, make_app):
    """Makes an App whose account may handle the ConfigMaps of its namespace, and nothing else."""
    metadata = {"namespace": kube_namespace, "name": "deployer"}
    rbac = {"apiVersion": f"{RBAC}/v1", "metadata": metadata}
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "deployer"},
        "subjects": [{"kind": "ServiceAccount", **metadata}],
    }
    kube_client.create({**rbac, "kind": "Role", "rules": rules})
    kube_client.create({**rbac, "kind": "RoleBinding", **binding})
    kube_client.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    return lambda **kapp: make_app(serviceAccountName="deployer", deploy=[{"kapp": kapp}])


def manifests(*names, data=None, decrypted=(), **metadata):
    kind = {"apiVersion": "v1", "kind": "ConfigMap", "data": data}
    objects = [{**kind, "metadata": {"name": name, **metadata}} for name in names]
    return TemplateResult(output=yaml.safe_dump_all(objects).encode(), decrypted=decrypted)


def names(config_maps):
    return {obj.name for obj in config_maps.list() if "-change-" not in obj.name}


def test_an_app_is_deployed_pruned_inspected_and_deleted(
    kapp, app_with, config_maps, kube_namespace
):
    app = app_with(inspect={})
    assert kapp.deploy(app, manifests("a", "b"), Stop()).ok
    deployed = kapp.deploy(app, manifests("a"), Stop())
    assert names(config_maps) == {"a", "shop.app"}
    assert "Wait to:" in deployed.stdout
    assert deployed.stdout.endswith("Succeeded")
    assert " \n" not in deployed.stdout
    assert deployed.resources.to_status() == {
        "label": f"kapp.k14s.io/app={config_maps.get('a').labels['kapp.k14s.io/app']}",
        "namespaces": [kube_namespace],
        "groupKinds": [{"group": "", "kind": "ConfigMap"}],
    }

    assert "Resources in app 'shop.app'" in kapp.inspect(app, Stop()).stdout
    assert kapp.inspect(app_with(), Stop()) is None

    assert kapp.delete(app, Stop()).ok
    assert list(config_maps.list()) == []
    assert kapp.delete(app, Stop()).ok


def test_an_app_can_do_only_what_its_account_can(kapp, app_with, control_plane, monkeypatch):
    for name in ("KUBECONFIG", "KAPP_KUBECONFIG"):
        monkeypatch.setenv(name, str(control_plane.kubeconfig))
    result = kapp.deploy(app_with(), manifests("a", namespace="kube-system"), Stop())
    assert (result.error, result.exit_code, result.resources) == (
        f"Deploying: {SEE_MESSAGE}",
        1,
        None,
    )
    assert result.useful_message.startswith("kapp: Error: Checking existence of resource")
    assert result.useful_message.endswith("(reason: Forbidden)")


def test_namespaces_are_mapped_and_the_apps_options_beat_the_configs(
    kapp, app_with, config_maps, kube_namespace
):
    config = {"config_options": ["--diff-run=true", "--labels=from=config"]}
    mapped = app_with(intoNs="elsewhere", mapNs=[f"elsewhere={kube_namespace}"])
    assert kapp.deploy(mapped, manifests("a"), Stop(), **config).ok
    assert "a" not in names(config_maps)

    mapped["spec"]["deploy"][0]["kapp"]["rawOptions"] = ["--diff-run=false"]
    assert kapp.deploy(mapped, manifests("a"), Stop(), **config).ok
    assert "a" in names(config_maps)
    assert config_maps.get("shop.app").labels["from"] == "config"


def test_a_kubeconfig_keeps_its_record_and_its_objects_where_the_app_says(
    kapp, make_app, secret, control_plane, kube_client, kube_namespace, config_maps
):
    other = f"{kube_namespace}-objects"
    kube_client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": other}})
    ref = secret({"value": control_plane.kubeconfig.read_text()})
    cluster = {"namespace": kube_namespace, "kubeconfigSecretRef": ref}
    app = make_app(cluster=cluster, defaultNamespace=other, deploy=[{"kapp": {}}])
    assert kapp.deploy(app, manifests("a"), Stop()).ok
    assert names(config_maps) == {"shop.app"}
    assert kube_client.get(CONFIG_MAP, Key(other, "a"))


def test_a_record_under_the_old_name_is_taken_over(kapp, app_with, config_maps):
    spec = json.dumps({"labelKey": "kapp.k14s.io/app", "labelValue": "42"})
    config_maps.create("shop-ctrl", {"labels": {"kapp.k14s.io/is-app": ""}}, data={"spec": spec})
    assert kapp.deploy(app_with(), manifests("a"), Stop()).resources.label == "kapp.k14s.io/app=42"
    assert names(config_maps) == {"a", "shop.app"}


def test_output_is_live_and_a_stop_ends_kapp(kapp, app_with, monkeypatch):
    monkeypatch.setattr(programs, "PROGRESS_EVERY", 0.05)
    stop = Stop()

    def on_output(text):
        if "applying 1 changes" in text:
            stop.set()

    rendered = manifests("a", annotations=ENDLESS)
    result = kapp.deploy(app_with(), rendered, stop, on_output=on_output)
    assert (result.error, result.exit_code) == ("Deploying: Process was canceled", -1)
    assert "applying 1 changes" in result.stdout
    assert kapp.delete(app_with(), stop).error == "Deleting: Already canceled"


def test_a_failed_apply_still_reports_what_the_app_may_have_touched(kapp, app_with):
    result = kapp.deploy(app_with(), manifests("Not_A_Name"), Stop())
    assert result.exit_code == 1
    assert result.resources.group_kinds == (("", "ConfigMap"),)


def decrypted(**data):
    output = manifests("shown", data=data).output
    return TemplateResult(output=output, decrypted=(output,))


def test_a_decrypted_value_is_kept_out_of_kapps_errors(kapp, app_with):
    rendered = manifests("shown", labels={"password": "hunter2!"}, decrypted=(b"a: hunter2!",))
    result = kapp.deploy(app_with(), rendered, Stop())
    assert 'Invalid value: "<redacted>"' in result.stderr
    assert "hunter2" not in repr(result)


def test_a_value_decrypted_in_an_earlier_run_is_shown_by_no_call(kapp, app_with):
    diff = {"rawOptions": ["--diff-changes=true"]}
    app = app_with(**diff, delete=diff, inspect={"rawOptions": ["--raw=true"]})
    app["spec"]["template"] = [{"sops": {}}, {"ytt": {}}]
    results = [
        kapp.deploy(app, decrypted(password="hunter2"), Stop()),
        kapp.deploy(app, decrypted(password="hunter3"), Stop()),
        kapp.inspect(app, Stop()),
        kapp.delete(app, Stop()),
    ]
    for result in results:
        assert result.ok and "shown" in result.stdout
        assert "hunter" not in result.stdout


@pytest.mark.parametrize(
    ("deploy", "error"),
    [
        ([], "Expected exactly one deploy option"),
        ([{"kapp": {}}, {"kapp": {}}], "Expected exactly one deploy option"),
        ([{}], "Unsupported way to deploy"),
        ([{"kapp": {"rawOptions": ["--wait"]}}], "Expected flag '--wait' to be in '--name=val'"),
        ([{"kapp": {"rawOptions": ["-f=x"]}}], "Expected flag '-f=x' to be in '--name=val'"),
        ([{"kapp": {"rawOptions": ["--kubeconfig=x"]}}], "Unexpected flag '--kubeconfig' spec"),
        ([{"kapp": {"intoNs": "--help"}}], "Invalid kapp.intoNs '--help'"),
        ([{"kapp": {}}], "Preparing kapp: Expected service account or cluster specified"),
    ],
)
def test_bad_input_is_refused_by_name(kapp, make_app, deploy, error):
    result = kapp.deploy(make_app(deploy=deploy), manifests("a"), Stop())
    assert result.error.startswith(error)
    assert result.exit_code == -1


def test_each_call_has_flags_of_its_own(kapp, app_with):
    app = app_with(delete={"rawOptions": ["--patch=true"]}, inspect={"rawOptions": ["--wait=true"]})
    assert "Unexpected flag '--patch'" in kapp.delete(app, Stop()).error
    assert "Unexpected flag '--wait'" in kapp.inspect(app, Stop()).error
    refused = kapp.deploy(app, manifests("a"), Stop(), config_options=["--tree=true"])
    assert "Unexpected flag '--tree'" in refused.error


def test_a_failed_template_is_never_deployed(kapp, app_with):
    with pytest.raises(ValueError, match="pruned"):
        kapp.deploy(app_with(), TemplateResult.failure("broken"), Stop())
