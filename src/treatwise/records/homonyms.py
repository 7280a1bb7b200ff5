"""Concepts that share a name, such as the antibiotics for the eye and those for the skin."""

from collections import Counter
from collections.abc import Collection

from treatwise.records.reshaping import coded, combinations, concepts_column
from treatwise.records.table import Cells
from treatwise.study.names import category_key


def told_apart(cells: Cells, settled: Collection[str]) -> Cells:
    """`cells`, with its concept's id after each name that several concepts have.

    A name that a model or the study has `settled`, with an id or without, is kept so, whoever else is read.
    """
    concepts = concepts_column(cells.column)
    if not cells.table.has(concepts):
        return cells
    distinct, index = combinations(cells.table, (cells.column, concepts))
    sharing = Counter(key for key, _ in {(category_key(name), id) for name, id in distinct if id})
    keys = set(map(category_key, settled))

    def label(name: str, id: str) -> str:
        full, key = f"{name} (concept {id})", category_key(name)
        return full if id and (category_key(full) in keys or (sharing[key] > 1 and key not in keys)) else name

    labels = coded([label(*each) for each in distinct], index)
    return cells.table.with_column(cells.column, labels).cells(cells.column)
