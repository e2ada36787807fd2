"""What `kubeloop manifests` prints. test_manifests_at_work.py applies and runs it."""

import re
from pathlib import Path

import pytest
import yaml

from kubeloop.cmd import program
from kubeloop.cmd.kubeloop import main

ROOT = Path(__file__).resolve().parents[2]
WORKLOADS = [
    "background-controller",
    "background-controller --standalone",
    "gr-cleanup",
    "kapp-controller",
    "webhook-cleaner",
]


@pytest.fixture
def printed(capsys):
    def printed(line):
        assert main(["manifests", *line.split()]) == 0
        return list(yaml.safe_load_all(capsys.readouterr().out))

    return printed


def of_kind(objects, *kinds):
    return [one for one in objects if one["kind"] in kinds]


def pod_of(objects):
    (workload,) = of_kind(objects, "Deployment", "Job")
    return workload["spec"]["template"]["spec"]


def containers_of(objects):
    return pod_of(objects).get("initContainers", []) + pod_of(objects)["containers"]


@pytest.mark.parametrize("line", WORKLOADS)
def test_every_container_is_confined_and_runs_the_given_image(printed, line):
    (user,) = set(re.findall(r"^USER (\d+):", (ROOT / "deploy/Dockerfile").read_text(), re.M))
    for container in containers_of(printed(f"{line} --image=registry.invalid:5000/a/b:1")):
        assert container["image"] == "registry.invalid:5000/a/b:1"
        assert "imagePullPolicy" not in container
        assert container["resources"]["limits"]["memory"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["securityContext"]["runAsUser"] == int(user) != 0


def test_without_an_image_none_is_ever_pulled(capsys):
    main(["manifests", "kapp-controller"])
    out, err = capsys.readouterr()
    images = {(c["image"], c["imagePullPolicy"]) for c in containers_of([*yaml.safe_load_all(out)])}
    assert images == {(f"kubeloop:{program.version()}", "Never")}
    assert "No --image" in err


@pytest.mark.parametrize("line", WORKLOADS)
def test_the_namespace_reaches_every_object_and_subject(printed, line):
    text = yaml.safe_dump_all(printed(f"--namespace=elsewhere --crds=false {line}"))
    assert set(re.findall(r"namespace: (\S+)", text)) - {"kube-system"} == {"elsewhere"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("kapp-controller", {"CustomResourceDefinition", "Namespace"}),
        ("kubeloop-kapp-controller --crds=false", {"Namespace"}),
        ("kapp-controller --create-namespace=false", {"CustomResourceDefinition"}),
        ("gr-cleanup --crds=false --create-namespace=false", set()),
        ("background-controller --standalone --crds=false", {"Namespace", "ConfigMap"}),
        ("background-controller", set()),
        ("background-controller --crds", {"CustomResourceDefinition"}),
        ("webhook-cleaner --init-container=kyverno", set()),
    ],
)
def test_what_upstream_has_installed_can_be_left_out(printed, line, expected):
    shared = of_kind(printed(line), "CustomResourceDefinition", "Namespace", "ConfigMap")
    assert {one["kind"] for one in shared} == expected


def test_the_sidecar_has_no_token_and_shares_one_volume_in_memory(printed):
    objects = printed("kapp-controller --crds=false")
    volumes = {volume["name"]: volume for volume in pod_of(objects)["volumes"]}
    sidecar, controller = (
        {mount["name"] for mount in container["volumeMounts"]}
        for container in containers_of(objects)
    )
    assert pod_of(objects)["automountServiceAccountToken"] is False
    assert all(volumes[name]["emptyDir"]["medium"] == "Memory" for name in sidecar)
    assert sidecar & controller == {"shared"}


def test_the_init_container_is_the_jobs_and_its_role_goes_to_the_named_account(printed, capsys):
    jobs = containers_of(printed("webhook-cleaner"))
    main(["manifests", "webhook-cleaner", "--init-container=host"])
    text = capsys.readouterr().out
    snippet = re.search(r"# initContainers:\n(# .*\n)+", text)[0]
    assert yaml.safe_load(re.sub("(?m)^# ", "", snippet)) == {"initContainers": jobs}
    _, binding = yaml.safe_load_all(text)
    assert binding["subjects"] == [
        {"kind": "ServiceAccount", "namespace": "kyverno", "name": "host"}
    ]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "no PROGRAM given: choose one of background-controller"),
        ("kyverno", "unknown PROGRAM 'kyverno'"),
        ("gr-cleanup --crds false", "write --flag=false"),
        ("gr-cleanup --standalone", "only for background-controller"),
        ("kapp-controller --init-container=a", "only for webhook-cleaner"),
        ("webhook-cleaner --init-container=A", "name of the service account"),
        ("webhook-cleaner --init-container=a..b", "name of the service account"),
        ("gr-cleanup --namespace=Kyverno", "lower-case"),
        ("gr-cleanup --image=https://registry.invalid/a", "HOST/NAME:TAG"),
    ],
)
def test_bad_usage_is_exit_2_and_prints_nothing_to_apply(capsys, line, words):
    with pytest.raises(SystemExit) as caught:
        main(["manifests", *line.split()])
    out, err = capsys.readouterr()
    assert (caught.value.code, out) == (2, "")
    assert words in err.splitlines()[0]


def test_the_manual_has_every_flag_and_its_commands_work(printed, capsys):
    manual = (ROOT / "docs/deploying.md").read_text()
    with pytest.raises(SystemExit):
        main(["manifests", "--help"])
    flags = set(re.findall(r"^  (--\S+)", capsys.readouterr().err, re.M)) - {"--version"}
    assert flags
    assert [flag for flag in flags if f"`{flag}`" not in manual] == []
    commands = re.findall(r"^kubeloop manifests ([^|\n]+)", manual, re.M)
    assert commands
    for command in commands:
        assert printed(command.replace('"$IMAGE"', "registry.invalid/a"))
