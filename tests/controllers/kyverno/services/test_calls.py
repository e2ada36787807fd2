"""Service calls: what they send, to whom, and when they give up."""

import base64
import json
import socket

import pytest
from prometheus_client import CollectorRegistry

from kubeloop import Controller, Key
from kubeloop.controllers.kyverno.services.calls import Calls
from kubeloop.machinery import Stopped
from kubeloop.policy import LookupFailed, Service


@pytest.fixture
def call(options):
    def call(url, method="GET", body=None, *, ca_bundle="", headers=None, **limits):
        service = Service(url, ca_bundle, headers or {})
        return Calls(None, options(**limits)).service(method, service, body)

    return call


def redirect(status, url):
    return lambda request: request.reply(status, Location=url)


def trickle(request):
    request.reply(200, Content_Length=10**6)
    while not request.server.over.wait(0.01):
        request.wfile.write(b" ")


def test_a_post_sends_json_and_the_headers_and_gives_the_answer(serve, call):
    server = serve({"/ask": {"tier": 2}})
    answer = call(f"{server.url}/ask?q=a b&é", "POST", {"n": [1]}, headers={"X-Team": "red"})
    (seen,) = server.seen
    assert answer == {"tier": 2}
    assert (seen.command, seen.path) == ("POST", "/ask?q=a%20b&%C3%A9")
    assert json.loads(seen.body) == {"n": [1]}
    assert (seen.headers["X-Team"], seen.headers["Content-Type"]) == ("red", "application/json")
    assert "Authorization" not in seen.headers


def test_the_scoped_token_is_read_afresh_and_yields_to_any_other_login(serve, call, options):
    server = serve({"/": 1})
    for token in ("one\n", "two"):
        options().scoped_token.write_text(token)
        call(server.url)
    call(server.url, headers={"authorization": "Own"})
    call(f"http://me:p%40ss@{server.host}")
    assert [seen.headers.get_all("Authorization") for seen in server.seen] == [
        ["Bearer one"],
        ["Bearer two"],
        ["Own"],
        ["Basic " + base64.b64encode(b"me:p@ss").decode()],
    ]


def test_the_api_servers_token_is_not_sent_even_if_it_is_named_as_the_scoped_one(
    serve, call, options
):
    server = serve({"/": 1})
    options().api_token.write_text("precious")
    call(server.url)
    options().scoped_token.symlink_to(options().api_token)
    with pytest.raises(LookupFailed, match="KYVERNO_SCOPED_TOKEN_PATH"):
        call(server.url)
    assert [seen.headers["Authorization"] for seen in server.seen] == [None]


def test_a_redirect_keeps_the_headers_only_within_the_origin(serve, call, options):
    options().scoped_token.write_text("scoped")
    other = serve({})
    first = serve({"/a": redirect(307, "/b"), "/b": redirect(303, f"{other.url}/c"), "/d": "end"})
    other.routes["/c"] = redirect(302, f"{first.url}/d")

    assert call(f"{first.url}/a", "POST", {}, headers={"X-Key": "key"}) == "end"
    assert {
        seen.path: (seen.command, seen.headers["Authorization"], seen.headers["X-Key"])
        for seen in first.seen + other.seen
    } == {
        "/a": ("POST", "Bearer scoped", "key"),
        "/b": ("POST", "Bearer scoped", "key"),
        "/c": ("GET", None, None),
        "/d": ("GET", None, None),
    }


def test_https_trusts_the_bundle_and_is_never_left_for_http(serve, call, ca):
    plain = serve({"/": 1})
    secure = serve({"/": 2, "/down": redirect(302, plain.url)}, tls=True)
    bundle = ca.cert_pem.bytes().decode()

    assert call(secure.url, ca_bundle=bundle) == 2
    with pytest.raises(LookupFailed, match="certificate cannot be verified"):
        call(secure.url)
    with pytest.raises(LookupFailed, match="caBundle holds no certificate"):
        call(secure.url, ca_bundle="nonsense")
    with pytest.raises(LookupFailed, match="redirected away from HTTPS"):
        call(f"{secure.url}/down", ca_bundle=bundle)
    assert plain.seen == []


@pytest.mark.parametrize(
    ("route", "said"),
    [
        (lambda request: request.reply(503, b"hush"), "503 Service Unavailable"),
        (lambda request: request.reply(200, b"hush"), "is not JSON"),
        (lambda request: request.reply(200, b"12", Content_Length=3), "cut short"),
        (lambda request: request.wfile.write(b"hush\r\n"), "not valid HTTP"),
        (redirect(302, "/?hush"), "more than 10 times"),
        (redirect(302, "http://[hush"), "malformed"),
    ],
)
def test_a_bad_answer_is_a_failure_that_shows_no_secret(serve, call, route, said):
    server = serve({"/": route})
    with pytest.raises(LookupFailed, match=said) as failure:
        call(f"http://me:hush@{server.host}/?key=hush", headers={"X-Key": "hush"})
    assert server.host in str(failure.value)
    assert "hush" not in str(failure.value)


def test_a_bad_request_is_a_failure_that_shows_no_secret(serve, call, tmp_path):
    server, file = serve({"/": 1}), tmp_path / "data.json"
    file.write_text("1")
    server.routes["/file"] = redirect(302, file.as_uri())
    for url in (file.as_uri(), f"{server.url}/file", "no-scheme"):
        with pytest.raises(LookupFailed, match="begins with http"):
            call(url)
    with pytest.raises(LookupFailed, match="GET or POST"):
        call(server.url, "DELETE")
    with pytest.raises(LookupFailed, match="malformed") as failure:
        call(server.url, headers={"X-Key": "hush\r\nX-Other: 1"})
    assert "hush" not in str(failure.value)
    with socket.socket() as unheard, pytest.raises(LookupFailed, match="refused"):
        unheard.bind(("127.0.0.1", 0))
        call(f"http://127.0.0.1:{unheard.getsockname()[1]}")


def test_the_size_limit_is_exact_and_zero_lifts_it(serve, call):
    server = serve({"/": "x" * 98})
    assert call(server.url, max_response_length=100) == call(server.url, max_response_length=0)
    with pytest.raises(LookupFailed, match="limit of 99 bytes"):
        call(server.url, max_response_length=99)


@pytest.mark.parametrize("tls", [False, True])
def test_a_trickle_does_not_outlast_the_time_limit(serve, call, ca, tls):
    def quietly(request):
        try:
            trickle(request)
        except OSError:
            return

    server = serve({"/": quietly}, tls=tls)
    with pytest.raises(LookupFailed, match=r"more than 0\.2s"):
        call(server.url, ca_bundle=ca.cert_pem.bytes().decode(), call_timeout=0.2)


def test_a_call_with_no_time_limit_ends_with_its_reconcile(serve, call):
    class Caller(Controller):
        def reconcile(self, request):
            call(server.url, call_timeout=0)

    server = serve({"/": trickle})
    caller = Caller("caller", timeout=0.2, max_retries=0, registry=CollectorRegistry())
    caller.enqueue(Key("", "a"))
    assert isinstance(caller.run_until_idle().failed[Key("", "a")], Stopped)


def test_the_environments_proxy_is_used_except_for_loopback(serve, call, monkeypatch):
    server = serve({"/": "direct"})
    disguised = f"http://127.1:{server.server_port}/"  # loopback too, though it does not look it
    monkeypatch.setenv("http_proxy", serve({disguised: "proxied"}).url)
    assert (call(disguised), call(server.url)) == ("proxied", "direct")
