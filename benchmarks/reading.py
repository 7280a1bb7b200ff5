"""Reading records: CSV files to training-ready inputs, one posted patient, and a generated registry.

    python benchmarks/reading.py [PATIENTS]

The registry has 50 rows of events a patient and 20,000 codes. It is read in a process of its own, so that
the peak memory is the reader's.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from side_by_side import COHORTS, fastest, print_table

from treatwise.checking import check
from treatwise.practice.decisions import find_decisions
from treatwise.practice.history import describe
from treatwise.practice.timeline import Timeline
from treatwise.practice.vocabulary import learn_vocabulary
from treatwise.records.posted import posted_records
from treatwise.records.read import read_records
from treatwise.study import load_study

REGISTRY = """
patients = { source = "patients.csv", features = ["age", "sex"] }
events.lab = { source = "labs.csv", measure = "code", value = "value" }
events.diagnosis = { source = "diagnoses.csv", features = ["code"] }
therapies.drug = { source = "drugs.csv", any_of = ["code"] }
"""
TABLES = {"labs": (25, 5_000), "diagnoses": (22, 15_000), "drugs": (3, 40)}
"""Rows a patient, and codes."""


def write_registry(folder, patients):
    """Rows are in no order, and times are dates."""
    chance = np.random.default_rng(0)

    def named(prefix, numbers):
        return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")

    people = {"age": chance.integers(20, 90, patients), "sex": chance.choice(["F", "M"], patients)}
    csv.write_csv(pa.table({"patient": named("P", np.arange(patients)), **people}), folder / "patients.csv")
    for name, (rows, codes) in TABLES.items():
        rows *= patients
        table = {
            "patient": named("P", chance.integers(patients, size=rows)),
            "time": np.datetime64("2010-01-01") + chance.integers(3650, size=rows),
            "code": named("C", (codes ** chance.random(rows)).astype(int)),
        }
        table |= {"value": chance.normal(100, 20, rows).round(1)} if name == "labs" else {}
        csv.write_csv(pa.table(table), folder / f"{name}.csv", csv.WriteOptions(quoting_style="none"))
    (folder / "study.toml").write_text(REGISTRY)


def training_inputs(study):
    records = read_records(load_study(study))
    decisions = find_decisions(records)
    return describe(
        learn_vocabulary(records, decisions), Timeline(records, decisions.patient, decisions.time)
    )


def measure_check(folder):
    start = time.perf_counter()
    check(load_study(folder))
    print(
        json.dumps([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20])
    )


def main(patients):
    cohort = COHORTS / "fifteen_cancers"
    study = load_study(cohort)
    schema = read_records(study).schema
    features = {"cancer": "brca", "age": 61, "sex": "FEMALE"}
    history = {"systemic": [{"time": day, "drug": "tamoxifen", "type": "hormone"} for day in range(10)]}
    posting = fastest(lambda: posted_records(study, schema, "new", features, history), repeats=50)
    rows = [
        ("fifteen_cancers, CSV to Records", f"{fastest(lambda: read_records(study)):.3f}", ""),
        ("fifteen_cancers, CSV to training inputs", f"{fastest(lambda: training_inputs(cohort)):.3f}", ""),
        ("One posted patient to Records", f"{posting:.4f}", ""),
    ]
    for size in (patients // 10, patients):
        with tempfile.TemporaryDirectory() as folder:
            for step in (["--write", folder, str(size)], ["--check", folder]):
                done = subprocess.run([sys.executable, __file__, *step], stdout=subprocess.PIPE, check=True)
        seconds, peak = json.loads(done.stdout)
        rows.append((f"`check` of {size:,} patients, {50 * size:,} rows", f"{seconds:.1f}", f"{peak:.1f}"))
    print_table(("Work", "Seconds", "Peak GB"), *rows)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--write", folder, size]:
            write_registry(Path(folder), int(size))
        case ["--check", folder]:
            measure_check(folder)
        case arguments:
            main(int(arguments[0]) if arguments else 1_000_000)
