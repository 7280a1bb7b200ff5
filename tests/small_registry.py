"""A small generated cohort with a plain rule behind it, written as the files that a user would have."""

import csv

import numpy as np

STUDY = """
name = "Small registry"
id = "patient"
time = "day"

[patients]
source = "patients.csv"
features = ["age", "marker", "constant", "sparse", "year"]
site = "site"

[events.scan]
source = "scans.csv"
features = ["finding", "size"]

[therapies.drug]
source = "drugs.csv"
one_of = ["intent"]
any_of = ["name"]

[therapies.radiation]
source = "radiation.csv"
one_of = ["kind"]

[therapies.surgery]
source = "surgery.csv"
"""

HEADERS = {
    "patients": ["patient", "age", "marker", "constant", "sparse", "year", "site"],
    "scans": ["patient", "day", "finding", "size"],
    "drugs": ["patient", "day", "intent", "name"],
    "radiation": ["patient", "day", "kind"],
    "surgery": ["patient", "day"],
}


def generate(patients=240, seed=0, noise=False):
    """Rows by table. A bone finding brings radiation; otherwise the marker picks the drug.

    With `noise`, therapies depend on nothing. Radiation has one value only, and surgery no features.
    """
    random = np.random.default_rng(seed)
    tables = {name: [] for name in HEADERS}
    for number in range(patients):
        patient, positive, day = f"P{seed}-{number:04}", random.random() < 0.5, 0
        sparse = "" if random.random() < 0.3 else round(random.normal(), 2)
        marker, year = "positive" if positive else "negative", random.integers(2010, 2020)
        tables["patients"].append(
            [patient, random.integers(30, 90), marker, 1, sparse, year, f"site {number % 3}"]
        )
        for step in range(random.integers(1, 6)):
            day += int(random.integers(20, 60))
            bone = step > 0 and random.random() < 0.4
            if step > 0:
                tables["scans"].append(
                    [patient, day - 5, "bone" if bone else "liver", random.integers(5, 50)]
                )
            follows_bone, follows_marker = (bone, positive) != (random.random(2) < 0.08)
            if noise:
                follows_bone, follows_marker = random.random(2) < (0.3, 0.5)
            if follows_bone:
                tables["radiation"].append([patient, day, "external"])
            if not follows_bone or random.random() < 0.1:
                intent = random.choice(["curative", "palliative", ""], p=[0.6, 0.3, 0.1])
                tables["drugs"].append([patient, day, intent, "alpha" if follows_marker else "beta"])
                if random.random() < 0.2:
                    tables["drugs"].append([patient, day, intent, "gamma"])
            if random.random() < 0.08:
                tables["surgery"].append([patient, day])
    return tables


def write(folder, tables, study=STUDY):
    """Write the tables and their study file, and return its path."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([HEADERS[name], *rows])
    (folder / "study.toml").write_text(study, encoding="utf-8")
    return folder / "study.toml"


def one_patient(folder, patient="new", features=(60, "positive", 1, 0.1, 2015), **rows):
    """A study of one patient, whose `rows` are given by table, without the id."""
    tables = {name: [[patient, *row] for row in rows.get(name, [])] for name in HEADERS}
    return write(folder, tables | {"patients": [[patient, *features, "site 0"]]})
