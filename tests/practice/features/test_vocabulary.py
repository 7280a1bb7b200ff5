import numpy as np

import treatwise
from tests import small_registry
from treatwise.practice.decisions import find_decisions
from treatwise.practice.features.vocabulary import MOST_TRACKED, learn_vocabulary


def read(folder, tables):
    records = treatwise.read_records(treatwise.load_study(small_registry.write(folder, tables)))
    return records, find_decisions(records)


def test_nothing_is_learned_from_other_patients_or_from_very_few(tmp_path):
    tables = small_registry.generate()
    for row in tables["patients"][200:]:
        row[1:3] = 500, "held out"
        tables["scans"].append([row[0], 1, "held out", 1])
    for row in tables["patients"][:4]:
        row[2] = "rare"
        tables["scans"] += [[row[0], day, "rare", 1] for day in range(5)]
    records, decisions = read(tmp_path, tables)

    vocabulary = learn_vocabulary(records, decisions.take(decisions.patient < 200))

    traits = {trait.name: trait for trait in vocabulary.traits}
    assert traits["marker"].categories == ("negative", "positive")
    assert traits["age"].usual_range[1] < 90
    assert {code.category for code in vocabulary.familiar if code.column == "finding"} == {"bone", "liver"}


def test_the_codes_that_matter_are_tracked_in_a_large_vocabulary(tmp_path):
    tables, random = small_registry.generate(), np.random.default_rng(0)
    for patient, *_ in tables["patients"]:
        tables["scans"] += [[patient, 1, f"a{code}", ""] for code in random.integers(600, size=120)]
    vocabulary = learn_vocabulary(*read(tmp_path, tables))

    assert len(vocabulary.familiar) > 600
    assert len(vocabulary.tracked) == MOST_TRACKED
    assert "scan/finding/bone" in {code.name for code in vocabulary.tracked}
