import numpy as np

from tests import small_registry
from treatwise.model.cautions import unused_records
from treatwise.records.read import read_records


def test_practice_at_a_plans_visit_says_when_it_left_out_later_records(tmp_path):
    records = read_records(small_registry.one_patient(tmp_path, scans=[(50, "bone", 3)]))

    def cautions(time, practice):
        return unused_records(records, np.array([time]), asked=False, plan=True, practice=practice)[0]

    assert "later records" in cautions(49, practice=True)[0]
    assert not cautions(50, practice=True)
    assert not cautions(49, practice=False)
