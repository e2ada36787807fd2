"""For this folder, the APIService leads to a server that has only kapp-controller's own rights."""

import base64
import http.client
import json
import ssl
import subprocess
import uuid
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from builders import manifest
from carvel_support import aggregation

from kubeloop import Key
from kubeloop.controllers.carvel.kinds import API_SERVICE, PACKAGE, PACKAGE_METADATA
from kubeloop.testing import ControlPlane

HERE = Path(__file__).parent


class Cluster(NamedTuple):
    plane: ControlPlane
    port: int
    controller_kubeconfig: Path


@pytest.fixture(scope="package")
def cluster(carvel_plane):
    carvel_plane.apply(HERE / "rbac.yaml")
    kubeconfig = carvel_plane.kubeconfig_for(user="package-api")
    with aggregation.package_api(carvel_plane, kubeconfig=kubeconfig, review_ttl=0) as port:
        yield Cluster(carvel_plane, port, kubeconfig)


@pytest.fixture(scope="package")
def control_plane(cluster):
    return cluster.plane


class Shelf:
    """Makes and reads Packages or PackageMetadatas in one namespace."""

    def __init__(self, client, kind, namespace):
        self.client, self.kind, self.namespace = client, kind, namespace
        self.path = f"/apis/{kind.api_version}/namespaces/{namespace}/{kind.kind.lower()}s"

    def manifest(self, name="app.example.com", version="1.0.0", metadata=(), **spec):
        if self.kind == PACKAGE:
            spec = {"refName": name, "version": version, "template": {"spec": {}}, **spec}
            name = f"{name}.{version}"
        return manifest(self.kind, Key(self.namespace, name), metadata, spec=spec)

    def create(self, *arguments, **fields):
        return self.client.create(self.manifest(*arguments, **fields))

    def get(self, name):
        return self.client.get(self.kind, Key(self.namespace, name))

    def list(self, **options):
        return self.client.list(self.kind, namespace=self.namespace, **options)

    def names(self, **options):
        return [obj.name for obj in self.list(**options)]

    def watch(self, **options):
        return self.client.watch(self.kind, namespace=self.namespace, **options)

    def patch(self, name, patch, **options):
        return self.client.patch(self.kind, Key(self.namespace, name), patch, **options)

    def delete(self, name, **options):
        return self.client.delete(self.kind, Key(self.namespace, name), **options)

    def request(self, method, name="", **request):
        return json.loads(self.client.request(method, f"{self.path}/{name}".rstrip("/"), **request))

    def through(self, *, client=None, kind=None, namespace=None):
        return Shelf(client or self.client, kind or self.kind, namespace or self.namespace)


@pytest.fixture
def packages(kube_client, kube_namespace):
    return Shelf(kube_client, PACKAGE, kube_namespace)


@pytest.fixture
def metadatas(packages):
    return packages.through(kind=PACKAGE_METADATA)


@pytest.fixture
def shared(packages):
    """The global namespace's Packages. It is emptied after the test."""
    shelf = packages.through(namespace=aggregation.GLOBAL_NAMESPACE)
    yield shelf
    shelf.request("DELETE")
    shelf.through(kind=PACKAGE_METADATA).request("DELETE")


@pytest.fixture
def kubectl(kubectl_path, control_plane, kube_namespace, tmp_path):
    """`kubectl(*arguments)` gives its output, or with `fails=True` its complaint."""
    command = [kubectl_path, f"--cache-dir={tmp_path}", f"--namespace={kube_namespace}"]

    def run(*arguments, manifest=None, fails=False):
        done = subprocess.run(
            [*command, *arguments],
            env=control_plane.environment(),
            input=manifest and json.dumps(manifest),
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (done.returncode != 0) == fails, done.stdout + done.stderr
        return done.stderr if fails else done.stderr + done.stdout

    run.command = command
    return run


@pytest.fixture
def grant(kube_client, kube_namespace):
    """`grant(subject, *verbs)` allows those on this test's Packages."""

    def grant(subject, *verbs, names=()):
        metadata = {"namespace": kube_namespace, "name": f"grant-{uuid.uuid4().hex[:8]}"}
        common = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": metadata}
        rule = {"apiGroups": [PACKAGE.group], "resources": ["packages"], "verbs": verbs}
        kube_client.create({**common, "kind": "Role", "rules": [{**rule, "resourceNames": names}]})
        role = {"kind": "Role", "name": metadata["name"]}
        kube_client.create(
            {**common, "kind": "RoleBinding", "roleRef": role, "subjects": [subject]}
        )

    return grant


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self):
        return json.loads(self.text)


class Direct:
    """Requests that go straight to a server of ours, which the APIService's bundle vouches for."""

    def __init__(self, plane, client, port, folder):
        self.plane, self.client, self.port, self.folder = plane, client, port, folder
        self.proxy = self.pem(
            *(
                (plane.kubeconfig.parent / f"front-proxy.{end}").read_bytes()
                for end in ("crt", "key")
            )
        )

    def at(self, port):
        return Direct(self.plane, self.client, port, self.folder)

    def pem(self, *parts):
        path = self.folder / f"{uuid.uuid4().hex}.pem"
        path.write_bytes(b"".join(parts))
        return path

    def certificate_of(self, user, *groups):
        """One that the cluster's own authority signed."""
        config = yaml.safe_load(self.plane.kubeconfig_for(user=user, groups=groups).read_text())
        return self.pem(*map(base64.b64decode, config["users"][0]["user"].values()))

    def tls(self, certificate=None):
        bundle = self.client.get(API_SERVICE, aggregation.API_SERVICE_KEY)["spec"]["caBundle"]
        context = ssl.create_default_context(cadata=base64.b64decode(bundle).decode())
        if certificate:
            context.load_cert_chain(certificate)
        return context

    def connect(self, certificate=None, tls=None):
        context = tls or self.tls(certificate)
        return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=context)

    def begin(self, connection, method, path, headers=(), body=None):
        connection.putrequest(method, path)
        for name, value in headers:
            connection.putheader(name, value)
        if body is not None:
            connection.putheader("Content-Length", str(len(body)))
        connection.endheaders(body)
        return connection.getresponse()

    def request(self, method, path, *, certificate=None, tls=None, headers=(), body=None):
        connection = self.connect(certificate, tls)
        try:
            with self.begin(connection, method, path, headers, body) as response:
                return Answer(response.status, response.headers, response.read().decode())
        finally:
            connection.close()


@pytest.fixture
def direct(cluster, kube_client, tmp_path):
    return Direct(cluster.plane, kube_client, cluster.port, tmp_path)
