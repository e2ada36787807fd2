"""Which App an install gets. Most are paused: their Apps are made, and no program has to run."""

import base64

import pytest
from carvel_support.packages import REF, annotate, install, offer, package, repository, select
from carvel_support.programs import PATIENCE
from carvel_support.samples import SEE_MESSAGE

from kubeloop import Key
from kubeloop.controllers import controller_of
from kubeloop.controllers.carvel.kinds import APP, NAMESPACE, PACKAGE, PACKAGE_INSTALL, SECRET
from kubeloop.testing import eventually

DOWNGRADABLE = "packaging.carvel.dev/downgradable"
VERSION = "packaging.carvel.dev/package-version"


def app_at(tenant, version, name="shop"):
    def check():
        app = tenant.find(APP, name)
        assert app is not None, tenant.get(PACKAGE_INSTALL, name).at("status")
        assert app.annotations.get(VERSION) == version
        return app

    return eventually(check, timeout=PATIENCE)


def test_the_app_is_the_package_s_template_and_belongs_to_the_install(tenant):
    (offered,) = offer(tenant, package("1.0.0+Build.1"))
    shop = install(tenant, ">0.1.0", paused=True, syncPeriod="90s", defaultNamespace="there")

    app = app_at(tenant, "1.0.0+Build.1")
    assert app["spec"] == offered.at("spec", "template", "spec") | {
        "serviceAccountName": shop.at("spec", "serviceAccountName"),
        "paused": True,
        "syncPeriod": "1m30s",
        "defaultNamespace": "there",
    }
    assert app.annotations["packaging.carvel.dev/package-ref-name"] == REF
    assert controller_of(app)["uid"] == shop.uid
    tenant.status_when(shop, lambda status: status["friendlyDescription"] == "Canceled/paused")
    assert tenant.get(APP, "shop").generation == 1


def test_a_canceled_install_says_so_as_a_paused_one_does(tenant):
    offer(tenant, package())
    shop = install(tenant, canceled=True)
    tenant.status_when(shop, lambda status: status["friendlyDescription"] == "Canceled/paused")


def test_the_config_gives_the_default_sync_period(tenant, configure):
    configure(packageInstallDefaultSyncPeriod="60s")
    offer(tenant, package())
    install(tenant, paused=True)
    assert app_at(tenant, "1.0.0").at("spec", "syncPeriod") == "1m0s"


def test_a_newer_package_is_an_upgrade_if_the_constraint_admits_it(tenant):
    offer(tenant, package("1.0.0"))
    install(tenant, "1.x", paused=True)
    app_at(tenant, "1.0.0")
    offer(tenant, package("2.0.0"), package("1.2.0-rc.1"), package("1.1.0"))
    assert app_at(tenant, "1.1.0").generation == 2


def test_a_change_to_the_chosen_package_or_to_the_app_is_followed(tenant):
    (offered,) = offer(tenant, package())
    install(tenant, paused=True)
    app, steps = app_at(tenant, "1.0.0"), [{"ytt": {"strict": True}}]

    tenant.change(offered, template={"spec": {"template": steps}})
    eventually(lambda: tenant.get(APP, "shop").at("spec", "template") == steps)
    tenant.change(app, template=[{"kbld": {}}])
    eventually(lambda: tenant.get(APP, "shop").at("spec", "template") == steps)
    tenant.delete(app)
    assert app_at(tenant, "1.0.0").uid != app.uid


def test_a_manually_controlled_app_is_left_alone_until_it_is_handed_back(tenant):
    offer(tenant, package("1.0.0"), package("2.0.0"))
    shop = install(tenant, paused=True)
    manual = "ext.packaging.carvel.dev/manually-controlled"
    app = annotate(tenant.client, app_at(tenant, "1.0.0"), {manual: ""})

    select(tenant, shop, "2.0.0")
    tenant.status_when(shop, lambda status: status["version"] == "2.0.0")
    assert tenant.get(APP, "shop")["spec"] == app["spec"]
    annotate(tenant.client, app, {manual: None})
    app_at(tenant, "2.0.0")


def test_an_app_of_the_same_name_is_taken_over(tenant):
    before = tenant.app(name="shop", paused=True)
    offer(tenant, package())
    shop = install(tenant, paused=True)
    app = app_at(tenant, "1.0.0")
    assert (app.uid, controller_of(app)["uid"]) == (before.uid, shop.uid)


def test_an_app_that_another_controls_is_neither_taken_over_nor_deleted(tenant):
    boss = tenant.secret("boss", {})
    owner = {"apiVersion": "v1", "kind": "Secret", "name": "boss", "uid": boss.uid}
    owners = {"ownerReferences": [owner | {"controller": True}]}
    app = tenant.app(name="shop", paused=True, metadata=owners)
    offer(tenant, package())
    shop = install(tenant)

    assert "is controlled by Secret boss" in tenant.fails(shop)["usefulErrorMessage"]
    tenant.delete(shop)
    tenant.goes(shop)
    assert tenant.get(APP, "shop").generation == app.generation


def test_a_downgrade_waits_for_its_annotation(tenant):
    offer(tenant, package("1.0.0"), package("2.0.0"))
    shop = install(tenant, "2.0.0", paused=True)
    app_at(tenant, "2.0.0")

    select(tenant, shop, "1.0.0")
    status = tenant.fails(shop)
    assert (status["version"], status["lastAttemptedVersion"]) == ("1.0.0", "2.0.0")
    assert status["conditions"][0]["message"] == SEE_MESSAGE
    assert status["usefulErrorMessage"] == (
        "Stopped installing matched version '1.0.0' since last attempted version '2.0.0' is "
        'higher.\nhint: Add annotation packaging.carvel.dev/downgradable: "" to PackageInstall to '
        "proceed with downgrade"
    )
    assert tenant.get(APP, "shop").annotations[VERSION] == "2.0.0"

    annotate(tenant.client, shop, {DOWNGRADABLE: ""})
    app_at(tenant, "1.0.0")
    tenant.status_when(shop, lambda status: status["lastAttemptedVersion"] == "1.0.0")


def test_deleting_a_repository_does_not_step_an_install_down(tenant):
    repo = repository(tenant, *(package(f"1.{minor}.0") for minor in range(11)))
    tenant.succeeds(repo)
    shop = install(tenant, "1.x", paused=True, annotations={DOWNGRADABLE: ""})
    app = app_at(tenant, "1.10.0")
    tenant.delete(repo)
    tenant.goes(repo)
    tenant.status_when(shop, lambda status: "not found" in status["friendlyDescription"])
    assert tenant.get(APP, "shop").generation == app.generation


def test_losing_its_package_fails_an_install_and_keeps_its_app(tenant):
    older, newer = offer(tenant, package("1.0.0"), package("2.0.0"))
    shop = install(tenant, ">=1.0.0", paused=True)
    app = app_at(tenant, "2.0.0")

    for gone, words in ((newer, "Stopped installing"), (older, f"Package {REF} not found")):
        tenant.delete(gone)
        tenant.status_when(shop, lambda s, words=words: words in s.get("usefulErrorMessage", ""))
    assert tenant.get(APP, "shop").generation == app.generation


@pytest.mark.parametrize(
    ("limit", "unmet", "name"),
    [
        ("kubernetesVersionSelection", "<1.0.0", "kubernetes"),
        ("kappControllerVersionSelection", ">=3.0.0", "kapp-controller"),
    ],
)
def test_a_package_for_another_platform_needs_an_annotation(tenant, limit, unmet, name):
    offer(tenant, package("1.0.0", **{limit: {"constraints": unmet}}))
    shop = install(tenant, ">=1.0.0", paused=True)
    assert f"after-{name}-version-check=0" in tenant.fails(shop)["usefulErrorMessage"]

    ignore = f"packaging.carvel.dev/ignore-{name}-version-selection"
    annotate(tenant.client, shop, {ignore: ""})
    app_at(tenant, "1.0.0")

    annotate(tenant.client, shop, {ignore: None})
    offer(tenant, package("2.0.0", **{limit: {"constraints": ">0.0.0 <10.0.0"}}))
    app_at(tenant, "2.0.0")


def test_the_kubernetes_limit_is_about_the_cluster_that_is_deployed_to(tenant, carvel_plane):
    offer(tenant, package(kubernetesVersionSelection={"constraints": ">1.0.0"}))
    cluster = {"kubeconfigSecretRef": {"name": "far"}}
    shop = install(tenant, paused=True, serviceAccountName="", cluster=cluster)
    assert "Getting kubeconfig secret" in tenant.fails(shop)["usefulErrorMessage"]

    tenant.secret("far", {"value": carvel_plane.kubeconfig.read_text()})
    assert app_at(tenant, "1.0.0").at("spec", "cluster") == cluster


def test_a_global_package_is_offered_everywhere_and_a_local_one_overrides_it(
    tenant, new_tenant, offer_globally
):
    other = new_tenant()
    offer_globally(package("1.0.0"))
    for each in (tenant, other):
        install(each, "1.x", paused=True)
        app_at(each, "1.0.0")

    local = [{"kbld": {}}]
    offer(tenant, package("1.0.0", app={"template": local}))
    eventually(lambda: tenant.get(APP, "shop").at("spec", "template") == local)
    assert other.get(APP, "shop").generation == 1

    offer_globally(package("1.1.0"))
    for each in (tenant, other):
        app_at(each, "1.1.0")


def test_a_namespace_that_opts_out_loses_the_global_packages(tenant, offer_globally):
    offer_globally(package())
    shop = install(tenant, paused=True)
    tenant.status_when(shop, lambda status: status["friendlyDescription"] == "Canceled/paused")
    namespace = tenant.client.get(NAMESPACE, Key("", tenant.namespace))
    annotate(tenant.client, namespace, {"kapp-controller.carvel.dev/exclude-global-packages": ""})
    assert tenant.fails(shop)["usefulErrorMessage"] == f"Package {REF} not found"


def test_another_namespace_s_package_is_not_offered(tenant, new_tenant):
    offer(new_tenant(), package())
    assert tenant.fails(install(tenant))["usefulErrorMessage"] == f"Package {REF} not found"
    assert tenant.names(PACKAGE) == set()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"packageRef": None}, "Expected non nil PackageRef"),
        ({"packageRef": {"refName": REF}}, "Expected non-empty version selection"),
        ({"values": [{}]}, "Invalid fields: spec.values[0].secretRef: Required value"),
        ({"syncPeriod": "soon"}, "Invalid fields: spec.syncPeriod: 'soon' is not a duration"),
        ({"constraints": "^1.0.0"}, "Selecting versions: Parsing version constraint '^1.0.0': "),
        ({"constraints": "9.0.0"}, "Expected to find at least one version, but did not (details"),
    ],
)
def test_a_bad_install_gets_a_status_and_no_app_and_can_be_deleted(tenant, spec, message):
    offer(tenant, package())
    shop = install(tenant, **spec)

    status = tenant.fails(shop)
    whole = status["conditions"][0]["message"]
    assert whole.startswith(message)
    assert status["usefulErrorMessage"] == whole
    description = f"Reconcile failed: {whole}"
    cut = description if len(description) <= 80 else f"{description[:80]}..."
    assert status["friendlyDescription"] == cut
    assert tenant.names(APP) == set()
    tenant.delete(shop)
    tenant.goes(shop)


def test_a_placeholder_secret_is_made_once_and_belongs_to_the_install(tenant):
    fetch = [{"inline": {}}, {"imgpkgBundle": {"image": "127.0.0.1/never-fetched"}}]
    offer(tenant, *(package(version, app={"fetch": fetch}) for version in ("1.0.0", "2.0.0")))
    shop = install(tenant, paused=True)
    source = app_at(tenant, "1.0.0").at("spec", "fetch")[1]["imgpkgBundle"]

    secret = tenant.get(SECRET, source["secretRef"]["name"])
    assert (secret.name, secret["type"]) == ("shop-fetch-1", "kubernetes.io/dockerconfigjson")
    assert base64.b64decode(secret["data"][".dockerconfigjson"]) == b'{"auths":{}}'
    assert dict(secret.annotations) == {"secretgen.carvel.dev/image-pull-secret": ""}

    filled = tenant.secret(secret.name, {".dockerconfigjson": '{"auths":{"host":{}}}'})
    select(tenant, shop, "2.0.0")
    app_at(tenant, "2.0.0")
    assert tenant.get(SECRET, secret.name).resource_version == filled.resource_version
    assert [ref["uid"] for ref in filled.at("metadata", "ownerReferences")] == [shop.uid]
