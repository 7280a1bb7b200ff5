import pytest

from tests.records.studies import facts, read, values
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
