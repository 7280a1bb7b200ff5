from tests.records.studies import facts, read, values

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
