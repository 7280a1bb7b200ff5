"""A generated cohort with long histories: about ten lines a patient, each a regimen of several drugs."""

import numpy as np
import pyarrow as pa

from treatwise.study import parse_study

_DRUGS, _REGIMENS, _KINDS = 30, 40, 4


def many_lines(patients=600, seed=0, lines=10):
    """Regimens depend on the kind of disease, age, the line and the last regimen, and are seldom repeated."""
    random = np.random.default_rng(seed)
    popular = 1 / np.arange(3, _DRUGS + 3)
    regimens = [
        random.choice(_DRUGS, random.integers(1, 5), replace=False, p=popular / popular.sum())
        for _ in range(_REGIMENS)
    ]
    by_kind, follows = (random.normal(0, 1.3, (count, _REGIMENS)) for count in (_KINDS, _REGIMENS))
    by_age, by_line = random.normal(0, 0.7, (2, _REGIMENS))
    people, drugs, radiation = [], [], []
    for patient in range(patients):
        kind, age, day, given = random.integers(_KINDS), random.normal(), 0, []
        people.append({"patient": patient, "kind": f"kind {kind}", "age": round(62 + 10 * age)})
        for line in range(random.integers(lines - 3, lines + 4)):
            day += int(random.integers(30, 200))
            liking = by_kind[kind] + age * by_age + (line - 4) / 3 * by_line + random.gumbel(size=_REGIMENS)
            liking += follows[given[-1]] if given else 0
            liking[given] -= 2
            given.append(liking.argmax())
            names = {*regimens[given[-1]], *random.integers(_DRUGS, size=int(random.random() < 0.15))}
            drugs += [{"patient": patient, "time": day, "drug": f"drug {name}"} for name in names]
            if random.random() < 0.04 * (kind + 1):
                radiation.append({"patient": patient, "time": day + int(random.choice([0, 15]))})
    settings = {
        "patients": {"features": ["kind", "age"]},
        "therapies": {"systemic": {"any_of": ["drug"]}, "radiation": {}},
    }
    tables = {"patients": people, "systemic": drugs, "radiation": radiation}
    return parse_study(settings, tables={name: pa.Table.from_pylist(rows) for name, rows in tables.items()})
