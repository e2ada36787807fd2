"""Short ways to write a policy and to run it, on look-ups that record what they are asked."""

import builders

from kubeloop import Key, Kind
from kubeloop.cmd.kubeloop.policy.kinds import Kinds
from kubeloop.cmd.kubeloop.policy.offline import Snapshot
from kubeloop.policy import Engine, LookupFailed, Settings, Trigger, compile_policy

ANY_KIND = {"any": [{"resources": {"kinds": ["*"]}}]}
LABEL = {"patchStrategicMerge": {"metadata": {"labels": {"seen": "yes"}}}}


def thing(kind="ConfigMap", name="app", namespace="team", api_version="v1", metadata=(), **fields):
    metadata = {"uid": f"uid-{name}", **dict(metadata)}
    return builders.manifest(Kind(api_version, kind), Key(namespace, name), metadata, **fields)


def making(data=None, **fields):
    """The `generate` of a rule that makes the ConfigMap team/out."""
    head = {"apiVersion": "v1", "kind": "ConfigMap", "name": "out", "namespace": "team"}
    return head | ({} if data is None else {"data": {"data": data}}) | fields


def manifest(*rules, home="", **spec):
    """By default a rule is named `r` and matches every kind."""
    spec["rules"] = [{"name": "r", "match": ANY_KIND, **rule} for rule in rules]
    return thing("Policy" if home else "ClusterPolicy", "p", home, "kyverno.io/v1", spec=spec)


def compiled(*rules, **more):
    policy = compile_policy(manifest(*rules, **more))
    assert [str(problem) for problem in policy.problems] == []
    return policy


def problems(*rules, **more):
    return [(p.field, p.message) for p in compile_policy(manifest(*rules, **more)).problems]


class World(Snapshot):
    """`answers` holds the results of calls by path, URL, image or entry. Others fail."""

    def __init__(self, *objects, answers=(), exceptions=(), **settings):
        super().__init__(Kinds(objects), objects, {})
        self.answers, self.calls = dict(answers), []
        self.engine = Engine(
            self, self, settings=lambda: Settings(**settings), exceptions=lambda: exceptions
        )

    def evaluate(self, rule, trigger=None, home="", **more):
        policy = compiled(rule, home=home)
        trigger = trigger if isinstance(trigger, Trigger) else Trigger(trigger or thing())
        return self.engine.evaluate(policy, policy.rules[0], trigger, **more)

    def made(self, rule, trigger=None, home="", **more):
        """The generated objects. The first failure is raised."""
        generated = self.evaluate(rule, trigger, home, **more).generate()
        for failure in generated.failures:
            raise failure
        return [downstream.manifest for downstream in generated.downstream]

    def value(self, template, trigger=None, *, context=(), home="", **more):
        """What a template comes to."""
        rule = {"context": list(context), "generate": making({"v": template})}
        return self.made(rule, trigger, home, **more)[0]["data"]["v"]

    def resources(self, group, version, kind, subresource):
        return [] if kind == "Unknown" else super().resources(group, version, kind, subresource)

    def get(self, resource, key):
        self.calls.append(
            ("get", f"{resource.kind.kind}/{resource.subresource}".strip("/"), str(key))
        )
        return super().get(resource, key)

    def select(self, resource, namespace, label_selector):
        self.calls.append(("select", resource.kind.kind, namespace, label_selector))
        return super().select(resource, namespace, label_selector)

    def config_map(self, key):
        self.calls.append(("configMap", str(key)))
        try:
            return super().config_map(key)
        except LookupFailed:
            raise LookupFailed(f"no ConfigMap {key}") from None

    def api_call(self, method, path, body):
        return self._answer(path, method, body)

    def service_call(self, method, service, body):
        return self._answer(service.url, method, body, dict(service.headers))

    def image(self, reference, credentials):
        return self._answer(reference, credentials)

    def global_entry(self, name, projection):
        return self._answer(name, projection)

    def _answer(self, asked, *details):
        self.calls.append((asked, *details))
        if asked not in self.answers:
            raise LookupFailed(f"no answer for {asked}")
        return self.answers[asked]


def variable(name, **fields):
    return {"name": name, "variable": fields}


def config_map(name="cm", source="settings", namespace="team"):
    return {"name": name, "configMap": {"name": source, "namespace": namespace}}


def api_call(path, name="answer", **fields):
    return {"name": name, "apiCall": {"urlPath": path, **fields}}


def condition(key, operator="Equals", value=True):
    return {"key": key, "operator": operator, "value": value}
