"""A real docker-registry on loopback, and pushing files to it."""

import gzip
import hashlib
import json
import ssl

import urllib3

from kubeloop.testing.processes import Workspace, free_port

from .daemons import start_daemon
from .files import contents, tar_of, write_files
from .web import AUTHORIZATION, USERNAME

_BCRYPT_OF_PASSWORD = "$2b$04$dIYIMiYx457wdJ1hxh8NF.fvD6Z8O9Mby/pUq8kQzNd5UqBy6BiNm"
_DOCKER = "application/vnd.docker"
_EMPTY_LOCK = "apiVersion: imgpkg.carvel.dev/v1alpha1\nkind: ImagesLock\n"


class Registry:
    """With TLS if given an `authority`, and with `password` only for USERNAME.

    `host` is `127.0.0.1:<port>`. `storage` is the folder that holds `docker/`, and may be filled
    with a copy of another registry's. `stop()` and `start()` keep both.
    """

    def __init__(self, *, authority=None, password=False):
        self._workspace, self.port = Workspace(), free_port()
        folder = self._workspace.folder
        self.host, self.storage = f"127.0.0.1:{self.port}", folder / "storage"
        self.url = f"{'https' if authority else 'http'}://{self.host}"
        config = {
            "version": "0.1",
            "log": {"level": "warn"},
            "storage": {"filesystem": {"rootdirectory": str(self.storage)}},
            "http": {"addr": self.host, "secret": "test"},
        }
        trust = None
        if authority:
            pair = authority.server()
            write_files(folder, {"tls.crt": pair.certificate, "tls.key": pair.key})
            config["http"]["tls"] = {"certificate": f"{folder}/tls.crt", "key": f"{folder}/tls.key"}
            trust = ssl.create_default_context(cadata=authority.certificate.decode())
        if password:
            write_files(folder, {"htpasswd": f"{USERNAME}:{_BCRYPT_OF_PASSWORD}\n"})
            config["auth"] = {"htpasswd": {"realm": "test", "path": f"{folder}/htpasswd"}}
        write_files(folder, {"config.yml": json.dumps(config)})
        self._http = urllib3.PoolManager(ssl_context=trust, timeout=60)
        self.start()

    def start(self):
        arguments = ["serve", self._workspace.folder / "config.yml"]
        self._child = start_daemon(self._workspace, "docker-registry", arguments, self.port)

    def stop(self):
        self._http.clear()
        self._child.kill()

    def close(self):
        self._http.clear()
        self._workspace.close()

    def push_image(self, repository, *layers, tag="latest", labels=None):
        """Push an image whose `layers` are each `files`. Returns `<host>/<repository>@<digest>`."""
        archives = [tar_of(files) for files in layers]
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Labels": labels or {}},
            "rootfs": {
                "type": "layers",
                "diff_ids": [_digest(gzip.decompress(archive)) for archive in archives],
            },
        }
        media_type = f"{_DOCKER}.distribution.manifest.v2+json"
        manifest = {
            "schemaVersion": 2,
            "mediaType": media_type,
            "config": self._blob(
                repository, "container.image.v1+json", json.dumps(config).encode()
            ),
            "layers": [self._blob(repository, "image.rootfs.diff.tar.gzip", a) for a in archives],
        }
        body = json.dumps(manifest).encode()
        self._request("PUT", f"{self.url}/v2/{repository}/manifests/{tag}", body, media_type)
        return f"{self.host}/{repository}@{_digest(body)}"

    def push_bundle(self, repository, files, *, tag="latest"):
        """As `push_image`, for an imgpkg bundle. Its image lock is empty unless given."""
        files = {".imgpkg/images.yml": _EMPTY_LOCK, **contents(files)}
        labels = {"dev.carvel.imgpkg.bundle": "true"}
        return self.push_image(repository, files, tag=tag, labels=labels)

    def _blob(self, repository, media_type, content):
        upload = self._request("POST", f"{self.url}/v2/{repository}/blobs/uploads/")
        self._request("PUT", f"{upload.headers['Location']}&digest={_digest(content)}", content)
        return {
            "mediaType": f"{_DOCKER}.{media_type}",
            "size": len(content),
            "digest": _digest(content),
        }

    def _request(self, method, url, body=b"", media_type="application/octet-stream"):
        headers = {"Authorization": AUTHORIZATION, "Content-Type": media_type}
        reply = self._http.request(method, url, body=body, headers=headers)
        assert reply.status < 300, f"the registry answered {reply.status}: {reply.data}"
        return reply


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
