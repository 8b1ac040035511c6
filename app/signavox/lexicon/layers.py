"""Merging of written and recorded sign directories. Later directories take precedence."""

import hashlib
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from pathlib import Path

from signavox.lexicon import notation
from signavox.lexicon.glosses import get_citation_form
from signavox.lexicon.notation import Notation, group_entries_by_word, remove_overridden_words
from signavox.lexicon.number_words import CARDINAL_VALUES
from signavox.lexicon.parser import LineTokenizer
from signavox.lexicon.recorded import (
    RecordedEntry,
    RecordedSignStore,
    has_recordings,
    read_store_index,
)
from signavox.lexicon.sign import LexiconEntry, WrittenSign

# The `number` entry name for a gloss. HUNDRED is omitted: its recordings usually start with a 1.
NUMBER_NAMES = {word.upper(): str(value) for word, value in CARDINAL_VALUES.items() if value <= 20}
NUMBER_NAMES |= {str(value): str(value) for value in range(101)}
_EMPTY_SIGN = WrittenSign(())


@dataclass
class LexiconLayers:
    notation: Notation
    entries: dict[str, LexiconEntry]
    numbers: dict[str, RecordedEntry] = field(default_factory=dict)  # "0" to "100"


def load_layers(directories: Sequence[Path]) -> LexiconLayers:
    """Merge `directories`. Within one directory, written signs override recorded signs."""
    notation_paths = [p for p in directories if not has_recordings(p) or _has_notation(p)]
    merged_notation = notation.load_notation(notation_paths)
    layers = LexiconLayers(merged_notation, dict(merged_notation.entries))
    for index, directory in enumerate(directories):
        if has_recordings(directory):
            later_paths = (path for path in directories[index:] if path in notation_paths)
            blocks = chain.from_iterable(map(notation.load_notation_blocks, later_paths))
            overridden_names = {block.name for block in blocks if block.kind != "handshape"}
            _merge_store(layers, RecordedSignStore(directory), overridden_names)
    return layers


def compute_layers_digest(directories: Sequence[Path]) -> str:
    """Return a hash of the signs in `directories`, which is independent of their paths."""
    digest = hashlib.sha256()
    for directory in directories:
        for path in notation.list_notation_files(directory):
            digest.update(path.read_bytes())
        if has_recordings(directory):
            digest.update(read_store_index(directory))
    return digest.hexdigest()[:16]


def parse_english_annotations(entry: LexiconEntry) -> LexiconEntry:
    """Parse the `(sense)` and `*` annotations in `entry.english`, as in a notation heading."""
    phrases = ",".join(entry.english)
    if "(" in phrases or "*" in phrases:
        return notation.parse_english_words(entry, LineTokenizer(entry.gloss, f":{phrases}"))
    return entry


def _has_notation(directory: Path) -> bool:
    return any(path.suffix.lower() == notation.NOTATION_SUFFIX for path in directory.glob("[!.]*"))


def _merge_store(layers: LexiconLayers, store: RecordedSignStore, overridden: Set[str]) -> None:
    """Add the signs of `store`, except those `overridden` by notation of higher precedence.

    Only English with provenance `stated` overrides the words of existing entries.
    """
    entries, make_entry = layers.entries, partial(RecordedEntry, store=store)
    signs = [(index, *sign) for index, sign in enumerate(store.signs) if sign[0] not in overridden]
    later_words = group_entries_by_word(entries[gloss] for gloss in entries if gloss in overridden)
    stated_entries = {}
    for index, gloss, english, provenance, _ in signs:
        if provenance == "stated":
            entry: LexiconEntry = make_entry(gloss, english, _EMPTY_SIGN, sign_index=index)
            entry = parse_english_annotations(entry)
            stated_entries[gloss] = remove_overridden_words(entry, later_words)
    stated_words = group_entries_by_word(stated_entries.values())
    for gloss in entries.keys() - overridden:
        entries[gloss] = remove_overridden_words(entries[gloss], stated_words)
    used_words = set(stated_words).union(*(entry.english for entry in entries.values()))
    used_glosses = entries.keys() | overridden | {sign[0] for sign in store.signs}
    for index, gloss, english, provenance, _ in signs:
        existing = entries.get(gloss)
        if provenance == "stated":
            entry = stated_entries[gloss]
        elif existing and _is_same_sign(existing, provenance == "ambiguous"):
            entry = make_entry(
                gloss, existing.english, existing.written, senses=existing.senses,
                default_for_words=existing.default_for_words, sign_index=index,
            )  # fmt: skip
        else:
            if existing:
                stem = get_citation_form(gloss)
                gloss = next(f"{stem}_{n}" for n in count(1) if f"{stem}_{n}" not in used_glosses)
                used_glosses.add(gloss)
            english = tuple(word for word in english if word not in used_words)
            used_words.update(english)
            entry = make_entry(gloss, english, _EMPTY_SIGN, sign_index=index)
        entries[gloss] = entry
        number_name = NUMBER_NAMES.get(gloss)
        if number_name and number_name not in overridden and isinstance(entry, RecordedEntry):
            layers.numbers[number_name] = entry


def _is_same_sign(existing: LexiconEntry, is_ambiguous: bool) -> bool:
    """Equal glosses can be different signs: CAN is polysemous, and variant numbering varies."""
    if not existing.english:
        return True
    is_variant = get_citation_form(existing.gloss) != existing.gloss
    return not is_ambiguous and (isinstance(existing, RecordedEntry) or not is_variant)
