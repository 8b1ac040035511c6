"""Named-entity masking, so that a shared name does not increase retrieval similarity."""

from collections.abc import Iterable
from typing import NamedTuple

# OntoNotes labels, as in the paper, and CoNLL labels, whose MISC is mostly nationalities.
_PLACEHOLDERS = {
    label: placeholder
    for placeholder, labels in {
        "someone": "PERSON PER",
        "some organization": "ORG",
        "some place": "GPE LOC",
        "some facility": "FAC",
        "some group": "NORP MISC",
    }.items()
    for label in labels.split()
}


class Entity(NamedTuple):
    start: int
    end: int
    label: str


def mask_entities(text: str, entities: Iterable[Entity]) -> str:
    """Replace `entities` with placeholders. Among overlapping entities, the longest is used."""
    selected: list[Entity] = []
    for entity in sorted(entities, key=lambda entity: entity.start - entity.end):
        overlaps = any(entity.end > other.start and other.end > entity.start for other in selected)
        if not overlaps and entity.label in _PLACEHOLDERS:
            selected.append(entity)
    for start, end, label in sorted(selected, reverse=True):
        text = text[:start] + _PLACEHOLDERS[label] + text[end:]
    return text
