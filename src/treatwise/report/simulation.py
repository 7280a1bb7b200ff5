"""The report of `simulate`, in which every figure is marked as simulated."""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from treatwise.evidence.simulation import simulated
from treatwise.evidence.simulation.simulated import Simulation
from treatwise.report.account import findings_table
from treatwise.report.document import Block, Section
from treatwise.report.files import as_json, earlier_results, write_folder
from treatwise.report.page import report_page
from treatwise.report.simulated_blocks import sweep_blocks, table_blocks


def write_simulation(simulation: Simulation, folder: Path | str, synthetic: bool = False) -> Path:
    """Write report.html, results.json and a CSV per table and sweep, and return the report's path.

    A folder that holds an evaluation keeps it: the files then go in its subfolder `simulation`.
    """
    folder = Path(folder)
    if earlier_results(folder).get("kind") == "evaluation":
        folder /= "simulation"
    sections = _sections(simulation)
    preface = (
        f"Every figure here comes from a model of the patients: {simulation.patients:,} intakes, each "
        f"followed {simulation.replications:,} times, with seed {simulation.seed}. A policy looks good in "
        "the model that it was planned in, so none of this shows that it would help. For that, read the "
        "report of `treatwise evaluate`."
    )
    experiments: list[simulated.Table | simulated.Sweep] = [*simulation.tables, *simulation.sweeps]
    summary = [(f"experiment-{each.key}", each.title, each.conclusion) for each in experiments]
    page = report_page(
        "Simulation",
        simulation.study,
        synthetic,
        sections,
        simulation.findings,
        preface=preface,
        summary=summary,
    )
    results = {
        "treatwise": version("treatwise"),
        "kind": "simulation",
        "synthetic": synthetic,
        **vars(simulation),
    }
    return write_folder(folder, page, as_json(results), sections, {})


def _sections(simulation: Simulation) -> list[Section]:
    def experiment(key: str, title: str, blocks: Iterable[Block]) -> Section:
        return Section(f"experiment-{key}", title, list(blocks), simulated=True)

    sections = [
        *(
            experiment(each.key, each.title, table_blocks(each, simulation.currency))
            for each in simulation.tables
        ),
        *(
            experiment(each.key, each.title, sweep_blocks(each, simulation.currency))
            for each in simulation.sweeps
        ),
    ]
    return [*sections, Section("notes", "", [findings_table(simulation.findings)])]
