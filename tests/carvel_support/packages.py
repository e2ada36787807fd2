"""Packages, installs and repositories for a `Tenant`."""

import yaml
from builders import manifest

from kubeloop.controllers.carvel.kinds import (
    PACKAGE,
    PACKAGE_INSTALL,
    PACKAGE_METADATA,
    PACKAGE_REPOSITORY,
)

from .samples import config_map, inline, kapp
from .tenant import ACCOUNT

REF = "shop.example.com"
ONE, TWO = f"{REF}.1.0.0", f"{REF}.2.0.0"
OWNER = "packaging.carvel.dev/package-repository-ref"


def package(version="1.0.0", *, ref=REF, metadata=(), app=(), **spec):
    """By default its App deploys the ConfigMap `made`, which holds the version."""
    app = {
        "fetch": [inline(config_map(version=version))],
        "template": [{"ytt": {}}],
        "deploy": kapp(),
        **dict(app),
    }
    spec = {"refName": ref, "version": version, "template": {"spec": app}, **spec}
    return manifest(PACKAGE, f"{ref}.{version}", metadata, spec=spec)


def package_metadata(ref=REF, **spec):
    return manifest(PACKAGE_METADATA, ref, spec={"displayName": "Shop", **spec})


def offer(tenant, *objects, namespace=None):
    """Create Packages directly, with no repository."""
    where = {"namespace": namespace or tenant.namespace}
    return [tenant.client.create({**o, "metadata": o["metadata"] | where}) for o in objects]


def install(tenant, constraints="1.0.0", *, ref=REF, name="shop", annotations=(), **spec):
    reference = {"refName": ref, "versionSelection": {"constraints": constraints}}
    spec = {"serviceAccountName": ACCOUNT, "packageRef": reference, **spec}
    return tenant.create(PACKAGE_INSTALL, name, {"annotations": dict(annotations)}, spec=spec)


def select(tenant, installed, constraints):
    return tenant.change(installed, packageRef={"versionSelection": {"constraints": constraints}})


def annotate(client, obj, annotations):
    return client.patch(obj.kind, obj.key, {"metadata": {"annotations": annotations}})


def tree(*objects):
    """The files of a repository that holds these objects."""
    return {"packages/all.yml": yaml.safe_dump_all(objects)}


def repository(tenant, *objects, name="repo", fetch=None, **spec):
    fetch = fetch or {"inline": {"paths": tree(*objects)}}
    return tenant.create(PACKAGE_REPOSITORY, name, spec={"fetch": fetch, **spec})


def republish(tenant, repo, *objects):
    return tenant.change(repo, fetch={"inline": {"paths": tree(*objects)}})


def sync_again(tenant, repo):
    """Any new generation is a reason to sync."""
    return tenant.change(repo, syncPeriod=f"{tenant.get(repo.kind, repo.name).generation}h")
