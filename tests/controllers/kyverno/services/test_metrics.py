"""The `kyverno_*` metrics and the ConfigMap that shapes them."""

import json

import pytest

from kubeloop import Controller, Key, Kind
from kubeloop.informers import StaleCache
from kubeloop.policy import Trigger, compile_policy
from kubeloop.testing import eventually

CONFIG_MAP, NAMESPACE = Kind("v1", "ConfigMap"), Kind("v1", "Namespace")
CLUSTER_POLICY, POLICY = Kind("kyverno.io/v1", "ClusterPolicy"), Kind("kyverno.io/v1", "Policy")
RESULTS, DURATION = "kyverno_policy_results_total", "kyverno_policy_execution_duration_seconds"
RULES, CHANGES = "kyverno_policy_rule_info_total", "kyverno_policy_changes_total"

MATCH = {"any": [{"resources": {"kinds": ["Secret"]}}]}
MADE = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "name": "a",
    "namespace": "b",
    "data": {"data": {}},
}
GENERATE = {"name": "make", "match": MATCH, "generate": MADE}
VALIDATE = {"name": "check", "match": MATCH, "validate": {"failureAction": "Enforce", "deny": {}}}


@pytest.fixture
def ran(put):
    """Reports a run of one rule, for a trigger in some namespace."""
    policy = compile_policy(
        put(CLUSTER_POLICY, "p", namespace="", spec={"rules": [GENERATE]}).to_dict()
    )

    def ran(services, namespace, seconds=0.2, result="pass"):
        trigger = Trigger(
            {"kind": "Secret", "metadata": {"namespace": namespace}}, operation="CREATE"
        )
        services.metrics.rule_ran(policy, policy.rules[0], trigger, result, seconds)

    ran.policy = policy
    return ran


def buckets(services):
    return {one.labels["le"]: one.value for one in services.samples(f"{DURATION}_bucket")}


def test_a_run_is_counted_and_timed_under_kyvernos_labels(start, ran):
    services = start()
    ran(services, "shop", 0.25)
    ran(services, "shop", 40)
    services.metrics.refused(ran.policy, "make", "forbidden")

    (result,) = services.samples(RESULTS)
    assert result.value == 2
    assert result.labels == {
        "policy_name": "p",
        "policy_namespace": "-",
        "policy_type": "cluster",
        "policy_validation_mode": "audit",
        "policy_background_mode": "true",
        "rule_name": "make",
        "rule_type": "generate",
        "rule_result": "pass",
        "rule_execution_cause": "background_scan",
        "resource_kind": "Secret",
        "resource_namespace": "shop",
        "resource_request_operation": "create",
        "dry_run": "false",
    }
    assert [buckets(services)[bound] for bound in ("0.1", "0.25", "30", "+Inf")] == [0, 1, 1, 2]
    assert services.total(f"{DURATION}_sum", **result.labels) == 40.25
    assert (
        services.total("kubeloop_policy_refusals_total", rule_name="make", reason="forbidden") == 1
    )


def test_the_config_map_reshapes_the_metrics_while_they_run(start, put, ran):
    services = start()
    for namespace in ("shop", "bank", "kube-system", "stranger"):
        ran(services, namespace)
    exposure = {
        RESULTS: {"disabledLabelDimensions": ["resource_namespace"]},
        DURATION: {"bucketBoundaries": [5, 1]},
        "kyverno_info": {"enabled": False},
    }
    namespaces = {"include": ["shop", "bank", "kube-system"], "exclude": ["kube-*"]}
    data = {"metricsExposure": json.dumps(exposure), "namespaces": json.dumps(namespaces)}
    put(CONFIG_MAP, "kyverno-metrics", data=data)
    eventually(lambda: not services.samples("kyverno_info"))

    ran(services, "shop", 2)
    ran(services, "stranger")
    assert [one.value for one in services.samples(RESULTS)] == [3]
    assert "resource_namespace" not in services.samples(RESULTS)[0].labels
    assert buckets(services) == {"1": 0, "5": 1, "+Inf": 1}

    put(CONFIG_MAP, "kyverno-metrics", data={"bucketBoundaries": "3, 4", "metricsExposure": "{"})
    eventually(lambda: services.samples("kyverno_info"))
    ran(services, "shop")
    assert buckets(services) == {"3": 1, "4": 1, "+Inf": 1}

    put(CONFIG_MAP, "kyverno-metrics", data={"metricsRefreshInterval": "10ms"})
    eventually(lambda: not services.samples(RESULTS))


def test_many_namespaces_make_a_bounded_number_of_series_and_no_run_is_lost(start, ran):
    services = start()
    for number in range(1000):
        ran(services, f"team-{number}")
    counts = services.samples(f"{DURATION}_count")
    assert len(counts) < 300
    assert sum(one.value for one in counts) == 1000
    assert counts[-1].labels["resource_namespace"] == "(other)"


def test_each_rule_is_listed_and_each_change_of_a_spec_is_counted(start, put, kube_client, home):
    def changes():
        return {one.labels["policy_change_type"]: one.value for one in services.samples(CHANGES)}

    services = start()
    put(POLICY, "p", spec={"background": False, "rules": [VALIDATE]})
    made = put(POLICY, "p", spec={"background": False, "rules": [VALIDATE, GENERATE]})
    kube_client.update_status(
        {**made, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    )

    rules = eventually(lambda: services.samples(RULES, status_ready="true", policy_namespace=home))
    assert [(one.labels["rule_name"], one.labels["rule_type"], one.value) for one in rules] == [
        ("check", "validate", 1),
        ("make", "generate", 1),
    ]
    modes = {"policy_validation_mode": "enforce", "policy_background_mode": "false"}
    assert services.total(RULES, policy_type="namespaced", **modes) == 2
    kube_client.delete(POLICY, made.key)
    eventually(lambda: changes() == {"created": 1, "updated": 1, "deleted": 1})
    assert services.samples(RULES) == []


def test_any_controllers_reconciles_retries_and_drops_are_counted(start):
    class Failing(Controller):
        def reconcile(self, request):
            if request.key.name == "bad":
                raise StaleCache("no")

    services, failing = start(), Failing("failing", max_retries=2)
    failing.enqueue(Key("", "bad"))
    failing.enqueue(Key("", "good"))
    services.manager.add(failing)

    name = {"controller_name": "failing"}
    eventually(lambda: services.total("kyverno_controller_drop_total", **name) == 1)
    eventually(lambda: services.total("kyverno_controller_reconcile_total", **name) == 4)
    retries = services.samples("kyverno_controller_requeue_total", **name)
    assert {one.labels["num_requeues"]: one.value for one in retries} == {"1": 1, "2": 1}


def test_the_request_gauge_asks_its_source_and_survives_its_failure(start, home):
    def unready():
        raise StaleCache("not yet")

    services = start(version="1.2.3")
    services.metrics.count_update_requests(lambda: 7)
    assert services.total("kyverno_updaterequest_total", resource_namespace=home) == 7
    services.metrics.count_update_requests(unready)
    assert services.samples("kyverno_updaterequest_total") == []
    assert services.total("kyverno_info", version="1.2.3") == 1


def test_calls_are_counted_by_operation_client_kind_and_namespace(start, put, home):
    def operations(kind, **labels):
        found = services.samples("kyverno_client_queries_total", resource_kind=kind, **labels)
        return {one.labels["operation"] for one in found}

    services = start()
    client, policy = services.manager.client, put(POLICY, "p", spec={})
    client.update_status(client.update(client.get(POLICY, policy.key)))
    client.patch(POLICY, policy.key, {})
    client.delete(POLICY, policy.key)
    client.create(policy.to_dict() | {"metadata": policy.key._asdict()})
    client.update_status(client.get(NAMESPACE, home))

    written = {"Get", "Update", "UpdateStatus", "Patch", "Delete", "Create"}
    assert operations("Policy", client_type="kyverno", resource_namespace=home) == written
    eventually(lambda: operations("Policy", resource_namespace="") == {"List", "Watch"})
    in_no_namespace = operations("Namespace", client_type="dynamic", resource_namespace="")
    assert in_no_namespace == {"Get", "UpdateStatus"}
    assert operations("", client_type="apiserver") == {"RawAbsPath"}
