"""The `kyverno` ConfigMap, exceptions, and Events."""

import pytest

from kubeloop import Kind
from kubeloop.manager import EventOptions
from kubeloop.policy import Policy, Settings
from kubeloop.testing import eventually

CONFIG_MAP, NAMESPACE, POD = Kind("v1", "ConfigMap"), Kind("v1", "Namespace"), Kind("v1", "Pod")
EXCEPTION = Kind("kyverno.io/v2", "PolicyException")
EVENT = Kind("v1", "Event")


def test_filters_hide_what_they_name_and_a_bad_one_spoils_no_other(start, put, caplog):
    filters = """[*/*,kube-system,*] ignored [Event,*,*]
        [a/b/c/d/e,*,*][Pod/binding,*,*] [Node] [Secret, padded,*]
        [apps/v1/Deployment,t?am,web-*]"""
    put(CONFIG_MAP, "kyverno", data={"resourceFilters": filters})
    filtered, deployment = start().config.filtered, Kind("apps/v1", "Deployment")

    assert filtered(POD, "kube-system", "dns", "status")
    assert filtered(NAMESPACE, "", "kube-system")
    assert filtered(Kind("events.k8s.io/v1", "Event"), "shop", "a")
    assert filtered(POD, "shop", "a", "binding")
    assert filtered(deployment, "team", "web-1")
    assert not filtered(POD, "shop", "a")
    assert not filtered(NAMESPACE, "", "team")
    assert not filtered(deployment, "team", "db")
    assert not filtered(Kind("v1", "Node"), "", "a")  # an omitted name is the empty glob
    assert not filtered(Kind("v1", "Secret"), "padded", "a")
    assert caplog.text.count("[a/b/c/d/e,*,*] is ignored") == 1


def test_settings_follow_the_config_map_as_it_comes_changes_and_goes(
    start, put, kube_client, caplog
):
    services = start(config_name="mine", deferred_loading=False, tenant_service_calls=True)
    flags = {"deferred_loading": False, "tenant_service_calls": True}
    assert services.settings() == Settings(**flags)

    good = {"defaultRegistry": "r.test:5000", "enableDefaultRegistryMutation": "false"}
    put(CONFIG_MAP, "mine", data=good | {"maxContextSize": "1Ki", "resourceFilters": "[Pod,*,*]"})
    eventually(lambda: services.settings() == Settings("r.test:5000", False, 1024, **flags))

    bad = {"defaultRegistry": "https://r.test", "enableDefaultRegistryMutation": "no way"}
    made = put(CONFIG_MAP, "mine", data=bad | {"maxContextSize": "1k"})
    eventually(lambda: all(f"{key} in the ConfigMap" in caplog.text for key in bad))
    assert services.settings() == Settings(max_context_size=1000, **flags)

    kube_client.delete(CONFIG_MAP, made.key)
    eventually(lambda: services.settings() == Settings(**flags))
    assert not services.config.filtered(POD, "shop", "a")


def test_exceptions_count_only_in_the_chosen_namespace_and_only_if_sound(
    start, put, kube_client, home, caplog
):
    def exempt(name, namespace, kind="Pod"):
        rules = [{"policyName": "p", "ruleNames": ["*"]}]
        spec = {"exceptions": rules, "match": {"any": [{"resources": {"kinds": [kind]}}]}}
        return put(EXCEPTION, name, namespace=namespace, spec=spec)

    def names(services):
        return sorted(exception.key.name for exception in services.exceptions())

    here, _, _ = exempt("here", home), exempt("away", "default"), exempt("bad", home, "a/b/c/d/e")
    off, one, everywhere = (start(exception_namespace=name) for name in ("", home, "*"))
    assert (names(off), names(one), names(everywhere)) == ([], ["here"], ["away", "here"])
    assert f"{home}/bad" in caplog.text

    exempt("bad", home)
    kube_client.delete(EXCEPTION, here.key)
    eventually(lambda: names(one) == ["bad"])


@pytest.fixture
def policy(home):
    return Policy(Kind("kyverno.io/v1", "Policy"), "quota", home, "policy-uid")


@pytest.fixture
def events(kube_client, home):
    return lambda: {
        (
            event["reportingComponent"],
            event["involvedObject"]["name"],
            event.at("related", "name"),
            f"{event['type']} {event['reason']} {event['action']}: {event['message']}",
        )
        for event in kube_client.list(EVENT, namespace=home)
    }


def test_events_have_kyvernos_words(start, put, policy, events):
    made = put(CONFIG_MAP, "kyverno", data={"generateSuccessEvents": "true"})
    report = start().events
    report.generated(policy, "r", made)
    report.mutated(policy, made.to_dict())
    report.failed(policy, "r", made, "no room", generates=False)
    report.failed(policy, "", None, "no kind", generates=True)

    generate, mutate, applied = "kyverno-generate", "kyverno-mutate", "Normal PolicyApplied"
    created = "Created ConfigMap kyverno as a result of applying policy quota/r"
    expected = {
        (generate, "quota", "kyverno", f"{applied} Resource Generated: resource generated"),
        (generate, "kyverno", None, f"{applied} None: {created}"),
        (mutate, "quota", "kyverno", f"{applied} Resource Mutated: resource mutated"),
        (mutate, "quota", "kyverno", "Warning PolicyError None: policy quota/r error: no room"),
        (generate, "quota", None, "Warning PolicyError None: policy quota error: no kind"),
    }
    eventually(lambda: events() == expected)


@pytest.mark.parametrize(
    ("data", "omitted", "count"),
    [
        ({}, (), 1),
        ({"generateSuccessEvents": "true"}, ("PolicyApplied",), 1),
        ({"generateSuccessEvents": "true"}, ("PolicyError",), 3),
        ({"generateSuccessEvents": "true", "successEventActions": "X, Resource Mutated"}, (), 2),
    ],
)
def test_the_config_map_and_the_flag_choose_the_events(start, put, policy, data, omitted, count):
    made = put(CONFIG_MAP, "kyverno", data=data)
    # With no room in the queue, each Event that is wanted is counted at once.
    services = start(events=EventOptions(max_queued=0), omit_events=frozenset(omitted))
    services.events.generated(policy, "r", made)
    services.events.mutated(policy, made)
    services.events.failed(policy, "r", made, "no room", generates=True)
    assert services.total("kyverno_events_dropped_total") == count
