from datetime import date, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.records.studies import DRUGS, read
from treatwise.errors import TreatwiseError
from treatwise.records.clock import Clock
from treatwise.records.table import text_table
from treatwise.records.times import read_times
from treatwise.study.source import Source

DATED = Clock(dated=True)


def spelled(cells, **settings):
    times = read_times(text_table([{"t": cell} for cell in cells], "times").cells("t"), Source(**settings))
    return Clock(dated=bool(times.dated)).spell(times.values)


@given(
    st.lists(st.dates(date(1969, 1, 1), date(2068, 12, 31)), max_size=5),
    st.sampled_from(
        [
            *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d-%b-%y"),
            *(
                "%d%b%Y",
                "%B %d, %Y",
                "%a, %d %b %Y",
                "%Y-%m-%d 00:00:00",
                "%m/%d/%Y 12:00 AM",
                "%d%b%Y:00:00:00",
            ),
        ]
    ),
)
def test_usual_spellings_give_the_date(dates, spelling):
    dates = [*dates, date(2020, 3, 25)]
    assert spelled([each.strftime(spelling) for each in dates]) == [each.isoformat() for each in dates]


def test_offsets_move_to_utc_and_plain_dates_are_midnight_there():
    cells = ["2020-03-01", "2020-03-01T00:00:00+00:00", "2020-03-01T22:30:00-04:00", "1 Mar 2020 6:00 pm UTC"]
    assert spelled(cells) == ["2020-03-01", "2020-03-01", "2020-03-02T02:30:00", "2020-03-01T18:00:00"]
    assert spelled(cells, whole_days=True)[2:] == ["2020-03-02", "2020-03-01"]


def test_a_date_without_its_day_is_no_date():
    assert spelled(["2020-03-01", "2020-03", "2020", "1900-01-01 00:00", "9999-12-31"]) == [
        "2020-03-01",
        *[None] * 4,
    ]


def test_dates_that_a_spreadsheet_left_as_serial_numbers_are_dates():
    assert spelled([43831.25 + day for day in range(10)])[:2] == [
        "2020-01-01T06:00:00",
        "2020-01-02T06:00:00",
    ]
    assert spelled([5, *range(43831, 43841)])[:2] == [5, 43831]


def test_ambiguous_dates_are_refused_until_the_order_is_stated():
    with pytest.raises(TreatwiseError, match=r"row 2, column 't': '03/04/2020' is an ambiguous.*date_order"):
        spelled(["01/01/2020", "03/04/2020"])
    assert spelled(["03/04/2020"], date_order="dmy") == ["2020-04-03"]
    assert spelled(["03/04/2020"], date_order="mdy") == ["2020-03-04"]


@pytest.mark.parametrize(
    "cells",
    [
        ["2020-01-01", "2020-02-30"],
        ["2020-01-01", "43831"],
        ["2020-01-01", "3 March"],
        ["2020-01-01", "2020-01-01 10:00 CST"],
        ["25/01/2020", "01/25/2020", "26/01/2020"],
        ["1", "2020-01-01", "2", "3"],
        ["1", "soon", "2"],
        ["", "2 weeks", "3 weeks"],
    ],
)
def test_a_time_unlike_the_others_is_refused_at_its_row(cells):
    with pytest.raises(TreatwiseError, match="row 2"):
        spelled(cells)


def test_sources_must_agree_on_dates_or_numbers(tmp_path):
    study = DRUGS + '[events.scan]\nsource = "scans.csv"\n'
    with pytest.raises(TreatwiseError, match="dates in 'scan', but numbers in 'drug'"):
        read(tmp_path, study, drugs="patient,time,name\n1,43831,a\n", scans="patient,time\n1,2020-01-01\n")


@given(st.datetimes(datetime(1901, 1, 1), datetime(2300, 1, 1)).map(lambda each: each.replace(microsecond=0)))
def test_a_given_time_equals_the_same_time_in_a_table(moment):
    in_table = read_times(text_table([{"t": moment}], "times").cells("t"), Source()).values[0]
    assert DATED.parse(moment) == DATED.parse(DATED.spell(in_table)) == in_table


def test_offsets_are_spelled_as_in_the_source():
    assert repr(Clock().spell(np.array([3.0, 1.5, -2.0]))) == "[3, 1.5, -2]"
    assert Clock().parse("14") == 14
    for clock, time in ((Clock(), "2020-01-01"), (Clock(), "nan"), (DATED, "14"), (DATED, "03/04/2020")):
        with pytest.raises(TreatwiseError, match="not a time in this study"):
            clock.parse(time)


@pytest.mark.parametrize("zone", ["GMT+2", "UTC+02:00", "gmt +2", "GMT+0200 (CEST)", "+0200"])
def test_an_offset_after_gmt_keeps_its_sign(zone):
    assert spelled([f"2020-11-01 05:30:00 {zone}"]) == ["2020-11-01T03:30:00"]
    assert spelled([f"1 Nov 2020 05:30 {zone.replace('+', '-')}"]) == ["2020-11-01T07:30:00"]


@pytest.mark.parametrize(
    "text", ["2016-12-31T23:59:60Z", "2017-01-01T05:29:60.25+05:30", "31 Dec 2016 23:59:60"]
)
def test_a_leap_second_is_the_end_of_its_minute(text):
    assert spelled([text, "2017-01-05T10:00:00Z"]) == ["2016-12-31T23:59:59.999", "2017-01-05T10:00:00"]
