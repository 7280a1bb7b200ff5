"""PyHealth on a study's CSV files: to a sample per decision, then an epoch of its GRU on ready batches."""

import json
import sys
import tempfile
import time
import tomllib
from itertools import groupby
from pathlib import Path

import torch
from pyhealth.datasets import BaseDataset, get_dataloader
from pyhealth.models import MultimodalRNN
from pyhealth.tasks import BaseTask

PATH = Path(sys.argv[1])
CORES = torch.get_num_threads()
STUDY = tomllib.loads(PATH.read_text())
SECTIONS = {"patients": STUDY["patients"], **STUDY["events"], **STUDY["therapies"]}
COLUMNS = {
    name: [column for key in ("features", "one_of", "any_of") for column in section.get(key, [])]
    for name, section in SECTIONS.items()
}


def codes(event):
    cells = ((column, event[column]) for column in COLUMNS[event.event_type])
    return [event.event_type, *(f"{event.event_type}/{column}/{cell}" for column, cell in cells if cell)]


class NextTherapy(BaseTask):
    task_name = "next_therapy"

    def __init__(self):
        self.input_schema = {"history": "nested_sequence", "static": "multi_hot"}
        self.output_schema = {"label": "multilabel"}

    def __call__(self, patient):
        events = patient.get_events()
        static = [code for event in events if event.event_type == "patients" for code in codes(event)]
        timed = (event for event in events if event.event_type != "patients")
        history, samples = [], []
        for _, group in groupby(timed, lambda event: event.timestamp):
            step = list(group)
            if label := [
                code for event in step if event.event_type in STUDY["therapies"] for code in codes(event)
            ]:
                sample = {"history": list(history) or [["none"]], "static": static, "label": label}
                samples.append({"patient_id": patient.patient_id, **sample})
            history.append([code for event in step for code in codes(event)])
        return samples


def main(scratch):
    tables = {
        name: {
            "file_path": section["source"],
            "patient_id": STUDY["id"],
            "timestamp": None if name == "patients" else STUDY["time"],
            "attributes": COLUMNS[name],
        }
        for name, section in SECTIONS.items()
    }
    (scratch / "config.yaml").write_text(json.dumps({"version": "1", "tables": tables}))
    start = time.perf_counter()
    dataset = BaseDataset(
        str(PATH.parent), list(tables), "study", str(scratch / "config.yaml"), scratch, CORES
    )
    samples = dataset.set_task(NextTherapy())
    reading = time.perf_counter() - start

    model = MultimodalRNN(samples, embedding_dim=128, hidden_dim=256, rnn_type="GRU", dropout=0.0)
    optimiser = torch.optim.Adam(model.parameters())
    batches, times = list(get_dataloader(samples, 64, shuffle=True)), []
    for _ in range(6):
        start = time.perf_counter()
        for batch in batches:
            optimiser.zero_grad()
            model(**batch)["loss"].backward()
            optimiser.step()
        times.append(time.perf_counter() - start)
    print(json.dumps({"decisions": len(samples), "reading": reading, "epochs": times[1:]}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
