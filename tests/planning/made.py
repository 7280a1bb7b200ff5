"""Small studies written by hand, and planners that are fitted once for all tests."""

from functools import cache

import pyarrow as pa

from treatwise.demo.clinic import CLINICS
from treatwise.demo.clinic_files import clinic_study
from treatwise.planning.fitting import fit_planner
from treatwise.records.read import read_records
from treatwise.study.load import parse_study
from treatwise.study.plan import Plan

OUTCOME = {"value": "score", "range": [0, 40], "better": "higher", "well": 25, "reliable_change": 5}
ACTIONS = {"therapy": {"cost": 95}, "medication": {"cost": 80}, "end treatment": {"stop": True}}
FEATURES = {"age": 40, "sex": "male", "anxiety": "yes", "chronic_pain": "no", "region": "city", "weight": 80}


def table(columns, rows):
    return pa.table(
        {name: [None if row[at] is None else str(row[at]) for row in rows] for at, name in enumerate(columns)}
    )


def visits_study(rows, more=(), **plan):
    """Rows are (patient, day, score, treatment), and then the plan's columns named in `more`."""
    plan = {"treatment": "treatment", "visits": 6, "every": 14, "worth": 30, "actions": ACTIONS} | plan
    settings = {"source": "visits", "id": "patient", "time": "day", "outcome": OUTCOME}
    visits = table(("patient", "day", "score", "treatment", *more), rows)
    study = parse_study(settings | {"plan": plan | {name: name for name in more}}, tables={"visits": visits})
    return study, read_records(study)


def changed(plan, **settings):
    return Plan.model_validate(plan.model_dump() | settings)


def with_action(plan, name, **settings):
    actions = plan.model_dump()["actions"]
    return changed(plan, actions=actions | {name: actions.get(name, {}) | settings})


@cache
def fitted(name, patients=4000):
    return fit_planner(CLINICS[name], CLINICS[name].courses(patients))


@cache
def demo_records(patients=150, seed=7):
    return read_records(clinic_study(CLINICS["demo"], patients, seed))


def demo_patient(scores, treatment="therapy", **features):
    """One patient of the demo clinic, who awaits a decision at the last of `scores`."""
    rows = [("x", 14 * visit, score, treatment) for visit, score in enumerate(scores)]
    rows[-1] = (*rows[-1][:3], None)
    features = FEATURES | features
    tables = {
        "patients.csv": table(("patient", *features), [("x", *features.values())]),
        "visits.csv": table(("patient", "day", "score", "treatment"), rows),
    }
    settings = clinic_study(CLINICS["demo"], 1).model_dump(exclude_unset=True)
    return read_records(parse_study(settings, tables=tables), like=demo_records().schema)
