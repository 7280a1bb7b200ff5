import pyarrow as pa
import pytest

from tests.records.studies import DRUGS, PATIENTS, VISITS, everything, facts, read, reasons, values
from treatwise.records.reshaping import ALIASES, ANCESTOR, selected
from treatwise.records.table import Table
from treatwise.study.source import Source


def test_several_values_in_a_cell_read_as_a_row_each(tmp_path):
    long = read(tmp_path, DRUGS, drugs="patient,time,name\n1,0,a\n1,0,b\n1,3,c\n1,3,a\n1,4,\n")
    drugs = "patient,time,name\n1,0,a + b\n1,0,b\n1,3,c AND a/\n1,4,N/A\n"
    joined = read(tmp_path, DRUGS + 'split = { name = ["+", " and ", "/"] }', drugs=drugs)
    assert everything(joined) == everything(long)
    assert (joined.rows_read, reasons(joined)) == ({"drug": 4}, {("drug", "duplicate"): 1})


def test_a_column_per_visit_reads_as_a_row_per_visit(tmp_path):
    long = read(tmp_path, VISITS, visits="patient,time,bdi,care\n1,0,30,Drug\n1,2,20,Drug\n2,0,25,Therapy\n")
    wide = 'wide.bdi = { pre = 0, "bdi.2m" = 2 }\n'
    study = 'id = "#row"\n' + VISITS.replace("[plan]\n", f"{wide}[plan]\n{wide}")
    records = read(tmp_path, study, visits="care,pre,bdi.2m\nDrug,30,20\n\nTherapy,25,NA\n")
    assert everything(records) == everything(long)
    assert reasons(records)["outcome", "no visit"] == 1


def test_visits_may_have_their_own_date_columns(tmp_path):
    drugs = "patient,d1,first,d2,second\n1,2020-01-05,a,2020-03-01,b\n2,2020-02-02,b,,\n"
    records = read(tmp_path, DRUGS + 'wide.name = { first = "d1", second = "d2" }', drugs=drugs)
    assert [fact[:2] for fact in facts(records)] == [
        ("1", "2020-01-05"),
        ("1", "2020-03-01"),
        ("2", "2020-02-02"),
    ]


def test_a_path_gives_clusters_and_their_levels(tmp_path):
    study = '[therapies.care]\nsource = "care.csv"\npath = "what"\nlevels = ["kind", "detail"]\n'
    care = (
        "patient,time,what\n1,0,heart|shock|fluid|saline\n1,1,Heart|consult\n1,2,burns/trauma|graft\n1,3,\n"
    )
    records = read(tmp_path, study, care=care)
    assert [fact[2] for fact in facts(records)] == [
        *("Heart/detail/fluid", "Heart/kind/shock", "Heart/kind/consult", "burns or trauma/kind/graft")
    ]
    assert records.schema.clusters == {
        name: {"kind": False, "detail": False} for name in ("Heart", "burns or trauma")
    }
    assert reasons(records) == {("care", "no therapy"): 1}


def test_rows_are_selected_by_value_code_and_prefix(tmp_path):
    study = (
        DRUGS
        + 'where = { kind = "Rx" }\nunless = { name = ["", "placebo"] }\ncodes = [12]\nprefixes = ["L01"]'
    )
    drugs = (
        "patient,time,name,kind,code\n1,0,a,rx,L01X\n1,1,b,RX,12\n1,2,c,rx,123\n1,3,d,otc,12\n1,4,NA,rx,12\n"
    )
    records = read(tmp_path, study, drugs=drugs)
    assert [fact[1] for fact in facts(records)] == [0, 1]
    assert reasons(records) == {("drug", "not selected"): 3}


def test_a_row_that_is_empty_for_one_section_keeps_its_number_in_all(tmp_path):
    study = 'id = "#row"\n' + PATIENTS.replace("patients.csv", "drugs.csv") + DRUGS
    records = read(tmp_path, study, drugs="x,time,name\n30,0,a\n,0,b\n,,\n50,0,c\n")
    assert values(records.features["x"]) == [30, None, 50]
    assert facts(records) == [("1", 0, "drug/name/a"), ("2", 0, "drug/name/b"), ("3", 0, "drug/name/c")]


@pytest.mark.parametrize(
    ("setting", "cells", "kept"),
    [
        ("unless = { dose = 0 }", ["0.0", "2.5", "10.0"], [1, 2]),
        ("where = { dose = [10.0, 2.5] }", ["1", "2.5", "10"], [1, 2]),
        ('where = { dose = "250.1" }', ["250.1", "250.10", "25"], [0]),
        ('where = { dose = "250.1" }', ["250.10", "25"], []),
        ("where = { dose = 5 }", ["5", "5.0", "5.00", "50"], [0, 1, 2]),
        ('unless = { dose = "" }\nmissing = ["not stated"]', ["Not stated", "", "low"], [2]),
    ],
)
def test_conditions_read_numbers_and_missing_marks_as_other_cells_are_read(tmp_path, setting, cells, kept):
    drugs = "patient,time,name,dose\n" + "".join(f"1,{time},a,{cell}\n" for time, cell in enumerate(cells))
    assert [fact[1] for fact in facts(read(tmp_path, DRUGS + setting, drugs=drugs))] == kept


@pytest.mark.parametrize(("prefix", "kept"), [("H", [0]), ("A", [1]), ("http://atc|A", [1])])
def test_a_short_prefix_selects_codes_and_not_their_systems(prefix, kept):
    aliases = [f"{code}\thttp://atc|{code}\t{ANCESTOR}{code}" for code in ("H02", "A10", "L01")]
    table = Table.numbered(pa.table({ALIASES: aliases}), "drugs", first=0)
    assert selected(table, Source(prefixes=[prefix])).numbers.tolist() == kept
