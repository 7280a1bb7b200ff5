"""The page of one patient."""

import json

from treatwise.service import wording
from treatwise.service.messages import WhatIf
from treatwise.service.page import usual
from treatwise.service.page.charts import Course, Scale
from treatwise.service.page.forms import feature_fields, row_fields, typed_features
from treatwise.service.page.timeline import lanes, moments
from treatwise.service.treatments import usual_choice
from treatwise.service.visit import Visit


def patient_values(visit: Visit, asked: WhatIf) -> dict[str, object]:
    """What the template needs. With nothing supposed, `asked` is the patient as they are."""
    served, model, clock = visit.served, visit.served.model, visit.clock
    real, supposing = visit.history(asked.patient), bool(asked.features) or asked.score is not None
    records = visit.suppose(asked) if supposing else real
    (advice,), hierarchy = visit.advise(records, asked.at, asked.given), model.predictor.hierarchy
    time, plan = clock.parse(advice.time), served.plan
    response = None if supposing else visit.store.responses(asked.patient).get(time)
    history, earlier = moments(records)
    later = any(moment.time > time for moment in history)
    # A look at the past, as at a similar patient's, is no decision for monitoring to count.
    looking_back = later and asked.at is not None and response is None
    (answer,) = visit.show(records, [advice], "what-if" if supposing or looking_back else "records")
    outcome = model.planner.utility.outcome if model.planner else None
    span = Scale(float(records.events.time.min(initial=time)), float(records.events.time.max(initial=time)))
    return {
        "asked": asked,
        "answer": answer,
        "advice": advice,
        "time": time,
        "today": visit.today(time),
        "scored": next((moment.score for moment in history if moment.time == time), ""),
        "overdue": round(clock.now() // 1 - time // 1) if clock.dated and plan else 0,
        "later": later,
        "supposing": supposing,
        "really": visit.advise(real, asked.at, asked.given, explain=False)[0] if supposing else None,
        "features": typed_features(records)[0],
        "recorded": typed_features(real)[0],
        "feature_fields": feature_fields(served),
        "row_fields": row_fields(served),
        "outcome": outcome,
        "course": Course.of(outcome, plan, records, advice.plan)
        if outcome and plan and advice.plan
        else None,
        "lanes": lanes(records, span),
        "span": span,
        "moments": history,
        "earlier": earlier,
        "doubts": wording.doubts(answer),
        "branches": usual.branches(hierarchy, advice),
        "names": wording.label_names(hierarchy),
        "given": hierarchy.spell,
        "usual_choice": usual_choice,
        "response": response,
        "chosen": tuple(json.loads(response.chosen or "[]")) if response else (),
        "entries": visit.store.entries([asked.patient]),
    }
