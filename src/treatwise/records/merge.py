"""Adding rows to Records."""

from dataclasses import replace

import numpy as np

from treatwise.arrays import Array
from treatwise.records.categories import named
from treatwise.records.ordering import in_order, repeats
from treatwise.records.records import Code, Column, Events, Records
from treatwise.records.rules import settled


def merge(records: Records, more: Records) -> Records:
    """`records` with the patients and events of `more`, which was read with `like=records.schema`.

    A feature that `more` gives replaces the one on record. What a source already says of a patient at some
    time is not added again, so a score that was posted and later exported counts once.
    """
    ids = np.union1d(records.ids, more.ids)
    codes = tuple(sorted({*records.codes, *more.codes}))
    old, new = np.searchsorted(ids, records.ids), np.searchsorted(ids, more.ids)

    def events(first: Events, second: Events) -> Events:
        first, second = _moved(first, old, records.codes, codes), _moved(second, new, more.codes, codes)
        return in_order([first, second.take(_is_news(second, first, codes))], len(ids))

    def column(first: Column, second: Column | None) -> Column:
        return _overlaid(len(ids), first, old, second, new)

    listed = None if records.listed is None or more.listed is None else events(records.listed, more.listed)
    origin = _overlaid(len(ids), Column(more.origin), new, Column(records.origin), old).values
    groups = {name: column(each, more.groups.get(name)) for name, each in records.groups.items()}
    if "fold" in groups:
        groups["fold"] = _dealt(groups["fold"])
    merged = replace(
        records,
        ids=ids,
        features={name: column(each, more.features.get(name)) for name, each in records.features.items()},
        groups=groups,
        events=events(records.events, more.events),
        codes=codes,
        origin=origin,
        rows_read={**records.rows_read, **{f"{name} (added)": rows for name, rows in more.rows_read.items()}},
        set_aside=(*records.set_aside, *(replace(s, source=f"{s.source} (added)") for s in more.set_aside)),
        findings=tuple(dict.fromkeys((*records.findings, *more.findings))),
        listed=listed,
        exposures=None,
    )
    return settled(merged)


def _moved(events: Events, patients: Array, own: tuple[Code, ...], codes: tuple[Code, ...]) -> Events:
    place = {code: index for index, code in enumerate(codes)}
    places = np.array([place[code] for code in own], dtype=np.int32)
    return replace(events, patient=patients.astype(np.int32)[events.patient], code=places[events.code])


def _is_news(new: Events, old: Events, codes: tuple[Code, ...]) -> Array:
    """Whether each new event's source says anything at that time that the old events do not."""
    old = old.take(np.isin(old.patient, new.patient))
    both = [
        np.concatenate([getattr(old, key), getattr(new, key)]) for key in ("patient", "time", "code", "value")
    ]
    known = repeats(both)[len(old) :]
    source = np.unique([code.source for code in codes], return_inverse=True)[1]
    moment = np.unique(
        np.column_stack([new.patient, new.time, source[new.code]]), axis=0, return_inverse=True
    )[1]
    return np.isin(moment.ravel(), moment.ravel()[~known])


def _overlaid(count: int, under: Column, at: Array, over: Column | None, over_at: Array) -> Column:
    numeric = under.categories is None
    values = np.full(count, np.nan) if numeric else np.full(count, -1, dtype=np.int32)
    values[at] = under.values
    if over is None or numeric != (over.categories is None):
        return Column(values, under.categories)
    values[over_at[over.given]] = over.values[over.given] + len(under.categories or ())
    if numeric:
        return Column(values)
    return named(Column(values), [*(under.categories or ()), *(over.categories or ())])


def _dealt(fold: Column) -> Column:
    """Added patients, who have no fold, are dealt into the study's folds in turn."""
    turn = np.cumsum(fold.values < 0) % max(len(fold.categories or ()), 1)
    return replace(fold, values=np.where(fold.values < 0, turn, fold.values).astype(np.int32))
