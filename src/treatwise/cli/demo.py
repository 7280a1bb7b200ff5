"""`treatwise demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import treatwise

if TYPE_CHECKING:
    from treatwise.model.model import Model

_NOTICE = "SYNTHETIC.txt"


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the cohorts, reports and models.")] = Path(
        "treatwise-demo"
    ),
    patients: Annotated[
        int | None,
        typer.Option(
            min=200, max=1_000_000, help="Patients in each cohort. By default, the papers' numbers."
        ),
    ] = None,
    serve: Annotated[
        bool, typer.Option("--serve", help="Start the service on the demo clinic instead.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The service's port.")] = 8000,
) -> None:
    """Generate two synthetic cohorts, evaluate and fit each, and show a recommendation."""
    from treatwise.atomic import write_atomically
    from treatwise.demo.clinic_files import write_clinic
    from treatwise.demo.registry import write_registry

    if not (out / _NOTICE).exists() and any((out / name).exists() for name in ("registry", "clinic")):
        raise treatwise.TreatwiseError(
            "this folder has files that the demo would overwrite.", "Choose another.", file=out
        )
    write_atomically(
        out / _NOTICE, "Every patient here is generated. `treatwise demo` overwrites these files.\n"
    )
    size: dict[str, Any] = {} if patients is None else {"patients": patients}
    registry, clinic = out / "registry", out / "clinic"
    if not serve:
        study = write_registry(registry, **size)
        _show_last_decision(_build(study), study)
    model = _build(write_clinic(clinic, **size))
    today = clinic / "today" / "study.toml"
    if serve:
        from treatwise.service.serving import serve as start_service

        start_service(clinic / "demo.model", today, port)
        return
    _show(model, today, str(model.read(treatwise.load_study(today)).ids[0]))
    typer.echo("\nOpen the reports in a browser:")
    for cohort in (registry, clinic):
        typer.echo(f"  {cohort / 'report' / 'report.html'}")
    typer.echo(f"See the clinician's page:\n  treatwise serve {clinic / 'demo.model'} {today}")


def _build(path: Path) -> "Model":
    study = treatwise.load_study(path)
    with treatwise.showing_progress():
        evaluation = treatwise.evaluate(study)
        evaluation.write(path.parent / "report")
        model = treatwise.fit(study, evidence=evaluation)
    model.save(path.parent / "demo.model")
    typer.echo(f"\n{evaluation}\n")
    return model


def _show_last_decision(model: "Model", study: Path) -> None:
    """Show the cohort's last decision as it would have looked on its day."""
    records = model.read(treatwise.load_study(study))
    decisions = model.cases(records)[0].decisions
    last = decisions.time.argmax()
    _show(model, study, records.ids[decisions.patient[last]], records.clock.spell(decisions.time[last]))


def _show(model: "Model", study: Path, patient: str, at: object = None) -> None:
    from treatwise.cli.recommendation_text import print_recommendations

    print_recommendations(model, model.recommend(treatwise.load_study(study), patient, at), whole=True)
