import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.records.studies import DRUGS, PATIENTS, read, read_feature, values
from treatwise.errors import TreatwiseError
from treatwise.records.numbers import read_numbers
from treatwise.records.table import text_table
from treatwise.study.source import Source


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", " 2 ", "-3e1", "NA", "", ".", "unknown", "#DIV/0!"], [1.5, 2, -30, *[None] * 5]),
        (["1,5", "1.234,5", "1.234"], [1.5, 1234.5, 1234]),
        (["1,234.5", "1,234", "2"], [1234.5, 1234, 2]),
        (["1 234", "1'234", "−4", "１２"], [1234, 1234, -4, 12]),
        (["> 89", "<0.5", "$12", "7 €"], [89, 0.5, 12, 7]),
        (["<65", "≥65", "<65", ""], ["<65", "≥65", "<65", None]),
        (["45%", "5 %"], [45, 5]),
        (["70,5 kg", "80kg", ""], [70.5, 80, None]),
        (["6 months", "1 year", "7th"], ["6 months", "1 year", "7th"]),
        (
            ["None", "No", "NA", "N/A", "[Not Available]", "-", "Na"],
            ["None", "No", None, None, None, None, "Na"],
        ),
        (["+", "-"], ["+", "-"]),
        (["Stage  I", "stage i", "STAGE I.", "stage i"], ["stage i"] * 4),
        (["Mefibié", "Mefibie\u0301"], ["Mefibié"] * 2),
        (["0389", "4019", "389"], ["0389", "4019", "389"]),
    ],
)
def test_cells_read_as_people_mean_them(tmp_path, cells, expected):
    assert values(read_feature(tmp_path, cells).features["x"]) == expected


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["1,234", "5"], 'decimal = ","', [1.234, 5]),
        (["1,234", "5"], 'decimal = "."', [1234, 5]),
        (["999.0", "5", "refused"], 'missing = [999, "Refused"]', [None, 5, None]),
        (["1.0", "2.0"], 'categorical = ["x"]', ["1", "2"]),
        (["ninety", "5"], "synonyms = { ninety = 90 }", [90, 5]),
        (["Taxol", "PTX", "PACLITAXEL"], 'synonyms.x.paclitaxel = ["taxol", "ptx"]', ["paclitaxel"] * 3),
        (["NA", "?", "x"], 'synonyms = { NA = "Namibia", x = "" }', ["Namibia", None, None]),
    ],
)
def test_settings_settle_what_cells_mean(tmp_path, cells, settings, expected):
    assert values(read_feature(tmp_path, cells, settings).features["x"]) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["50", "61", "7O", "48"], r"row 4, column 'x': '7O' is not a number.*`categorical`"),
        (["50", "61", "inf"], "row 4.*not a number"),
        (["1,234", "5"], r"row 2.*two different numbers.*decimal"),
        (["1.5", "2,5"], "two different numbers"),
        (["45%", "0.45"], "row 2.*not a number"),
        ([f"{60 + n} kg" for n in range(12)] + ["150 lb"], "not a number"),
    ],
)
def test_doubtful_numbers_are_refused_with_their_place(tmp_path, cells, message):
    with pytest.raises(TreatwiseError, match=message):
        read_feature(tmp_path, cells)


def test_a_point_before_three_digits_is_ambiguous_between_semicolons(tmp_path):
    with pytest.raises(TreatwiseError, match="two different numbers"):
        read(tmp_path, PATIENTS + DRUGS, patients="patient;x\n1;1.234\n", drugs="patient,time,name\n")


def test_another_column_settles_the_decimal_mark(tmp_path):
    study, patients = PATIENTS.replace('"x"', '"x", "y"') + DRUGS, "patient;x;y\n1;1.234;2,5\n"
    assert values(read(tmp_path, study, patients=patients, drugs="patient,time,name\n").features["x"]) == [
        1234
    ]


def test_a_grading_with_text_is_categorical_and_says_so(tmp_path):
    records = read_feature(tmp_path, ["1", "2", "3"] * 5 + ["X"])
    assert records.features["x"].categories == ("1", "2", "3", "X")
    assert [finding.code for finding in records.findings] == ["numbers-and-text", "no-rows"]


def test_a_category_that_is_a_number_matches_training_with_or_without_its_zero(tmp_path):
    schema = read_feature(tmp_path, ["1.5", "2.0"] * 11, 'categorical = ["x"]').schema
    for cell in ("2", "2.0"):
        assert values(read_feature(tmp_path, [cell], like=schema).features["x"]) == ["2.0"]


def test_synonyms_come_from_a_file(tmp_path):
    (tmp_path / "names.csv").write_text("written,means\nTaxol,paclitaxel\n")
    assert values(read_feature(tmp_path, ["taxol"], 'synonyms = "names.csv"').features["x"]) == ["paclitaxel"]


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=8), st.sampled_from([",.", ".,", " ,", "'."])
)
def test_amounts_read_back_in_any_convention(cents, marks):
    spelled = [f"{each / 100:,.2f}".translate(str.maketrans(",.", marks)) for each in cents]
    cells = text_table([{"x": text} for text in spelled], "amounts").cells("x")
    assert read_numbers(cells, Source()).by_row().tolist() == [each / 100 for each in cents]
