from datetime import datetime, timedelta, timezone

import pytest

from kubeloop.policy.errors import LookupFailed, PolicyError
from kubeloop.policy.expressions import Environment, search

HOSTS = {"public.test": ["192.0.2.1"], "both.test": ["192.0.2.1", "10.0.0.1"], "bare.test": []}
NOON = "2024-01-31T12:00:00Z"


def addresses(host):
    if host not in HOSTS:
        raise LookupFailed("no such host")
    return HOSTS[host]


ENVIRONMENT = Environment(
    addresses=addresses,
    now=lambda: datetime(2024, 1, 31, 14, 0, 0, 500_000, timezone(timedelta(hours=2))),
)


def call(name, *arguments, environment=ENVIRONMENT):
    references = ", ".join(f"[{index}]" for index in range(len(arguments)))
    return search(f"{name}({references})", list(arguments), environment)


# Each row is a name, the arguments and the result.
RESULTS = [
    ("compare", "B", "a", -1),
    ("compare", "a", "a", 0),
    ("compare", "ab", "a", 1),
    ("equal_fold", "ΣΑΣ", "σας", True),
    ("equal_fold", "ß", "ss", False),
    ("to_upper", "straße", "STRAßE"),
    ("to_lower", "ÀB1", "àb1"),
    ("replace", "aaa", "a", "b", 2, "bba"),
    ("replace", "aaa", "a", "b", -1, "bbb"),
    ("replace", "aaa", "a", "b", 0, "aaa"),
    ("replace_all", "ab", "", "-", "-a-b-"),
    ("trim", "xyaxbyx", "xy", "axb"),
    ("trim", " a ", "", " a "),
    ("trim_prefix", "aab", "a", "ab"),
    ("split", "a,,b", ",", ["a", "", "b"]),
    ("split", "é1", "", ["é", "1"]),
    ("split", "", ",", [""]),
    ("truncate", "éèa", 2, "éè"),
    ("truncate", "abc", -1, ""),
    ("truncate", "abc", 9, "abc"),
    ("pattern_match", "1*", 12.0, True),
    ("pattern_match", "a", "ab", False),
    ("to_boolean", "tRuE", True),
    ("to_boolean", "FALSE", False),
    ("to_number", "1e2", 100),
    ("to_number", "1_0", None),
    ("to_number", " 1", None),
    ("to_number", True, None),
    ("to_string", {"b": 1.0, "a": "é"}, '{"a":"é","b":1}'),
    ("join", "-", [], ""),
    ("path_canonicalize", "//a/./b/../c//", "/a/c"),
    ("path_canonicalize", "/../a", "/a"),
    ("path_canonicalize", "a/../..", ".."),
    ("path_canonicalize", "", ""),
    ("contains", [1], True, False),
    ("contains", "1", 1, False),
    ("contains", [{"a": 1}], {"a": 1.0}, True),
    ("label_match", {}, {}, True),
    ("label_match", {"a": "1"}, {"a": "1", "b": "2"}, True),
    ("label_match", {"a": "*"}, {"a": "1"}, False),
    ("lookup", {"a": 1}, "b", None),
    ("lookup", ["a", "b"], 1.0, "b"),
    ("lookup", ["a"], -1, None),
    ("lookup", ["a"], 1, None),
    ("items", {"b": 1, "a": 2}, "k", "v", [{"k": "a", "v": 2}, {"k": "b", "v": 1}]),
    ("items", ["x"], "k", "v", [{"k": 0, "v": "x"}]),
    ("object_from_lists", ["a", 1, True], ["x"], {"a": "x", "1": None, "true": None}),
    ("object_from_lists", ["a"], [1, 2], {"a": 1}),
    ("add", 0.1, 0.2, 0.30000000000000004),
    ("add", "1Gi", "512Mi", "1536Mi"),
    ("add", "0", "1Ki", "1Ki"),
    ("add", "5m", "5", "5005m"),
    ("add", "1h", "30s", "1h0m30s"),
    ("subtract", "1", "1500m", "-500m"),
    ("subtract", "1s", "1s", "0s"),
    ("subtract", 1, 3, -2),
    ("sum", ["1Ki", "1Ki", "2Ki"], "4Ki"),
    ("sum", [1, 2.5], 3.5),
    ("multiply", 2, "1.5Gi", "3Gi"),
    ("multiply", "100m", 0.1, "10m"),
    ("multiply", "1h", 1.5, "1h30m0s"),
    ("multiply", 2.5, 2, 5),
    ("divide", "1Gi", "512Mi", 2),
    ("divide", "1h", "40m0s", 1.5),
    ("divide", "10", 3, "3"),
    ("divide", "10", 0.3, "33300m"),
    ("divide", "-500m", 3, "-166m"),
    ("divide", "12Ki", 2, "6Ki"),
    ("divide", "1k", 3, "333"),
    ("divide", "1s", 4, "250ms"),
    ("divide", 1, 4, 0.25),
    ("modulo", -7, 3, -1),
    ("modulo", 7, -3, 1),
    ("modulo", "5Ki", "2Ki", "1Ki"),
    ("modulo", "90s", "1m0s", "30s"),
    ("round", 2.5, 0, 3),
    ("round", -2.5, 0, -3),
    ("round", 1.2345, 2, 1.23),
    ("base64_encode", "é?", "w6k/"),
    ("base64_decode", "aG\nk=", "hi"),
    ("base64_decode", "/w==", "\ufffd"),
    ("md5", "", "d41d8cd98f00b204e9800998ecf8427e"),
    ("sha1", "", "da39a3ee5e6b4b0d3255bfef95601890afd80709"),
    ("sha256", "", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
    ("parse_json", '{"a": [null, 1]}', {"a": [None, 1]}),
    ("parse_yaml", "a: [no, 2024-01-31]", {"a": [False, "2024-01-31"]}),
    ("parse_yaml", "", None),
    ("semver_compare", "1.10.0", ">1.9.0 <2.0.0", True),
    ("semver_compare", "3.0.0", "<2.0.0 || >= 3.0.0", True),
    ("semver_compare", "1.0.0-rc.2", "<1.0.0-rc.10", True),
    ("semver_compare", "1.0.0-rc", ">=1.0.0", False),
    ("semver_compare", "1.0.0+build", "1.0.0", True),
    ("semver_compare", "1.0.0", "!1.0.0", False),
    ("semver_compare", "1.2.9", "1.2.x", True),
    ("semver_compare", "1.2.9", ">1.2.x", False),
    ("semver_compare", "1.9.0", "<=1.x", True),
    ("semver_compare", "2.0.0", "!=1.x", True),
    ("semver_compare", "v1.0.0", "=0.0.0", True),
    ("image_normalize", "nginx", "docker.io/nginx:latest"),
    ("is_external_url", "https://public.test:8443/a", True),
    ("is_external_url", "https://both.test", False),
    ("is_external_url", "http://192.0.2.1", True),
    ("is_external_url", "http://172.31.0.1", False),
    ("is_external_url", "http://[::1]:80", False),
    ("is_external_url", "http://[::ffff:127.0.0.1]", False),
    ("time_now", "2024-01-31T14:00:00+02:00"),
    ("time_now_utc", NOON),
    ("time_utc", "2024-01-31T06:30:00.9-05:30", NOON),
    ("time_add", "2024-02-28T23:00:00-07:00", "1h30m", "2024-02-29T00:30:00-07:00"),
    ("time_add", "2024-01-31T12:00:00+00:00", "-1ms", "2024-01-31T11:59:59Z"),
    ("time_truncate", "2024-01-31T12:10:00+05:30", "1h", "2024-01-31T11:30:00+05:30"),
    ("time_truncate", NOON, "168h", "2024-01-29T00:00:00Z"),
    ("time_truncate", NOON, "0s", NOON),
    ("time_diff", NOON, "2024-01-30T11:30:00Z", "-24h30m0s"),
    ("time_since", "", NOON, "", "500ms"),
    ("time_since", "Jan 2 2006", "Feb 28 2024", "mar 1 2024", "48h0m0s"),
    ("time_parse", "2006-01-02 15:04:05", "2024-01-31 12:00:00.25", NOON),
    ("time_parse", "Mon Jan _2 3:04PM MST 06", "Wed Jan 31 12:00PM UTC 24", NOON),
    ("time_parse", "02/01/06 -0700", "31/12/69 +0130", "1969-12-31T00:00:00+01:30"),
    ("time_parse", "2006.002", "2024.060", "2024-02-29T00:00:00Z"),
    ("time_parse", "3:04pm", "12:30am", "0000-01-01T00:30:00Z"),
    ("time_parse", "1702691171", "86400", "1970-01-02T00:00:00Z"),
    ("time_before", NOON, "2024-01-31T13:00:00+01:00", False),
    ("time_before", NOON, "2024-01-31T12:00:00.000000001Z", True),
    ("time_after", NOON, "2024-01-31T12:00:00+01:00", True),
    ("time_after", NOON, NOON, False),
    ("time_between", NOON, "2024-01-01T00:00:00Z", "2025-01-01T00:00:00Z", True),
    ("time_between", NOON, NOON, "2025-01-01T00:00:00Z", False),
    ("time_to_cron", "2024-02-04T23:05:00-08:00", "5 23 4 2 0"),
]

# Each row is a name, the arguments and a part of the message.
FAILURES = [
    ("to_upper", 1, "argument 1 must be string, not number"),
    ("to_upper", "a", "b", "takes 1 argument"),
    ("truncate", "a", True, "not boolean"),
    ("length", None, "not null"),
    ("not_null", "at least 1"),
    ("merge", {}, "a", "must be object"),
    ("join", "", [1], "array of strings"),
    ("to_boolean", "yes", "neither"),
    ("lookup", {}, 0, "must be a string"),
    ("lookup", [], "0", "whole number"),
    ("lookup", [], 0.5, "whole number"),
    ("object_from_lists", [[]], [], "each key"),
    ("add", 5, "5", "cannot mix"),
    ("add", "1h", "5m", "cannot mix"),
    ("add", "a", "b", "not a number"),
    ("add", 1e308, 1e308, "out of range"),
    ("sum", [], "empty"),
    ("sum", [True], "not a number"),
    ("multiply", "2", "2", "one must be a number"),
    ("multiply", "1h", 1e9, "out of range"),
    ("divide", 1, "2", "cannot mix"),
    ("divide", "1Gi", 0, "zero"),
    ("divide", "1s", "0s", "zero"),
    ("modulo", 1.5, 1, "whole"),
    ("modulo", "1500m", "1", "whole"),
    ("modulo", "4", 2, "cannot mix"),
    ("modulo", 1, 0, "zero"),
    ("round", 1, -1, "places"),
    ("round", 1, 0.5, "places"),
    ("base64_decode", "aGk", "base64"),
    ("base64_decode", "a-_=", "base64"),
    ("parse_json", "NaN", "not valid JSON"),
    ("parse_yaml", "a: b: c", "not valid YAML"),
    *[("semver_compare", "1.0.0", bad, "range") for bad in ("", "1.0", "~1.0.0", "1.0.0 ||")],
    ("image_normalize", "A", "malformed"),
    ("is_external_url", "https://unknown.test", "no such host"),
    ("is_external_url", "https://bare.test", "no address"),
    ("is_external_url", "public.test", "not a URL"),
    ("time_utc", "2024-01-31 12:00:00Z", "RFC 3339"),
    ("time_utc", "2023-02-29T12:00:00Z", "RFC 3339"),
    ("time_utc", "2024-01-31T24:00:00Z", "RFC 3339"),
    ("time_add", NOON, "1d", "not a duration"),
    ("time_add", "9999-12-31T23:00:00Z", "1h", "outside the years"),
    ("time_parse", "2006-01", "2024-1", "layout"),
    ("time_parse", "2006", "soon", "Unix seconds"),
]


@pytest.mark.parametrize("row", RESULTS, ids=lambda row: row[0])
def test_a_function_gives_what_kyverno_gives(row):
    result = call(*row[:-1])
    assert (result, type(result)) == (row[-1], type(row[-1]))


@pytest.mark.parametrize("row", FAILURES, ids=lambda row: row[0])
def test_a_failure_names_the_function_and_the_cause(row):
    with pytest.raises(PolicyError, match=rf"^{row[0]}\(\): .*{row[-1]}"):
        call(*row[:-1])


def test_binary_data_survives_between_functions():
    assert search("base64_encode(base64_decode('/wD+'))", {}) == "/wD+"


@pytest.mark.parametrize(
    "name", ["abs", "keys", "parse_json", "base64_decode", "time_utc", "to_boolean", "x509_decode"]
)
def test_a_failure_does_not_quote_its_argument(name):
    with pytest.raises(PolicyError) as failure:
        call(name, "hunter2")
    assert "hunter2" not in str(failure.value)


def test_the_environment_chooses_the_registry_and_by_default_resolves_no_host():
    mirror = Environment(default_registry="mirror.test")
    assert call("image_normalize", "a", environment=mirror) == "mirror.test/a:latest"
    with pytest.raises(PolicyError, match="cannot be looked up"):
        call("is_external_url", "https://public.test", environment=mirror)
