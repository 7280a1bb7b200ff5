"""What a study's sources hold, what was set aside, and what to doubt: all before any model is fitted."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from treatwise.findings import Finding
from treatwise.records.checks.review import deciding_patients, review
from treatwise.records.checks.synonyms import Suggestion, suggest_synonyms
from treatwise.records.read import read_records
from treatwise.records.records import Records, SetAside
from treatwise.study import Study, StudyOrPath, as_study

if TYPE_CHECKING:
    from treatwise.planning.courses import Courses


@dataclass(frozen=True)
class SourceRows:
    """`used` and the source's rows set aside add up to `read`."""

    source: str
    read: int
    used: int


@dataclass(frozen=True)
class Check:
    """`decisions` are the starts of therapies or, in a study with none, the plan's treated visits."""

    name: str
    patients: int
    decisions: int
    patients_with_decisions: int
    plan_decisions: int | None
    labels: int
    time: str
    features: dict[str, str]
    sources: tuple[SourceRows, ...]
    set_aside: tuple[SetAside, ...]
    findings: tuple[Finding, ...]
    synonyms: tuple[Suggestion, ...]


def _kind(categories: tuple[str, ...] | None) -> str:
    if categories is None:
        return "number"
    return "1 category" if len(categories) == 1 else f"{len(categories)} categories"


def reviewed(study: Study, records: Records) -> tuple[Records, "Courses | None"]:
    """`records` with every doubt about them, and the plan's courses. Refuses a plan that they cannot serve."""
    set_aside, findings = records.set_aside, (*records.findings, *review(records))
    if not (study.plan and study.outcome):
        return replace(records, findings=findings), None
    from treatwise.planning.objective import state_objective
    from treatwise.planning.rows import check_therapies
    from treatwise.planning.rules import check_rules
    from treatwise.planning.schedule import lay_out

    check_rules(study.plan, records.features)
    if not study.plan.treatment:
        check_therapies(study.plan, records)
    layout = lay_out(study.plan, records)
    state_objective(study.outcome, study.plan, layout.courses)
    set_aside, findings = (*set_aside, *layout.set_aside), (*findings, *layout.findings)
    return replace(records, findings=findings, set_aside=set_aside), layout.courses


def check(study: StudyOrPath) -> Check:
    """Read the study's sources, and account for every row."""
    study = as_study(study)
    records, courses = reviewed(study, read_records(study))
    planned = None if courses is None else np.nonzero(courses.decided)[0]
    deciding = deciding_patients(records) if planned is None or study.therapies else planned
    set_aside = records.set_aside
    return Check(
        name=study.name,
        patients=len(records),
        decisions=len(deciding),
        patients_with_decisions=len(np.unique(deciding)),
        plan_decisions=None if planned is None else len(planned),
        labels=sum(code.role == "therapy" and code.kind != "blank" for code in records.codes),
        time="dates" if records.clock.dated else f"{records.clock.unit}s",
        features={name: _kind(column.categories) for name, column in records.features.items()},
        sources=tuple(
            SourceRows(source, read, read - sum(each.rows for each in set_aside if each.source == source))
            for source, read in records.rows_read.items()
        ),
        set_aside=set_aside,
        findings=records.findings,
        synonyms=suggest_synonyms(records),
    )
