"""kubeloop-background-controller's flags and variables, and how it starts."""

import json
import re
from pathlib import Path

import pytest
import trustme
from background_support import CHART, LEASE, NAMESPACE, SECRET, grant_as_the_chart
from builders import CRD, manifest
from http_support import get
from otlp_collectors import grpc_collector, require_grpc

from kubeloop import Key
from kubeloop.cmd import background_controller, program
from kubeloop.cmd.background_controller.options import Options
from kubeloop.cmd.flags import Flags
from kubeloop.controllers.kyverno import crds
from kubeloop.controllers.kyverno.background import BackgroundOptions
from kubeloop.controllers.kyverno.services import ServiceOptions
from kubeloop.manager import EventOptions
from kubeloop.testing import ControlPlane, eventually

NAME = "kubeloop-background-controller"
LEASE_NAME = "kyverno-background-controller"
REFERENCE = Path(__file__).resolve().parents[2] / "docs/background-controller-reference.md"

KYVERNOS_OTHERS = """-genWorkers 10 -maxQueuedEvents=0 -leaderElectionRetryPeriod=2s -kubeconfig=
-clientRateLimitQPS=20 -clientRateLimitBurst=50 -imagePullSecrets= -allowInsecureRegistry
-imageSignatureRepository=r -vmodule=a=1 -logtostderr -stderrthreshold=INFO -profile
-profilePort=6060 -profileAddress= -otelCollector=c -transportCreds=s -enableTracing
-tracingAddress= -tracingPort=4317
-tracingCreds=s -loggingtsFormat=rfc3339nano -disableLogColor -eventsRateLimitQPS=1.5
-eventsRateLimitBurst=2 -crdWatcher -exceptionNamespace=* -allowedResults=pass,fail
-maxBackgroundReports=10000 -registryCredentialHelpers=default,google,amazon,azure,github
-metricsHost= -exemplarFilter=trace-based -metricsCASecretName=a -metricsTLSSecretName=b
-metricsKeyAlgorithm=RSA -metricsRenewBefore=360h -metricsServerIP= -autoMemLimitEnabled
-autoMemLimitRatio=0.9 -allowHTTPInNamespacedPolicies -httpBlocklist=a,b -httpAllowlist="""


def read(line="", **environment):
    flags = Flags(NAME, "")
    options = Options(flags, environment)
    flags.parse(line.split())
    return options


def exit_code(*argv):
    with pytest.raises(SystemExit) as ended:
        background_controller.main(argv)
    return ended.value.code


def test_every_flag_of_kyvernos_is_accepted(capsys):
    assert exit_code(*CHART.split(), *KYVERNOS_OTHERS.split(), "--version") == 0
    assert capsys.readouterr().out == f"{NAME} {program.version()}\n"


def test_the_manual_has_every_flag(capsys):
    assert exit_code("--help") == 0
    listed = set(re.findall(r"^  (--\w+)", capsys.readouterr().err, re.MULTILINE))
    manual = REFERENCE.read_text() + REFERENCE.with_name("programs.md").read_text()
    klog = {flag for flag in listed if "_" in flag or "stderr" in flag} | {"--vmodule"}
    assert "--standalone" in listed
    assert listed - klog - set(re.findall(r"--\w+", manual)) == set()


def test_the_defaults_are_kyvernos():
    options = read()
    assert options.services == ServiceOptions(
        namespace="kyverno",
        config_name="kyverno",
        metrics_config_name="kyverno-metrics",
        version=program.version(),
        resync=900,
        max_response_length=2_000_000,
        call_timeout=30,
        scoped_token=Path("/var/run/secrets/kyverno/apicall/token"),
    )
    assert options.background == BackgroundOptions(standalone=False, workers=10, rescan=3600)
    assert options.events == EventOptions(workers=3, qps=1000, burst=2000, limit_per_object=False)


def test_flags_and_variables_reach_their_options():
    options = read(
        """--standalone --genWorkers=3 --resyncPeriod=1m --omitEvents=A,,B --maxQueuedEvents=5
        --enableConfigMapCaching=false --enablePolicyException --exceptionNamespace=*
        --maxAPICallResponseLength=7 --apiCallTimeout=500ms --maxGlobalContextEntries=2
        --allowServiceCallsInNamespacedPolicies --imagePullSecrets=a,,other/b,a
        --allowInsecureRegistry --registryCredentialHelpers=github
        --eventsRateLimitQPS=4 --eventsRateLimitBurst=6""",
        KYVERNO_NAMESPACE="home",
        INIT_CONFIG="config",
        METRICS_CONFIG="metrics",
        BACKGROUND_SCAN_INTERVAL="2m",
        FLAG_ENABLE_DEFERRED_LOADING="false",
        KYVERNO_SCOPED_TOKEN_PATH="token",
    )
    assert options.background == BackgroundOptions(standalone=True, workers=3, rescan=120)
    assert options.events == EventOptions(
        max_queued=5, workers=3, qps=4, burst=6, limit_per_object=False
    )
    assert options.services == ServiceOptions(
        namespace="home",
        config_name="config",
        metrics_config_name="metrics",
        version=program.version(),
        resync=60,
        omit_events=frozenset("AB"),
        cache_config_maps=False,
        deferred_loading=False,
        max_global_entries=2,
        exception_namespace="*",
        tenant_service_calls=True,
        max_response_length=7,
        call_timeout=0.5,
        scoped_token=Path("token"),
        pull_secrets=(Key("home", "a"), Key("other", "b")),
        insecure_registry=True,
        credential_helpers=("github",),
    )


def test_a_flag_beats_its_variable_and_exceptions_need_both_of_theirs():
    options = read("--enableDeferredLoading", FLAG_ENABLE_DEFERRED_LOADING="false")
    assert options.services.deferred_loading
    assert read("--exceptionNamespace=a").services.exception_namespace == ""
    assert not read("--allowHTTPInNamespacedPolicies").services.tenant_service_calls


@pytest.mark.parametrize(
    "flag",
    [
        "genWorkers=0",
        "imagePullSecrets=a/b/c",
        "imagePullSecrets=No_Good/b",
        "registryCredentialHelpers=oracle",
        "exceptionNamespace=a,b",
        "otelConfig=statsd",
        "apiCallTimeout=30",
    ],
)
def test_a_bad_value_is_bad_usage(flag, capsys):
    assert exit_code(f"--{flag}") == 2
    assert f"for flag -{flag.partition('=')[0]}: " in capsys.readouterr().err


@pytest.fixture(scope="module")
def plane():
    """Has only the CRDs of the policies, and a user `chart` with no more than the chart grants."""
    with ControlPlane() as plane, plane.client() as client:
        plane.install_crds(*crds.load("clusterpolicies", "policies"))
        client.create(manifest(NAMESPACE, "kyverno"))
        grant_as_the_chart(client, "chart")
        yield plane


@pytest.fixture
def run(plane, start):
    def run(*flags, user=None, **environment):
        kubeconfig = plane.kubeconfig_for(user=user) if user else plane.kubeconfig
        mine = [f"--kubeconfig={kubeconfig}", "--metricsAddress=127.0.0.1:0"]
        return start(NAME, *flags, *mine, **environment)

    return run


@pytest.fixture
def all_crds(plane, admin):
    further = crds.load("updaterequests", "policyexceptions", "globalcontextentries")
    plane.install_crds(*further)
    yield
    for crd in further:
        admin.delete(CRD, crd["metadata"]["name"])
    eventually(lambda: "updaterequests" not in {one.plural for one in admin.discover().resources})


def holder(admin):
    leases = admin.list(LEASE, namespace="kyverno", field_selector={"metadata.name": LEASE_NAME})
    return leases and leases[0].at("spec", "holderIdentity")


def fetch(process, what, path):
    address = eventually(lambda: re.search(rf"serving .*{what}.* on (\S+)", process.log))[1]
    return get(address, path).text


def test_what_would_keep_it_from_working_is_one_line_and_exit_1(run, closed_port):
    collector = "--tracingAddress=127.0.0.1", f"--tracingPort={closed_port}"
    cases = {
        run(): "lacks the CRD updaterequests.kyverno.io",
        run(BACKGROUND_SCAN_INTERVAL="hourly"): '"hourly" for BACKGROUND_SCAN_INTERVAL',
        run("--standalone", "--imagePullSecrets=default/pull", user="chart"): (
            "may not list, watch secrets in the namespace default (pull)"
        ),
        run("--standalone", user="nobody"): (
            "create, patch, delete configmaps in the namespace kyverno; "
            "patch clusterpolicies.kyverno.io/status; patch policies.kyverno.io/status"
        ),
        run("--enableTracing", *collector, "--tracingCreds=absent"): (
            "CA in the Secret kyverno/absent"
        ),
    }
    for process, said in cases.items():
        assert said in process.ends_with(1)


@pytest.mark.usefixtures("all_crds")
def test_it_leads_and_serves_with_the_charts_arguments_and_rights(run, admin):
    flags = [*CHART.split(), "--profile", "--profilePort=0", "--imagePullSecrets=pull"]
    flags += ["--enablePolicyException", "--exceptionNamespace=*"]
    process = run(*flags, user="chart", KYVERNO_POD_NAME="pod-1")
    eventually(lambda: holder(admin) == "pod-1")

    eventually(lambda: "kyverno_updaterequest_total{" in fetch(process, "metrics", "/metrics"))
    metrics = fetch(process, "metrics", "/metrics")
    assert f'kyverno_info{{version="{program.version()}"}} 1' in metrics
    assert 'kyverno_client_queries_total{client_type="kyverno",operation="Watch"' in metrics
    assert json.loads(fetch(process, "debug", "/debug/status.json"))["problems"] == []
    process.stops_cleanly()
    assert "no effect: enableReporting, controllerRuntimeMetricsAddress" in process.log
    assert "forbidden" not in process.log


def test_replicas_with_no_pod_name_lead_one_at_a_time(run, admin):
    def leads(process):
        return json.loads(fetch(process, "debug", "/debug/status.json"))["leader"]

    flags = ["--standalone", "--debugAddress=127.0.0.1:0", "--leaderElectionRetryPeriod=1s"]
    replicas = {leads(one)["identity"]: one for one in [run(*flags), run(*flags)]}
    assert len(replicas) == 2
    replicas.pop(eventually(lambda: holder(admin))).stops_cleanly()
    eventually(lambda: holder(admin) in replicas)
    replicas[holder(admin)].stops_cleanly()


def test_metrics_and_traces_go_over_grpc_to_a_collector_that_a_secret_vouches_for(
    run, admin, require
):
    require_grpc(require)
    ca, received = trustme.CA(), []
    admin.create(
        manifest(SECRET, "kyverno/ca", stringData={"ca.pem": ca.cert_pem.bytes().decode()})
    )
    with grpc_collector(received, ca) as collector:
        port = collector["endpoint"].rpartition(":")[2]
        process = run(
            "--standalone",
            *("--otelConfig=grpc", "--otelCollector=127.0.0.1", f"--metricsPort={port}"),
            *("--enableTracing", "--tracingAddress=127.0.0.1", f"--tracingPort={port}"),
            *("--transportCreds=ca", "--tracingCreds=ca"),
        )
        eventually(lambda: holder(admin))
        process.stops_cleanly()
    assert any(b"kyverno_info" in body for body in received)
    assert any(b"reconcile crd-sync" in body for body in received)
    assert "serving metrics" not in process.log
