"""Small cohorts with a known answer, each written out as the tables that a clinic would export."""

import numpy as np
import pyarrow as pa

import treatwise
from treatwise.planning.fitting import fit_planner

OUTCOME = {"source": "visits", "value": "score", "range": [0, 100], "better": "lower"}
FREE = {"drug": {"cost": 0}, "none": {"cost": 0}}


def long(**columns):
    """A row for each patient and visit, from [patient, visit] arrays. NaN and "" are empty cells."""
    shape = np.broadcast_shapes(*(np.shape(each) for each in columns.values()))
    ids = np.char.zfill(np.arange(shape[0]).astype(str), 5)[:, None]
    cells = {name: np.broadcast_to(each, shape).ravel() for name, each in {"patient": ids, **columns}.items()}
    return pa.table({name: pa.array(each, from_pandas=True) for name, each in cells.items()})


def study(tables, plan=(), outcome=(), **sections):
    plan = {
        "source": "visits",
        "treatment": "treatment",
        "visits": 4,
        "every": 30,
        "worth": 100,
        "actions": FREE,
    } | dict(plan)
    if "patients" in tables:
        sections = {
            "patients": {"source": "patients", "features": tables["patients"].column_names[1:]}
        } | sections
    return treatwise.parse_study(
        {"outcome": OUTCOME | dict(outcome), "plan": plan, **sections}, tables=tables
    )


def visits(change, given, rng, noise=1.0, **more):
    """Scores that start near 50 and move by `change` after each visit, at which the drug was `given` or not."""
    severity = 50 + rng.normal(0, 4, (len(change), 1)) + np.pad(change.cumsum(axis=1), ((0, 0), (1, 0)))
    treatment = np.pad(np.where(given, "drug", "none"), ((0, 0), (0, 1)), constant_values="")
    score = (severity + rng.normal(0, noise, severity.shape)).round(1)
    return long(time=30 * np.arange(severity.shape[1]), score=score, treatment=treatment, **more)


def lab_clinic(patients=800, effect=lambda crp: -2 + 0 * crp, prompts=2.0, lag=1, seed=0, **section):
    """A test, `lag` days before each visit, prompts the drug and foretells decline. Blind to it, the drug harms."""
    rng = np.random.default_rng(seed)
    crp = rng.standard_normal((patients, 3)).round(2)
    given = rng.random(crp.shape) < 1 / (1 + np.exp(-prompts * crp.clip(-1.5, 1.5)))
    tables = {
        "visits": visits(3 * crp + given * effect(crp), given, rng),
        "labs": long(time=30 * np.arange(3) - lag, test="CRP", result=crp),
    }
    return study(
        tables, events={"labs": {"source": "labs", "measure": "test", "value": "result", **section}}
    ), crp


def planned(study):
    records = treatwise.read_records(study)
    return fit_planner(study, records), records


def advised(planner, records, at):
    return np.array([each.action for each in planner.advise(records, at=at)])


def with_settings(study, **changes):
    """The study with some keys of its sections changed."""
    settings = study.model_dump(exclude_unset=True)
    merged = {
        key: settings.get(key, {}) | value if isinstance(value, dict) else value
        for key, value in changes.items()
    }
    return treatwise.parse_study(settings | merged, tables=study.tables)
