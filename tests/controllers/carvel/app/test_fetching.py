"""Each source, from a real server on loopback into the cluster."""

import hashlib

import pytest
import yaml
from carvel_support import PASSWORD, USERNAME, tar_of
from carvel_support.samples import MADE, SEE_MESSAGE, config_map, inline, kapp, lock

from kubeloop.controllers.carvel.kinds import CONFIG_MAP

LISTING = """\
#@ load("@ytt:data", "data")
---
apiVersion: v1
kind: ConfigMap
metadata: {name: made}
data:
  files: #@ " ".join(sorted(data.list("/")))
"""
OVERLAY = """\
#@ load("@ytt:overlay", "overlay")
#@overlay/match by=overlay.subset({"kind": "ConfigMap"})
---
data:
  #@overlay/match missing_ok=True
  second: "2"
"""


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ([None], "/list.yml"),
        (["here"], "/here/list.yml"),
        ([None, None], "/0/list.yml /1/note.txt"),
        (["here", None], "/1/note.txt /here/list.yml"),
    ],
)
def test_files_are_under_their_path_else_their_index_unless_alone(tenant, paths, expected):
    files = [{"list.yml": LISTING}, {"note.txt": "text"}]
    fetch = [{"inline": {"paths": f}, "path": path} for f, path in zip(files, paths, strict=False)]
    tenant.succeeds(tenant.app(fetch=fetch))
    assert tenant.data() == {"files": expected}


def test_a_second_source_overlays_the_first(tenant):
    tenant.secret("overlay", {"overlay.yml": OVERLAY})
    second = {"inline": {"pathsFrom": [{"secretRef": {"name": "overlay"}}]}}
    tenant.succeeds(tenant.app(fetch=[inline(config_map(first="1")), second]))
    assert tenant.data() == {"first": "1", "second": "2"}


def test_an_archive_is_deployed_only_with_the_right_digest(tenant, web):
    elsewhere = yaml.safe_dump(config_map(metadata={"namespace": "elsewhere"}))
    archive = tar_of({"made.yml": elsewhere})
    url, digest = web.put("app.tgz", archive), hashlib.sha256(archive).hexdigest()
    app = tenant.app(
        fetch=[{"http": {"url": url, "sha256": "0" * 64}}],
        deploy=kapp(intoNs=tenant.namespace, inspect={}),
    )
    status = tenant.fails(app)
    assert status["conditions"][0]["message"] == f"Fetching resources: {SEE_MESSAGE}"
    assert status["usefulErrorMessage"].startswith("vendir: Error: Syncing directory '0':")
    assert "Expected digest to match" in status["usefulErrorMessage"]
    assert status["fetch"]["exitCode"] == 1
    assert not {"template", "deploy", "inspect"} & set(status)

    tenant.change(app, fetch=[{"http": {"url": url, "sha256": digest}}])
    tenant.succeeds(app)
    assert "made" in tenant.status_when(app, lambda s: "inspect" in s)["inspect"]["stdout"]


def test_only_the_sub_path_of_a_branch_is_deployed(tenant, web, require_programs):
    require_programs("git")
    repository = web.git_repository()
    repository.commit({"outside.yml": yaml.safe_dump(config_map("outside"))})
    commit = repository.commit({"config/made.yml": MADE}, branch="develop")
    git = {"url": repository.url, "ref": "origin/develop", "subPath": "config"}
    assert commit in tenant.succeeds(tenant.app(fetch=[{"git": git}]))["fetch"]["stdout"]
    assert tenant.names(CONFIG_MAP) & {"made", "outside"} == {"made"}


def test_git_works_over_ssh_with_a_key_and_no_known_hosts(tenant, web, ssh_server):
    repository = web.git_repository()
    repository.commit({"made.yml": MADE})
    tenant.secret("key", {"ssh-privatekey": ssh_server.private_key})
    git = {"url": ssh_server.url(repository), "ref": "origin/main", "secretRef": {"name": "key"}}
    tenant.succeeds(tenant.app(fetch=[{"git": git}]))
    assert tenant.data() == {"source": "server"}


def test_a_chart_takes_values_from_a_secret_and_deletes_cleanly(tenant, web, require_programs):
    require_programs("helm")
    template = yaml.safe_dump(config_map(size="{{ .Values.size }}", chart="{{ .Chart.Version }}"))
    files = {"templates/made.yaml": template, "values.yaml": "size: small"}
    url = web.helm_repository("shop", files, versions=("1.0.0", "2.0.0"))
    tenant.secret("values", {"values.yml": "size: large"})
    app = tenant.app(
        fetch=[{"helmChart": {"name": "shop", "version": "1.0.0", "repository": {"url": url}}}],
        template=[{"helmTemplate": {"valuesFrom": [{"secretRef": {"name": "values"}}]}}],
        deploy=kapp(delete=["--apply-ignored=true"]),
    )
    tenant.succeeds(app)
    assert tenant.data() == {"size": "large", "chart": "1.0.0"}
    tenant.delete(app)
    tenant.goes(app)
    assert tenant.find(CONFIG_MAP, "made") is None


def test_a_bundle_by_tag_reports_its_digest_and_pins_its_images(tenant, registry):
    pinned = registry.push_image(f"{tenant.namespace}/bundle", {"a": "b"}, tag="server")
    files = {"config.yml": yaml.safe_dump(config_map(image="server")), **lock({"server": pinned})}
    bundle = registry.push_bundle(f"{tenant.namespace}/bundle", files, tag="v1")
    app = tenant.app(
        fetch=[{"imgpkgBundle": {"image": f"{registry.host}/{tenant.namespace}/bundle:v1"}}],
        template=[{"kbld": {"paths": [".imgpkg/images.yml", "config.yml"]}}],
        deploy=kapp(inspect={}),
    )
    assert bundle in tenant.succeeds(app)["fetch"]["stdout"]
    assert tenant.data() == {"image": pinned}
    inspected = tenant.status_when(app, lambda s: "inspect" in s)["inspect"]["stdout"]
    assert "made" in inspected and inspected.endswith("Succeeded")


def test_an_image_is_pulled_once_its_secret_exists(tenant, private_registry):
    image = private_registry.push_image(tenant.namespace, {"made.yml": MADE})
    app = tenant.app(fetch=[{"image": {"url": image, "secretRef": {"name": "pull"}}}])
    status = tenant.fails(app)
    assert status["usefulErrorMessage"].startswith("Fetching: ")
    assert status["fetch"]["exitCode"] == -1

    tenant.secret("pull", {"username": USERNAME, "password": PASSWORD})
    assert PASSWORD not in str(tenant.reaches(app, "ReconcileSucceeded"))
    assert tenant.data() == {"source": "server"}
