"""The data accounted for: what was read, what was set aside, and why."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treatwise.evidence.disclosure import is_small
from treatwise.findings import SMALLEST_GROUP, Finding
from treatwise.records.records import Column as Feature
from treatwise.records.records import Records
from treatwise.report.document import MOST_CAUTIONS, Block, Cell, Column, KeyFigure, KeyFigures, Table, Text
from treatwise.report.wording import FEW, listed

_OFTEN_MISSING = 0.1


@dataclass(frozen=True)
class SourceAccount:
    """A source's rows. A small count is None, and so is `read` if it would give one away."""

    source: str
    read: int | None
    used: int | None
    set_aside: dict[str, int | None]


@dataclass(frozen=True)
class Account:
    """`missing` is the share of patients without each feature that a tenth or more lack."""

    patients: int | None
    features: tuple[str, ...]
    missing: dict[str, float]
    sources: tuple[SourceAccount, ...]


def account_for(records: Records) -> Account:
    if len(records) < SMALLEST_GROUP:
        return Account(None, tuple(records.features), {}, ())
    absent = {name: _absent(column) for name, column in records.features.items()}
    missing = {
        name: round(count / len(records), 2)
        for name, count in sorted(absent.items(), key=lambda each: -each[1])
        if count >= _OFTEN_MISSING * len(records)
        and not is_small(count)
        and not is_small(len(records) - count)
    }
    sources = tuple(_source_account(records, source, read) for source, read in records.rows_read.items())
    return Account(len(records), tuple(records.features), missing, sources)


def _absent(column: Feature) -> int:
    return int((np.isnan(column.values) if column.categories is None else column.values < 0).sum())


def _source_account(records: Records, source: str, read: int) -> SourceAccount:
    reasons: Counter[str] = Counter()
    for each in records.set_aside:
        if each.source == source:
            reasons[each.reason] += each.rows
    used = read - sum(reasons.values())
    revealing = any(map(is_small, (used, *reasons.values())))
    published = {reason: None if is_small(rows) else rows for reason, rows in reasons.items()}
    return SourceAccount(source, None if revealing else read, None if is_small(used) else used, published)


def account_blocks(account: Account, more: list[KeyFigure]) -> list[Block]:
    """The account as the page shows it, with `more` counts that only the evaluation knows."""
    figures = [
        KeyFigure("Patients", account.patients or FEW),
        *more,
        KeyFigure("Patient features", len(account.features)),
    ]
    note = "Every row is used, or counted under a reason."
    if any(source.read is None for source in account.sources):
        note += (
            f" Counts of {FEW} are withheld, with the totals that would reveal them; `treatwise check` "
            "prints them."
        )
    columns = [Column("Source"), Column("Rows read"), Column("Used"), Column("Set aside")]
    blocks: list[Block] = [
        KeyFigures(figures),
        Table("sources", "Rows read and used", columns, [_row(source) for source in account.sources], note),
    ]
    if account.missing:
        shares = [f"{name} ({share:.0%})" for name, share in account.missing.items()]
        blocks.append(Text(f"Features missing for a tenth of the patients or more: {listed(shares)}."))
    return blocks


def findings_table(findings: Sequence[Finding]) -> Table:
    """Shows the findings that do not stand beside the conclusion, and writes them all."""
    cautions = [["Caution", each.message] for each in findings if each.severity == "warning"]
    notes = [["Note", each.message] for each in findings if each.severity != "warning"]
    rows = [[each.severity, each.code, each.message] for each in findings]
    every = Table("findings", "Findings", [Column("Severity"), Column("Code"), Column("Message")], rows)
    columns = [Column("Kind"), Column("Finding")]
    return Table("notes", "Notes", columns, cautions[MOST_CAUTIONS:] + notes, data=every)


def _row(source: SourceAccount) -> list[Cell]:
    shown = sum(filter(None, (source.used, *source.set_aside.values())))
    read = source.read if source.read is not None else f"over {shown:,}" if shown else "withheld"
    reasons = [
        f"{reason}: {FEW if rows is None else format(rows, ',')}" for reason, rows in source.set_aside.items()
    ]
    return [source.source, read, FEW if source.used is None else source.used, "\n".join(reasons) or "none"]
