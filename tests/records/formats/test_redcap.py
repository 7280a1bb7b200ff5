import pytest

from tests.records.studies import facts, read, reasons, values
from treatwise.errors import TreatwiseError

DICTIONARY = """field_name,form_name,field_type,select_choices_or_calculations
record_id,intake,text,
sex,intake,radio,"0, Female | 1, Male"
meds,care,checkbox,"1, Lexapro | -2, Other, herbal"
weight,care,text,
"""
EVENTS = "event_name,arm_num,unique_event_name,day_offset\nIntake,1,intake_arm_1,0\nLater,1,later_arm_1,30\n"
DATA = """\
record_id,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,sex,meds___1,meds____2,weight
01,later_arm_1,care,1,,1,1,70
01,intake_arm_1,,,1,0,0,
02,intake_arm_1,,,0,0,1,
01,later_arm_1,care,2,,0,0,
"""


def test_choices_checkboxes_and_events_are_explained(tmp_path):
    study = """
    source = "."
    format = "redcap"
    time = "day"
    patients.features = ["sex", "weight"]
    therapies.drug = { table = "care", any_of = ["meds"], split = { meds = "|" } }
    """
    records = read(tmp_path, study, dictionary=DICTIONARY, events=EVENTS, data=DATA)
    assert [values(column) for column in records.features.values()] == [["Male", "Female"], [None, None]]
    assert facts(records) == [
        ("01", 30, "drug/meds/Lexapro"),
        ("01", 30, "drug/meds/Other, herbal"),
        ("02", 0, "drug/meds/Other, herbal"),
    ]


def read_choices(folder, weeks, doses):
    fields = f'week,care,dropdown,"{weeks}"\ndose,care,radio,"{doses}"\n'
    study = """
    source = "."
    format = "redcap"
    time = "week"
    events.e = { features = ["dose"], numeric = ["dose"] }
    therapies.any = {}
    """
    return read(folder, study, dictionary=DICTIONARY + fields, data="record_id,week,dose\n1,1,1\n1,2,2\n")


@pytest.mark.parametrize(("doses", "numbers"), [("1, 2.5 | 2, 10", [2.5, 10]), ("1, Low | 2, High", [1, 2])])
def test_labels_that_are_numbers_win_over_their_codes(tmp_path, doses, numbers):
    records = read_choices(tmp_path, "1, 0 | 2, 4 | 3, 12", doses)
    assert facts(records) == [("1", 0, "e/dose", numbers[0]), ("1", 4, "e/dose", numbers[1])]


def test_the_codes_of_a_choice_are_never_taken_for_times(tmp_path):
    with pytest.raises(TreatwiseError, match="Baseline"):
        read_choices(tmp_path, "1, Baseline | 2, Later", "1, Low | 2, High")


HERE = 'source = "."\nformat = "redcap"\n'
CARE = 'therapies.d = { table = "care", any_of = ["drug"] }\n'
FIELDS = DICTIONARY.splitlines()[0] + ",text_validation_type_or_show_slider_number\nid,intake,text,,\n"
AGE_AND_DRUG = FIELDS + "age,intake,text,,\ndrug,care,text,,\n"
SCHEDULE = "event_name,arm_num,unique_event_name,day_offset\n" + "".join(
    f"{name},{arm},{name},{day}\n"
    for name, arm, day in (("a", 1, 0), ("b", 1, 7), ("c", 1, 90), ("x", 2, 0), ("y", 2, 7))
)
ROWS = "id,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,age,drug\n"


def test_each_instance_of_a_repeating_event_is_a_visit(tmp_path):
    data = ROWS + "1,c,,,,last\n1,b,,3,,third\n1,b,,1,,first\n1,b,,2,,second\n2,c,,,,other\n"
    records = read(tmp_path, HERE + CARE, dictionary=AGE_AND_DRUG, events=SCHEDULE, data=data)
    assert [(fact[1], fact[2][7:]) for fact in facts(records)] == [
        *[(1, "first"), (2, "second"), (3, "third"), (4, "last")],
        (2, "other"),
    ]
    by_day = read(tmp_path, HERE + 'time = "day"\n' + CARE)
    assert ([fact[1] for fact in facts(by_day)], reasons(by_day)) == ([7, 90, 90], {("d", "no date"): 2})


def test_a_record_begins_at_its_own_first_event_and_goes_on_through_its_arms(tmp_path):
    data = ROWS + "1,x,,,,p\n1,y,,,41,q\n1,a,,,40,\n2,b,,,50,r\n3,x,care,1,,s\n3,y,,,60,\n"
    study = HERE + CARE + 'patients.features = ["age"]'
    records = read(tmp_path, study, dictionary=AGE_AND_DRUG, events=SCHEDULE, data=data)
    assert values(records.features["age"]) == [40, 50, None]
    assert [fact[:2] for fact in facts(records)] == [("1", 1), ("1", 2), ("2", 1), ("3", 0)]


@pytest.mark.parametrize("name", ["patient", "visit", "event", "arm", "day"])
def test_a_field_keeps_its_name_and_changes_no_id_or_time(tmp_path, name):
    dictionary = FIELDS + f"{name},intake,yesno,,\ndrug,care,text,,\n"
    data = f"id,redcap_event_name,{name},drug\n7,a,1,\n7,b,,p\n8,a,0,q\n"
    study = HERE + CARE + f'patients.features = ["{name}", "redcap_event"]'
    records = read(tmp_path, study, dictionary=dictionary, events=SCHEDULE, data=data)
    assert [values(column) for column in records.features.values()] == [["Yes", "No"], ["a", "a"]]
    assert facts(records) == [("7", 1, "d/drug/p"), ("8", 0, "d/drug/q")]


def read_field(folder, definition, cells, settings=""):
    dictionary = FIELDS + f"visit,intake,text,,\nx,intake,{definition}\n"
    data = "id,visit,x\n" + "".join(f'{id},{id},"{cell}"\n' for id, cell in enumerate(cells))
    study = f'{HERE}{settings}\ntherapies.any = {{}}\npatients.features = ["x"]'
    return values(read(folder, study, dictionary=dictionary, data=data).features["x"])


def test_missing_data_codes_are_missing_unless_they_are_choices(tmp_path):
    assert read_field(tmp_path, "text,,", ["70.5", "NASK", "UNK", "NI"]) == [70.5, None, None, None]
    assert read_field(tmp_path, 'radio,"NP, Nurse | MD, Doctor",', ["NP", "ASKU"]) == ["Nurse", None]


@pytest.mark.parametrize(
    ("validation", "cell", "settings"),
    [
        ("number_3dp_comma_decimal", "1,500", ""),
        ("number_comma_decimal", "1.500", ""),
        ("number", "1.500", 'decimal = ","'),
    ],
)
def test_the_dictionary_settles_the_decimal_mark(tmp_path, validation, cell, settings):
    assert read_field(tmp_path, f"text,,{validation}", [cell], settings) == [1.5]
