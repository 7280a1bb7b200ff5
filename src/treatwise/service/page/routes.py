"""The page's addresses. Clinical values travel in the bodies of forms, never in an address."""

from collections.abc import Callable
from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError

from treatwise.errors import TreatwiseError
from treatwise.report.card import card_css, card_html
from treatwise.service.api import Days
from treatwise.service.context import ThisVisit, service_of
from treatwise.service.drift import FEWEST_TO_JUDGE
from treatwise.service.histories import NEW_PATIENT
from treatwise.service.messages import Decision, NewPatient, NewRows, Score, WhatIf, Withdrawal
from treatwise.service.monitoring import MOST_COMPARED, monitor
from treatwise.service.page.forms import Form, Typed, feature_fields, typed_features
from treatwise.service.page.patient import patient_values
from treatwise.service.page.rendering import redirect, render
from treatwise.service.refusals import as_error, status_of
from treatwise.service.visit import Visit

PATIENTS_A_PAGE = 50
_FLAGS = {
    "reliable_worsening": "Reliably worse",
    "off_course": "Far from forecast",
    "stale_score": "No recent score",
    "new_record": "New record since the last therapy",
}
_ASSETS = files("treatwise.service.page")

pages = APIRouter(include_in_schema=False)


def _page(request: Request, visit: Visit, template: str, status: int = 200, **values: object) -> Response:
    service = service_of(request)
    frame = {
        "served": visit.served,
        "clock": visit.clock,
        "caller": visit.caller,
        "signed_in": bool(service.identities.recall(request, "session")),
        "stale": service.watcher.stale,
        "here": request.scope["path"],
        "problem": None,
        "typed": Form(),
    }
    return render(template, status, **(frame | values))


@pages.get("/")
def patient_list(
    request: Request,
    visit: ThisVisit,
    find: Annotated[str, Query(max_length=200)] = "",
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
) -> Response:
    visit.served.catch_up(visit.store)
    rows, count, flagged = visit.served.worklist.find(
        find.strip(), (page - 1) * PATIENTS_A_PAGE, PATIENTS_A_PAGE
    )
    if find and count == 1 and rows:
        return redirect("/patient", id=rows[0].patient)
    listed = [row.patient for row in rows]
    visit.seen.extend(listed)
    records = visit.served.known(
        listed, [each for each in visit.store.entries(listed) if each.slot == NEW_PATIENT]
    )
    features = dict(zip(records.ids, typed_features(records), strict=True))
    counts = {"count": count, "flagged": flagged, "page": page, "pages": -(-count // PATIENTS_A_PAGE)}
    return _page(
        request, visit, "list.html", 200, rows=rows, features=features, find=find, flags=_FLAGS, **counts
    )


@pages.get("/patient")
def patient_page(request: Request, visit: ThisVisit, id: str, at: str = "", given: str = "") -> Response:
    asked = WhatIf(patient=id, at=at.strip() or None, given=given or None)
    return _page(request, visit, "patient.html", 200, **patient_values(visit, asked))


def _submit(request: Request, visit: Visit, form: Form, act: Callable[[], Response]) -> Response:
    """Do what a patient's form asks; if it is refused, show the patient again, with why and what was typed."""
    try:
        return act()
    except (TreatwiseError, ValidationError) as error:
        problem = as_error(error)
    values = patient_values(visit, WhatIf(patient=form.get("patient", ""), at=form.get("viewed")))
    return _page(request, visit, "patient.html", status_of(problem), problem=problem, typed=form, **values)


@pages.post("/what-if")
def what_if(request: Request, visit: ThisVisit, form: Typed) -> Response:
    def act() -> Response:
        recorded = typed_features(visit.history(form.get("patient", "")))[0]
        changed = {name: cell for name, cell in form.cells.items() if cell != recorded.get(name)}
        asked = WhatIf.model_validate(
            {**_fields(form, "patient", "at", "given"), "features": changed, "score": form.number("score")}
        )
        return _page(request, visit, "patient.html", 200, **patient_values(visit, asked))

    return _submit(request, visit, form, act)


@pages.post("/score")
def enter_score(request: Request, visit: ThisVisit, form: Typed) -> Response:
    return _submit(
        request, visit, form, lambda: redirect("/patient", id=visit.add_score(_score(form)).patient)
    )


@pages.post("/rows")
def enter_rows(request: Request, visit: ThisVisit, form: Typed) -> Response:
    def act() -> Response:
        rows = {form.get("section", ""): [{**form.cells, "time": form.get("time", "")}]}
        return redirect(
            "/patient",
            id=visit.add_rows(NewRows.model_validate({**_fields(form, "patient"), "rows": rows})).patient,
        )

    return _submit(request, visit, form, act)


@pages.post("/decision")
def decide(request: Request, visit: ThisVisit, form: Typed) -> Response:
    def act() -> Response:
        said = _fields(form, "recommendation", "outcome", "action", "reason", "comment", "time")
        stored = visit.decide(Decision.model_validate({**said, "therapies": form.getlist("therapy")}))
        return redirect("/patient", id=stored.patient, at=form.get("viewed"))

    return _submit(request, visit, form, act)


@pages.post("/withdrawal")
def withdraw(visit: ThisVisit, form: Typed) -> Response:
    patient = visit.withdraw(Withdrawal.model_validate(_fields(form, "patient", "slot"))).patient
    return redirect("/patient", id=patient) if len(visit.known([patient])) else redirect("/")


@pages.get("/new")
def new_patient(request: Request, visit: ThisVisit) -> Response:
    return _new_patient_page(request, visit)


@pages.post("/new")
def enter_patient(request: Request, visit: ThisVisit, form: Typed) -> Response:
    try:
        new = NewPatient.model_validate({**_fields(form, "patient"), "features": form.cells})
        return redirect(
            "/patient", id=visit.add_patient(new, _score(form) if "score" in form else None).patient
        )
    except (TreatwiseError, ValidationError) as error:
        problem = as_error(error)
    return _new_patient_page(request, visit, status_of(problem), problem=problem, typed=form)


def _new_patient_page(request: Request, visit: Visit, status: int = 200, **values: object) -> Response:
    return _page(
        request,
        visit,
        "new.html",
        status,
        fields=feature_fields(visit.served),
        today=visit.today(0),
        **values,
    )


@pages.get("/card")
def model_card(request: Request, visit: ThisVisit) -> Response:
    """The card describes the model as it was fitted, whatever the served study now says."""
    model, fitted = visit.served.model, {}
    if model.planner:
        fitted = {"outcome": model.planner.utility.outcome, "plan": model.planner.utility.plan}
    study = visit.served.study.model_copy(
        update={
            "card": model.about,
            "synthetic": model.synthetic,
            "practice": model.settings,
            "plan": None,
            **fitted,
        }
    )
    return _page(request, visit, "card.html", card=card_html(study, model.card))


@pages.get("/monitoring")
def monitoring(request: Request, visit: ThisVisit, days: Days = 90) -> Response:
    found = monitor(visit.served.model, visit.store, days)
    return _page(request, visit, "monitoring.html", found=found, fewest=FEWEST_TO_JUDGE, most=MOST_COMPARED)


@pages.get("/page.css")
async def style() -> Response:
    return Response(_ASSETS.joinpath("page.css").read_text("utf-8") + card_css(), media_type="text/css")


@pages.get("/icon.svg")
async def icon() -> Response:
    return Response(_ASSETS.joinpath("icon.svg").read_bytes(), media_type="image/svg+xml")


def _fields(form: Form, *names: str) -> dict[str, str]:
    return {name: form[name] for name in names if name in form}


def _score(form: Form) -> Score:
    return Score.model_validate({**_fields(form, "patient", "time"), "score": form.number("score")})
