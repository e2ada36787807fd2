"""Installs that deploy for real."""

import json
from contextlib import closing

from carvel_support import PASSWORD, USERNAME, Registry
from carvel_support.packages import (
    REF,
    install,
    offer,
    package,
    package_metadata,
    repository,
    select,
    tree,
)
from carvel_support.programs import PATIENCE
from carvel_support.samples import GREETING, SEE_MESSAGE, config_map, inline

from kubeloop.controllers.carvel.kinds import APP, CONFIG_MAP, PACKAGE, SECRET, SERVICE_ACCOUNT
from kubeloop.testing import eventually

GREETER = {
    "config/values.yml": "#@data/values\n---\ngreeting: hello\n",
    "config/map.yml": GREETING,
}
OVERLAY = """\
#@ load("@ytt:overlay", "overlay")
#@overlay/match by=overlay.all
---
data:
  #@overlay/match missing_ok=True
  overlaid: "yes"
"""


def bundled(image):
    steps = [{"ytt": {"paths": ["config"]}}, {"kbld": {"paths": ["-", ".imgpkg/images.yml"]}}]
    return package(app={"fetch": [{"imgpkgBundle": {"image": image}}], "template": steps})


def test_a_bundle_is_installed_with_values_and_follows_their_secret(tenant, registry):
    offer(tenant, package_metadata(), bundled(registry.push_bundle("greeter", GREETER)))
    tenant.secret("values", {"values.yml": "greeting: ahoy"})
    shop = install(tenant, values=[{"secretRef": {"name": "values"}}])

    assert tenant.succeeds(shop) == {
        "observedGeneration": 1,
        "conditions": [{"type": "ReconcileSucceeded", "status": "True"}],
        "friendlyDescription": "Reconcile succeeded",
        "version": "1.0.0",
        "lastAttemptedVersion": "1.0.0",
    }
    assert tenant.get(APP, "shop").at("status", "consecutiveReconcileSuccesses") == 1
    assert tenant.data() == {"greeting": "ahoy"}

    tenant.secret("values", {"values.yml": "greeting: moin"})
    eventually(lambda: tenant.data() == {"greeting": "moin"}, timeout=PATIENCE)


def test_values_and_annotations_reach_helm_and_ytt(tenant, require_programs):
    require_programs("helm")
    data = {"release": "{{ .Release.Name }}", "size": "{{ .Values.size }}"}
    chart = {
        "Chart.yaml": json.dumps({"apiVersion": "v2", "name": "shop", "version": "1.0.0"}),
        "templates/made.yml": json.dumps(config_map(**data)),
    }
    steps = [{"helmTemplate": {}}, {"ytt": {}}]
    offer(tenant, package(app={"fetch": [{"inline": {"paths": chart}}], "template": steps}))
    for name, text in (("base", "size: small"), ("own", "size: large"), ("overlay", OVERLAY)):
        tenant.secret(name, {f"{name}.yml": text})
    annotations = {
        "ext.packaging.carvel.dev/helm-template-name": "corner",
        "ext.packaging.carvel.dev/helm-template-values-from-secret-name": "base",
        "ext.packaging.carvel.dev/ytt-paths-from-secret-name": "overlay",
    }
    values = [{"secretRef": {"name": "own"}}]
    tenant.succeeds(install(tenant, annotations=annotations, values=values))
    assert tenant.data() == {"release": "corner", "size": "large", "overlaid": "yes"}


def test_an_upgrade_succeeds_only_once_the_new_version_is_deployed(tenant):
    offer(tenant, package("1.0.0"), package("2.0.0"))
    shop = install(tenant, "1.0.0")
    for generation, version in enumerate(("1.0.0", "2.0.0"), 1):
        status = tenant.succeeds(select(tenant, shop, version))
        assert status["observedGeneration"] == generation
        assert status["version"] == status["lastAttemptedVersion"] == version
        assert tenant.data() == {"version": version}


def test_the_app_s_failure_is_the_install_s_until_a_version_mends_it(tenant):
    forbidden = inline(config_map(metadata={"namespace": "kube-system"}))
    offer(tenant, package(app={"fetch": [forbidden]}))
    shop = install(tenant, "1.x")

    status = tenant.fails(shop)
    assert status["friendlyDescription"] == f"Reconcile failed: {SEE_MESSAGE}"
    assert status["usefulErrorMessage"].startswith("kapp: Error")

    offer(tenant, package("1.0.1"))
    assert "usefulErrorMessage" not in tenant.reaches(shop, "ReconcileSucceeded")


def test_an_install_made_before_its_repository_goes_straight_to_the_highest(tenant, controller):
    shop = install(tenant, ">=1.0.0")
    tenant.fails(shop)
    repo = repository(tenant, *(package(f"1.{minor}.0") for minor in range(11)))

    assert tenant.reaches(shop, "ReconcileSucceeded")["version"] == "1.10.0"
    app = tenant.get(APP, "shop")
    assert (app.generation, app.at("spec", "syncPeriod")) == (1, "10m0s")

    tenant.succeeds(repo)
    stages = ("", "fetch_", "template_", "deploy_")
    gauges = [f"kappctrl_reconcile_{stage}time_seconds" for stage in stages]
    for kind, timed in (("App", 4), ("PackageRepository", 4), ("PackageInstall", 1)):
        samples = controller.metrics(controller=kind, namespace=tenant.namespace)
        assert [name for name in gauges if samples.get(name)] == gauges[:timed]
        assert samples["kappctrl_app_reconcile_attempt_total"] >= 1
        assert samples["kappctrl_app_reconcile_success_total"] == (kind == "App")


def test_an_install_outlasts_its_app_and_needs_no_package_to_go(tenant, controller):
    held = config_map(metadata={"finalizers": ["example.com/hold"]})
    (offered,) = offer(tenant, package(app={"fetch": [inline(held)]}))
    shop = install(tenant)
    tenant.succeeds(shop)

    tenant.delete(offered)
    tenant.delete(shop)
    assert tenant.reaches(shop, "Deleting")["friendlyDescription"] == "Deleting"
    eventually(lambda: tenant.get(CONFIG_MAP, "made").deletion_timestamp, timeout=PATIENCE)
    assert tenant.get(APP, "shop").deletion_timestamp

    tenant.client.patch(CONFIG_MAP, tenant.key("made"), {"metadata": {"finalizers": None}})
    tenant.goes(shop)
    assert tenant.names(APP) == set()
    assert tenant.names(CONFIG_MAP) <= {"kube-root-ca.crt"}
    eventually(lambda: not controller.metrics(namespace=tenant.namespace))


def test_a_deletion_that_fails_says_why_and_noop_delete_releases_it(tenant):
    offer(tenant, package())
    shop = install(tenant)
    tenant.succeeds(shop)

    tenant.delete(tenant.get(SERVICE_ACCOUNT, shop.at("spec", "serviceAccountName")))
    tenant.delete(shop)
    status = tenant.reaches(shop, "DeleteFailed")
    assert status["friendlyDescription"] == f"Delete failed: {SEE_MESSAGE}"
    assert "Getting service account" in status["usefulErrorMessage"]

    tenant.change(shop, noopDelete=True)
    tenant.goes(shop)
    assert tenant.data() == {"version": "1.0.0"}


def test_what_was_fetched_by_digest_needs_its_registry_no_more(tenant, require_programs):
    require_programs("docker-registry")
    with closing(Registry()) as registry:
        listed = tree(bundled(registry.push_bundle("greeter", GREETER)))
        repo = repository(tenant, fetch={"image": {"url": registry.push_image("repo", listed)}})
        tenant.succeeds(repo)
        shop = install(tenant)
        tenant.succeeds(shop)

    app = tenant.get(APP, "shop")
    for obj in (repo, shop):
        tenant.change(obj, paused=True)
        tenant.status_when(obj, lambda status: "paused" in status["friendlyDescription"].lower())
        tenant.change(obj, paused=False)
        assert tenant.succeeds(obj)["observedGeneration"] == 3
    for obj in (repo, app):
        status = tenant.succeeds(obj)
        assert (status["consecutiveReconcileSuccesses"], status["fetch"]["exitCode"]) == (2, 0)


def test_filling_the_placeholders_opens_a_private_registry(tenant, private_registry):
    def fill(name):
        eventually(lambda: tenant.find(SECRET, name), timeout=PATIENCE)
        auths = {private_registry.host: {"username": USERNAME, "password": PASSWORD}}
        tenant.secret(name, {".dockerconfigjson": json.dumps({"auths": auths})})

    listed = tree(bundled(private_registry.push_bundle("greeter", GREETER)))
    image = private_registry.push_bundle("repo", listed)
    repo, shop = repository(tenant, fetch={"imgpkgBundle": {"image": image}}), install(tenant)
    fill("repo-fetch-0")
    fill("shop-fetch-0")

    tenant.reaches(repo, "ReconcileSucceeded")
    tenant.reaches(shop, "ReconcileSucceeded")
    assert tenant.names(PACKAGE) == {f"{REF}.1.0.0"}
    assert tenant.data() == {"greeting": "hello"}
