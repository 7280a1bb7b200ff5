"""The service's latency on loopback, for one client and for twenty: `python benchmarks/service_latency.py`.

It starts `treatwise serve` on each generated cohort, and posts histories of varied length. Every answer has
its reasons and similar patients, and is stored before it is sent. Nothing is sent to warm the service up, so
a pause for an import or a compilation would show in the first request or the slowest.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import date, timedelta
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from side_by_side import print_table

import treatwise
from treatwise.demo.clinic_files import write_clinic
from treatwise.demo.registry import write_registry
from treatwise.records.facts import columns_of

REQUESTS = int(os.environ.get("REQUESTS", 1000))
LONGEST_HISTORY = 1000


def read(study, section):
    with (study.folder / study.completed(section).source).open() as file:
        return list(csv.DictReader(file))


def histories(study, count):
    """The cohort's own histories. With dates, one in ten is lengthened by copies of itself from earlier days."""
    rows = defaultdict(lambda: defaultdict(list))
    for name, section in study.sections.items():
        for row in read(study, section) if name != "patients" else ():
            cells = {column: row[column] for column in columns_of(section).values()}
            rows[row[study.id]][name].append({**cells, "time": row[study.completed(section).time]})
    patients = read(study, study.patients)
    for place in range(count):
        patient = patients[place % len(patients)]
        own = rows[patient[study.id]]
        if study.therapies and own and place % 10 == 9:
            copies = LONGEST_HISTORY * (place % 100 + 1) // 100 // sum(map(len, own.values()))
            own = {
                name: [earlier(row, days) for days in range(max(copies, 1)) for row in each]
                for name, each in own.items()
            }
        features = {name: patient[name] for name in study.patients.features}
        yield (
            sum(map(len, own.values())),
            json.dumps({"patient": patient[study.id], "features": features, "rows": own}).encode(),
        )


def earlier(row, days):
    return {**row, "time": str(date.fromisoformat(row["time"]) - timedelta(days))}


@contextmanager
def serving(model, study):
    command = [sys.executable, "-m", "treatwise", "serve", model, study, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as service:
        try:
            yield urlsplit(service.stdout.readline().split()[1])
        finally:
            service.terminate()


def ask(address, bodies):
    """Each request's milliseconds and status, one after another on one connection."""
    headers = {
        "Authorization": f"Bearer {address.query.partition('=')[2]}",
        "Content-Type": "application/json",
    }
    found = []
    with closing(HTTPConnection(address.netloc, timeout=30)) as connection:
        for body in bodies:
            start = time.perf_counter()
            connection.request("POST", "/api/recommendations", body, headers)
            response = connection.getresponse()
            response.read()
            found.append((1000 * (time.perf_counter() - start), response.status))
    return found


def measure(name, path):
    study, model = treatwise.load_study(path), path.with_name("fitted.model")
    treatwise.fit(study).save(model)
    lengths, bodies = zip(*histories(study, REQUESTS), strict=True)
    with serving(model, path) as address:
        for clients in (1, 20):
            with ThreadPoolExecutor(clients) as pool:
                shares = np.array_split(np.array(bodies, dtype=object), clients)
                times, statuses = np.concatenate(list(pool.map(ask, [address] * clients, shares))).T
            figures = (times[0], *np.percentile(times, [50, 99]), times.max())
            yield (
                name,
                f"{min(lengths)} to {max(lengths):,}",
                clients,
                *(f"{each:.0f}" for each in figures),
                (statuses != 200).sum(),
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cohorts = {
            "plan": write_clinic(Path(folder, "clinic")),
            "practice": write_registry(Path(folder, "registry")),
        }
        print_table(
            ("Model", "Rows posted", "Clients", "First (ms)", "Median", "p99", "Slowest", "Errors"),
            *(row for name, path in cohorts.items() for row in measure(name, path)),
        )
