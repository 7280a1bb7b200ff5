"""Where a study asks for something other than what a model was fitted for."""

from collections.abc import Iterator, Sequence
from typing import Any

from treatwise.findings import Finding
from treatwise.planning.planner import Planner
from treatwise.records.facts import columns_of
from treatwise.records.schema import Schema
from treatwise.study import Study
from treatwise.study.plan import Outcome, Plan
from treatwise.study.source import Source

_READING = {*Source.model_fields, "value", "treatment", "cost", "adherence", "ended", "adverse_event"}


def plan_settings(outcome: Outcome | None, plan: Plan | None) -> dict[str, Any]:
    """What `[outcome]` and `[plan]` say, but for where their rows are and how they are read."""
    said = (section.model_dump(mode="json", exclude=_READING) for section in (outcome, plan) if section)
    return {key: value for settings in said for key, value in settings.items()}


def changed_settings(planner: Planner | None, study: Study) -> list[str]:
    """The keys in which the study's plan differs from the planner's."""
    if not (planner and study.plan):
        return []
    fitted = plan_settings(planner.utility.outcome, planner.utility.plan)
    return [key for key, value in plan_settings(study.outcome, study.plan).items() if value != fitted[key]]


def mismatches(
    study: Study, sections: Sequence[str], schema: Schema, planner: Planner | None
) -> Iterator[Finding]:
    """What a model with these `sections`, `schema` and `planner` would lack, or ignore, in `study`."""
    absent = [name for name in sections if name not in study.sections]
    for name, section in {**study.events, **study.therapies}.items():
        named = {f"{name}/{column}" for column in columns_of(section)}
        learned = (column for column in (*schema.numeric, *schema.spellings) if column.startswith(f"{name}/"))
        absent += [column for column in learned if column not in named]
    if absent:
        message = f"The model also learned from {', '.join(absent)}, which this study does not have."
        yield Finding("absent-section", message)
    if changed := changed_settings(planner, study):
        message = (
            f"The study's plan differs from the model's in `{'`, `'.join(changed)}`. The advice follows the "
            "model's own settings until it is fitted again."
        )
        yield Finding("changed-settings", message)
