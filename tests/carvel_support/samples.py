"""What tests put into an App or a Package."""

import yaml
from builders import manifest

from kubeloop.controllers.carvel.kinds import CONFIG_MAP

SEE_MESSAGE = "Error (see .status.usefulErrorMessage for details)"
GREETING = """\
#@ load("@ytt:data", "data")
---
apiVersion: v1
kind: ConfigMap
metadata: {name: made}
data:
  greeting: #@ data.values.greeting
"""
# kapp would sleep for seconds between its looks at what it has changed.
QUICK = ["--wait-check-interval=100ms", "--apply-check-interval=100ms"]


def config_map(name="made", metadata=(), **data):
    return manifest(CONFIG_MAP, name, metadata, data=data)


def inline(*objects):
    """A fetch source with one file, which holds these objects."""
    return {"inline": {"paths": {"objects.yml": yaml.safe_dump_all(objects)}}}


def kapp(*options, delete=(), **fields):
    """An App's `deploy`, with raw options that spare it kapp's pauses."""
    options, delete = [*QUICK, *options], {"rawOptions": [*QUICK, *delete]}
    return [{"kapp": {"rawOptions": options, "delete": delete, **fields}}]


def lock(images):
    """An image lock, from what the files say to what it is pinned to."""
    entries = [{"annotations": {"kbld.carvel.dev/id": k}, "image": v} for k, v in images.items()]
    document = {"apiVersion": "imgpkg.carvel.dev/v1alpha1", "kind": "ImagesLock", "images": entries}
    return {".imgpkg/images.yml": yaml.safe_dump(document)}


MADE = yaml.safe_dump(config_map(source="server"))
