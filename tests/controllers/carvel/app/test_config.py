"""The config: how it is read, and what it changes in a running controller."""

import os
import signal

import pytest
from builders import manifest
from carvel_support.aggregation import SYSTEM_NAMESPACE
from carvel_support.samples import MADE, config_map, kapp

from kubeloop import Key, Request, TerminalError
from kubeloop.controllers.carvel.config import NAME, BadConfig, Config, ConfigController
from kubeloop.controllers.carvel.kinds import CONFIG_MAP
from kubeloop.informers import InformerFactory
from kubeloop.testing import eventually

PROXIES = ("http_proxy", "https_proxy", "no_proxy")


def test_periods_have_defaults_and_are_raised_to_thirty_seconds():
    def periods(**data):
        config = Config.parse(data)
        install = config.package_install_default_sync_period
        return config.app_default_sync_period, config.app_minimum_sync_period, install

    keys = ("appDefaultSyncPeriod", "appMinimumSyncPeriod", "packageInstallDefaultSyncPeriod")
    assert periods() == (30, 30, 600)
    assert periods(**dict.fromkeys(keys, "1s")) == (30, 30, 30)
    assert periods(**dict(zip(keys, ("2m", "45s", "1h"), strict=True))) == (120, 45, 3600)


def test_hosts_are_trimmed_and_no_proxy_can_name_the_api_server(monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.9")
    config = Config.parse(
        {"dangerousSkipTLSVerify": " a, b:443 ,", "noProxy": "x,KAPPCTRL_KUBERNETES_SERVICE_HOST"}
    )
    assert config.skip_tls_verify == ("a", "b:443")
    assert config.network.no_proxy == "x,127.0.0.9"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("appDefaultSyncPeriod", "60"),
        ("kappDeployRawOptions", "--wait=false"),
        ("kappDeployRawOptions", '{"a": "b"}'),
        ("kappDeployRawOptions", "[1]"),
    ],
)
def test_a_bad_value_is_refused_by_its_key(key, value):
    with pytest.raises(BadConfig, match=key):
        Config.parse({key: value})


def test_the_secret_hides_the_config_map_and_a_bad_one_changes_nothing(tenant):
    applied, client = [], tenant.client
    configs = ConfigController(client, InformerFactory(client), tenant.namespace, applied.append)
    tenant.create(CONFIG_MAP, NAME, data={"appDefaultSyncPeriod": "1m"})
    configs.load()
    tenant.secret(NAME, {"appMinimumSyncPeriod": "2m"})
    configs.load()
    assert applied == [Config(app_default_sync_period=60), Config(app_minimum_sync_period=120)]

    tenant.secret(NAME, {"appMinimumSyncPeriod": "3m", "appDefaultSyncPeriod": "soon"})
    with pytest.raises(TerminalError, match=r"appDefaultSyncPeriod.*previous config stays"):
        configs.reconcile(Request(tenant.key(NAME)))
    assert configs.current == applied[-1] == Config(app_minimum_sync_period=120)


def test_the_sidecar_logs_which_proxies_it_has_but_not_their_urls(controller, configure, web):
    assert {f"Clearing {name}" for name in PROXIES} <= set(controller.messages())
    before, proxy = len(controller.messages()), web.url.replace("//", "//user:hunter2@")
    configure(httpProxy=proxy, httpsProxy=proxy, noProxy="example.test")
    assert {f"Setting {name}" for name in PROXIES} <= set(controller.messages()[before:])
    assert "hunter2" not in controller.log


def test_a_private_ca_is_trusted_while_listed_even_by_a_restarted_sidecar(
    tenant, controller, configure, tls_web, authority
):
    fetch = [{"http": {"url": tls_web.put("made.yml", MADE)}}]
    configure(caCerts=authority.certificate.decode())
    app = tenant.app(fetch=fetch)
    tenant.succeeds(app)
    assert tenant.data() == {"source": "server"}

    (sidecar,) = controller.descendants("--sidecarexec")
    os.kill(sidecar, signal.SIGKILL)
    eventually(lambda: not controller.descendants("--sidecarexec"))
    tenant.change(app, syncPeriod="2h")
    tenant.succeeds(app)

    configure()
    tenant.change(app, syncPeriod="3h")
    useful = tenant.fails(app)["usefulErrorMessage"]
    assert "x509: certificate signed by unknown authority" in useful
    assert "(hint: The CA Certificate from URL is unknown/invalid." in useful


def test_a_listed_registry_is_asked_whatever_its_certificate(tenant, configure, tls_registry):
    configure(dangerousSkipTLSVerify=tls_registry.host)
    app = tenant.app(fetch=[{"imgpkgBundle": {"image": f"{tls_registry.host}/absent:v1"}}])
    fetch = tenant.fails(app)["fetch"]
    assert fetch["exitCode"] == 1
    assert "MANIFEST_UNKNOWN: manifest unknown" in fetch["stderr"]
    assert "x509" not in fetch["stderr"]


def test_the_configs_deploy_options_apply_unless_the_app_has_its_own(tenant, configure):
    configure(kappDeployRawOptions='["--diff-run=true"]')
    dry = tenant.app(config_map("dry"), name="dry")
    wet = tenant.app(config_map("wet"), name="wet", deploy=kapp("--diff-run=false"))
    for app in (dry, wet):
        tenant.succeeds(app)
    assert tenant.names(CONFIG_MAP) & {"dry", "wet"} == {"wet"}


def test_a_config_map_is_watched_too_and_a_bad_one_is_logged(controller, admin):
    where = {"namespace": SYSTEM_NAMESPACE}
    admin.create(manifest(CONFIG_MAP, NAME, where, data={"appMinimumSyncPeriod": "never"}))
    try:
        controller.logs("appMinimumSyncPeriod is not a duration")
    finally:
        admin.delete(CONFIG_MAP, Key(SYSTEM_NAMESPACE, NAME))
