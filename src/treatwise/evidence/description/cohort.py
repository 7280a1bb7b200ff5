"""Everything that `describe` says of a cohort."""

from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass

import numpy as np

from treatwise.evidence.description.baseline import Characteristic, baseline_table
from treatwise.evidence.description.pathways import Pathways, sum_up
from treatwise.evidence.description.survival import Survival, survival_curves
from treatwise.evidence.disclosure import Ledger
from treatwise.findings import SMALLEST_GROUP
from treatwise.practice.pathways.exposures import plan_exposures, therapy_exposures
from treatwise.practice.pathways.lines import Rules, find_lines
from treatwise.practice.timing.fitting import waiting_time
from treatwise.records.follow_up import FollowUp, follow_up
from treatwise.records.records import Records
from treatwise.study import Study


@dataclass(frozen=True)
class Stage:
    """A count in the patient flow, or None if it would give a small group away."""

    stage: str
    patients: int | None


@dataclass(frozen=True)
class Cohort:
    """`survival` is None without follow-up of the living. A cohort that is itself a small group has no parts."""

    flow: tuple[Stage, ...] = ()
    baseline: tuple[Characteristic, ...] = ()
    pathways: Pathways | None = None
    survival: Survival | None = None


def describe_cohort(study: Study, records: Records) -> Cohort:
    if len(records) < SMALLEST_GROUP:
        return Cohort()
    exposures = therapy_exposures(records, study.regimen_of) if study.therapies else plan_exposures(records)
    rules = Rules.of(study.pathways, records.clock, combining=bool(study.therapies))
    lines, stated = dict(find_lines(exposures, rules)), waiting_time(records)
    counts = {"In the records": len(records), "Treated": len(np.unique(exposures.patient))}
    return Cohort(
        tuple(_flow(counts, lines, rules.max_path_length, stated)),
        baseline_table(records),
        sum_up(lines, exposures, rules, stated or follow_up(records), stated is not None),
        survival_curves(records, stated, exposures) if stated else None,
    )


def _flow(
    counts: dict[str, int], lines: Mapping[int, Sized], longest: int, followed: FollowUp | None
) -> Iterator[Stage]:
    lengths = np.array([len(own) for own in lines.values()])
    later = {f"Reached line {line}": int((lengths >= line).sum()) for line in range(2, longest + 1)}
    counts = counts | {stage: count for stage, count in later.items() if count >= SMALLEST_GROUP}
    if followed:
        counts["Died during follow-up"] = int(followed.died.sum())
    ledger = Ledger()
    return (Stage(stage, count if ledger.admit(count) else None) for stage, count in counts.items())
