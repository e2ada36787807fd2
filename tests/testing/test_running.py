import pytest

from kubeloop import Client, Controller, Key, Kind, Manager
from kubeloop.client import BadRequest, Forbidden, ServerError
from kubeloop.informers import SyncTimeout
from kubeloop.testing import eventually, running

CONFIG_MAP = Kind("v1", "ConfigMap")


class Noting(Controller):
    def __init__(self, manager, namespace):
        super().__init__("noting")
        self.seen = set()
        self.watch(manager.informers.get(CONFIG_MAP, namespace=namespace))

    def reconcile(self, request):
        self.seen.add(request.key.name)


@pytest.fixture
def account(control_plane, kube_namespace, gadgets, tmp_path):
    (tmp_path / "all.yaml").write_text(f"""
apiVersion: v1
kind: ServiceAccount
metadata: {{namespace: {kube_namespace}, name: robot}}
---
apiVersion: {gadgets.kind.api_version}
kind: Gadget
metadata: {{namespace: {kube_namespace}, name: a}}
""")
    control_plane.apply(tmp_path, gadgets.crd())
    return Key(kube_namespace, "robot")


def test_a_manager_runs_for_the_length_of_the_block(control_plane, config_maps):
    manager = Manager(control_plane.client())
    manager.add(controller := Noting(manager, config_maps.namespace))
    with running(manager):
        config_maps.create("a")
        eventually(lambda: controller.seen == {"a"})
    assert manager.status()["state"] == "stopped"


def test_a_manager_that_cannot_start_says_why(control_plane, account):
    client = Client.connect(control_plane.kubeconfig_for(service_account=account))
    manager = Manager(client, sync_timeout=2)
    manager.add(Noting(manager, account.namespace))
    with pytest.raises(SyncTimeout), running(manager):
        pytest.fail("the block must not begin")


def test_a_service_accounts_kubeconfig_is_that_account(control_plane, account, gadgets):
    assert gadgets.get("a").uid
    with Client.connect(control_plane.kubeconfig_for(service_account=str(account))) as client:
        assert client.namespace == account.namespace
        with pytest.raises(Forbidden, match=f"system:serviceaccount:{account.namespace}:robot"):
            client.list(CONFIG_MAP)


def test_applying_an_unknown_field_fails(control_plane, config_maps):
    with pytest.raises((BadRequest, ServerError), match="dada"):
        control_plane.apply(config_maps.manifest("a", dada={}))
