import pytest

from kubeloop import Object
from kubeloop.controllers.carvel.packaging.app_spec import app_spec
from kubeloop.controllers.carvel.packaging.placeholders import with_placeholders


def secrets(*names):
    return [{"secretRef": {"name": name}} for name in names]


def spec_for(template, annotations=(), **spec):
    annotations = {f"ext.packaging.carvel.dev/{k}": v for k, v in dict(annotations).items()}
    install = Object({"metadata": {"annotations": annotations}, "spec": spec})
    package = Object({"spec": {"template": {"spec": template}}})
    return app_spec(install, package, default_sync_period=600)


def steps_for(steps, annotations=(), values=()):
    return spec_for({"template": steps}, annotations, values=secrets(*values))["template"]


CHOICES = {
    "serviceAccountName": "root",
    "cluster": {"namespace": "far"},
    "defaultNamespace": "there",
    "paused": True,
    "canceled": True,
    "noopDelete": True,
    "syncPeriod": "1h0m0s",
}


def test_the_install_hands_its_choices_to_the_app():
    assert spec_for({"deploy": [], "syncPeriod": "1s"}, **CHOICES) == {"deploy": [], **CHOICES}


def test_a_package_cannot_make_the_choices_that_the_install_leaves_out():
    assert spec_for(CHOICES) == {"syncPeriod": "10m0s"}


def test_values_follow_the_package_s_own_in_the_first_step_that_takes_them():
    own = [{"path": "own.yml"}]
    steps = [{"sops": {}}, {"cue": {}}, {"helmTemplate": {"valuesFrom": own}}, {"ytt": {}}]
    assert steps_for(steps, values=["b", "a"]) == [
        *steps[:2],
        {"helmTemplate": {"valuesFrom": [*own, *secrets("b", "a")]}},
        {"ytt": {}},
    ]


def test_cue_gets_the_values_when_nothing_else_takes_them():
    assert steps_for([{"cue": {}}], values=["a"]) == [{"cue": {"valuesFrom": secrets("a")}}]


def test_ytt_paths_are_ordered_by_suffix_as_text_and_come_before_overlays():
    annotations = {
        "ytt-paths-from-secret-name.2": "two",
        "ytt-paths-from-secret-name.10": "ten",
        "ytt-paths-from-secret-name": "plain",
        "ytt-paths-from-secret-names": "another annotation",
        "ytt-data-values-overlays": "",
    }
    steps = [{"ytt": {"inline": {"pathsFrom": secrets("own")}}}, {"ytt": {}}]
    assert steps_for(steps, annotations, ["values"]) == [
        {"ytt": {"inline": {"pathsFrom": secrets("own", "plain", "ten", "two", "values")}}},
        {"ytt": {}},
    ]


def test_the_first_helm_step_and_the_first_ytt_step_each_get_their_annotations():
    annotations = {
        "helm-template-name": "release",
        "helm-template-namespace": "there",
        "helm-template-values-from-secret-name.b": "second",
        "helm-template-values-from-secret-name.a": "first",
        "ytt-paths-from-secret-name": "overlay",
        "ytt-data-values-overlays": "",
    }
    steps = [{"helmTemplate": {"name": "own"}}, {"helmTemplate": {}}, {"ytt": {}}]
    values = secrets("first", "second", "values")
    assert steps_for(steps, annotations, ["values"]) == [
        {"helmTemplate": {"name": "release", "namespace": "there", "valuesFrom": values}},
        {"helmTemplate": {}},
        {"ytt": {"inline": {"pathsFrom": secrets("overlay")}}},
    ]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        *(({kind: {}}, {kind: secrets("key")[0]}) for kind in ("git", "http", "imgpkgBundle")),
        ({"image": secrets("own")[0]}, {"image": secrets("key")[0]}),
        ({"helmChart": {"repository": {}}}, {"helmChart": {"repository": secrets("key")[0]}}),
        ({"helmChart": {"name": "a"}}, {"helmChart": {"name": "a"}}),
        ({"inline": {}}, {"inline": {}}),
    ],
)
def test_an_annotation_names_the_secret_of_one_fetch(source, expected):
    annotations = {"fetch-1-secret-name": "key", "fetch-7-secret-name": "beyond"}
    spec = spec_for({"fetch": [{"git": {}}, source]}, annotations)
    assert spec["fetch"] == [{"git": {}}, expected]


def test_only_images_and_bundles_without_a_secret_get_a_placeholder():
    fetch = [{"git": {}}, {"image": {}}, {"image": secrets("own")[0]}, {"imgpkgBundle": {}}]
    entries, names = with_placeholders(Object({"metadata": {"name": "shop"}}), fetch)
    assert names == ["shop-fetch-1", "shop-fetch-3"]
    first, second = secrets(*names)
    assert entries == [fetch[0], {"image": first}, fetch[2], {"imgpkgBundle": second}]
