"""Small studies, written to a folder or held in memory, and their records as plain values."""

import math
import tomllib

from treatwise.records.read import read_records
from treatwise.study import parse_study

DRUGS = '[therapies.drug]\nsource = "drugs.csv"\nany_of = ["name"]\n'
PATIENTS = '[patients]\nsource = "patients.csv"\nfeatures = ["x"]\n'
VISITS = """
source = "visits.csv"
[outcome]
value = "bdi"
range = [0, 63]
better = "lower"
[plan]
treatment = "care"
visits = 4
worth = 1
actions = { Therapy = { cost = 1 }, Drug = { cost = 2 } }
"""


def study_of(folder, text, **files):
    """Each keyword is the text, or the bytes, of a CSV file."""
    for name, content in files.items():
        (folder / f"{name}.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return parse_study(tomllib.loads(text), folder)


def read(folder, text, like=None, **files):
    return read_records(study_of(folder, text, **files), like)


def read_feature(folder, cells, settings="", like=None):
    """The records of patients whose one feature, x, has these cells."""
    patients = "patient\tx\n" + "".join(f"{place:03}\t{cell}\n" for place, cell in enumerate(cells))
    return read(
        folder, PATIENTS + settings + "\n" + DRUGS, like, patients=patients, drugs="patient,time,name\n"
    )


def values(column):
    if column.categories is None:
        return [None if math.isnan(value) else value for value in column.values.tolist()]
    return [None if place < 0 else column.categories[place] for place in column.values]


def facts(records):
    """(patient, time, name) or (patient, time, name, number) of each event that says more than "a row"."""
    events = records.events
    return [
        (
            records.ids[patient],
            records.clock.spell(time),
            records.codes[code].name,
            *[value] * (not math.isnan(value)),
        )
        for patient, time, code, value in zip(
            events.patient, events.time, events.code, events.value, strict=True
        )
        if records.codes[code].kind != "row"
    ]


def reasons(records):
    return {(each.source, each.reason): each.rows for each in records.set_aside}


def everything(records):
    features = {name: values(column) for name, column in records.features.items()}
    return list(records.ids), features, facts(records), len(records.events), records.clock
