"""Empty pull Secrets, which secretgen-controller fills with the credentials that it may share.

One is made for each image or bundle that names no Secret, and is never written to again.
"""

import base64
import contextlib
import copy
from collections.abc import Iterable, Mapping
from typing import Any

from ....client import AlreadyExists
from ....machinery import Key, Object
from ... import set_owner
from ..context import Context
from ..kinds import SECRET
from ..references import names_and_versions


def with_placeholders(
    owner: Object, fetch: Iterable[Mapping[str, Any]]
) -> tuple[list[Mapping[str, Any]], list[str]]:
    """A copy of the `fetch` entries that refers to placeholders, and the names of those."""
    entries, names = copy.deepcopy(list(fetch)), []
    for index, entry in enumerate(entries):
        for source in (entry.get("image"), entry.get("imgpkgBundle")):
            if source is not None and source.get("secretRef") is None:
                names.append(f"{owner.name}-fetch-{index}")
                source["secretRef"] = {"name": names[-1]}
    return entries, names


class Placeholders:
    def __init__(self, context: Context) -> None:
        self._client = context.client
        self._secrets = names_and_versions(context.informers, SECRET, namespace=context.namespace)

    def create(self, owner: Object, names: Iterable[str]) -> None:
        """Make those that do not exist."""
        for name in names:
            if self._secrets.lister.get(Key(owner.namespace, name)) is None:
                with contextlib.suppress(AlreadyExists):
                    self._client.create(_placeholder(owner, name))


def _placeholder(owner: Object, name: str) -> dict[str, Any]:
    secret = {
        "apiVersion": SECRET.api_version,
        "kind": SECRET.kind,
        "metadata": {
            "namespace": owner.namespace,
            "name": name,
            "annotations": {"secretgen.carvel.dev/image-pull-secret": ""},
        },
        "type": "kubernetes.io/dockerconfigjson",
        "data": {".dockerconfigjson": base64.b64encode(b'{"auths":{}}').decode()},
    }
    # A controlling reference blocks its owner's deletion, which the role may not ask for.
    set_owner(secret, owner, controller=False)
    return secret
