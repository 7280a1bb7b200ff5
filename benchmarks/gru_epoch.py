"""An epoch of the paper's GRU on the demo registry, beside PyTorch with a sample per decision."""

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
from treatwise.records.folds import patient_folds
from treatwise.records.read import read_records
from treatwise.study import load_study

with tempfile.TemporaryDirectory() as scratch:
    records = read_records(load_study(write_registry(Path(scratch))))
    decisions = find_decisions(records)
    decisions = decisions.take(patient_folds(records)[decisions.patient] > 0)
    timeline = Timeline(records, decisions.patient, decisions.time)
    inputs = read_histories(learn_vocabulary(records, decisions), timeline, steps=True)

    training = Training("gru-flat", inputs, decisions, seed=0)
    training.epoch()  # compiles
    ours = fastest(training.epoch)

    coding, samples = training.untrained.coding, Path(scratch) / "samples.npz"
    np.savez(
        samples,
        static=coding.static(inputs),
        events=coding.events(inputs.steps.values),
        start=inputs.steps.start,
        end=inputs.steps.end,
        chosen=decisions.chosen,
    )
    peers = run_peer("pytorch_gru.py", samples)

print(f"{len(decisions):,} decisions, {len(decisions) / training.batches:.0f} to a batch\n")
print_table(
    ("An epoch of the GRU", "Seconds", "Times ours"),
    ("treatwise", f"{ours:.2f}", "1"),
    *((name, f"{seconds:.2f}", f"{seconds / ours:.1f}") for name, seconds in peers.items()),
)
