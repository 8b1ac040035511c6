"""Negation that only a headshake expresses."""

from signavox.lexicon.glosses import is_negative_gloss
from signavox.lexicon.sentence import NonManualMarker, Sentence

# A headshake is part of these signs, and does not negate them.
_HEADSHAKE_GLOSSES = frozenset({"DISAGREE", "DISLIKE", "REFUSE", "IMPOSSIBLE"})


def find_negated_indices(sentence: Sentence) -> set[int]:
    """Return the indices of the glosses that "not" precedes: at most one for each negation."""
    glosses = sentence.glosses
    is_marked = [NonManualMarker.NEGATION in kinds for kinds in sentence.get_markers_by_gloss()]
    is_marked.append(False)
    indices, end = set(), 0
    for start in range(len(glosses)):
        if start < end or not is_marked[start]:
            continue
        end = is_marked.index(False, start)
        # A headshake can start or end one sign away from its negative sign.
        nearby_indices = range(max(start - 1, 0), min(end + 1, len(glosses)))
        if not any(_is_negator(glosses, index, range(start, end)) for index in nearby_indices):
            predicates = (
                index
                for index in range(start, len(glosses))
                if not glosses[index].startswith("IX-") and glosses[index] != "NO"
            )
            indices.add(next(predicates, start))
    return indices


def _is_negator(glosses: tuple[str, ...], index: int, marked_indices: range) -> bool:
    """Return whether the gloss at `index` expresses the negation of `marked_indices`."""
    if glosses[index] != "NO":
        return is_negative_gloss(glosses[index]) or glosses[index] in _HEADSHAKE_GLOSSES
    # NO is a separate answer outside the mark, or before a marked clause: NO, IX-1p HUNGRY.
    starts_clause = index + 2 in marked_indices and glosses[index + 1].startswith("IX-")
    return index in marked_indices and not starts_clause
