"""The controller on upstream's own CRDs, with only the rights that upstream grants it."""

import contextlib

import yaml

from kubeloop import Key

from . import aggregation
from .controller import with_package_api
from .tenant import token_of


def documents(text):
    return [document for document in yaml.safe_load_all(text) if document]


@contextlib.contextmanager
def as_upstream_installs_it(plane, corpus, path):
    """Run it on `plane`, and give an administrator's client. Nothing may be forbidden to it."""
    folder = corpus / "carvel" / "install"
    plane.install_crds(folder / "crds.yml")
    with plane.client() as client:
        aggregation.create_namespaces(client)
        for obj in documents((folder / "rbac.yml").read_text()):
            client.create(obj)
        token = token_of(client, Key(aggregation.SYSTEM_NAMESPACE, "kapp-controller-sa"))
        with with_package_api(plane, path, kubeconfig=plane.kubeconfig_for(token=token)) as process:
            yield client
            assert "forbidden" not in process.log
