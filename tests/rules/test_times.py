"""Durations and times, as operators type them."""

from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, strategies as st

from projections.times import parse_duration, parse_time
from settlement import InvalidArgument

NOW = datetime(2027, 1, 4, 16, 30, tzinfo=UTC)
PLUS_TWO = timezone(timedelta(hours=2))

DURATIONS = {
    0.25: "250ms|.25|0.25 s",
    90: "90|90s| 1.5m |1m30s|1 min 30 secs|1 minute, 30 seconds|PT1M30S",
    3600: "1h|1H|1 hr|an hour|60 Minutes|PT1H",
    129600: "1d12h|1 day and 12 hours|P1DT12H|36h",
    1209600: "2w|2 weeks|P14D",
}
TIMES = {
    "2027-01-04 16:30": "now|NOW|0s",
    "2027-01-04 15:30": "1h|1H|-1h|now-1h|1 hour ago|an hour ago|last hour|past 60 minutes|PT1H",
    "2027-01-04 12:05": """14:05|2:05pm|2:05 PM|today 14:05|today at 14:05|2027-01-04 14:05
        |2027-01-04T14:05:00|2027-1-4 14:05|2027/01/04 14:05|4 Jan 2027 14:05|Jan 4, 2027 2:05 pm
        |January 4th 14:05|Jan  4 14:05:00|2027-01-04T12:05Z|2027-01-04t12:05:00.000z|12:05 UTC
        |2027-01-04 12:05:00 utc|2027-01-04 07:05-05:00|2027-01-04 17:35:00 +0530|13:05 UTC+1
        |2027-01-04 12:05:00+00|2027-01-04 13:05:00 +0100 CET|Mon, 04 Jan 2027 12:05:00 GMT
        |Mon Jan  4 12:05:00 UTC 2027|2027-01-04 13:05 Europe/Paris|20270104T120500Z
        |1799064300|@1799064300|1799064300000|2027-01-04 14:05:00,000""",
    "2027-01-03 22:00": "today|midnight|12am|2027-01-04|20270104|Jan 4|4 january 2027|04-Jan-2027",
    "2027-01-03 07:00": "yesterday 9:00|Yesterday 9am|9am yesterday",
    "2026-12-30 22:00": "Dec 31|2026.12.31|thursday|last Thu",
    "2027-01-02 12:05": "Sat 14:05|saturday at 2:05pm",
    "2026-12-27 22:00": "last monday",
}


def cases(table):
    return [(text.strip("\n"), x) for x, texts in table.items() for text in texts.split("|")]


@pytest.mark.parametrize(("text", "seconds"), cases(DURATIONS))
def test_a_duration_is_read(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(("text", "utc"), cases(TIMES))
def test_a_time_is_read_in_the_given_zone_unless_it_names_one(text, utc):
    assert parse_time(text, NOW, PLUS_TWO) == datetime.fromisoformat(utc + "Z")


def test_a_bare_date_can_mean_its_end():
    ends = [parse_time(text, NOW, UTC, end_of_day=True) for text in ("Jan 3", "Jan 3 0:00")]
    assert [end.day for end in ends] == [4, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/04/2027", "day or the month first"),
        ("4.1.2027 14:05", "day or the month first"),
        ("60", "a unit"),
        ("6M", "minutes or months"),
        ("1 month ago", "vary in length"),
        ("14:05 EST", "EST .* time zone"),
        ("14:05 Mars/Base", "not a time zone"),
        ("2027-02-30", "day"),
        ("25:00", "hour"),
        ("13pm", "hour"),
        ("9" * 30 + "d", "not a possible time"),
        ("1" * 5000, "too long"),
        ("", "such as 2h"),
        ("soon", "such as 2h"),
    ],
)
def test_a_time_that_is_unclear_or_impossible_is_refused_with_its_cause(text, cause):
    with pytest.raises(InvalidArgument, match=cause):
        parse_time(text, NOW, UTC)


@pytest.mark.parametrize(
    ("text", "cause"), [("1:30", "hours or minutes"), ("-5m", "negative"), ("P1M", "months")]
)
def test_a_duration_that_is_unclear_is_refused_with_its_cause(text, cause):
    with pytest.raises(InvalidArgument, match=cause):
        parse_duration(text)


PIECES = [*"0159:-+/.,TZhm @", "pm", "ago", "Jan", "2027", "UTC", "today", "99", "٣"]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_is_a_time_or_an_invalid_argument(text):
    try:
        assert parse_time(text, NOW, UTC).tzinfo is UTC
    except InvalidArgument as error:
        assert str(error)
