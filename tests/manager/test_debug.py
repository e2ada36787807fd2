"""The debug page, over HTTP and in a browser."""

import datetime
import json
import os
import re
import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.message import Message
from types import SimpleNamespace

import pytest
from http_support import get
from prometheus_client import CollectorRegistry

from kubeloop import Client, Controller, Key, Kind, Manager, Stop
from kubeloop.manager import LeaderElection
from kubeloop.manager.debug.route import debug_route
from kubeloop.manager.server import HttpRequest
from kubeloop.testing import eventually
from kubeloop.workqueue import ExponentialBackoff

CONFIG_MAP, SECRET = Kind("v1", "ConfigMap"), Kind("v1", "Secret")
MARKUP = "\"'><b id=planted>&amp;</b>"
PAGES = ["", "/status.json", "/threads", "/threads.txt", "/profile", "/heap", "/heap.json"]

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the CPU profile needs Linux")


def debug(manager, path="", **headers):
    return get(manager.addresses["debug"], f"/debug{path}", **headers)


def status(manager):
    return json.loads(debug(manager, "/status.json").text, parse_constant=pytest.fail)


class Sites(Controller):
    """Keys named `slow…` run until the stop, and all others fail."""

    def __init__(self, name="sites", error="no quota"):
        limiter = ExponentialBackoff(base=600)
        super().__init__(name, workers=2, rate_limiter=limiter, grace_period=0)
        self.error = error

    def reconcile(self, request):
        if not request.key.name.startswith("slow"):
            raise ValueError(self.error)
        request.stop.wait()


class Custom:
    needs_lease = False

    def __init__(self, status, name="custom"):
        self.status, self.name = status, name

    def run(self, stop):
        stop.wait()


@pytest.fixture
def new_manager(control_plane):
    def new_manager(*runnables, kubeconfig=control_plane.kubeconfig, **options):
        client = Client.connect(kubeconfig, registry=CollectorRegistry())
        manager = Manager(client, debug_address=":0", **options)
        for runnable in runnables:
            manager.add(runnable)
        return manager

    return new_manager


@pytest.fixture
def manager(running, new_manager):
    with running(new_manager()) as manager:
        yield manager


@contextmanager
def thread(name, work):
    stop = threading.Event()
    worker = threading.Thread(target=work, args=(stop,), name=name)
    worker.start()
    try:
        yield
    finally:
        stop.set()
        worker.join()


@pytest.fixture(scope="module")
def browser(require, tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    require(chromium and driver, "chromium and chromedriver are not both on PATH")
    try:
        from selenium import webdriver
    except ImportError:
        require(False, "selenium is not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--window-size=1100,900",
        f"--user-data-dir={tmp_path_factory.mktemp('chromium')}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def visit(browser, manager, path="/debug"):
    browser.get(f"http://{manager.addresses['debug']}{path}")
    assert browser.get_log("browser") == []  # where a breach of the policy would show
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def text(browser, selector="body"):
    found = browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)", selector
    )
    return " ".join(" ".join(found).split())


def test_the_page_shows_the_leader_the_keys_and_the_caches(
    running, browser, new_manager, kube_client, kube_namespace
):
    sites = Sites()
    election = LeaderElection("sites", namespace=kube_namespace, identity="replica-a")
    manager = new_manager(sites, leader_election=election)
    sites.watch(manager.informers.get(CONFIG_MAP, namespace=kube_namespace))
    with running(manager):
        eventually(lambda: sites.status()["state"] == "running")
        visit(browser, manager, "/")
        assert browser.title == "All is well · kubeloop"

        for name in ("slow", "broken"):
            metadata = {"namespace": kube_namespace, "name": name}
            kube_client.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
        eventually(lambda: sites.status()["running"] and sites.status()["retrying"])
        visit(browser, manager)
        data = status(manager)

    assert text(browser, ".banner.bad") == "1 problem The controller sites is retrying 1 key"
    assert f"Leading Lease {kube_namespace}/sites, term 1 Held by replica-a" in text(browser)
    assert "Queued 0 Workers busy 1 / 2" in text(browser, ".figures")
    rows = text(browser, "tbody tr")
    assert re.search(rf"{kube_namespace}/slow 1 [\d.]+ s add of ConfigMap", rows)
    assert re.search(r"/broken 1 \d+ min \d+ s ValueError: no quota add of ConfigMap", rows)
    assert re.search(r"watching [\d.]+ s ago 2 ", rows)
    assert data["problems"] == ["The controller sites is retrying 1 key"]
    assert data["leader"]["holder"] == "replica-a" and data["informers"][0]["objects"] == 2
    assert data["runnables"][0]["status"]["retrying"][0]["error"] == "ValueError: no quota"


def test_a_standby_says_who_leads(running, new_manager, kube_namespace):
    a, b = (
        new_manager(
            Sites(), leader_election=LeaderElection("s", namespace=kube_namespace, identity=x)
        )
        for x in "ab"
    )
    with running(a):
        eventually(lambda: a.is_leader)
        with running(b):
            eventually(lambda: "Held by a" in debug(b).text)
            page = debug(b).text
    assert all(said in page for said in ("Standby", "waits for the Lease", "All is well"))


def test_an_outage_is_one_problem_however_many_caches_it_hits(
    running, new_manager, control_plane, fault_proxy
):
    manager = new_manager(
        kubeconfig=control_plane.kubeconfig_for(server=fault_proxy.url), stale_after=None
    )
    for kind in (CONFIG_MAP, SECRET):
        manager.informers.get(kind, namespace="default")
    with running(manager):
        fault_proxy.stop()
        eventually(lambda: "2 caches are going stale" in debug(manager).text)
        assert debug(manager).text.count("failing for") == 2


def test_markup_in_any_name_or_error_stays_text(running, browser, new_manager):
    sites = Sites(MARKUP, error=MARKUP)
    sites.enqueue(Key("", MARKUP))
    manager = new_manager(sites, Custom(lambda: {MARKUP: [MARKUP]}, name=f"{MARKUP} too"))
    manager.informers.get(CONFIG_MAP, namespace="default").add_handler(
        on_add=type(MARKUP, (), {"__init__": lambda *_: None})
    )
    many = [type(MARKUP, (), {})] * 20_000
    many = [kind() for kind in many]
    with running(manager):
        eventually(lambda: sites.status()["retrying"])
        for path, least in {"/debug": 7, "/debug/threads": 2, "/debug/heap": 1}.items():
            visit(browser, manager, path)
            assert text(browser).count(MARKUP) >= least
            assert not browser.find_elements("css selector", "b, #planted")


def test_hundreds_of_long_keys_fit_the_window_in_light_and_dark(running, browser, new_manager):
    sites = Sites("c" * 128, error="e" * 500)
    for n in range(300):
        sites.enqueue(Key("n" * 63, f"{n}".ljust(253, "k")))
    with running(new_manager(sites)) as manager:
        eventually(lambda: sites.status()["failing"] == 300)
        visit(browser, manager)

    assert "retrying 300 keys" in text(browser, ".banner") and "200 more keys" in text(browser)
    assert browser.execute_script(
        "return document.body.scrollHeight < 1500 && "
        "[...document.querySelectorAll('html, .scroll')].every(e => e.scrollWidth <= e.clientWidth)"
    )
    brightness = []
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        colour = browser.execute_script("return getComputedStyle(document.body).backgroundColor")
        brightness.append(int(re.findall(r"\d+", colour)[0]))
    assert brightness[0] < 50 and brightness[1] > 200


def test_the_page_refreshes_itself_only_when_asked(running, browser, new_manager):
    state = {"phase": "before"}
    with running(new_manager(Custom(lambda: state))) as manager:
        visit(browser, manager)
        assert not browser.find_elements("css selector", "meta[http-equiv]")
        browser.find_element("link text", "Auto-refresh").click()
        eventually(lambda: "Stop refreshing" in text(browser))
        state["phase"] = "after"
        eventually(lambda: text(browser, ".details") == "phase after")
        browser.get("about:blank")


def test_a_custom_status_may_hold_anything(running, new_manager):
    loop = []
    loop.append(loop)
    odd = {
        Key("shop", "web"): {1},
        "when": datetime.date(2030, 1, 2),
        "ratio": float("nan"),
        "loop": loop,
        "last": KeyError("size"),
        "text": "\udc80" + "x" * 10**6,
        "wide": [list(range(5000))] * 5000,
    }
    runnables = (
        Custom(lambda: odd),
        Custom(lambda: 1 / 0, "broken"),
        Custom(lambda: {"depth": 1}, "lookalike"),
    )
    with running(new_manager(*runnables)) as manager:
        data, page = status(manager), debug(manager)

    shown, _, last = (runnable["status"] for runnable in data["runnables"])
    assert len(shown.pop("text")) < 5000 and shown.pop("wide")[-1].endswith(" more")
    assert shown == {
        "shop/web": [1],
        "when": "2030-01-02",
        "ratio": "nan",
        "loop": ["…"],
        "last": "KeyError: 'size'",
    }
    assert last == {"depth": 1}
    assert data["problems"] == ["broken: its status() failed: ZeroDivisionError: division by zero"]
    assert "2030-01-02" in page.text and len(page.text) < 10**6


def test_no_page_shows_a_variable_or_a_secrets_value(
    running, new_manager, kube_client, kube_namespace
):
    @dataclass
    class Login:
        user: str
        password: str = field(repr=False)

    metadata = {"namespace": kube_namespace, "name": "login"}
    manifest = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
    secret = kube_client.create({**manifest, "data": {"password": "hunter22"}})
    held = {
        "object": secret,
        "dict": secret.to_dict(),
        "bytes": b"hunter22",
        "opaque": SimpleNamespace(password="hunter22"),
        "dataclass": Login("admin", "hunter22"),
    }

    def holds_a_password(stop, password="hunter22"):
        stop.wait(len("hunter22") * 60)

    manager = new_manager(Custom(lambda: held), Custom(lambda: secret, "other"))
    manager.informers.get(SECRET, namespace=kube_namespace)
    with running(manager), thread("holder", holds_a_password):
        eventually(lambda: "holds_a_password" in debug(manager, "/threads.txt").text)
        pages = {path: debug(manager, path) for path in PAGES}

    assert f"Secret {kube_namespace}/login" in pages[""].text and "admin" in pages[""].text
    for page in pages.values():
        assert page.status == 200 and "hunter22" not in page.text
        assert page.headers["Content-Security-Policy"].startswith("default-src 'none'; ")


def test_on_loopback_only_loopback_names_are_answered(manager):
    assert manager.addresses["debug"].startswith("127.0.0.1:")
    for host in ("localhost", "LOCALHOST:9", "127.0.0.1:80", "[::1]:80", "[::1]"):
        assert debug(manager, Host=host).status == 200
    for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com:80", ""):
        assert {debug(manager, path, Host=host).status for path in PAGES} == {403}


@pytest.mark.parametrize(
    ("bound", "code"), [("0.0.0.0", 200), ("::", 200), ("::1", 403), ("localhost", 403)]
)
def test_the_bound_address_decides_whether_other_names_are_answered(new_manager, bound, code):
    headers = Message()
    headers["Host"] = "sites.example.com"
    route = debug_route(new_manager().status, bound)
    assert route(HttpRequest("/debug", {}, headers, Stop())).status == code


def test_a_bad_number_of_seconds_is_refused(manager):
    for path in ("?refresh", "/profile?seconds", "/profile.folded?seconds"):
        for value in ("", "soon", "0", "-1", "nan", "1e9"):
            response = debug(manager, f"{path}={value}")
            assert response.status == 400 and "must be a number of seconds from" in response.text


def test_threads_at_the_same_place_share_one_stack(manager):
    def rests(stop):
        stop.wait()

    with thread("twin-1", rests), thread("twin-2", rests):
        eventually(lambda: "twin-1, twin-2:\n" in debug(manager, "/threads.txt").text)
        assert debug(manager, "/threads.txt").text.count(f".rests  {__file__}:") == 1


def burn(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


@linux_only
def test_the_profile_counts_work_and_not_waiting(browser, manager):
    def works_in_bursts(stop):  # each shorter than a turn with the GIL
        while not stop.wait(0.003):
            burn(0.003)

    with thread("busy;one", works_in_bursts), thread("idle", lambda stop: stop.wait()):
        folded = debug(manager, "/profile.folded?seconds=1.5").text
        visit(browser, manager, "/debug/profile?seconds=1")

    costs = {stack: int(n) for stack, n in (line.split(" ") for line in folded.splitlines())}
    burning = sum(n for s, n in costs.items() if re.fullmatch(r"busy_one;.*bursts;.*\.burn", s))
    assert burning > 0.6 * sum(costs.values())
    assert sum(n for stack, n in costs.items() if stack.startswith("idle;")) < 0.05 * burning
    assert not [stack for stack in costs if stack.endswith("Condition.wait")]
    assert browser.find_element("css selector", "td").text.endswith(".burn")
    assert "busy_one;" in text(browser, "pre")


@linux_only
def test_one_profile_runs_at_a_time_and_the_stop_ends_it(running, new_manager):
    interval = sys.getswitchinterval()
    with ThreadPoolExecutor(1) as pool:
        with running(new_manager()) as manager:
            pool.submit(debug, manager, "/profile?seconds=60")
            eventually(lambda: "cpu._sample" in debug(manager, "/threads.txt").text)
            assert debug(manager, "/profile.folded?seconds=1").status == 409
        with running(new_manager()) as manager:
            assert debug(manager, "/profile.folded?seconds=0.1").status == 200
    assert sys.getswitchinterval() == interval


def test_the_heap_summary_shows_which_type_grows(manager):
    class Leak:
        def __repr__(self):
            pytest.fail("an object's own code was run")

    debug(manager, "/heap.json")
    leaks = [Leak() for _ in range(50_000)]
    heap = json.loads(debug(manager, "/heap.json").text)

    (row,) = (row for row in heap["types"] if row["type"].endswith(".Leak"))
    assert row["count"] == row["change"] == len(leaks)
    assert len(heap["types"]) == 50 and heap["complete"] and heap["peak_resident_bytes"] > 2**20
