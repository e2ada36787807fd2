"""The manifests of the three Kyverno programs."""

from ....controllers.kyverno import crds
from ....controllers.kyverno.webhook_cleaner import KYVERNOS, MUTATING, VALIDATING
from .bundle import Bundle, Install, Json, to_yaml
from .rbac import EVENTS, READ, WATCH, Account, allow, election
from .workloads import (
    HEALTH_PORT,
    OWN_NAME,
    OWN_NAMESPACE,
    Size,
    container,
    deployment,
    job,
    mounts,
    serving,
)

_GROUP = "kyverno.io"
_METRICS_PORT = 8000
_ENDPOINTS = (f"--metricsPort={_METRICS_PORT}", f"--healthAddress=:{HEALTH_PORT}")
_POLICY_CRDS = ("clusterpolicies", "policies", "policyexceptions", "globalcontextentries")

# What policies may name unless the cluster's owner adds more. No Secrets, and nothing is written
# that runs code or grants rights.
_TRIGGERS = {
    "": "pods services serviceaccounts persistentvolumeclaims",
    "apps": "deployments statefulsets daemonsets",
    "batch": "jobs cronjobs",
    "networking.k8s.io": "ingresses",
}
_GENERATED = {"": "configmaps resourcequotas limitranges", "networking.k8s.io": "networkpolicies"}

_SYSTEM_NAMESPACES = ("kube-system", "kube-public", "kube-node-lease")
_IGNORED_KINDS = ("Event", "Node", "APIService", "ReplicaSet")  # as by Kyverno's chart


def standalone(install: Install) -> Bundle:
    status = allow("patch", _GROUP, "clusterpolicies/status policies/status")
    objects = [
        *_background_rights(install, everywhere=[status], at_home=[]),
        install.object("v1", "ConfigMap", "kyverno", data={"resourceFilters": _filters(install)}),
        _background_deployment(install, "--standalone"),
    ]
    return Bundle(install, objects, crds.load(*_POLICY_CRDS))


def beside_kyverno(install: Install) -> Bundle:
    """With no `kyverno` ConfigMap: the one that is there configures the admission controller."""
    requests = [
        allow(f"{READ} delete", _GROUP, "updaterequests"),
        allow("patch", _GROUP, "updaterequests/status"),
    ]
    objects = [
        *_background_rights(install, everywhere=[], at_home=requests),
        _background_deployment(install),
    ]
    user = f"system:serviceaccount:{install.namespace}:{install.name}"
    note = (
        "Scale Kyverno's background controller to 0, and give its admission controller\n"
        f"--backgroundServiceAccountName={user}"
    )
    return Bundle(install, objects, crds.load(*_POLICY_CRDS, "updaterequests"), note)


def _background_rights(
    install: Install, *, everywhere: list[Json], at_home: list[Json]
) -> list[Json]:
    account = Account(install)
    return [
        account.itself(),
        *account.everywhere(
            allow(READ, _GROUP, "clusterpolicies policies"),
            allow(WATCH, _GROUP, "policyexceptions globalcontextentries"),
            allow(READ, "", "namespaces configmaps"),  # the latter for context entries
            allow(WATCH, "apiextensions.k8s.io", "customresourcedefinitions"),
            allow(WATCH, "apiregistration.k8s.io", "apiservices"),
            EVENTS,
            *everywhere,
        ),
        *account.at_home(
            allow("create patch delete", "", "configmaps"),  # a record for each policy
            *election("kyverno-background-controller"),
            *at_home,
        ),
        *account.extensible(
            "rbac.kyverno.io/aggregate-to-background-controller",
            *_rules(READ, _TRIGGERS),
            *_rules(f"{READ} create update patch delete", _GENERATED),
        ),
    ]


def _background_deployment(install: Install, *args: str) -> Json:
    main = container(
        install,
        "controller",
        Size("100m", "128Mi", "512Mi"),
        [*args, *_ENDPOINTS],
        {"KYVERNO_NAMESPACE": OWN_NAMESPACE, "KYVERNO_POD_NAME": OWN_NAME},
        **serving(metrics=_METRICS_PORT),
        volumeMounts=mounts(apicall="/var/run/secrets/kyverno/apicall"),
    )
    # Service calls carry it. The API server refuses a token for this audience.
    token = {"path": "token", "audience": "kyverno-svc.kyverno.io", "expirationSeconds": 3600}
    volume = {"name": "apicall", "projected": {"sources": [{"serviceAccountToken": token}]}}
    return deployment(install, main, volumes=[volume])


def _filters(install: Install) -> str:
    """The program's own namespace is among them, or its records could be triggers."""
    namespaces = dict.fromkeys((install.namespace, *_SYSTEM_NAMESPACES))
    groups = [f"[*/*,{name},*]" for name in namespaces]
    groups += [f"[{kind},*,*]" for kind in _IGNORED_KINDS]
    return "".join(f"{group}\n" for group in groups)


def gr_cleanup(install: Install) -> Bundle:
    account = Account(install)
    main = container(
        install,
        "controller",
        Size("20m", "96Mi", "256Mi"),
        ["--leaderElection", *_ENDPOINTS],
        {"KYVERNO_NAMESPACE": OWN_NAMESPACE},
        **serving(metrics=_METRICS_PORT),
    )
    objects = [
        account.itself(),
        *account.everywhere(allow(READ, _GROUP, "clusterpolicies"), allow(READ, "", "namespaces")),
        *account.at_home(
            allow(f"{READ} delete", _GROUP, "generaterequests"), *election(install.name), EVENTS
        ),
        *account.extensible(
            "kubeloop.dev/aggregate-to-gr-cleanup",
            *_rules("get", _TRIGGERS),
            *_rules("get delete", _GENERATED),
        ),
        deployment(install, main),
    ]
    return Bundle(install, objects, crds.load("generaterequests", "clusterpolicies"))


def _rules(verbs: str, by_group: dict[str, str]) -> list[Json]:
    return [allow(verbs, group, resources) for group, resources in by_group.items()]


def cleaner_job(install: Install) -> Bundle:
    account = Account(install)
    objects = [account.itself(), *_cleaner_rights(account), job(install, _cleaner(install))]
    note = "The Job runs at once. Beside a running Kyverno, it turns off admission control."
    return Bundle(install, objects, note=note)


def cleaner_init(install: Install, account: str) -> Bundle:
    snippet = to_yaml({"initContainers": [_cleaner(install)]})
    note = f"Add this to the spec of the Pods that run as {account}:\n{snippet}"
    return Bundle(install, _cleaner_rights(Account(install, account)), note=note)


def _cleaner_rights(account: Account) -> list[Json]:
    return account.everywhere(
        *(
            allow(
                "delete",
                kind.group,
                f"{kind.kind.lower()}s",
                names=[one.name for one in KYVERNOS if one.kind == kind],
            )
            for kind in (MUTATING, VALIDATING)
        )
    )


def _cleaner(install: Install) -> Json:
    return container(install, "webhook-cleaner", Size("20m", "64Mi", "256Mi"))
