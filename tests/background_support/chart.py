"""The arguments and rights that Kyverno's Helm chart gives its background controller."""

from .rbac import allow, grant

CHART = """--disableMetrics=false --otelConfig=prometheus --metricsPort=8000 --resyncPeriod=15m
--enableConfigMapCaching=true --controllerRuntimeMetricsAddress=:8080 --enableDeferredLoading=true
--maxAPICallResponseLength=2000000 --apiCallTimeout=30s --maxGlobalContextEntries=0
--loggingFormat=text --v=2 --omitEvents=PolicyApplied,PolicySkipped --enablePolicyException=false
--enableReporting=validate,mutate,mutateExisting,imageVerify,generate"""
READ, WRITE = "get list watch", "create update patch delete"
KYVERNOS = "policies clusterpolicies updaterequests globalcontextentries"


def grant_as_the_chart(client, user):
    """Of the kinds that it may write, and that `view` lets it read, these tests use one."""
    ours = " ".join(f"{name} {name}/status" for name in KYVERNOS.split())
    rules = [
        allow("get", "apiextensions.k8s.io", "customresourcedefinitions"),
        allow(f"{READ} {WRITE}", "kyverno.io", f"{ours} policyexceptions"),
        allow(READ, "", "namespaces configmaps"),
        allow(WRITE, "", "configmaps"),
        *(allow(f"{READ} create patch update", group, "events") for group in ("", "events.k8s.io")),
    ]
    grant(client, user, rules)
    lease = allow("get update patch delete", "coordination.k8s.io", "leases")
    rules = [
        allow("create", "coordination.k8s.io", "leases"),
        lease | {"resourceNames": ["kyverno-background-controller"]},
        allow(f"{READ} create", "", "secrets"),
    ]
    grant(client, user, rules, "kyverno")
