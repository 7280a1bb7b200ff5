"""The demo registry, from CSV files to an epoch of the paper's GRU, beside PyTorch and PyHealth."""

import tempfile
from pathlib import Path

import numpy as np
from side_by_side import fastest, print_table, run_peer

from treatwise.demo.registry import write_registry
from treatwise.practice.decisions import find_decisions
from treatwise.practice.paper.fitting import Training
from treatwise.practice.therapies import read_histories
from treatwise.practice.timeline import Timeline
from treatwise.practice.vocabulary import learn_vocabulary
from treatwise.records.read import read_records
from treatwise.study import load_study


def prepare(study):
    records = read_records(load_study(study))
    decisions = find_decisions(records)
    timeline = Timeline(records, decisions.patient, decisions.time)
    inputs = read_histories(learn_vocabulary(records, decisions), timeline, steps=True)
    return inputs, decisions, Training("gru-flat", inputs, decisions, seed=0)


with tempfile.TemporaryDirectory() as scratch:
    study = write_registry(Path(scratch))
    inputs, decisions, training = prepare(study)
    reading = fastest(lambda: prepare(study))
    training.epoch()  # compiles
    epoch = fastest(training.epoch, 5)

    coding, samples = training.untrained.coding, Path(scratch) / "samples.npz"
    np.savez(
        samples,
        static=coding.static(inputs),
        events=coding.events(inputs.steps.values),
        start=inputs.steps.start,
        end=inputs.steps.end,
        chosen=decisions.chosen,
    )
    pytorch = run_peer("pytorch_gru.py", samples)
    pyhealth = run_peer("pyhealth_gru.py", study, environment=".venv-pyhealth")

assert pyhealth["decisions"] == len(decisions)
rows = [("An epoch of the GRU", epoch, name, seconds) for name, seconds in pytorch.items()]
rows.append(("An epoch of the GRU", epoch, "PyHealth 2.1", pyhealth["epoch"]))
rows.append(("CSV files to training-ready data", reading, "PyHealth 2.1", pyhealth["reading"]))
print(f"{len(decisions):,} decisions, {len(decisions) / training.batches:.0f} to a batch\n")
print_table(
    ("Work", "treatwise, s", "Peer", "Peer, s", "Ratio"),
    *(
        (work, f"{ours:.2f}", peer, f"{theirs:.2f}", f"{theirs / ours:.1f}")
        for work, ours, peer, theirs in rows
    ),
)
