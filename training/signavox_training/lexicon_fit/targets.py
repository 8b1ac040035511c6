"""Grouping of an index's recordings by the entry that they are evidence for."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from signavox.lexicon.glosses import get_citation_form
from signavox.lexicon.layers import parse_english_annotations
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.sign import LexiconEntry, WrittenSign
from signavox_training.data.recordings.labels import map_labels_to_glosses, resolve_meaning
from signavox_training.tasks.recognition.recorded_clips import LabelResolver, Recording


@dataclass(frozen=True)
class FitTarget:
    """The `entry` of a sign that is not in the lexicon has no key poses."""

    entry: LexiconEntry
    recordings: list[Recording] = field(default_factory=list)


def group_recordings(recordings: Sequence[Recording], lexicon: Lexicon) -> dict[str, FitTarget]:
    """Index by gloss. A label is a gloss if its row has `english`, and otherwise a word."""
    resolver = LabelResolver(lexicon)
    glosses = map_labels_to_glosses({row.gloss for _, row in recordings})
    recordings_by_gloss: dict[str, list[Recording]] = {}
    for recording in recordings:
        gloss = glosses[recording[1].gloss]
        if not recording[1].english and gloss not in lexicon:
            gloss = resolver.list_candidates(get_citation_form(gloss).replace("-", " "))[0]
        recordings_by_gloss.setdefault(gloss, []).append(recording)
    targets = {}
    for gloss, group in sorted(recordings_by_gloss.items()):
        if not (entry := lexicon.entries.get(gloss)):
            english = resolve_meaning(gloss, [row.english or "" for _, row in group]).english
            entry = parse_english_annotations(LexiconEntry(gloss, english, WrittenSign(())))
        targets[gloss] = FitTarget(entry, group)
    return targets
