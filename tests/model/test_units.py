import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.model.patterns import covers
from jobferry.model.software import highest, satisfied
from jobferry.model.units import format_duration, parse_duration, parse_size_mb


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 5400),
        ("1.5 hours", 5400),
        ("1:30:00", 5400),
        ("1h30", 5400),
        ("1 H 30 M", 5400),
        ("PT1H30M", 5400),
        ("2 days, 12 hours", 216000),
        ("2-12:00:00", 216000),
        ("1 hour and 30 minutes", 5400),
        ("P1W", 604800),
        ("0.01s", 1),
    ],
)
def test_duration(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text", ["banana", "", "-5", "1 month", "1 year", "1,5 hours", "1h 2h", "1 30", "1:99:00", "P"]
)
def test_not_a_duration(text):
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(text)


def test_two_numbers_with_a_colon_are_ambiguous():
    with pytest.raises(ValueError, match=r"ambiguous: write 1:30:00 .* or 0:1:30"):
        parse_duration("1:30")


@given(st.integers(0, 10**8))
def test_a_printed_duration_reads_back(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


@pytest.mark.parametrize(
    ("text", "megabytes"), [("500", 500), ("2GB", 2048), ("2 GiB", 2048), ("1.5g", 1536), ("1T", 2**20), ("1k", 1)]
)
def test_size(text, megabytes):
    assert parse_size_mb(text) == megabytes


@pytest.mark.parametrize("text", ["lots", "-1G", "2,5G", "2GG", "1e3"])
def test_not_a_size(text):
    with pytest.raises(ValueError, match="not a size"):
        parse_size_mb(text)


@pytest.mark.parametrize(
    ("installed", "operator", "wanted", "expected"),
    [
        (["APP-1.10"], ">", "APP-1.9", True),
        (["APP-1.0"], "=", "APP", False),
        (["APP-1.0"], "=", "APP-1", False),
        (["APP-1.0"], "=", "app-1.0", True),
        (["APP-1.0"], ">=", "APP", True),
        (["APP-1.0"], ">=", "APP-1", True),
        (["APP-1.0"], ">", "APP-1", False),
        (["APP-1.b"], ">", "APP-1.a", False),
        (["OTHER-2"], ">=", "APP-1", False),
        (["MY-APP-2"], "<", "MY-APP-3", True),
        (["APP-1", "APP-2"], "!=", "APP-2", False),
        ([], "!=", "APP-2", True),
    ],
)
def test_versions(installed, operator, wanted, expected):
    assert satisfied(installed, operator, wanted) is expected


def test_highest_version():
    assert highest(["A-1.9", "A-1.10", "A-1.2"]) == "A-1.10"


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("*.txt", "a.txt", True),
        ("*.txt", "sub/a.txt", False),
        ("*.txt", ".hidden.txt", False),
        ("**/*.txt", "a.txt", True),
        ("**/*.txt", "x/y/a.txt", True),
        ("run*", "run1/deep/file", True),
        ("a[1].txt", "a[1].txt", True),
        ("a/**/b", "a/x/c", False),
    ],
)
def test_patterns(pattern, name, expected):
    assert covers(pattern, name) is expected
