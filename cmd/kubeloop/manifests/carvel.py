"""The manifests of kapp-controller."""

from ....controllers.carvel import crds
from ....controllers.carvel.kinds import (
    API_SERVICE,
    APP,
    INTERNAL_PACKAGE,
    PACKAGE,
    PACKAGE_INSTALL,
)
from .bundle import Bundle, Install, Json
from .rbac import EVENTS, READ, Account, allow, election
from .workloads import HEALTH_PORT, OWN_NAMESPACE, Size, container, deployment, mounts, serving

_GLOBAL_NAMESPACE = "kapp-controller-packaging-global"
_SERVICE = "packaging-api"
_API_SERVICE = f"{PACKAGE.version}.{PACKAGE.group}"
_API_PORT, _METRICS_PORT = 8443, 8080
_SHARED = "/run/kubeloop"
_SOCKET = f"{_SHARED}/sidecar.sock"


def kapp_controller(install: Install) -> Bundle:
    objects = [
        *_rights(install),
        deployment(
            install,
            _controller(install),
            initContainers=[_sidecar(install)],
            automountServiceAccountToken=False,  # it would be mounted in the sidecar too
            volumes=_volumes(),
        ),
        *_package_api(install),
    ]
    return Bundle(install, objects, crds.load(), further_namespaces=[_GLOBAL_NAMESPACE])


def _rights(install: Install) -> list[Json]:
    """None of them is for deploying, which kapp does as the App's own account."""
    account, packaging = Account(install), PACKAGE_INSTALL.group
    write = "create update patch delete"
    return [
        account.itself(),
        *account.everywhere(
            allow(f"{READ} {write}", APP.group, "apps"),
            allow("update", APP.group, "apps/status"),
            allow(f"{READ} patch", packaging, "packageinstalls packagerepositories"),
            allow("update", packaging, "packageinstalls/status packagerepositories/status"),
            allow("update", packaging, "packageinstalls/finalizers"),  # to own their Apps
            # Repositories write through the package API, which stores as the internal kinds.
            allow("list create update delete", PACKAGE.group, "packages"),
            allow("create update delete", PACKAGE.group, "packagemetadatas"),
            allow(
                f"{READ} {write}",
                INTERNAL_PACKAGE.group,
                "internalpackages internalpackagemetadatas",
            ),
            allow(f"{READ} create", "", "secrets"),  # it creates empty pull Secrets
            allow(f"{READ} create patch delete", "", "configmaps"),  # and repositories' records
            allow("get", "", "serviceaccounts"),
            allow("create", "", "serviceaccounts/token"),
            allow(f"{READ} update", "", "namespaces"),  # to opt one out of the global Packages
            allow("get update", API_SERVICE.group, "apiservices", names=[_API_SERVICE]),
        ),
        *account.at_home(*election(install.name), EVENTS),
        account.bound_to("system:auth-delegator"),
        account.bound_to("extension-apiserver-authentication-reader", namespace="kube-system"),
    ]


def _controller(install: Install) -> Json:
    token = {"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}
    return container(
        install,
        "controller",
        Size("120m", "256Mi", "2Gi"),  # with ten kapps at once
        [
            "--leaderElection",
            f"--packaging-global-namespace={_GLOBAL_NAMESPACE}",
            f"--metrics-bind-address=:{_METRICS_PORT}",
            f"--health-probe-bind-address=:{HEALTH_PORT}",
        ],
        {
            "KAPPCTRL_SYSTEM_NAMESPACE": OWN_NAMESPACE,
            "KAPPCTRL_API_PORT": str(_API_PORT),
            "KAPPCTRL_SIDECAREXEC_SOCK": _SOCKET,
            "KAPPCTRL_MEM_TMP_DIR": f"{_SHARED}/work",
        },
        # The controllers wait for the package API to answer through the Service, and the Service
        # sends nothing to a Pod that is not ready.
        **serving(api=_API_PORT, metrics=_METRICS_PORT, ready="/readyz?exclude=controllers"),
        volumeMounts=[*mounts(shared=_SHARED, controller_tmp="/tmp"), token | {"readOnly": True}],
    )


def _sidecar(install: Install) -> Json:
    """As a restarting init container it stops last, so that running Apps can finish."""
    return container(
        install,
        "sidecar",
        Size("120m", "128Mi", "2Gi"),
        ["--sidecarexec"],
        {"KAPPCTRL_SIDECAREXEC_SOCK": _SOCKET, "HOME": "/tmp"},
        restartPolicy="Always",
        startupProbe={
            "exec": {"command": ["test", "-S", _SOCKET]},
            "periodSeconds": 1,
            "failureThreshold": 120,
        },
        volumeMounts=mounts(shared=_SHARED, sidecar_tmp="/tmp"),
    )


def _volumes() -> list[Json]:
    """What may hold a key or a Secret's value is in memory."""
    token = [
        {"serviceAccountToken": {"path": "token", "expirationSeconds": 3600}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", **OWN_NAMESPACE}]}},
    ]
    sizes = {"shared": "1Gi", "controller-tmp": "64Mi", "sidecar-tmp": "512Mi"}
    return [
        *({"name": n, "emptyDir": {"medium": "Memory", "sizeLimit": s}} for n, s in sizes.items()),
        {"name": "token", "projected": {"sources": token}},
    ]


def _package_api(install: Install) -> list[Json]:
    ports = [
        {"name": "api", "port": 443, "targetPort": "api"},
        {"name": "metrics", "port": _METRICS_PORT, "targetPort": "metrics"},
    ]
    registration = {  # each replica adds its certificate as the caBundle
        "group": PACKAGE.group,
        "version": PACKAGE.version,
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "service": {"namespace": install.namespace, "name": _SERVICE, "port": 443},
    }
    return [
        install.object(
            "v1", "Service", _SERVICE, spec={"selector": install.labels, "ports": ports}
        ),
        install.cluster_object(*API_SERVICE, _API_SERVICE, spec=registration),
    ]
