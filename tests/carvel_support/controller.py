"""kubeloop-kapp-controller as a process, and a namespace to give it work in."""

import base64
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from kubeloop import Key, Kind
from kubeloop.client import NotFound, UnknownKind
from kubeloop.controllers.carvel.kinds import (
    APP,
    CONFIG_MAP,
    NAMESPACE,
    PACKAGE_INSTALL,
    PACKAGE_REPOSITORY,
    SECRET,
    SERVICE_ACCOUNT,
)
from kubeloop.controllers.carvel.status import condition_of
from kubeloop.testing import eventually

from .programs import search_path

PATIENCE = 90
ACCOUNT = "deployer"
RBAC = "rbac.authorization.k8s.io/v1"
# kapp would sleep for seconds between its looks at what it has changed.
QUICK = ["--wait-check-interval=100ms", "--apply-check-interval=100ms"]
EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


class Process:
    """The program, with every port on loopback. Leaving the `with` block kills it."""

    def __init__(self, *flags, **variables):
        self._folder = Path(tempfile.mkdtemp(prefix="kc-"))  # short, for the socket's sake
        self.work = self._folder / "work"
        environment = {
            **os.environ,
            "PATH": search_path(),
            "TMPDIR": str(self._folder),
            "KAPPCTRL_MEM_TMP_DIR": str(self.work),
            **{name: str(value) for name, value in variables.items()},
        }
        command = [sys.executable, "-P", "-m", "kubeloop.cmd.kapp_controller"]
        command += ["--metrics-bind-address=127.0.0.1:0", "--api-bind-address=127.0.0.1"]
        command += ["--pprof-bind-address=127.0.0.1:0", *map(str, flags)]
        with (self._folder / "log").open("w") as log:
            self.popen = subprocess.Popen(command, stdout=log, stderr=log, env=environment)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def messages(self):
        return [json.loads(line)["message"] for line in self.log.split("\n")[:-1]]

    def logs(self, words):
        eventually(lambda: self.popen.poll() is not None or words in self.log, timeout=PATIENCE)
        assert words in self.log, self.log
        return self

    def started(self):
        return self.logs("started the controllers")

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def ends_with(self, code):
        """Wait for it to exit, and return its last line."""
        assert self.popen.wait(PATIENCE) == code, self.log
        assert "Traceback" not in self.log, self.log
        return self.log.splitlines()[-1]

    def stops_cleanly(self):
        self.popen.terminate()
        self.ends_with(0)

    def get(self, endpoint, path):
        """GET from the `metrics`, `health` or `debug` endpoint."""
        (address,) = re.findall(rf'serving [a-z ]*{endpoint}[a-z ]* on ([^"]+)', self.log)
        with urllib.request.urlopen(f"http://{address}{path}", timeout=PATIENCE) as reply:
            return reply.read().decode()

    def metrics(self, **labels):
        """The samples that have these labels, by name."""
        families = text_string_to_metric_families(self.get("metrics", "/metrics"))
        samples = (sample for family in families for sample in family.samples)
        return {s.name: s.value for s in samples if labels.items() <= s.labels.items()}

    def descendants(self, program):
        """The ids of the processes beneath it whose command line has the word `program`."""
        listing = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,args="], text=True)
        rows = [line.split() for line in listing.splitlines()]
        family = {str(self.popen.pid)}
        while more := {pid for pid, parent, *_ in rows if parent in family} - family:
            family |= more
        named = (row[0] for row in rows if program in map(os.path.basename, row[2:]))
        return [int(pid) for pid in named if pid in family]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def manifest(kind, name, metadata=(), **fields):
    metadata = {"name": name, **dict(metadata)}
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **fields}


def config_map(name="made", metadata=(), **data):
    return manifest(CONFIG_MAP, name, metadata, data=data)


def inline(*objects):
    """A fetch source with one file, which holds these objects."""
    return {"inline": {"paths": {"objects.yml": yaml.safe_dump_all(objects)}}}


def kapp(*options, delete=(), **fields):
    """An App's `deploy`, with raw options that spare it kapp's pauses."""
    options, delete = [*QUICK, *options], {"rawOptions": [*QUICK, *delete]}
    return [{"kapp": {"rawOptions": options, "delete": delete, **fields}}]


class Tenant:
    """A new namespace with the service account ACCOUNT, which may do anything there alone."""

    def __init__(self, client, namespace=None):
        self.client = client
        metadata = {"name": namespace} if namespace else {"generateName": "tenant-"}
        self.namespace = client.create({**manifest(NAMESPACE, ""), "metadata": metadata}).name
        self.create(SERVICE_ACCOUNT, ACCOUNT)
        self.admit(self)

    def admit(self, tenant):
        """Let that tenant's account do anything in this namespace."""
        self._bind("Role", tenant, {"namespace": self.namespace})

    def make_cluster_admin(self):
        self._bind("ClusterRole", self, {})

    def _bind(self, kind, tenant, where):
        name = f"{tenant.namespace}-{ACCOUNT}"
        self.client.create(manifest(Kind(RBAC, kind), name, where, rules=EVERYTHING))
        subjects = [{"kind": "ServiceAccount", "namespace": tenant.namespace, "name": ACCOUNT}]
        binding = {"roleRef": {"kind": kind, "name": name}, "subjects": subjects}
        self.client.create(manifest(Kind(RBAC, f"{kind}Binding"), name, where, **binding))

    def key(self, name):
        return Key(self.namespace, name)

    def create(self, kind, name, metadata=(), **fields):
        metadata = {"namespace": self.namespace, **dict(metadata)}
        return self.client.create(manifest(kind, name, metadata, **fields))

    def secret(self, name, data, **fields):
        """Create or change a Secret. `data` holds text or bytes."""
        raw = {k: v.encode() if isinstance(v, str) else v for k, v in data.items()}
        encoded = {key: base64.b64encode(value).decode() for key, value in raw.items()}
        where = {"namespace": self.namespace}
        return self.client.apply(manifest(SECRET, name, where, data=encoded, **fields))

    def app(self, *objects, name="app", metadata=(), **spec):
        """Create an App of these objects, by default one ConfigMap. None removes a field."""
        spec = {
            "serviceAccountName": ACCOUNT,
            "syncPeriod": "1h",
            "fetch": [inline(*objects or [config_map()])],
            "template": [{"ytt": {}}],
            "deploy": kapp(),
            **spec,
        }
        given = {field: value for field, value in spec.items() if value is not None}
        return self.create(APP, name, metadata, spec=given)

    def get(self, kind, name):
        return self.client.get(kind, self.key(name))

    def find(self, kind, name):
        """The object, or None."""
        with contextlib.suppress(NotFound):
            return self.get(kind, name)
        return None

    def names(self, kind):
        return {obj.name for obj in self.client.list(kind, namespace=self.namespace)}

    def data(self, name="made"):
        """A ConfigMap's data."""
        return self.get(CONFIG_MAP, name).at("data", default={})

    def change(self, obj, **spec):
        """Merge these fields into the object's spec."""
        return self.client.patch(obj.kind, obj.key, {"spec": spec})

    def delete(self, obj):
        return self.client.delete(obj.kind, obj.key)

    def status_when(self, obj, holds):
        """Wait until `holds(status)` for the object's current generation, and give that status."""

        def check():
            current = self.client.get(obj.kind, obj.key)
            status = current.at("status", default={})
            assert status.get("observedGeneration") == current.generation, status
            assert holds(status), yaml.safe_dump(status)
            return status

        return eventually(check, timeout=PATIENCE, interval=0.1)

    def reaches(self, obj, condition):
        """Wait for that condition, through any others, and give the status."""
        return self.status_when(obj, lambda status: condition_of(status) == condition)

    def succeeds(self, obj):
        """The first outcome of the object's current generation must be success."""
        return self._ends(obj, "ReconcileSucceeded")

    def fails(self, obj):
        return self._ends(obj, "ReconcileFailed")

    def _ends(self, obj, condition):
        status = self.status_when(obj, lambda status: condition_of(status) != "Reconciling")
        assert condition_of(status) == condition, yaml.safe_dump(status)
        return status

    def goes(self, obj):
        """Wait until the object is gone."""

        def check():
            try:
                current = self.client.get(obj.kind, obj.key)
            except NotFound:
                return True
            raise AssertionError(yaml.safe_dump(current.at("status")))

        eventually(check, timeout=PATIENCE, interval=0.1)

    def rest(self):
        """Pause everything here, so that retries and resyncs do not slow later tests."""
        for kind in (PACKAGE_REPOSITORY, PACKAGE_INSTALL, APP):
            with contextlib.suppress(UnknownKind):
                for obj in self.client.list(kind, namespace=self.namespace):
                    last = {} if kind == PACKAGE_REPOSITORY else {"noopDelete": True}
                    with contextlib.suppress(NotFound):
                        self.change(obj, paused=True, **last)
