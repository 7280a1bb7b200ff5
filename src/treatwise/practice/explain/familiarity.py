"""What a model lacked, or had too seldom seen, in the record that it was asked about."""

from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.practice.features.timeline import Timeline
from treatwise.practice.features.vocabulary import Trait, Vocabulary, code_key
from treatwise.practice.therapies import TherapyPractice, waits
from treatwise.records.records import Column, Records
from treatwise.study.names import category_key

_MARGIN = 0.1
"""A number is unfamiliar once it is outside the usual range by this share of that range."""

Notes = list[list[str]]
"""Sentences or names, for each patient."""


def missing_traits(traits: tuple[Trait, ...], records: Records) -> Notes:
    notes: Notes = [[] for _ in range(len(records))]
    for trait in traits:
        for patient in np.flatnonzero(~records.features[trait.name].given):
            notes[patient].append(trait.name)
    return notes


def unfamiliar_traits(traits: tuple[Trait, ...], records: Records) -> Notes:
    notes: Notes = [[] for _ in range(len(records))]
    for trait in traits:
        column = records.features[trait.name]
        for patient in np.flatnonzero(is_unfamiliar(trait, column)):
            value = column.values[patient]
            notes[patient].append(
                f"{trait.name}: {column.categories[value] if column.categories else f'{value:g}'}"
            )
    return notes


def is_unfamiliar(trait: Trait, column: Column) -> Annotated[Array, "patient"]:
    if column.categories is not None:
        known = {category_key(category) for category in trait.categories or ()}
        return np.array([*(category_key(each) not in known for each in column.categories), False])[
            column.values
        ]
    if trait.usual_range is None:
        return np.asarray(~np.isnan(column.values))
    low, high = trait.usual_range
    margin = _MARGIN * (high - low)
    return np.asarray((column.values < low - margin) | (column.values > high + margin))


def unfamiliar_codes(vocabulary: Vocabulary, timeline: Timeline) -> Notes:
    """For a timeline with one moment per patient: the codes that are new to a model."""
    records = timeline.records
    notes: Notes = [[] for _ in range(len(timeline))]
    events = records.events.take(timeline.first_seen >= 0)
    strange = [
        place
        for place in np.unique(events.code)
        if records.codes[place].kind != "blank"
        and code_key(records.codes[place]) not in vocabulary.familiar_keys
    ]
    events = events.take(np.isin(events.code, strange))
    for patient, code in dict.fromkeys(zip(events.patient.tolist(), events.code.tolist(), strict=True)):
        notes[patient].append(records.codes[code].name)
    return notes


def unfamiliar_history(practice: TherapyPractice, timeline: Timeline) -> Notes:
    """Those codes, and an unusual wait."""
    records, notes = timeline.records, unfamiliar_codes(practice.vocabulary, timeline)
    waited, unit = waits(timeline), "day" if records.clock.dated else records.clock.unit
    for patient in np.flatnonzero(waited > practice.pace.longest_wait):
        notes[patient].append(
            f"{waited[patient]:,.0f} {unit}s without a record, longer than before nearly any decision it learned from"
        )
    return notes
