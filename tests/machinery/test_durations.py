import pytest

from kubeloop.machinery import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds", "printed"),
    [
        ("1h30m", 5400, "1h30m0s"),
        ("1.5h", 5400, "1h30m0s"),
        (".5s", 0.5, "500ms"),
        ("5.s", 5, "5s"),
        ("-2m", -120, "-2m0s"),
        ("+30s1m", 90, "1m30s"),
        ("0", 0, "0s"),
        ("1500ms", 1.5, "1.5s"),
        ("10s", 10, "10s"),
        ("100ns", 1e-7, "100ns"),
        ("1.5\N{GREEK SMALL LETTER MU}s", 1.5e-6, "1.5\N{MICRO SIGN}s"),
        ("20us", 2e-5, "20\N{MICRO SIGN}s"),
    ],
)
def test_durations_read_and_print_as_in_go(text, seconds, printed):
    assert parse_duration(text) == seconds
    assert format_duration(seconds) == printed


@pytest.mark.parametrize("text", ["", "30", "1d", "1H", "1h 30m", "1e3s", "1h-5m", ".s", "1s\n"])
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match=r"is not a duration.*1h30m"):
        parse_duration(text)


def test_a_duration_must_fit_64_bits_of_nanoseconds():
    assert parse_duration("2562047h") == 2562047 * 3600
    with pytest.raises(ValueError, match="out of range"):
        parse_duration("2562048h")
