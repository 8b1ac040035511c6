"""Sign lookup, fingerspelling and number signs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from types import MappingProxyType

from signavox.errors import LimitError, SignavoxError
from signavox.lexicon import numerals
from signavox.lexicon.gaze import compute_gaze_weights, find_locus_azimuth
from signavox.lexicon.glosses import make_fingerspelled_gloss
from signavox.lexicon.layers import LexiconLayers, load_layers
from signavox.lexicon.recorded import RecordedEntry, compute_initial_wrist_position, relocate_sign
from signavox.lexicon.sign import (
    ZERO_VECTOR,
    LexiconEntry,
    Sign,
    Vector,
    add_vectors,
    concatenate_signs,
)
from signavox.lexicon.spatial_agreement import inflect_for_loci, reverse_lateral_movement
from signavox.lexicon.synthesis import SignSynthesizer
from signavox.motion.clip import SignSource

MAX_WORD_CHARACTERS = 2000
LETTER_HOLD_FRAMES = 3
_CACHE_SIZE = 2048
# Offsets the second of two identical letters or digits, so that the repetition is visible.
_REPETITION_OFFSET = (-0.055, 0.0, 0.0)
_DENOMINATOR_OFFSET = (0.0, -0.13, 0.0)


class Lexicon:
    """Thread-safe. Each sign is synthesized or loaded lazily, then cached."""

    def __init__(self, layers: LexiconLayers, directories: Sequence[Path] = ()) -> None:
        """`directories` are searched for synthesis cache files."""
        self.notation = layers.notation
        self.entries: Mapping[str, LexiconEntry] = MappingProxyType(layers.entries)
        self._synthesize_sign = SignSynthesizer(layers.notation.handshapes, directories)
        # Recorded 0 and 6 to 9 also serve as digits. 1 to 5 have the opposite palm orientation.
        self._recorded_numbers = dict(layers.numbers)
        for name in layers.numbers.keys() & set("06789"):
            self._recorded_numbers[numerals.get_digit_sign_name(name)] = layers.numbers[name]
        # Only lexicon entries are cached. Words and numbers are concatenated on each call.
        self._get_sign = lru_cache(_CACHE_SIZE)(self._build_sign)
        self._get_component = lru_cache(_CACHE_SIZE)(self._build_component)
        self._get_inflection = lru_cache(_CACHE_SIZE)(self._build_inflection)

    @classmethod
    def from_directories(cls, directories: Sequence[Path]) -> Lexicon:
        """Load `directories` of written or recorded signs. Later ones take precedence."""
        return cls(load_layers(directories), directories)

    def __contains__(self, gloss: object) -> bool:
        return gloss in self.entries

    def get_sign(self, gloss: str) -> Sign:
        return self._get_sign(gloss)

    def get_inflected_sign(
        self, gloss: str, loci: tuple[str, ...], will_mirror: bool = False
    ) -> Sign | None:
        """Return `gloss` inflected for `loci`, or None if it has no such inflection.

        With `will_mirror`, left and right refer to the sign after mirroring.
        """
        entry = get_entry(self, gloss)
        aim = None if isinstance(entry, RecordedEntry) else entry.written.aim
        if not loci and not (will_mirror and aim == "compass"):
            return self.get_sign(gloss)
        mirrored_loci = {"left": "right", "right": "left"} if will_mirror else {}
        loci = tuple(mirrored_loci.get(locus, locus) for locus in loci)
        return self._get_inflection(gloss, loci) if aim else None

    def fingerspell_word(self, word: str) -> Sign:
        """Fingerspell `word`, which may contain A to Z in either case, and digits."""
        _validate_length(word)
        if not re.fullmatch("[A-Za-z0-9]+", word):
            raise SignavoxError("invalid_word", f"{word!r} must contain only A to Z and digits.")
        names = [
            numerals.get_digit_sign_name(c) if c.isdigit() else make_fingerspelled_gloss(c)
            for c in word
        ]
        return self._concatenate_components(make_fingerspelled_gloss(word), "fingerspelled", names)

    def build_number_sign(self, text: str) -> Sign:
        """Build the sign for `text`, in any format that `split_number_into_signs` accepts."""
        _validate_length(text)
        names = numerals.split_number_into_signs(text)
        if len(names) == 1:
            return replace(self.get_number_component(names[0]), gloss=text)
        return self._concatenate_components(text, "number", names)

    def get_number_component(self, name: str) -> Sign:
        """Return the sign for a `name` from `split_number_into_signs`."""
        return self._get_component(name, ZERO_VECTOR)

    def _concatenate_components(self, gloss: str, source: SignSource, names: list[str]) -> Sign:
        components, is_repetition, base_offset = [], False, ZERO_VECTOR
        for previous_name, name in pairwise(["", *names]):
            if name == numerals.FRACTION_SEPARATOR:
                base_offset = _DENOMINATOR_OFFSET
                continue
            is_repetition = name == previous_name and not is_repetition
            offset = add_vectors(base_offset, _REPETITION_OFFSET if is_repetition else ZERO_VECTOR)
            sign = self._get_component(name, offset)
            if len(sign.key_frames) == 1:
                sign = replace(sign, frames=sign.frames[:LETTER_HOLD_FRAMES], key_frames=(1,))
            components.append(sign)
        return concatenate_signs(gloss, source, components)

    def _build_sign(self, gloss: str) -> Sign:
        source: SignSource = "fingerspelled" if gloss.startswith("fs-") else "lexicon"
        entry = get_entry(self, gloss)
        if isinstance(entry, RecordedEntry):
            return self._add_nonmanuals(entry.load_sign(source))
        sign = self._synthesize_sign(gloss, entry.written, source)
        return self._add_nonmanuals(sign, find_locus_azimuth(gloss))

    def _build_inflection(self, gloss: str, loci: tuple[str, ...]) -> Sign | None:
        """Empty `loci` select the form of a compass sign that is correct after mirroring."""
        written = self.entries[gloss].written
        inflected = inflect_for_loci(written, loci) if loci else reverse_lateral_movement(written)
        if inflected is None:
            return None
        sign = self._synthesize_sign(gloss, inflected, "lexicon")
        return self._add_nonmanuals(sign, find_locus_azimuth(gloss, loci))

    def _add_nonmanuals(self, sign: Sign, locus_azimuth: float = 0.0) -> Sign:
        """Return `sign` with its mouth shape, and with gaze toward `locus_azimuth`."""
        face = {**sign.face, **compute_gaze_weights(locus_azimuth)}
        weights, onset = self.notation.mouth_shapes.get(sign.gloss, ({}, None))
        onset_face = None if onset is None else {**face, **onset}
        face |= weights
        return replace(sign, face=face, onset_face=onset_face, locus_azimuth=locus_azimuth)

    def _build_component(self, name: str, offset: Vector) -> Sign:
        """Build the letter or number component `name`, translated by `offset`."""
        entry, synthesized = self.notation.entries.get(name), None
        if written := self.notation.numbers.get(name) or (entry.written if entry else None):
            written = written.map_poses(lambda _, pose: pose.add_offset(offset))
            synthesized = self._synthesize_sign(name, written, "number")
        recorded = (self.entries if name.startswith("fs-") else self._recorded_numbers).get(name)
        if not isinstance(recorded, RecordedEntry):
            if synthesized is None:
                raise _make_unknown_gloss_error(name)
            return synthesized
        sign = recorded.load_sign("number")
        # Wrist positions vary between recordings, but a word is fingerspelled at one location.
        if synthesized and name.startswith(("fs-", "digit-")):
            return relocate_sign(sign, compute_initial_wrist_position(synthesized))
        if any(offset):
            return relocate_sign(sign, compute_initial_wrist_position(sign) + offset)
        return sign


def get_entry(lexicon: Lexicon, gloss: str) -> LexiconEntry:
    if gloss not in lexicon:
        raise _make_unknown_gloss_error(gloss)
    return lexicon.entries[gloss]


def _make_unknown_gloss_error(gloss: str) -> SignavoxError:
    return SignavoxError("unknown_gloss", f"The lexicon has no sign {gloss!r}.")


def _validate_length(text: str) -> None:
    if len(text) > MAX_WORD_CHARACTERS:
        raise LimitError(f"A word or number has at most {MAX_WORD_CHARACTERS} characters.")
