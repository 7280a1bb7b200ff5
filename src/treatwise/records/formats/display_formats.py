"""Dates in Stata, SPSS and SAS: plain numbers, which only a column's display format marks as dates.

pyreadstat converts the commonest formats, and leaves the numbers of all others as they are.
"""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

_Converter = Callable[[float], datetime]


def _counting(unit: timedelta, zero: datetime = datetime(1960, 1, 1)) -> _Converter:
    return lambda count: zero + count * unit


def _periods(months: int) -> _Converter:
    return lambda count: datetime(1960 + int(count) * months // 12, int(count) * months % 12 + 1, 1)


def _stata_week(count: float) -> datetime:
    """Every year has 52 weeks, of which the first begins on 1 January."""
    return datetime(1960 + int(count) // 52, 1, 1) + timedelta(weeks=int(count) % 52)


_STATA = {
    r"%-?t[cC]": _counting(timedelta(milliseconds=1)),
    r"%-?t?d": _counting(timedelta(days=1)),
    r"%-?tw": _stata_week,
    r"%-?tm": _periods(1),
    r"%-?tq": _periods(3),
    r"%-?th": _periods(6),
}
_SPSS = {r"[AEJS]?DATE|MOYR|QYR|WKYR|YMDHMS": _counting(timedelta(seconds=1), datetime(1582, 10, 14))}
_SAS = {
    r"(?i)DATETIME|DATEAMPM|MDYAMPM|NLDATM|EURDFDT|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|([BE]|IS)8601D[NTXZ]": (
        _counting(timedelta(seconds=1))
    ),
    r"(?i)DATE|DDMMYY|MMDDYY|MMYY|MONYY|YY(MM|MON|Q)|(WEEK|WORD)DAT[EX]|JULIAN|NLDATE|EURDF|([BE]|IS)8601DA": (
        _counting(timedelta(days=1))
    ),
}
_FORMATS = {".dta": _STATA, ".sav": _SPSS, ".zsav": _SPSS, ".por": _SPSS, ".sas7bdat": _SAS, ".xpt": _SAS}


def as_displayed(values: list[Any], display: str, extension: str) -> list[Any]:
    """`values`, with numbers as dates if `display` shows them so. A week, month or quarter is its first day."""
    convert = next((each for start, each in _FORMATS[extension].items() if re.match(start, display)), None)
    return values if convert is None else [_converted(value, convert) for value in values]


def _converted(value: Any, convert: _Converter) -> Any:
    """A number beyond the calendar stays one, and is refused with its row if it is read as a time."""
    try:
        return (
            convert(value).isoformat().removesuffix("T00:00:00") if isinstance(value, int | float) else value
        )
    except (ValueError, OverflowError):
        return value
