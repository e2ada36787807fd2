import math
from types import SimpleNamespace

import pytest

from kubeloop.cmd import program
from kubeloop.cmd.flags import Flags
from kubeloop.cmd.literals import parse_float, parse_int
from kubeloop.machinery import Key


def declare(**options):
    flags = Flags("tool", "Does things.", **options)
    declared = {
        "name": flags.string("name", "web", "A name."),
        "dry": flags.boolean("dry-run", False, "Change nothing."),
        "workers": flags.integer("workers", 2, "How many.", minimum=1, maximum=99),
        "qps": flags.number("qps", 0.5, "How fast.", minimum=0),
        "resync": flags.duration("resync", 120, "How often.", minimum=0),
        "format": flags.choice("format", "text", "Which.", choices=["text", "json"]),
        "also": flags.repeated("also", "More."),
        "key": flags.custom("key", "a/b", "Whose.", parse=Key.parse),
    }
    flags.no_effect(flags.integer("v", 0, "Verbosity."), flags.boolean("profile", False, ""))
    return flags, declared


def parse(*argv):
    flags, declared = declare(arguments="FILE...")
    rest = flags.parse(argv)
    return SimpleNamespace(rest=rest, **{name: flag.value for name, flag in declared.items()})


def exit_of(capsys, *argv):
    with pytest.raises(SystemExit) as caught:
        declare()[0].parse(argv)
    return caught.value.code, *capsys.readouterr()


def test_defaults_hold_until_a_flag_is_given():
    assert vars(parse()) == {
        "rest": [],
        "name": "web",
        "dry": False,
        "workers": 2,
        "qps": 0.5,
        "resync": 120,
        "format": "text",
        "also": [],
        "key": Key("a", "b"),
    }


@pytest.mark.parametrize(
    ("argv", "value"),
    [
        (["-name", "a"], "a"),
        (["--name", "a"], "a"),
        (["-name=a=b"], "a=b"),
        (["--name="], ""),
        (["--name", "--dry-run"], "--dry-run"),
        (["--name", "--"], "--"),
        (["--name=a", "-name=b"], "b"),
    ],
)
def test_a_value_follows_an_equals_sign_or_is_the_next_argument(argv, value):
    assert parse(*argv).name == value


def test_each_type_gives_its_own_kind_of_value():
    got = parse("-workers=0x10", "-qps=1e2", "-resync=1h30m", "-format=json", "-key=c/d")
    assert (got.workers, got.qps, got.resync, got.format) == (16, 100.0, 5400.0, "json")
    assert got.key == Key("c", "d")
    assert parse("-also=a,b", "-also", "c").also == ["a,b", "c"]


def test_a_boolean_has_twelve_spellings_and_never_takes_the_next_argument():
    for text in ("1", "t", "T", "true", "TRUE", "True"):
        assert parse(f"--dry-run={text}").dry is True
    for text in ("0", "f", "F", "false", "FALSE", "False"):
        assert parse("--dry-run", f"--dry-run={text}").dry is False
    got = parse("--dry-run", "false")
    assert (got.dry, got.rest) == (True, ["false"])


@pytest.mark.parametrize(("first", "kept"), [("file", ["file"]), ("-", ["-"]), ("--", [])])
def test_parsing_ends_at_the_first_argument(first, kept):
    got = parse(first, "--dry-run")
    assert (got.dry, got.rest) == (False, [*kept, "--dry-run"])


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["--x"], "flag provided but not defined: -x\nUsage"),
        (["--worker=1"], "flag provided but not defined: -worker\nDid you mean -workers?"),
        (["-vv"], "flag provided but not defined: -vv"),
        (["--name"], "flag needs an argument: -name"),
        (["---name"], "bad flag syntax: ---name"),
        (["-=a"], "bad flag syntax: -=a"),
        (["--dry-run=yes"], 'invalid boolean value "yes" for -dry-run: write true or false'),
        (["--dry-run="], 'invalid boolean value "" for -dry-run'),
        (["--workers=a"], 'invalid value "a" for flag -workers: write a whole number'),
        (["--workers=0"], 'invalid value "0" for flag -workers: must be at least 1'),
        (["--workers=100"], 'invalid value "100" for flag -workers: must be at most 99'),
        (["--qps=nan"], 'invalid value "nan" for flag -qps: must be at least 0'),
        (["--resync=30"], "invalid value \"30\" for flag -resync: '30' is not a duration"),
        (["--resync=-1s"], 'invalid value "-1s" for flag -resync: must be at least 0s'),
        (["--format=xml"], 'invalid value "xml" for flag -format: choose one of text, json'),
        (["-v=loud"], 'invalid value "loud" for flag -v'),
        (["--dry-run", "false"], 'unexpected argument "false": write --dry-run=false'),
        (["stray", "--dry-run"], 'unexpected argument "stray": tool takes only flags'),
    ],
)
def test_an_error_is_a_message_then_the_usage_and_exit_2(capsys, argv, message):
    code, out, err = exit_of(capsys, *argv)
    assert (code, out) == (2, "")
    assert err.startswith(message)
    assert "Usage: tool [flags]\n" in err


@pytest.mark.parametrize("word", ["-h", "--h", "-help", "--help"])
def test_help_goes_to_stderr_with_defaults_and_what_has_no_effect(capsys, word):
    code, out, err = exit_of(capsys, word)
    assert (code, out) == (0, "")
    assert "--resync duration\n        How often. (default 2m0s)" in err
    assert "-v int\n        Has no effect. Verbosity." in err


def test_a_program_may_take_h_for_itself():
    flags = Flags("tool", "")
    host = flags.string("h", "", "A host.")
    flags.parse(["-h", "there"])
    assert host.value == "there"


def test_the_version_goes_to_stdout(capsys):
    assert exit_of(capsys, "--version") == (0, f"tool {program.version()}\n", "")
    assert program.version()[0].isdigit()


def test_a_program_can_tell_what_was_given():
    flags, declared = declare()
    flags.parse(["--workers=2", "-v=4"])
    assert (declared["workers"].given, declared["name"].given) == (True, False)
    assert flags.given_without_effect() == ["v"]


def test_a_flag_cannot_be_defined_twice():
    with pytest.raises(ValueError, match="-name twice"):
        declare()[0].string("name", "", "")


def test_integers_are_read_as_go_reads_them():
    texts = ["+7", "-0x1F", "0o17", "017", "0b11", "1_000", "0_7", "0", "-9223372036854775808"]
    assert [parse_int(text) for text in texts] == [7, -31, 15, 15, 3, 1000, 7, 0, -(2**63)]


@pytest.mark.parametrize(
    "text", ["", " 1", "08", "1__0", "_1", "1_", "1.0", "0x", "٣", "9223372036854775808"]
)
def test_what_go_takes_for_no_integer_is_refused(text):
    with pytest.raises(ValueError, match=r"whole number|out of the range"):
        parse_int(text)


def test_floats_are_read_as_go_reads_them():
    texts = [".5", "5.", "-1e3", "1_0.5", "0x1.8p1", "+Inf"]
    assert [parse_float(text) for text in texts] == [0.5, 5, -1000, 10.5, 3, math.inf]


@pytest.mark.parametrize("text", ["", "1 ", "0x1", "1e999", "0x1p9999", "-nan", "1,5"])
def test_what_go_takes_for_no_float_is_refused(text):
    with pytest.raises(ValueError, match=r"a number|out of the range"):
        parse_float(text)
