"""The patient of a call: their history, the advice for today, and what they are now given."""

import math
from collections.abc import Sequence

from treatwise.model.recommendation import Recommendation
from treatwise.planning.trajectories.schedule import lay_out
from treatwise.records.merge import merge
from treatwise.records.posted import fhir_records
from treatwise.records.records import Records
from treatwise.records.rules import as_known_at
from treatwise.service import histories
from treatwise.service.cds.messages import Resource
from treatwise.service.cds.prefetch import fhir_sections
from treatwise.service.refusals import Refusal
from treatwise.service.served import Served
from treatwise.service.visit import Visit
from treatwise.service.worklist import has_news
from treatwise.study import Study


def read_history(visit: Visit, study: Study, patient: str, resources: Sequence[Resource]) -> Records:
    """FHIR sections come from the call alone, and the others from the service's records, if it has the patient."""
    live = fhir_sections(study)
    if not live:
        return visit.known([patient])
    fresh = histories.require_finite(fhir_records(study, visit.served.model.schema, resources))
    if list(fresh.ids) != [patient] or any(
        each.reason in ("unknown patient", "no patient id") for each in fresh.set_aside
    ):
        raise Refusal(412, "Some resources do not name this patient as their subject.")
    plan_reads = study.plan and study.plan.treatment
    others = {
        name for name in visit.served.model.sections if name not in live and (name != "plan" or plan_reads)
    }
    if others:
        kept = histories.without(
            histories.of_patients(visit.served.records, [patient]), lambda code: code.source in live
        )
        if not len(kept):
            return kept
        fresh = merge(kept, fresh)
    return histories.with_entries(visit.served.study, fresh, visit.store.entries([patient]))


def advise_now(visit: Visit, records: Records) -> tuple[Recommendation, bool]:
    """The model's advice, and whether its decision is due. An open visit that has lapsed gives way to today."""
    (advice,), plan, clock = visit.advise(records, explain=False), visit.served.plan, visit.clock
    if plan is None or advice.plan is None:
        return advice, bool(has_news(visit.served.model, records)[0])
    if not clock.dated:
        return advice, bool((records.events.time >= advice.plan.time).any())
    overdue = clock.now() - advice.plan.time
    if overdue > plan.every:
        (advice,) = visit.advise(records, clock.spell(math.floor(clock.now())), explain=False)
    return advice, overdue >= -plan.every / 2


def current_action(served: Served, records: Records, advice: Recommendation) -> str | None:
    if served.plan is None or advice.plan is None:
        return None
    courses = lay_out(served.plan, as_known_at(records, advice.plan.time)).courses
    given = courses.action[0][courses.decided[0]]
    return courses.actions[given[-1]] if len(given) and given[-1] >= 0 else None
