import itertools

import pytest

from kubeloop.controllers.carvel.versions import Constraints, Version

ASCENDING = """
    0.9.9 1.0.0-2 1.0.0-10 1.0.0-alpha 1.0.0-alpha+1 1.0.0-alpha.1 1.0.0-alpha.beta 1.0.0-linux
    1.0.0-rc.2 1.0.0-rc.10 1.0.0 1.0.0+002 1.0.0+2 1.0.0+10 1.0.0+a 1.0.0+a.2 1.0.0+a.10 1.0.0+a.b
    1.0.1 1.2.0 1.10.0 2.0.0
""".split()  # noqa: SIM905
OFFERED = ["0.9.0", "1.0.0", "1.0.0+a.1", "1.0.5", "1.2.0", "1.2.9", "1.3.0", "2.0.0-rc.1", "2.0.0"]


def test_versions_are_in_semver_order_with_build_metadata_counted():
    for lower, higher in itertools.combinations(map(Version.parse, ASCENDING), 2):
        assert lower < higher
        assert higher > lower
        assert lower != higher


def test_a_version_prints_as_it_was_written():
    assert [str(Version.parse(text)) for text in ASCENDING] == ASCENDING


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Version string empty"),
        ("1.0", "No Major.Minor.Patch elements found"),
        ("v1.0.0", 'Invalid character(s) found in major number "v1"'),
        ("1.a.0", 'Invalid character(s) found in minor number "a"'),
        ("1.0.0.0", 'Invalid character(s) found in patch number "0.0"'),
        ("1.0.0\n", 'Invalid character(s) found in patch number "0\\n"'),
        ("1.0.\N{SUPERSCRIPT TWO}", 'Invalid character(s) found in patch number "\xb2"'),
        ("01.0.0", 'Major number must not contain leading zeroes "01"'),
        ("1..0", 'strconv.ParseUint: parsing "": invalid syntax'),
        (f"{2**64}.0.0", f'strconv.ParseUint: parsing "{2**64}": value out of range'),
        ("1.0.0-", "Prerelease is empty"),
        ("1.0.0-rc.01", 'Numeric PreRelease version must not contain leading zeroes "01"'),
        ("1.0.0-a_b", 'Invalid character(s) found in prerelease "a_b"'),
        ("1.0.0+a..b", "Build meta data is empty"),
        ("1.0.0+a+b", 'Invalid character(s) found in build meta data "a+b"'),
    ],
)
def test_a_bad_version_is_refused_in_upstreams_words(text, message):
    with pytest.raises(ValueError) as caught:
        Version.parse(text)
    assert str(caught.value) == message


@pytest.mark.parametrize(
    ("constraint", "admitted"),
    [
        ("", " ".join(OFFERED)),
        ("1.0.0", "1.0.0"),
        ("=1.0.0+a.1", "1.0.0+a.1"),
        ("== 1.0.0", "1.0.0"),
        (">1.0.0 <=1.0.5", "1.0.0+a.1 1.0.5"),
        (">= 1.3.0  < 2.0.0", "1.3.0 2.0.0-rc.1"),
        ("<1.0.5 !1.0.0 != 0.9.0", "1.0.0+a.1"),
        ("<1.0.0 || >1.2.0 <1.3.0 || 2.0.0", "0.9.0 1.2.9 2.0.0"),
        ("1.x", "1.0.0 1.0.0+a.1 1.0.5 1.2.0 1.2.9 1.3.0 2.0.0-rc.1"),
        ("1.2.x", "1.2.0 1.2.9"),
        (">=1.3.x", "1.3.0 2.0.0-rc.1 2.0.0"),
        (">1.x", "2.0.0"),
        ("<1.x", "0.9.0"),
        ("<=1.0.x", "0.9.0 1.0.0 1.0.0+a.1 1.0.5"),
        ("1.x.x", "1.0.0 1.0.0+a.1 1.0.5"),
        ("!=1.x", "0.9.0 2.0.0"),
        ("1.0.5 - 1.2.9 || 2.0.0", "1.0.5 1.2.0 1.2.9 2.0.0"),
        (">2.0.0-linux.x", "2.0.0-rc.1 2.0.0"),
    ],
)
def test_a_constraint_admits_what_it_says(constraint, admitted):
    parsed = Constraints.parse(constraint)
    assert [text for text in OFFERED if Version.parse(text) in parsed] == admitted.split()


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ("~1.0.0", 'Could not parse Range "~1.0.0": Could not parse comparator "~" in "~1.0.0"'),
        ("^1.0.0", 'Could not parse comparator "^"'),
        ("v1.0.0", 'Could not parse comparator "v"'),
        ("*", 'Could not get version from string: "*"'),
        (">=", 'Could not get version from string: ">="'),
        (">1.0", 'Could not parse version "1.0" in ">1.0": No Major.Minor.Patch elements found'),
        (">1.0.0, <2.0.0", 'Invalid character(s) found in patch number "0,"'),
        ("1.x.0", 'Invalid character(s) found in minor number "x"'),
        ("|| 1.0.0", "First element in range is '||'"),
        ("1.0.0 ||", "Last element in range is '||'"),
        ("1.0.0 || || 2.0.0", 'Could not get version from string: "||"'),
    ],
)
def test_a_bad_constraint_is_refused_in_upstreams_words(constraint, message):
    with pytest.raises(ValueError) as caught:
        Constraints.parse(constraint)
    assert message in str(caught.value)
