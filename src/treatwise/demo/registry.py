"""A generated breast cancer registry with the shape of Yang, Fasching and Tresp's private cohort."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from treatwise.arrays import Array
from treatwise.atomic import replacing, write_atomically
from treatwise.demo.registry_course import OPERABLE, SETTLED, VISCERAL, Cells, State, advance, draw_common
from treatwise.demo.registry_terms import EVENTS, HOSPITALS, PATIENTS, THERAPIES, Terms

LONGEST_COURSE = 36
_OPENED = np.datetime64("2014-01-01")
_ENROLMENT_DAYS = 9 * 365
_LOCKED_DAY = 12 * 365


def write_registry(folder: Path | str, patients: int = 2869, seed: int = 0) -> Path:
    """Write the registry's tables and study file into `folder`, and return the study file's path.

    There are about 5.7 decisions per patient, among three clusters with 39 feature labels.
    """
    folder = Path(folder)
    rng = np.random.default_rng(seed)
    cohort = _enrol(rng, patients)
    _write_table(folder / "patients.csv", cohort, PATIENTS | {"hospital": HOSPITALS})
    for name, cells in _follow(rng, cohort).items():
        _write_table(folder / f"{name}.csv", cells, (EVENTS | THERAPIES)[name])
    write_atomically(folder / "study.toml", _study_file())
    return folder / "study.toml"


def _enrol(rng: np.random.Generator, patients: int) -> Cells:
    cohort: Cells = {
        "patient": np.arange(patients, dtype=np.int32),
        "day": rng.integers(_ENROLMENT_DAYS, size=patients, dtype=np.int32),
        "hospital": rng.choice(len(HOSPITALS), patients, p=[0.3, 0.25, 0.2, 0.15, 0.1]),
        "age": rng.normal(61, 12, patients).clip(25, 92).round().astype(np.int32),
        "bmi": rng.lognormal(3.25, 0.17, patients).round(1),
        **draw_common(rng, PATIENTS, patients),
    }
    cohort["menopause"] = np.select([cohort["age"] < 47, cohort["age"] < 53], [1, 2], 0)
    for column in ("smoking", "family_history", "ki67", "vascular_invasion"):
        cohort[column][rng.random(patients) < 0.12] = -1
    return cohort


def _follow(rng: np.random.Generator, cohort: Cells) -> dict[str, Cells]:
    """Every event and therapy table, each in order of patient and day."""
    count = len(cohort["patient"])
    metastatic = (cohort["m"] == 1) | (cohort["prior_metastasis"] > 0)
    operated = cohort["prior_surgery"] != PATIENTS["prior_surgery"].index("none")
    state = State(
        patient=cohort["patient"],
        day=cohort["day"].copy(),
        situation=np.select([~operated, metastatic], [OPERABLE, VISCERAL], SETTLED),
        er=cohort["er"] == 0,
        her2=cohort["her2"] == 1,
        frail=(cohort["age"] > 78) | (cohort["ecog_at_entry"] >= 2),
        late_entry=cohort["day"] / _ENROLMENT_DAYS,
        favours_radiotherapy=cohort["hospital"] == 1,
        metastatic=metastatic,
        line=np.where(metastatic, cohort["prior_lines"], 0),
        drug=np.full(count, -1),
        drug_day=cohort["day"].copy(),
        surgery_day=np.full(count, -10_000),
    )
    length = 1 + rng.negative_binomial(3, 0.28, count)
    steps = []
    for step in range(LONGEST_COURSE):
        state = state.take(length[state.patient] > step)
        steps.append(advance(rng, state))
    return {name: _stack([step.pop(name) for step in steps]) for name in (*EVENTS, *THERAPIES)}


def _stack(parts: list[Cells]) -> Cells:
    """One table of the rows entered before the database was locked."""
    cells = {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}
    order = cells["patient"].argsort(kind="stable")
    order = order[cells["day"][order] < _LOCKED_DAY]
    return {column: values[order] for column, values in cells.items()}


def _write_table(path: Path, cells: Cells, terms: Terms) -> None:
    def spelled(column: str, values: Array) -> pa.Array:
        if column == "patient":
            return pc.binary_join_element_wise("R", pc.utf8_lpad(pc.cast(values + 1, "string"), 4, "0"), "")
        if column == "day":
            return pa.array(_OPENED + values)
        if column in terms:
            return pa.DictionaryArray.from_arrays(pa.array(values, mask=values < 0), list(terms[column]))
        return pa.array(values)

    names = {"day": "enrolled" if "hospital" in cells else "date"}
    table = pa.table({names.get(column, column): spelled(column, each) for column, each in cells.items()})
    with replacing(path) as scratch:
        csv.write_csv(table, scratch, csv.WriteOptions(quoting_style="none", quoting_header="none"))


def _study_file() -> str:
    events = "".join(
        f'\n[events.{name}]\nsource = "{name}.csv"\nfeatures = {json.dumps([*terms])}\n'
        for name, terms in EVENTS.items()
    )
    therapies = "".join(
        f'\n[therapies.{name}]\nsource = "{name}.csv"\n'
        f"{'any_of' if name == 'surgery' else 'one_of'} = {json.dumps([*terms])}\n"
        for name, terms in THERAPIES.items()
    )
    return f"""name = "Demo registry: advanced breast cancer"
synthetic = true
id = "patient"
time = "date"

[patients]
source = "patients.csv"
features = {json.dumps(["age", "bmi", *PATIENTS])}
index_date = "enrolled"
site = "hospital"
subgroups = ["age", "er", "her2"]

[regimen]
of = ["type", "procedure"]
{events}{therapies}"""
