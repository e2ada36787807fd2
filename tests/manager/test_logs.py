"""What a log line looks like, under `configure_logging` and under a program's own set-up."""

import io
import json
import logging
import re

import pytest
from prometheus_client import CollectorRegistry

from kubeloop import Controller, Key, Object
from kubeloop.manager import configure_logging

WEB = Key("shop", "web")
library = logging.getLogger("some.library")


@pytest.fixture
def stream():
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    yield io.StringIO()
    root.handlers[:] = handlers
    root.setLevel(level)


def reconcile(work, *keys):
    class Sites(Controller):
        def reconcile(self, request):
            work(request)

    sites = Sites("sites", workers=4, max_retries=1, registry=CollectorRegistry())
    for key in keys or [WEB]:
        sites.enqueue(key)
    sites.run_until_idle()


def strict_json(stream):
    return [json.loads(line, parse_constant=pytest.fail) for line in stream.getvalue().splitlines()]


def test_text_lines_of_any_logger_name_the_controller_and_key_once(stream):
    configure_logging(stream=stream)
    reconcile(lambda r: (r.log.info("%d%%", 50), library.warning("slow", extra={"ms": 7})))
    library.info("outside")
    library.debug("too quiet")

    times, lines = zip(*(x.split(" ", 1) for x in stream.getvalue().splitlines()), strict=True)
    assert lines == (
        "INFO    [sites shop/web] 50%",
        "WARNING [sites shop/web] slow ms=7",
        "INFO    some.library: outside",
    )
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", times[0])


def test_concurrent_workers_never_mix_up_their_keys(stream):
    configure_logging(format="json", stream=stream)
    reconcile(lambda request: library.info("%s", request.key), *(f"key-{n}" for n in range(200)))

    lines = strict_json(stream)
    assert len(lines) == 200
    assert all((x["controller"], x["key"]) == ("sites", x["message"]) for x in lines)


def test_the_librarys_own_lines_about_a_key_carry_it_too(stream):
    configure_logging(format="json", level="DEBUG", stream=stream)
    reconcile(lambda request: 1 / 0)

    lines = strict_json(stream)
    assert [line["level"] for line in lines] == ["DEBUG", "WARNING", "DEBUG", "ERROR"]
    assert {(line["controller"], line["key"]) for line in lines} == {("sites", "shop/web")}
    assert lines[1]["message"].startswith("attempt 1 failed")
    assert lines[1]["traceback"].endswith("ZeroDivisionError: division by zero")


def test_plain_basic_config_shows_the_key_and_the_callers_place(stream):
    logging.basicConfig(
        stream=stream, level=logging.INFO, format="%(funcName)s %(message)s", force=True
    )

    def work(request):
        request.log.info("%d left", 3)
        request.log.info("100%")

    reconcile(work, Key("shop", "50%s"))
    assert stream.getvalue() == "work [sites shop/50%s] 3 left\nwork [sites shop/50%s] 100%\n"


def test_text_from_the_cluster_cannot_pass_for_a_line_of_its_own(stream):
    configure_logging(stream=stream)

    def work(request):
        request.log.info("a\nforged\rforged")
        raise ValueError("b\nforged\rforged\x1b[1Gforged")

    reconcile(work, Key("", "role\nforged"))
    text = stream.getvalue()
    assert "forged" in text and "\x1b" not in text
    assert not [line for line in text.splitlines() if line.startswith("forged")]


@pytest.mark.parametrize("value", [float("nan"), {WEB: 1}, b"\xff", {1, 2}], ids=repr)
def test_an_extra_that_is_not_json_costs_no_line(stream, value):
    configure_logging(format="json", stream=stream)
    library.info("hello", extra={"odd": value, "plain": [1]})

    (line,) = strict_json(stream)
    assert (line["odd"], line["plain"]) == (str(value), [1])


def test_extras_cannot_replace_what_every_line_has(stream):
    configure_logging(format="json", stream=stream)
    extra = {"key": "cache-key", "level": 3, "prefix": 24}
    reconcile(lambda request: library.info("hello", extra=extra))

    (line,) = strict_json(stream)
    assert (line["key"], line["level"], line["prefix"]) == ("shop/web", "INFO", 24)


def test_a_stack_that_is_asked_for_is_shown(stream):
    configure_logging(stream=stream)
    library.info("here", stack_info=True)
    assert "in test_a_stack_that_is_asked_for_is_shown" in stream.getvalue()


@pytest.mark.parametrize("format", ["text", "json"])
def test_a_logged_object_shows_its_identity_only(stream, format):
    configure_logging(format=format, stream=stream)
    content = {"kind": "Secret", "metadata": {"name": "login"}, "data": {"password": "aHVudGVy"}}
    secret = Object({"apiVersion": "v1", **content})
    reconcile(lambda request: request.log.info("got %s", secret, extra={"obj": secret}))

    assert stream.getvalue().count("login") == 2
    assert "aHVudGVy" not in stream.getvalue()


def test_configuring_twice_logs_once(stream):
    configure_logging(stream=stream)
    configure_logging(stream=stream, level="debug")
    library.debug("hello")
    assert stream.getvalue().count("hello") == 1


@pytest.mark.parametrize(
    ("options", "cure"), [({"format": "xml"}, "'text' or 'json'"), ({"level": "loud"}, "INFO")]
)
def test_a_bad_option_is_refused_before_anything_changes(stream, options, cure):
    handlers = logging.getLogger().handlers[:]
    with pytest.raises(ValueError, match=cure):
        configure_logging(**options)
    assert logging.getLogger().handlers == handlers


@pytest.mark.parametrize(
    ("time_format", "shown"),
    [
        ("default", "2001-09-09T01:46:40.250Z"),
        ("iso8601", "2001-09-09T01:46:40.250Z"),
        ("rfc3339", "2001-09-09T01:46:40Z"),
        ("rfc3339nano", "2001-09-09T01:46:40.250000Z"),
        ("epoch", 1_000_000_000.25),
        ("millis", 1_000_000_000_250),
        ("nanos", 1_000_000_000_250_000_000),
    ],
)
def test_the_time_is_written_as_asked(stream, time_format, shown):
    for format in ("text", "json"):
        configure_logging(format=format, stream=stream, time_format=time_format)
        library.handle(logging.makeLogRecord({"created": 1e9 + 0.25, "levelno": logging.INFO}))
    text, as_json = stream.getvalue().splitlines()
    assert (text.split()[0], json.loads(as_json)["time"]) == (str(shown), shown)
