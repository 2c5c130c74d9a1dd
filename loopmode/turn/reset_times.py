"""Reads when a limit ends from a provider's message.

Wordings change with every release, so none is matched whole. After a cue such as "resets" or "try again", the text is
searched for parts: an epoch, a duration, or some of a date, a weekday, a clock time and a zone.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from itertools import chain, islice
from zoneinfo import ZoneInfo

JUST_PASSED = timedelta(minutes=30)  # "Resets 3pm", read at 3:05, means today.
FURTHEST_SECONDS = 400 * 86400
CLAUSE_CHARACTERS = 100
MOST_CUES = 50

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_UNIT_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_ZONE_NAMES = {
    "PT": "America/Los_Angeles", "PACIFIC": "America/Los_Angeles", "MT": "America/Denver", "CT": "America/Chicago",
    "ET": "America/New_York", "EASTERN": "America/New_York",
}  # fmt: skip
_ZONE_HOURS = {
    "UTC": 0, "GMT": 0, "Z": 0, "PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CST": -6, "CDT": -5, "EST": -5, "EDT": -4,
    "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "IST": 5.5, "SGT": 8, "JST": 9, "KST": 9,
    "AEST": 10, "AEDT": 11,
}  # fmt: skip


def _part(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


_CUE = _part(
    r"reset(?:s|ting)?|retry|again|(?<![a-z])(?:renew|refresh|refill|replenish|restor|resum|lift|unlock)[a-z]{0,3}"
    r"|\b(?:available|until|wait|back|cool-?down)\b|\|(?=\d{10})|将[在于]"
)
_BEFORE_A_TIME = _part(r"(?= (?:at|on|in) )|(?<!\d)(?=\d{4}-\d\d-\d\d[ T]\d)")
_CLAUSE_END = _part(r"(?<![ap]\.m)(?<!\b[a-z]{3})\. |[;{}]")
_EPOCH = _part(r"^\D{0,20}(1\d{9})(?:\d{3})?(?!\d)")
_AMOUNT = (
    r"(\d{1,9}(?:\.\d{1,12})?|\ban?(?= ))\s?"
    r"(ms|milliseconds?|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)(?![a-z])"
)
_DURATION = _part(rf"^\D{{0,30}}?((?:{_AMOUNT}(?:,? (?:and )?)?)+)")
_BARE_SECONDS = _part(
    r"^[-_ ]?(?:after|in|delay)(?:[-_ ]?(ms|seconds))?[\"':= ]{1,4}(\d{1,8}(?:\.\d{1,9})?)(?![\d:-]| ?[a-z])"
)
_COUNTDOWN = _part(r"^ in (\d{1,3}):(\d\d):(\d\d)")
_MONTH = (
    r"(?P<month>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b\.?"
)
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?(?![\d:]| ?[ap]m)"
_YEAR = r"(?:,? (?P<year>\d{4}))?"
_DATES = (
    _part(r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)T?"),
    _part(r"\b(?P<month>\d\d?)/(?P<day>\d\d?)/(?P<year>\d{4})"),
    _part(rf"(?<![\d:]){_DAY} (?:of )?{_MONTH}{_YEAR}"),
    _part(rf"\b{_MONTH} {_DAY}{_YEAR}"),
)
_WEEKDAY = _part(r"\b(mon|tue|wed|thu|fri|sat|sun)(?:s|r|rs|day|sday|nesday|rsday|urday)?\b")
_CLOCK = _part(
    r"(?<![\d:])(?P<hour>\d\d?)(?=:\d\d| ?[ap]\.?m\b)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d{1,9})?)?)?"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)?|\b(?P<word>noon|midnight)\b"
)
_OFFSET = _part(r"^ ?\(?(?:UTC|GMT)? ?([-+])(\d\d?)(?::?(\d\d))?(?!\d)")
_PLACE = re.compile(r"\b[A-Z][A-Za-z]{1,12}(?:/[A-Z][\w+-]{1,30}){1,2}", re.ASCII)
_ABBREVIATION = _part(r"^[ ,(]{0,3}([a-z]{1,7})\b")
# Chinese providers state their own time, and no zone.
_BEIJING = _part(r"usage limit reached for \d{1,3} hour|[\u4e00-\u9fff]{4}")


def read_reset(message: str, now: datetime) -> float | None:
    """Return the stated time in seconds since the epoch. It may be past. `now` supplies the default zone."""
    message = " ".join(message.split())
    zone = timezone(timedelta(hours=8)) if _BEIJING.search(message) else now.tzinfo or UTC
    # With no cue, the time may be that of the message itself, so only one still to come counts.
    uncued = (moment for moment in _times_after(_BEFORE_A_TIME, message, now, zone) if moment > now.timestamp())
    return next(chain(_times_after(_CUE, message, now, zone), uncued), None)


def _times_after(cues: re.Pattern[str], message: str, now: datetime, zone: tzinfo) -> Iterator[float]:
    for cue in islice(cues.finditer(message), MOST_CUES):
        clause = _CLAUSE_END.split(message[cue.end() : cue.end() + CLAUSE_CHARACTERS])[0]
        with suppress(ValueError, OverflowError):  # 31 February, or 25 o'clock.
            moment = _read_clause(clause, now, zone)
            if moment is not None and abs(moment - now.timestamp()) < FURTHEST_SECONDS:
                yield moment


def _read_clause(clause: str, now: datetime, zone: tzinfo) -> float | None:
    if epoch := _EPOCH.match(clause):
        return float(epoch[1])
    if (seconds := _seconds(clause)) is not None:
        return now.timestamp() + seconds
    return _calendar_time(clause, now, zone)


def _seconds(clause: str) -> float | None:
    if countdown := _COUNTDOWN.match(clause):
        return int(countdown[1]) * 3600 + int(countdown[2]) * 60 + int(countdown[3])
    if duration := _DURATION.match(clause):
        return sum(
            (1 if amount.isalpha() else float(amount)) * (_UNIT_SECONDS.get(unit[:3]) or _UNIT_SECONDS[unit[0]])
            for amount, unit in re.findall(_AMOUNT, duration[1].lower())
        )
    if bare := _BARE_SECONDS.match(clause):
        return float(bare[2]) / (1000 if (bare[1] or "").lower() == "ms" else 1)
    return None


def _calendar_time(clause: str, now: datetime, zone: tzinfo) -> float | None:
    dated = next(filter(None, (pattern.search(clause) for pattern in _DATES)), None)
    rest = clause.replace(dated[0], " ") if dated else clause
    clock = _CLOCK.search(rest)
    zone = _place(rest) or _zone_after(rest[clock.end() :] if clock else rest) or zone
    today = now.astimezone(zone).date()

    def at(day: date) -> datetime:
        return datetime.combine(day, _time_of_day(clock) if clock else time(), zone)

    if dated:
        return min(map(at, _dates(dated, today.year)), key=lambda moment: abs(moment - now)).timestamp()
    days = [today + timedelta(days=ahead) for ahead in range(-1, 8)]
    if weekday := _WEEKDAY.search(rest):
        days = [day for day in days if _WEEKDAYS[day.weekday()] == weekday[1].lower()]
    elif "tomorrow" in rest.lower():
        days = [today + timedelta(days=1)]
    elif not clock:
        return None
    return next(at(day) for day in days if at(day) >= now - JUST_PASSED).timestamp()


def _dates(dated: re.Match[str], this_year: int) -> list[date]:
    """The date, in each year that it could mean."""
    month = int(dated["month"]) if dated["month"].isdigit() else _MONTHS.index(dated["month"].lower()) + 1
    dates = []
    for year in [int(dated["year"])] if dated["year"] else range(this_year - 1, this_year + 2):
        with suppress(ValueError):  # 29 February.
            dates.append(date(year, month, int(dated["day"])))
    return dates


def _time_of_day(clock: re.Match[str]) -> time:
    if clock["word"]:
        return time(12 if clock["word"].lower() == "noon" else 0)
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].lower() == "p" else 0)
    return time(hour, int(clock["minute"] or 0), int(clock["second"] or 0))


def _place(text: str) -> tzinfo | None:
    for name in _PLACE.findall(text):
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(name)
    return None


def _zone_after(text: str) -> tzinfo | None:
    """The offset or abbreviation that opens `text`."""
    if offset := _OFFSET.match(text):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    name = word[1].upper() if (word := _ABBREVIATION.match(text)) else ""
    if name in _ZONE_HOURS:
        return timezone(timedelta(hours=_ZONE_HOURS[name]))
    return _place(_ZONE_NAMES.get(name, ""))
