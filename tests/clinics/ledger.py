"""What a clinic has written down so far, and its tables."""

import numpy as np
import pyarrow as pa

from tests.clinics.charts import NAME_COLUMN, Rows
from tests.clinics.design import Design


class Ledger:
    """Rows are added as they happen, so the tables can hold nothing from later."""

    def __init__(self, design: Design, age: np.ndarray, female: np.ndarray):
        self.ids = pa.array(np.strings.zfill(np.arange(len(age)).astype(str), 7))
        self.patients = pa.table({"patient": self.ids, "age": age, "sex": np.where(female, "F", "M")})
        self.action_names = pa.array(list(design.costs))
        self.events: dict[str, list[Rows]] = {kind: [] for kind in design.event_kinds}
        self.days: list[np.ndarray] = []
        self.scores: list[np.ndarray] = []
        self.actions: list[np.ndarray] = []

    def tables(self) -> dict[str, pa.Table]:
        """Every table, in order of patient and day. The latest visit has no treatment yet."""
        events = {f"{kind}.csv": self._events(kind) for kind in self.events}
        return {"patients.csv": self.patients, "visits.csv": self._visits(), **events}

    def _visits(self) -> pa.Table:
        score = np.column_stack(self.scores).ravel()
        action = np.column_stack([*self.actions, np.full(len(self.ids), -1)]).ravel()
        return pa.table(
            {
                "patient": self.ids.take(np.repeat(np.arange(len(self.ids)), len(self.days))),
                "day": np.column_stack(self.days).ravel(),
                "score": pa.array(score, mask=np.isnan(score)),
                "treatment": self.action_names.take(pa.array(action, mask=action < 0)),
            }
        )

    def _events(self, kind: str) -> pa.Table:
        patient, day, name, result = zip(*self.events[kind], strict=True)
        patient, day = np.concatenate(patient), np.concatenate(day)
        columns = {"patient": self.ids.take(patient), "day": day, NAME_COLUMN[kind]: pa.concat_arrays(name)}
        if kind == "labs":
            columns["result"] = np.concatenate(result)
        return pa.table(columns).take(np.lexsort((day, patient)))
