"""The data accounted for: what was read, what was set aside, and why."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from treatwise.evidence.disclosure import Ledger, coarse, is_small
from treatwise.findings import SMALLEST_GROUP, Finding
from treatwise.records.records import Records
from treatwise.report.document import MOST_CAUTIONS, Block, Cell, Column, KeyFigure, KeyFigures, Table, Text
from treatwise.report.wording import FEW, WITHHELD, counted, listed

_OFTEN_MISSING = 0.1


@dataclass(frozen=True)
class SourceAccount:
    """A source's rows. A small count is None, and so is a total that would give one away."""

    source: str
    read: int | None
    used: int | None
    set_aside: dict[str, int | None]


@dataclass(frozen=True)
class Account:
    """`missing` is the rounded share of patients without each feature that a tenth or more lack."""

    patients: int | None
    features: tuple[str, ...]
    missing: dict[str, float]
    sources: tuple[SourceAccount, ...]


def account_for(records: Records, totals: Sequence[int] = (), uncounted: Collection[str] = ()) -> Account:
    """The rows used are withheld for the `uncounted` sources, and where they nearly equal one of `totals`."""
    if len(records) < SMALLEST_GROUP:
        return Account(None, tuple(records.features), {}, ())
    absent = {name: int((~column.given).sum()) for name, column in records.features.items()}
    missing = {
        name: coarse(count / len(records), len(records))
        for name, count in sorted(absent.items(), key=lambda each: -each[1])
        if count >= max(_OFTEN_MISSING * len(records), SMALLEST_GROUP)
    }
    sources = tuple(_sources(records, Ledger(*totals), uncounted))
    return Account(len(records), tuple(records.features), missing, sources)


def _sources(records: Records, totals: Ledger, uncounted: Collection[str]) -> Iterator[SourceAccount]:
    # Sections that read one file have one total, so each one's published rows must not betray another's.
    files: defaultdict[int, Ledger] = defaultdict(Ledger)
    for source, read in records.rows_read.items():
        reasons: Counter[str] = Counter()
        for each in records.set_aside:
            if each.source == source:
                reasons[each.reason] += each.rows
        used, hidden = read - sum(reasons.values()), sum(filter(is_small, reasons.values()))
        shown = source not in uncounted and not totals.near(used) and files[read].admit(read - hidden)
        published = {reason: None if is_small(rows) else rows for reason, rows in reasons.items()}
        yield SourceAccount(
            source, read if shown and not hidden else None, used if shown else None, published
        )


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
        blocks.append(Text(f"Features that a tenth of the patients or more lack, roughly: {listed(shares)}."))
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
    least = WITHHELD if source.used is None else f"over {shown:,}"
    reasons = [
        f"{reason}: {FEW if rows is None else format(rows, ',')}" for reason, rows in source.set_aside.items()
    ]
    read = least if source.read is None else source.read
    return [source.source, read, counted(source.used), "\n".join(reasons) or "none"]
