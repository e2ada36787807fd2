"""Small policies and their objects.

Unless a test says otherwise, a trigger is a ConfigMap labelled `trigger`, and what it generates is
a Secret of the same name, all in the test's own namespace.
"""

import base64
import contextlib
import uuid

from builders import manifest

from kubeloop import Key, Kind
from kubeloop.client import NotFound
from kubeloop.controllers import get_condition
from kubeloop.testing import eventually

from .program import PATIENCE

CLUSTER_POLICY, POLICY = Kind("kyverno.io/v1", "ClusterPolicy"), Kind("kyverno.io/v1", "Policy")
CONFIG_MAP, SECRET = Kind("v1", "ConfigMap"), Kind("v1", "Secret")
NAMESPACE, QUOTA = Kind("v1", "Namespace"), Kind("v1", "ResourceQuota")
PREFIX = "generate.kyverno.io/"
NAME = "{{ request.object.metadata.name }}"


class World:
    """One test's namespace and policy."""

    def __init__(self, client, program=None):
        self.client, self.program = client, program
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.policy_kind, self.policy_key = CLUSTER_POLICY, Key("", self.name)
        self.namespace()
        self.vault = self.namespace("-vault").name

    def namespace(self, suffix=""):
        return self.client.create(manifest(NAMESPACE, self.name + suffix))

    def key(self, name):
        return Key.parse(name) if "/" in name else Key(self.name, name)

    # Rules.

    def match(self, kind="ConfigMap", **more):
        selector = {"matchExpressions": [{"key": "trigger", "operator": "Exists"}]}
        resources = {"kinds": [kind], "namespaces": [self.name], "selector": selector, **more}
        return {"any": [{"resources": resources}]}

    def rule(self, form="data", *, name="rule", value="1", match=None, also=None, **generate):
        secret = {"apiVersion": "v1", "kind": "Secret", "name": NAME, "namespace": self.name}
        vault = {"namespace": self.vault}
        listed = {**vault, "kinds": ["v1/Secret"], "selector": {"matchLabels": {"share": "yes"}}}
        forms = {
            "data": {**secret, "data": {"stringData": {"value": value}}},
            "clone": {**secret, "clone": {**vault, "name": "a"}},
            "cloneList": {"namespace": self.name, "cloneList": listed},
        }
        body = {**forms[form], **generate}
        return {"name": name, "match": match or self.match(), "generate": body, **(also or {})}

    def mutation(self, patch, *, name="rule", target="target", match=None, **mutate):
        targets = [{"apiVersion": "v1", "kind": "Secret", "namespace": self.name, "name": target}]
        field = "patchesJson6902" if isinstance(patch, str) else "patchStrategicMerge"
        body = {"targets": targets, field: patch, **mutate}
        return {"name": name, "match": match or self.match(), "mutate": body}

    # The policy.

    def put_policy(self, *rules, **spec):
        policy = manifest(self.policy_kind, self.policy_key, spec={"rules": list(rules), **spec})
        return self.client.apply(policy)

    def policy(self, *rules, **spec):
        self.put_policy(*rules, **spec)
        return self.ready(True)

    def ready(self, expected):
        def condition():
            policy = self.client.get(self.policy_kind, self.policy_key)
            ready = get_condition(policy, "Ready") or {}
            assert ready.get("observedGeneration") == policy.generation
            assert ready["status"] == str(expected), ready
            return ready["message"]

        return eventually(condition, timeout=PATIENCE)

    def record(self):
        records = self.client.list(CONFIG_MAP, label_selector="kubeloop.dev/policy-record")
        name = str(self.policy_key)
        return next((r for r in records if r.annotations["kubeloop.dev/policy"] == name), None)

    def delete_policy(self, *, wait=True):
        with contextlib.suppress(NotFound):
            self.client.delete(self.policy_kind, self.policy_key)
        if wait:
            eventually(lambda: self.record() is None, timeout=PATIENCE)

    def errors(self):
        events = self.client.list(
            Kind("events.k8s.io/v1", "Event"), field_selector={"regarding.name": self.name}
        )
        return "\n".join(event["note"] for event in events if event["reason"] == "PolicyError")

    # Objects.

    def trigger(self, name="a", **data):
        return self.trigger_of(CONFIG_MAP, name, data=data)

    def trigger_of(self, kind, name="a", **fields):
        labelled = {"labels": {"trigger": ""}}
        return self.client.create(manifest(kind, self.key(name), labelled, **fields))

    def write_status(self, name="a"):
        """Of a ResourceQuota."""
        status = {"status": {"used": {"pods": "1"}}}
        self.client.patch(QUOTA, self.key(name), status, subresource="status")

    def hide(self, kind, name):
        """Put an object in `resourceFilters`, in place of any other."""
        filters = {"resourceFilters": f"[{kind},{self.name},{name}]"}
        self.client.apply(manifest(CONFIG_MAP, "kyverno/kyverno", data=filters))

    def edit(self, name="a", **data):
        return self.client.patch(CONFIG_MAP, self.key(name), {"data": data})

    def unmatch(self, name="a"):
        self.client.patch(CONFIG_MAP, self.key(name), {"metadata": {"labels": {"trigger": None}}})

    def secret(self, name, value="1", labels=None):
        secret = manifest(SECRET, self.key(name), {"labels": labels}, stringData={"value": value})
        return self.client.create(secret)

    def source(self, name="a", value="1"):
        return self.secret(f"{self.vault}/{name}", value, {"share": "yes"})

    def set(self, name, **values):
        return self.client.patch(SECRET, self.key(name), {"stringData": values})

    def delete(self, kind, name="a"):
        self.client.delete(kind, self.key(name))

    def get(self, name="a", kind=SECRET):
        try:
            return self.client.get(kind, self.key(name))
        except NotFound:
            return None

    def values(self, name="a"):
        secret = self.get(name)
        data = secret and secret.at("data", default={})
        return data and {key: base64.b64decode(text).decode() for key, text in data.items()}

    def value(self, name="a"):
        values = self.values(name)
        return None if values is None else values.get("value", "")

    def becomes(self, value, name="a"):
        """None: there is no such Secret."""

        def check():
            assert self.value(name) == value
            return True

        eventually(check, timeout=PATIENCE)

    def stays(self, value, name="a"):
        self.catch_up()
        assert self.value(name) == value

    def catch_up(self):
        """Wait until the program has been told of every write so far, and has acted on it."""
        self.program.settle()
        for _ in range(2):  # the second round is for what it wrote in the first
            before = self.program.metric("kyverno_policy_changes_total", policy_name="beat")
            beat = manifest(CLUSTER_POLICY, "beat", spec={"rules": []})
            self.client.create(beat)
            self.client.delete(CLUSTER_POLICY, "beat")
            eventually(
                lambda before=before: (
                    self.program.metric("kyverno_policy_changes_total", policy_name="beat")
                    >= before + 2
                ),
                timeout=PATIENCE,
            )
            self.program.settle()
