"""The demo registry, from CSV files to an epoch of the paper's GRU, beside PyTorch and PyHealth.

Everything runs on one core and then on all, each in a process of its own: thread pools are sized at start-up.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from side_by_side import print_table, run_peer, times

from treatwise.demo.registry import write_registry
from treatwise.practice.decisions import find_decisions
from treatwise.practice.features.timeline import Timeline
from treatwise.practice.features.vocabulary import learn_vocabulary
from treatwise.practice.paper.fitting import Training
from treatwise.practice.therapies import read_histories
from treatwise.records.read import read_records
from treatwise.study import load_study


def prepare(study):
    records = read_records(load_study(study))
    decisions = find_decisions(records)
    timeline = Timeline(records, decisions.patient, decisions.time)
    inputs = read_histories(learn_vocabulary(records, decisions), timeline, steps=True)
    return inputs, decisions, Training("gru-flat", inputs, decisions, seed=0)


def compare(scratch):
    study, samples = write_registry(scratch), scratch / "samples.npz"
    inputs, decisions, training = prepare(study)
    reading = times(lambda: prepare(study), 3)
    training.epoch()  # compiles
    coding = training.untrained.coding
    np.savez(
        samples,
        static=coding.static(inputs),
        events=coding.events(inputs.steps.values),
        start=inputs.steps.start,
        end=inputs.steps.end,
        chosen=decisions.chosen,
    )
    epochs = times(training.epoch, 10)
    peers = run_peer("pytorch_gru.py", samples)
    epochs += times(training.epoch, 10)
    pyhealth = run_peer("pyhealth_gru.py", study, environment=".venv-pyhealth")
    epochs += times(training.epoch, 10)
    assert pyhealth["decisions"] == len(decisions)

    peers["PyHealth 2.1"] = pyhealth["epochs"]
    rows = [("An epoch of the GRU", epochs, name, seconds) for name, seconds in peers.items()]
    rows.append(("CSV files to training-ready data", reading, "PyHealth 2.1", [pyhealth["reading"]]))
    cores = len(os.sched_getaffinity(0))
    print(
        f"\n{len(decisions):,} decisions, {len(decisions) / training.batches:.0f} to a batch; cores: {cores}\n"
    )
    print_table(
        ("Work", "treatwise, s", "Peer", "Peer, s", "Times faster"),
        *(
            (work, spread(ours), peer, spread(theirs), f"{np.median(theirs) / np.median(ours):.1f}")
            for work, ours, peer, theirs in rows
        ),
    )


def spread(seconds):
    return f"{np.median(seconds):.2f}" + f" ({min(seconds):.2f} to {max(seconds):.2f})" * (len(seconds) > 1)


if sys.argv[1:]:
    compare(Path(sys.argv[1]))
else:
    everything = os.sched_getaffinity(0)
    for cores in ({min(everything)}, everything):
        os.sched_setaffinity(0, cores)
        with tempfile.TemporaryDirectory() as folder:
            threads = {"OMP_NUM_THREADS": str(len(cores))}
            subprocess.run([sys.executable, __file__, folder], check=True, env=os.environ | threads)
