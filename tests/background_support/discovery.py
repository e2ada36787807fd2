"""An aggregated API that does not answer."""

from builders import manifest

from kubeloop import Kind


def break_api(client, group):
    """Register `group` with a Service that does not exist, and return the APIService."""
    spec = {
        "group": group,
        "version": "v1",
        "service": {"namespace": "default", "name": "absent"},
        "groupPriorityMinimum": 1,
        "versionPriority": 1,
    }
    kind = Kind("apiregistration.k8s.io/v1", "APIService")
    return client.create(manifest(kind, f"v1.{group}", spec=spec))
