"""Evaluations to report on, and ways to read what was written."""

import csv
import html
import re

from tests.evidence.practice.cohorts import cohort, held_out
from treatwise.evidence.practice.scoring import score_practice
from treatwise.report.evaluation import assemble

MARKUP = "<img src=x onerror=alert(1)> $\\frac$ 薬"


def practice_evaluation(skills=None, **shape):
    study, records = cohort(**shape)
    predictions = held_out(records, **(skills or {}))
    return assemble(study, records, score_practice(predictions, records, study), predictions)


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", page, flags=re.S)).split())


def published(folder):
    """The text of every file that may leave the clinic."""
    files = (path for path in folder.rglob("*.*") if path.name not in ("predictions.csv", "forecasts.csv"))
    return "\n".join(path.read_text(encoding="utf-8") for path in files)
