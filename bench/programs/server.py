"""What the API server says that it was asked to do."""

from collections.abc import Collection

from prometheus_client.parser import text_string_to_metric_families

from kubeloop import Client

WRITES = frozenset({"POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"})


def requests(client: Client, verbs: Collection[str], resources: Collection[str]) -> int:
    """How many it has served since it started, dry runs included."""
    lines = client.request("GET", "/metrics", headers={"Accept": "text/plain"}).decode()
    wanted = (line for line in lines.splitlines() if line.startswith("apiserver_request_total{"))
    return sum(
        int(sample.value)
        for family in text_string_to_metric_families("\n".join(wanted))
        for sample in family.samples
        if sample.labels["verb"] in verbs and sample.labels["resource"] in resources
    )
