"""The printed manifests on a real server, and each program at work as its Pod would run it."""

import contextlib
import io
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml
from background_support import CLUSTER_POLICY, CONFIG_MAP, NAME, PATIENCE, SECRET, World
from builders import manifest
from carvel_support import packages
from carvel_support.aggregation import API_SERVICE_KEY, GLOBAL_NAMESPACE
from carvel_support.programs import find, search_path, why_missing
from carvel_support.tenant import ACCOUNT, Tenant
from http_support import get

from kubeloop import Client, Key, Kind
from kubeloop.cmd.kubeloop import main
from kubeloop.controllers.carvel import kinds as carvel
from kubeloop.controllers.kyverno.gr_cleanup import GENERATE_REQUEST
from kubeloop.controllers.kyverno.webhook_cleaner import KYVERNOS, MUTATING, VALIDATING
from kubeloop.testing import eventually
from kubeloop.testing.processes import free_port

MANUAL = (Path(__file__).resolve().parents[2] / "docs/deploying.md").read_text()
EVENT, SERVICE = Kind("events.k8s.io/v1", "Event"), Kind("v1", "Service")
UPDATE_REQUEST = Kind("kyverno.io/v2", "UpdateRequest")
NEVER = [
    "create pods",
    "create deployments.apps",
    "create rolebindings.rbac.authorization.k8s.io",
    "escalate clusterroles.rbac.authorization.k8s.io",
    "impersonate users",
    "update secrets",
    "delete namespaces",
    "patch customresourcedefinitions.apiextensions.k8s.io",
    "patch clusterpolicies.kyverno.io",
    "update leases.coordination.k8s.io another",
    "update apiservices.apiregistration.k8s.io v1.apps",
    "delete validatingwebhookconfigurations.admissionregistration.k8s.io another",
]
CREDENTIALS = ["get secrets", "list secrets", "create secrets", "create serviceaccounts/token"]


@pytest.fixture(scope="module")
def plane(start_full_control_plane):
    """It aggregates roles, and checks who may set an owner, as OpenShift does."""
    flags = ["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]
    with start_full_control_plane(apiserver_flags=flags) as plane:
        yield plane


@pytest.fixture
def admin(plane):
    with plane.client() as client:
        yield client


class Installed:
    """Applies a program's manifests, and plays the kubelet for their Pod."""

    def __init__(self, plane, admin, stack, line):
        self._plane, self._admin, self._stack = plane, admin, stack
        # Short, for the socket's sake.
        self._root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pod-")))
        with contextlib.redirect_stdout(io.StringIO()) as out:
            assert main(["manifests", *line.split()]) == 0
        self.objects = list(yaml.safe_load_all(out.getvalue()))
        self._apply()
        (workload,) = (one for one in self.objects if one["kind"] in ("Deployment", "Job"))
        self.namespace = workload["metadata"]["namespace"]
        self.template = workload["spec"]["template"]
        self.pod = self.template["spec"]
        self._admit_pod()
        self.main = self.pod["containers"][0]
        self._declared = {
            port["name"]: port["containerPort"] for port in self.main.get("ports", ())
        }
        self.ports = {name: free_port() for name in self._declared}

    def _apply(self):
        crds = [one for one in self.objects if one["kind"] == "CustomResourceDefinition"]
        self._plane.install_crds(*crds)
        for one in self.objects:
            if one not in crds:
                applied = self._admin.apply(one)
                assert set(leaves(one)) <= set(leaves(applied.to_dict())), "a field was dropped"
                if "aggregationRule" in one:
                    eventually(lambda it=applied: self._admin.get(it.kind, it.key).get("rules"))

    def _admit_pod(self):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self._admin.patch(carvel.NAMESPACE, self.namespace, {"metadata": {"labels": labels}})
        pod = manifest(Kind("v1", "Pod"), Key(self.namespace, "pod"), spec=self.pod)
        self._admin.create(pod, dry_run=True)

    def start(self, container, *flags, **environment):
        """With its own command and variables. Only ports and mounts are moved."""
        fields = {"metadata.namespace": self.namespace, "metadata.name": "pod"}
        for variable in container.get("env", ()):
            value = variable.get("value") or fields[variable["valueFrom"]["fieldRef"]["fieldPath"]]
            environment[variable["name"]] = self._moved(container, value)
        command = [Path(sys.executable).with_name(*container["command"])]
        command += [self._moved(container, word) for word in container.get("args", ())]
        if container is self.main:
            account = Key(self.namespace, self.pod["serviceAccountName"])
            kubeconfig = self._plane.kubeconfig_for(service_account=account)
            command += [*flags, f"--kubeconfig={kubeconfig}"]
        log = self._root / f"{container['name']}.log"
        with log.open("w") as stream:
            process = subprocess.Popen(command, env=environment, stderr=stream)
        self._stack.callback(lambda: print(log.read_text()))
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        process.log = log.read_text
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            if probe in container:
                self._passes(process, container, container[probe])
        return process

    def _moved(self, container, text):
        for mount in container.get("volumeMounts", ()):
            if text.startswith(mount["mountPath"]):
                (folder := self._root / mount["name"]).mkdir(exist_ok=True)
                return f"{folder}{text.removeprefix(mount['mountPath'])}"
        for name, port in self._declared.items():
            if text.endswith(str(port)):
                start = text.removesuffix(str(port)).replace("=:", "=127.0.0.1:")
                return f"{start}{self.ports[name]}"
        return text

    def _passes(self, process, container, probe):
        def attempt():
            if process.poll() is not None:
                pytest.fail(f"it has exited:\n{process.log()}")
            if "exec" in probe:
                words = [self._moved(container, word) for word in probe["exec"]["command"]]
                return subprocess.call(words) == 0
            return self._get(probe["httpGet"]["port"], probe["httpGet"]["path"]).status == 200

        eventually(attempt, timeout=PATIENCE, ignore=OSError)

    def _get(self, port, path):
        return get(f"127.0.0.1:{self.ports[port]}", path)

    def metrics(self):
        return self._get("metrics", "/metrics").text

    def granted(self, questions, namespace=None):
        """Those that the account may do, of "verb resource.group/subresource name"."""
        user = f"system:serviceaccount:{self.namespace}:{self.pod['serviceAccountName']}"

        def allowed(question):
            pattern = r"(?P<verb>\w+) (?P<resource>\w+)\.?(?P<group>[\w.]*)/?(?P<subresource>\w*)"
            asked = re.fullmatch(pattern + " ?(?P<name>.*)", question).groupdict()
            asked["namespace"] = namespace or self.namespace
            review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview"}
            review["spec"] = {"user": user, "resourceAttributes": asked}
            return self._admin.create(review)["status"]["allowed"]

        return list(filter(allowed, questions))

    def announces_its_lead(self):
        selector = {"reason": "LeaderElection"}
        eventually(
            lambda: self._admin.list(EVENT, namespace=self.namespace, field_selector=selector),
            timeout=PATIENCE,
        )


def leaves(node, path=()):
    """The paths of the values that the server would not leave out as empty."""
    if isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from leaves(value, (*path, key))
    elif node:
        yield path


def stops_unrefused(process):
    process.terminate()
    assert process.wait(PATIENCE) == 0
    assert not re.search("(?i)forbidden|Traceback", process.log())


@pytest.fixture
def install(plane, admin):
    with contextlib.ExitStack() as stack:
        yield lambda line: Installed(plane, admin, stack, line)


def copying_rule(world):
    rule = world.rule(kind="ConfigMap", synchronize=True, data={"data": {"value": "1"}})
    rule["generate"]["name"] = f"copy-of-{NAME}"
    return rule


def test_the_cleaners_job_deletes_the_six_and_may_do_nothing_else(install, admin):
    for kind, name in KYVERNOS:
        admin.create(manifest(kind, name))
    job = install("webhook-cleaner")
    assert job.start(job.main).wait(PATIENCE) == 0
    assert not [*admin.list(MUTATING), *admin.list(VALIDATING)]
    assert job.granted([*NEVER, *CREDENTIALS, "get configmaps"]) == []


def test_gr_cleanup_deletes_an_orphan_and_what_it_generated(install, admin):
    cleanup = install("gr-cleanup --namespace=cleanup")
    policy = admin.create(manifest(CLUSTER_POLICY, "old", spec={}))
    made = admin.create(manifest(CONFIG_MAP, "default/made"))
    spec = {"policy": "old", "resource": {"kind": "Service", "namespace": "a", "name": "gone"}}
    request = admin.create(manifest(GENERATE_REQUEST, "cleanup/gr", spec=spec))
    listed = [{"kind": "ConfigMap", **made.key._asdict()}]
    admin.update_status({**request, "status": {"generatedResources": listed}})

    process = cleanup.start(cleanup.main, "--metricsHost=127.0.0.1")
    eventually(lambda: not admin.list(GENERATE_REQUEST), timeout=PATIENCE)
    assert not admin.list(CONFIG_MAP, field_selector={"metadata.name": "made"})
    assert "gr-cleanup" in cleanup.metrics()
    cleanup.announces_its_lead()
    stops_unrefused(process)
    admin.delete(policy.kind, policy.key)

    assert cleanup.granted([*NEVER, *CREDENTIALS, "create configmaps", "delete pods"]) == []
    assert cleanup.granted(["delete generaterequests.kyverno.io"], "default") == []


def test_standalone_it_serves_the_default_kinds_and_secrets_only_once_granted(install, admin):
    controller = install("background-controller --standalone")
    process = controller.start(controller.main, "--metricsHost=127.0.0.1")
    wanted = [
        "watch customresourcedefinitions.apiextensions.k8s.io",
        "watch apiservices.apiregistration.k8s.io",
        "watch policyexceptions.kyverno.io",
        "patch policies.kyverno.io/status",
    ]
    unwanted = [*NEVER, *CREDENTIALS, "list updaterequests.kyverno.io"]
    assert controller.granted([*wanted, *unwanted]) == wanted

    world = World(admin)
    match = world.match(namespaces=[world.name, "kube-system", controller.namespace])
    world.policy(copying_rule(world) | {"match": match})
    for name in ("kube-system/a", f"{controller.namespace}/a", "b"):
        world.trigger(name)
    eventually(lambda: world.get("copy-of-b", CONFIG_MAP), timeout=PATIENCE)
    admin.patch(CONFIG_MAP, world.key("copy-of-b"), {"data": {"value": "edited"}})
    eventually(lambda: world.get("copy-of-b", CONFIG_MAP)["data"] == {"value": "1"})
    world.delete(CONFIG_MAP, "b")
    eventually(lambda: not world.get("copy-of-b", CONFIG_MAP), timeout=PATIENCE)
    assert not world.get("copy-of-a", CONFIG_MAP), "the filters let a system namespace through"
    world.delete_policy()

    world = World(admin)
    world.source()
    world.put_policy(world.rule("clone", synchronize=True))
    assert re.search("may not .* Secret", world.ready(False))
    assert "may not" in eventually(world.errors)
    wider = admin.create(yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1]))
    try:
        world.ready(True)
        world.trigger()
        world.becomes("1")
        world.delete_policy()
        assert "kyverno_policy_results_total{" in controller.metrics()
        stops_unrefused(process)
    finally:
        admin.delete(wider.kind, wider.key)
    eventually(lambda: not controller.granted(CREDENTIALS))


def test_beside_kyverno_it_serves_update_requests_and_leaves_policies_alone(install, admin):
    controller = install("background-controller --namespace=beside --crds --create-namespace")
    process = controller.start(controller.main, "--metricsHost=127.0.0.1")
    world = World(admin)
    world.put_policy(copying_rule(world))
    eventually(world.record, timeout=PATIENCE)
    trigger = {"apiVersion": "v1", "kind": "ConfigMap", **world.trigger().key._asdict()}
    spec = {"requestType": "generate", "policy": world.name, "rule": "rule", "resource": trigger}
    request = admin.create(manifest(UPDATE_REQUEST, "beside/ur", spec=spec))
    admin.patch(request.kind, request.key, {"status": {"state": "Pending"}}, subresource="status")

    eventually(lambda: not admin.list(UPDATE_REQUEST), timeout=PATIENCE)
    assert world.get("copy-of-a", CONFIG_MAP)
    world.delete_policy()
    stops_unrefused(process)

    unwanted = ["patch clusterpolicies.kyverno.io/status", "create updaterequests.kyverno.io"]
    assert controller.granted([*NEVER, *CREDENTIALS, *unwanted]) == []
    assert controller.granted(["delete updaterequests.kyverno.io"], "default") == []


def route_to(admin, controller):
    """What kube-proxy does for a ready Pod. Endpoints may not hold a loopback address."""
    target = admin.get(carvel.API_SERVICE, API_SERVICE_KEY)["spec"]["service"]
    service = admin.get(SERVICE, Key(target["namespace"], target["name"]))
    assert service["spec"]["selector"].items() <= controller.template["metadata"]["labels"].items()
    (name,) = (p["targetPort"] for p in service["spec"]["ports"] if p["port"] == target["port"])
    spec = {"type": "ExternalName", "externalName": "127.0.0.1"}
    admin.update(manifest(SERVICE, service.key, spec=spec))
    port = {"spec": {"service": {"port": controller.ports[name]}}}
    admin.patch(carvel.API_SERVICE, API_SERVICE_KEY, port)


@pytest.fixture
def kapp_controller(require, install, admin):
    for name in ("vendir", "ytt", "kapp"):
        require(find(name), why_missing(name))
    yield install("kapp-controller")
    admin.delete(carvel.API_SERVICE, API_SERVICE_KEY)  # or it would break the others' discovery


def test_kapp_controller_installs_upgrades_and_removes_a_package(kapp_controller, plane, admin):
    path, (container,) = search_path(), kapp_controller.pod["initContainers"]
    sidecar = kapp_controller.start(container, PATH=path)
    process = kapp_controller.start(kapp_controller.main, "--api-bind-address=127.0.0.1", PATH=path)
    route_to(admin, kapp_controller)

    tenant = Tenant(admin)
    first = packages.package("1.0.0")
    repository = packages.repository(tenant, first, packages.package_metadata())
    tenant.succeeds(repository)
    installed = packages.install(tenant, ">=1.0.0")
    tenant.succeeds(installed)
    assert tenant.data() == {"version": "1.0.0"}

    changed = [
        packages.package("1.0.0", licenses=["MIT"]),
        packages.package_metadata(categories=["a"]),
    ]
    tenant.succeeds(packages.republish(tenant, repository, packages.package("2.0.0"), *changed))
    eventually(lambda: tenant.data() == {"version": "2.0.0"}, timeout=PATIENCE)

    assert "kappctrl_app_reconcile_success_total{" in kapp_controller.metrics()

    for obj in (installed, repository):
        tenant.delete(obj)
        tenant.goes(obj)
    assert not tenant.find(CONFIG_MAP, "made")
    assert not tenant.names(carvel.PACKAGE)

    # The rarer rights: a placeholder Secret, an apply, a review of a user, and an opting out.
    unfetched = {"fetch": [{"imgpkgBundle": {"image": "127.0.0.1/never-fetched"}}]}
    admin.apply(packages.package(app=unfetched, metadata={"namespace": GLOBAL_NAMESPACE}))
    packages.install(tenant, paused=True)
    eventually(lambda: tenant.find(SECRET, "shop-fetch-0"), timeout=PATIENCE)
    user = f"system:serviceaccount:{tenant.namespace}:{ACCOUNT}"
    with Client.connect(plane.kubeconfig_for(user=user)) as client:
        api = f"/apis/{carvel.PACKAGE.api_version}"
        client.request("DELETE", f"{api}/namespaces/{tenant.namespace}/packages")
    assert not tenant.names(carvel.PACKAGE)

    kapp_controller.announces_its_lead()
    stops_unrefused(process)
    stops_unrefused(sidecar)

    unwanted = ["delete secrets", "create packageinstalls.packaging.carvel.dev", "create services"]
    assert kapp_controller.granted([*NEVER, *unwanted]) == []
