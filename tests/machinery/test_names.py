import pytest

from kubeloop.client import Invalid
from kubeloop.machinery import is_dns_label, is_dns_subdomain, is_path_segment

NAMES = [
    *("a", "0", "a-b", "a.b", "a--b", "A", "a_b", "a:b", "a b", "é", "a\n"),
    *("-a", "a-", ".a", "a.", "a..b", "a.-b", ".", "..", "...", "a/b", "a%b"),
    *("a" * length for length in (63, 64, 253, 254)),
]


@pytest.mark.parametrize(
    ("rule", "api_version", "kind"),
    [
        (is_dns_label, "v1", "Namespace"),
        (is_dns_subdomain, "v1", "ConfigMap"),
        (is_path_segment, "rbac.authorization.k8s.io/v1", "Role"),
    ],
)
def test_each_rule_is_the_servers(kube_client, rule, api_version, kind):
    def is_accepted(name):
        metadata = {"namespace": "default", "name": name}
        try:
            obj = {"apiVersion": api_version, "kind": kind, "metadata": metadata}
            return bool(kube_client.create(obj, dry_run=True))
        except Invalid:
            return False

    assert list(filter(rule, NAMES)) == list(filter(is_accepted, NAMES))
    assert not rule("")
