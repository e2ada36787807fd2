"""Upstream's own packages, on upstream's CRDs, with the controller held to upstream's role.

The cluster is this module's alone, since cert-manager brings webhooks that nothing serves.
"""

import base64
import io
import tarfile

import pytest
import yaml
from carvel_support import write_files
from carvel_support.files import contents
from carvel_support.packages import OWNER, install, offer, repository, sync_again
from carvel_support.programs import PATIENCE
from carvel_support.samples import kapp
from carvel_support.tenant import Tenant
from carvel_support.upstream import as_upstream_installs_it, documents

from kubeloop import Kind
from kubeloop.controllers.carvel.kinds import APP, CONFIG_MAP, PACKAGE, PACKAGE_METADATA, SECRET
from kubeloop.testing import eventually

DEPLOYMENT = Kind("apps/v1", "Deployment")
LOCK = ".imgpkg/images.yml"


@pytest.fixture(scope="module")
def upstream(corpus):
    return corpus / "carvel"


@pytest.fixture(scope="module")
def cluster(corpus, carvel_path, start_full_control_plane):
    """An administrator's client."""
    strict = ["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]
    with (
        start_full_control_plane(apiserver_flags=strict) as plane,
        as_upstream_installs_it(plane, corpus, carvel_path) as client,
    ):
        yield client


@pytest.fixture
def tenant(cluster):
    return Tenant(cluster)


def push(registry, name, folder):
    """Push a bundle whose lock names this registry in place of the public ones."""
    files = contents(folder)
    lock = yaml.safe_load(files[LOCK])
    for entry in lock["images"]:
        entry["image"] = f"{registry.host}/{entry['image'].partition('/')[2]}"
    pinned = {entry["image"] for entry in lock["images"]}
    return registry.push_bundle(name, files | {LOCK: yaml.safe_dump(lock)}), pinned


def labelled(client, label):
    served = (r for r in client.discover().resources if "list" in r.verbs)
    lists = (client.list(r.kind, label_selector=label, metadata_only=True) for r in served)
    return [obj for found in lists for obj in found]


def test_upstream_s_repository_bundle_syncs_twice_and_is_removed(tenant, upstream, registry):
    image, pinned = push(registry, "test-repo", upstream / "bundles/kc-e2e-test-repo")
    repo = repository(tenant, fetch={"imgpkgBundle": {"image": image}})
    tenant.succeeds(repo)

    packages = tenant.client.list(PACKAGE, namespace=tenant.namespace)
    assert [p.at("spec", "version") for p in packages] == ["1.0.0", "2.0.0", "3.0.0-rc.1"]
    sources = (p.at("spec", "template", "spec", "fetch")[0] for p in packages)
    assert {source["imgpkgBundle"]["image"] for source in sources} == pinned
    for obj in (*packages, tenant.get(PACKAGE_METADATA, "pkg.test.carvel.dev")):
        assert obj.annotations[OWNER] == str(repo.key)

    again = tenant.succeeds(sync_again(tenant, repo))
    assert "Op: 0 create, 0 delete, 0 update" in again["deploy"]["stdout"]
    tenant.delete(repo)
    tenant.goes(repo)
    assert tenant.names(PACKAGE) | tenant.names(PACKAGE_METADATA) == set()


def test_upstream_s_overlapping_repositories_leave_the_package_with_the_first(tenant, upstream):
    for name in ("repo1", "repo2", "repo1-updated", "repo2-updated"):
        (repo,) = documents((upstream / f"e2e/overlap-{name}.yml").read_text())
        repo["metadata"]["namespace"] = tenant.namespace
        tenant.succeeds(tenant.client.apply(repo))
        shared = tenant.get(PACKAGE, "pkg0.test.carvel.dev.0.0.0")
        assert shared.annotations[OWNER].endswith("/repo1.tankyu.carvel.dev")
        assert ("releaseNotes" in shared["spec"]) == name.endswith("updated")


def test_an_image_that_imgpkg_wrote_is_a_repository(tenant, upstream, registry):
    (stored,) = documents((upstream / "registry/registry-contents.yml").read_text())
    archive = io.BytesIO(base64.b64decode(stored["binaryData"]["tmp-registry"]))
    with tarfile.open(fileobj=archive) as tar:
        files = {m.name.partition("registry/")[2]: tar.extractfile(m) for m in tar if m.isfile()}
        write_files(registry.storage, {name: file.read() for name, file in files.items()})

    source = {"image": {"url": f"{registry.host}/secret-test/test-repo"}}
    tenant.succeeds(repository(tenant, fetch=source))
    assert tenant.names(PACKAGE) == {"pkg.test.carvel.dev.1.0.0"}


# Last, since it needs the garbage collector, which looks for new kinds only every 30 s.
def test_cert_manager_installs_takes_new_values_and_leaves_nothing(tenant, upstream, registry):
    client, folder = tenant.client, upstream / "examples/cert-manager-tce-pkg"
    image, pinned = push(registry, "cert-manager", folder / "bundle")
    (package,) = documents((folder / "pkg.yml").read_text())
    del package["spec"]["releasedAt"]  # which PyYAML has made a datetime of
    app = package["spec"]["template"]["spec"]
    app.update(fetch=[{"imgpkgBundle": {"image": image}}], deploy=kapp("--wait=false"))
    offer(tenant, package)
    tenant.make_cluster_admin()
    tenant.secret("values", {"values.yml": "namespace: certs-one"})
    values = [{"secretRef": {"name": "values"}}]
    certs = install(tenant, "1.8.0", ref=package["spec"]["refName"], values=values)

    tenant.succeeds(certs)
    made = tenant.get(APP, certs.name)
    label = made.at("status", "deploy", "kapp", "associatedResources", "label")
    assert "Op:      46 create" in made.at("status", "deploy", "stdout")
    assert len(labelled(client, label)) >= 46
    pods = (d.at("spec", "template", "spec") for d in client.list(DEPLOYMENT, label_selector=label))
    assert {container["image"] for pod in pods for container in pod["containers"]} == pinned

    tenant.secret("values", {"values.yml": "namespace: certs-two"})
    tenant.status_when(made, lambda status: status.get("consecutiveReconcileSuccesses") == 2)

    def places():
        return [each.namespace for each in client.list(DEPLOYMENT, label_selector=label)]

    eventually(lambda: places() == ["certs-two"] * 3, timeout=PATIENCE)

    tenant.delete(certs)
    tenant.goes(certs)
    assert labelled(client, label) == []
    assert tenant.names(APP) | tenant.names(CONFIG_MAP) <= {"kube-root-ca.crt"}
    eventually(lambda: tenant.names(SECRET) == {"values"}, timeout=PATIENCE)
