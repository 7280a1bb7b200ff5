"""Therapies' values that are probably one drug: a brand and its generic name, or two products of one ingredient.

Names come from a table that the section names, or else from the source's OMOP vocabulary, or else from the
dictionary of the package drug-named-entity-recognition, if it is installed. They are only ever suggested.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from treatwise.records.checks.synonyms import Suggestion
from treatwise.records.columns import synonyms_in
from treatwise.records.formats.files import AbsentTable
from treatwise.records.records import Records
from treatwise.records.reshaping import combinations
from treatwise.records.sources import Sources, completed
from treatwise.study import Study
from treatwise.study.names import category_key
from treatwise.study.sections import TherapySource


def suggest_drug_names(study: Study, records: Records) -> Iterator[Suggestion]:
    """Only names that would merge with another value of their column."""
    for name, declared in study.therapies.items():
        section = completed(study, declared)
        assert isinstance(section, TherapySource)
        columns: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for code in records.codes:
            own = code.source not in study.therapies if section.path else code.source == name
            if own and (code.role, code.kind) == ("therapy", "category") and code.column in section.columns:
                columns[name, code.column].append(code.category)
        generic = _generic_names(
            study, name, section, {each for values in columns.values() for each in values}
        )
        for column, values in columns.items():
            yield from (Suggestion(*column, *pair) for pair in _merges(values, generic))


def _merges(values: list[str], generic: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for value in dict.fromkeys(values):
        alike[category_key(generic.get(category_key(value), value))].append(value)
    for key, spellings in alike.items():
        if len(spellings) > 1:
            others = [each for each in spellings if category_key(each) != key]
            meaning = next(
                (each for each in spellings if each not in others), generic[category_key(others[0])]
            )
            yield from ((each, meaning) for each in others)


def _generic_names(
    study: Study, name: str, section: TherapySource, values: Collection[str]
) -> dict[str, str]:
    """The generic name of each value's key, where one is known."""
    if section.drug_names:
        table = synonyms_in(section.drug_names, study.folder)
        return {category_key(spelling): meaning for spelling, meaning in table.items() if meaning.strip()}
    return (section.format == "omop" and _ingredients(study, name, section, values)) or _from_dictionary(
        values
    )


def _ingredients(study: Study, name: str, section: TherapySource, values: Collection[str]) -> dict[str, str]:
    """Of the drug concepts with these names: all their ancestors that are ingredients, joined by " + "."""
    sources = Sources(study)
    schema = "".join((section.table or "").rpartition(".")[:2])
    plain = section.model_copy(update={"format": "table", "query": None})

    def rows(
        table: str, columns: tuple[str, ...], among: tuple[str, Collection[int]] | None
    ) -> list[tuple[str, ...]]:
        found = sources.plain_reader(name, plain, beside=False)(
            table if "." in table else schema + table, columns, among
        )
        return list(combinations(found, columns)[0])

    try:
        keys = set(map(category_key, values))
        concepts = rows(
            section.vocabulary or "concept", ("concept_id", "concept_name", "concept_class_id"), None
        )
        drugs = {id: category_key(words) for id, words, _ in concepts if category_key(words) in keys}
        ingredients = {id: words for id, words, kind in concepts if kind == "Ingredient"}
        pair = ("descendant_concept_id", "ancestor_concept_id")
        links = rows("concept_ancestor", pair, (pair[0], [int(id) for id in drugs if id.isdecimal()]))
    except AbsentTable:
        return {}
    found: defaultdict[str, set[str]] = defaultdict(set)
    for drug, ancestor in links:
        if drug in drugs and ancestor in ingredients:
            found[drugs[drug]].add(ingredients[ancestor])
    return {key: " + ".join(sorted(names)) for key, names in found.items()}


def _from_dictionary(values: Collection[str]) -> dict[str, str]:
    """A value must be one drug's name as a whole: "liposomal doxorubicin" is not doxorubicin. No host is called."""
    try:
        from drug_named_entity_recognition import find_drugs
    except ImportError:
        return {}
    found = {}
    for key in map(category_key, values):
        names = {drug.get("name") for drug, _, _ in find_drugs([re.sub(r"[®™]", "", key)])}
        if len(names) == 1 and (name := names.pop()):
            found[key] = name.lower()
    return found
