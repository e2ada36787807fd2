"""A minimal controller: each Widget gets a ConfigMap that holds its size.

kubectl apply -f examples/widgets.yaml
python examples/widgets.py &
kubectl apply -f examples/gear.yaml
kubectl get configmaps --watch
"""

from kubeloop import Controller, Kind, Manager, Request

WIDGET = Kind("example.com/v1", "Widget")
CONFIG_MAP = Kind("v1", "ConfigMap")


class Widgets(Controller):
    def __init__(self, manager: Manager) -> None:
        super().__init__("widgets", workers=4)
        self.client = manager.client
        self.widgets = manager.informers.get(WIDGET)
        self.watch(self.widgets)
        self.owns(manager.informers.get(CONFIG_MAP), by=self.widgets)

    def reconcile(self, request: Request) -> None:
        widget = self.widgets.lister.get(request.key)
        if widget is None:
            return
        metadata = {"namespace": widget.namespace, "name": widget.name}
        data = {"size": str(widget["spec"]["size"])}
        config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        self.client.apply(config_map, owner=widget)


if __name__ == "__main__":
    manager = Manager(leader_election="widgets")  # a Lease name; omit it to run without election
    manager.add(Widgets(manager))
    manager.run()  # until SIGTERM or SIGINT
