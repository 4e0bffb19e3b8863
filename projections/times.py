"""Reads durations and times as people type them. What could mean two things is refused."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

from settlement.domain.errors import InvalidArgument

_SPELLINGS = {
    0.001: "ms msec msecs millisecond milliseconds",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
    604800: "w wk wks week weeks",
}
_UNITS = {word: size for size, words in _SPELLINGS.items() for word in words.split()}
_NUMBER = r"(?:\d+(?:\.\d+)?|\.\d+)"
_AMOUNT = rf"({_NUMBER}) ?([a-z]+)"
_CALENDAR_UNIT = re.compile(r"mo|mos|months?|y|yrs?|years?")

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_CLOCK = re.compile(
    r"(?:(?<![^ _])|(?<=\dt))(\d\d?)(?=:| ?[ap]m)(?::(\d\d)(?::(\d\d)(?:[.,](\d+))?)?)? ?([ap]m)?"
    r"(?: ?(?:utc|gmt)?([+-]\d\d?(?::?\d\d)?)(?![\d-]))?"
)
_LONGEST = 100

TIMES = "2h, 14:05, yesterday, 2027-01-04 or 2027-01-04T14:05Z"
"""Examples of what `parse_time` reads."""


def _tidied(text: str) -> str:
    if len(text) > _LONGEST:
        raise InvalidArgument(f"{text[:20]!r}… is too long for a time or a duration")
    return " ".join(text.split())


def parse_duration(text: str) -> float:
    """Seconds, from `90`, `15m`, `1h30m`, `2 days`, `an hour` or `PT1H`."""
    tidy = _tidied(text)
    if re.fullmatch(_NUMBER, tidy):
        return float(tidy)
    if (seconds := _with_units(tidy)) is not None:
        return seconds
    if re.fullmatch(r"\d+:\d\d", tidy):
        raise InvalidArgument(f"{text!r} could be hours or minutes; give units, as in 1h30m")
    if tidy.startswith("-"):
        raise InvalidArgument(f"a duration cannot be negative: {text!r}")
    raise InvalidArgument(f"{text!r} is not a duration such as 90s, 15m, 1h30m or 30d")


def _with_units(text: str) -> float | None:
    if re.fullmatch(rf"{_NUMBER} ?M", text):
        raise InvalidArgument(f"{text!r} could be minutes or months; write m, or days as in 30d")
    words = re.sub(r"^an? ", "1 ", text.lower())
    if iso := re.fullmatch(r"p([\d.ymwd]*)(?:t([\d.hms]+))?", words):
        words = iso[1].replace("m", "mo") + (iso[2] or "")
    if not re.fullmatch(rf"{_AMOUNT}(?:,? ?(?:and )?{_AMOUNT})*", words):
        return None
    amounts = re.findall(_AMOUNT, words)
    if any(_CALENDAR_UNIT.fullmatch(unit) for _, unit in amounts):
        raise InvalidArgument(f"months and years vary in length; give {text!r} in days, as in 30d")
    if any(unit not in _UNITS for _, unit in amounts):
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in amounts)


def parse_time(
    text: str, now: datetime, zone: tzinfo | None = None, *, end_of_day: bool = False
) -> datetime:
    """A time, from a duration ago, a date, a time of day, both, or Unix time.

    Args:
        now: What "ago", "today" and a missing date or year refer to.
        zone: That of a text which names none; by default the machine's.
        end_of_day: Whether a bare date means the midnight that ends it.
    """
    tidy = _tidied(text)
    try:
        found = _unix_time(tidy) or _ago(tidy, now) or _on_calendar(tidy, now, zone, end_of_day)
        if found:
            return found.astimezone(UTC)
    except InvalidArgument:
        raise
    except (ValueError, OverflowError, OSError) as error:
        raise InvalidArgument(f"{text!r} is not a possible time: {error}") from None
    raise InvalidArgument(f"{text!r} is not a time such as {TIMES}")


def _unix_time(text: str) -> datetime | None:
    if found := re.fullmatch(rf"@({_NUMBER})|(\d{{10}}(?:\.\d+)?)|(\d{{13}})", text):
        return datetime.fromtimestamp(float(found[1] or found[2] or int(found[3]) / 1000), UTC)
    if re.fullmatch(rf"-?{_NUMBER}", text) and not re.fullmatch(r"\d{8}", text):
        raise InvalidArgument(f"give {text!r} a unit, as in {text}m or {text}h, or give a date")
    return None


def _ago(text: str, now: datetime) -> datetime | None:
    if text.lower() == "now":
        return now
    bare = re.sub(r"(?i)^(?:(?:now ?)?- ?)| ago$", "", text)
    bare = re.sub(r"(?i)^(?:the )?(?:last|past) (\d)?", lambda found: found[1] or "1 ", bare)
    seconds = _with_units(bare)
    return None if seconds is None else now - timedelta(seconds=seconds)


def _on_calendar(
    text: str, now: datetime, zone: tzinfo | None, end_of_day: bool
) -> datetime | None:
    if named := re.search(r"[ \[]([A-Za-z]+/[A-Za-z_/-]+)\]?$", text):
        text, zone = text[: named.start()], _zone_named(named[1])
    words, is_utc = text.lower(), 0
    if re.fullmatch(r"\d{8}t\d{4,6}(?:z|[+-]\d{2,4})?", words):
        compact = datetime.fromisoformat(words.upper())
        return compact.replace(tzinfo=compact.tzinfo or zone)
    words = words.replace("noon", "12:00").replace("midnight", "0:00")
    if clock := _CLOCK.search(words):
        words = f"{re.sub(r'(?<=[0-9])[t_]$', '', words[: clock.start()])} {words[clock.end() :]}"
    words, is_utc = re.subn(r"\b(?:z|utc|gmt)\b", "", words)
    zone = UTC if is_utc else zone
    words = " ".join(re.sub(r"\bat\b|,", " ", words).split())
    if clock and not clock[6]:
        _refuse_abbreviated_zone(text, words)
    if clock and clock[6]:
        offset = re.sub(r"^([+-])(\d)(?=$|:)", r"\g<1>0\2", clock[6])
        zone = time.fromisoformat(f"00:00{offset}").tzinfo
        words = re.sub(r" [a-z]{3,4}$", "", words) if words[:4].isdecimal() else words
    today = now.astimezone(zone).date()
    if not (day := today if clock and not words else _day(words, today)):
        return None
    if clock:
        return datetime.combine(day, _time_of_day(clock), zone)
    return datetime.combine(day + timedelta(days=end_of_day), time(), zone)


def _zone_named(name: str) -> tzinfo:
    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(name)
    raise InvalidArgument(f"{name!r} is not a time zone such as Europe/Paris")


def _refuse_abbreviated_zone(text: str, rest: str) -> None:
    for word in re.findall(r"\b[a-z]{1,4}t\b", rest):
        if not (_place(word, _MONTHS) or _place(word, _WEEKDAYS) or word == "last"):
            raise InvalidArgument(
                f"{word.upper()} in {text!r} does not fix a time zone; "
                "give UTC, an offset such as -05:00, or a name such as Europe/Paris"
            )


def _time_of_day(clock: re.Match[str]) -> time:
    hour, minute, second = (int(part or 0) for part in clock.group(1, 2, 3))
    if clock[5]:
        if not 1 <= hour <= 12:
            raise ValueError(f"with {clock[5]}, the hour must be in 1..12")
        hour = hour % 12 + 12 * (clock[5] == "pm")
    return time(hour, minute, second, int((clock[4] or "").ljust(6, "0")[:6]))


def _place(word: str, among: str) -> int | None:
    """The number, from 1, of the month or weekday that `word` starts."""
    names = enumerate(among.split(), 1)
    return next((n for n, name in names if len(word) >= 3 and name.startswith(word)), None)


def _day(words: str, today: date) -> date | None:
    if words in ("yesterday", "today"):
        return today - timedelta(days=words == "yesterday")
    first, _, rest = words.removeprefix("last ").partition(" ")
    if weekday := _place(first, _WEEKDAYS):
        back = (today.isoweekday() - weekday) % 7 or 7 * words.startswith("last ")
        return _day(rest, today) if rest else today - timedelta(days=back)
    if found := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d)", words):
        return date(*[int(part) for part in found.groups() if part])
    if re.fullmatch(r"\d\d?[-/.]\d\d?(?:[-/.]\d{2,4}|\.)?", words):
        raise InvalidArgument(
            f"{words!r} could have the day or the month first; write year-month-day, as in {today}"
        )
    day, name = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]+)\.?"
    for order in (f"{day}[ -]{name}", f"{name}[ -]{day}"):
        found = re.fullmatch(rf"{order}(?:[ -](?P<year>\d{{4}}))?", words)
        if found and (month := _place(found["month"], _MONTHS)):
            is_ahead = (month, int(found["day"])) > (today.month, today.day)
            return date(int(found["year"] or today.year - is_ahead), month, int(found["day"]))
    return None
