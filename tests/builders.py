"""The manifests that tests of every folder write."""

from kubeloop import Key, Kind

CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")


def manifest(kind, key, metadata=(), **fields):
    """An object of `kind`, at a Key or `namespace/name` or `name`."""
    key = key if isinstance(key, Key) else Key.parse(key)
    identity = {name: value for name, value in key._asdict().items() if value}
    metadata = identity | dict(metadata or ())
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **fields}


def crd(kind, *, plural=None, scope="Namespaced", also=(), subresources=None):
    """A CRD that takes any content, stored as `kind` and `also` served in other versions."""
    plural = plural or f"{kind.kind.lower()}s"
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    versions = [
        {
            "name": name,
            "served": True,
            "storage": name == kind.version,
            "schema": {"openAPIV3Schema": schema},
            "subresources": {"status": {}} if subresources is None else subresources,
        }
        for name in (kind.version, *also)
    ]
    names = {"kind": kind.kind, "plural": plural}
    spec = {"group": kind.group, "scope": scope, "names": names, "versions": versions}
    return manifest(CRD, f"{plural}.{kind.group}", spec=spec)
