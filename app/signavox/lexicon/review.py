"""Lexicon review: entries as editable text, and a signer's verdicts as a `.signs` file.

No function here mutates its `lexicon` argument.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from signavox.errors import LimitError, SignavoxError
from signavox.lexicon import notation
from signavox.lexicon.layers import LexiconLayers
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.locations import LOCATION_NAMES
from signavox.lexicon.parser import DIRECTIONS
from signavox.lexicon.recorded import RecordedEntry
from signavox.lexicon.sign import FACIAL_EXPRESSIONS, HEAD_MOVEMENTS, LexiconEntry
from signavox.lexicon.timeline import build_key_pose_timeline
from signavox.motion.hand_model import HAND_POINT_NAMES

MAX_ENTRY_CHARACTERS = 4000
MAX_ENTRY_FRAMES = 250
MAX_NOTE_CHARACTERS = 500


@dataclass(frozen=True)
class Review:
    gloss: str
    verdict: Literal["right", "wrong", "regional"] | None = None
    text: str | None = None  # the entry, if it was edited
    note: str = ""
    version: str | None = None  # of the entry that was reviewed


@dataclass(frozen=True)
class NotationNames:
    handshapes: list[str]
    directions: list[str]
    locations: list[str]
    hand_points: list[str]
    head_movements: list[str]
    faces: list[str]


def list_notation_names(lexicon: Lexicon) -> NotationNames:
    return NotationNames(
        handshapes=sorted(lexicon.notation.handshapes),
        directions=list(DIRECTIONS),
        locations=sorted(LOCATION_NAMES),
        hand_points=sorted(HAND_POINT_NAMES),
        head_movements=list(HEAD_MOVEMENTS),
        faces=list(FACIAL_EXPRESSIONS),
    )


def format_entry(entry: LexiconEntry) -> str | None:
    """Serialize `entry` with its current English and no status. Return None for a recording."""
    if isinstance(entry, RecordedEntry):
        return None
    return "\n".join((format_heading(entry), *entry.source_lines))


def compute_entry_version(entry: LexiconEntry) -> str:
    """Return a hash of the body lines of `entry`, which changes when its poses do."""
    return hashlib.sha256("\n".join(entry.source_lines).encode()).hexdigest()[:12]


def is_rejectable(entry: LexiconEntry) -> bool:
    return not notation.is_letter(entry.gloss)


def build_preview_lexicon(lexicon: Lexicon, gloss: str, text: str) -> Lexicon:
    """Return a lexicon of only the edited entry `text`, with the handshapes of `lexicon`."""
    return Lexicon(LexiconLayers(lexicon.notation, {gloss: _parse_edit(lexicon, gloss, text)}))


def format_review_file(lexicon: Lexicon, reviews: Sequence[Review]) -> str:
    """Serialize `reviews` as an overlay for `lexicon`. Raise if the file would fail to load."""
    comments, entries, heading_comments = {}, {}, {}
    for gloss, review in {review.gloss: review for review in reviews}.items():
        try:
            is_corrected = _is_correction(lexicon, review)
            summary, entry = _apply_verdict(
                lexicon, review if is_corrected else replace(review, text=None)
            )
            comment_lines, typed_lines = (
                [_format_comment(review, summary)],
                _split_edit(review.text),
            )
            if is_corrected and entry:
                leading_lines, heading_comments[gloss], entry = _keep_comments(entry, typed_lines)
                comment_lines += leading_lines
            else:
                comment_lines += [f"#   {line}" for line in typed_lines if line]
            comments[gloss] = "\n".join(comment_lines)
        except SignavoxError as error:
            raise SignavoxError(error.code, f"{gloss}, {error.message}") from None
        if entry:
            entries[entry.gloss] = entry
    _override_renamed_recordings(lexicon, entries)
    add_default_entries(lexicon, entries)
    notation.validate_shared_words(
        replace(entry, source_location=f"{gloss}, line 1") for gloss, entry in entries.items()
    )
    blocks = [f"format {notation.NOTATION_FORMAT_VERSION}"]
    for gloss in sorted(comments.keys() | entries.keys()):
        lines = [comments.get(gloss, f"# {gloss}: not reviewed. Another sign here needs it.")]
        if entry := entries.get(gloss):
            heading = format_heading(entry) + heading_comments.get(gloss, "")
            lines += [heading, *entry.source_lines, f"  status {entry.status}"]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"


def _is_correction(lexicon: Lexicon, review: Review) -> bool:
    """Whether the edit replaces the entry. One that only adds comments does not approve it."""
    if review.text is None or review.verdict == "wrong":
        return False
    current = lexicon.entries.get(review.gloss)
    # A reviewed entry may be this edit, which the server has loaded from an earlier file.
    if current is None or current.status == "reviewed" or review.verdict == "right":
        return True
    return format_entry(_parse_edit(lexicon, review.gloss, review.text)) != format_entry(current)


def _keep_comments(entry: LexiconEntry, lines: list[str]) -> tuple[list[str], str, LexiconEntry]:
    """Return the comments of the valid edit `lines` before and on its heading, and `entry` with
    the comments of its body."""
    heading_index = int(entry.source_location.removeprefix("line ")) - 1
    # The first character may be the `#` of a loan sign.
    _, separator, comment = lines[heading_index][1:].partition("#")
    body = [line for line in lines[heading_index + 1 :] if line.split()[:1] not in ([], ["status"])]
    leading_lines = list(filter(None, lines[:heading_index]))
    return leading_lines, separator and f"  #{comment}", replace(entry, source_lines=tuple(body))


def _apply_verdict(lexicon: Lexicon, review: Review) -> tuple[str, LexiconEntry | None]:
    """Return a summary of `review`, and the overriding entry if it needs one."""
    current = lexicon.entries.get(review.gloss)
    if review.verdict == "wrong":
        # Parsing raises for a letter, and for a gloss that is not a valid heading.
        rejected = _parse_entry_text(lexicon, review.gloss, f"{review.gloss}\n  status rejected")
        # The entry is already rejected if the server has loaded this review.
        base = current or lexicon.notation.rejected.get(review.gloss, rejected)
        rejected = replace(rejected, english=base.english, senses=base.senses)
        return "wrong", replace(rejected, default_for_words=base.default_for_words)
    if review.text is not None:
        entry = replace(_parse_edit(lexicon, review.gloss, review.text), status="reviewed")
        return "regional, and corrected" if review.verdict == "regional" else "corrected", entry
    if review.verdict != "right":
        return review.verdict or "not marked", None
    if current is None or review.version not in (None, compute_entry_version(current)):
        return "marked right, but the sign has changed since", None
    if isinstance(current, RecordedEntry):
        return "right, as recorded", None
    return "right", replace(current, status="reviewed")


def _split_edit(text: str | None) -> list[str]:
    if text is None:
        return []
    if len(text) > MAX_ENTRY_CHARACTERS:
        raise LimitError(f"An entry has at most {MAX_ENTRY_CHARACTERS} characters.")
    # `splitlines` also splits at a lone carriage return, as reading the saved file would.
    return [_replace_nonprintable_characters(line).rstrip() for line in text.splitlines()]


def _parse_entry_text(lexicon: Lexicon, gloss: str, text: str) -> LexiconEntry:
    entry = notation.parse_entry("\n".join(_split_edit(text)), lexicon.notation.handshapes)
    if entry.gloss != gloss:
        message = f"{entry.source_location}: the gloss must stay {gloss}."
        raise SignavoxError("invalid_lexicon", message)
    return entry


def _parse_edit(lexicon: Lexicon, gloss: str, text: str) -> LexiconEntry:
    entry = _parse_entry_text(lexicon, gloss, text)
    if entry.status != "described":
        raise SignavoxError("invalid_lexicon", "Leave out the status line: the verdict sets it.")
    keys = entry.written.keys
    # One meter per movement gives an upper bound on the frame count without synthesis.
    if len(build_key_pose_timeline(keys, np.ones(len(keys) - 1)).key_indices) > MAX_ENTRY_FRAMES:
        raise LimitError(f"An edited sign lasts at most {MAX_ENTRY_FRAMES} frames.")
    return entry


def _override_renamed_recordings(lexicon: Lexicon, entries: dict[str, LexiconEntry]) -> None:
    """Add the written CAN for a recording renamed to CAN_1: only its stored gloss overrides it."""
    for gloss in list(entries):
        if isinstance(current := lexicon.entries.get(gloss), RecordedEntry):
            homonym = lexicon.entries.get(current.store.signs[current.sign_index][0])
            if homonym and not isinstance(homonym, RecordedEntry):
                entries.setdefault(homonym.gloss, homonym)


def add_default_entries(lexicon: Lexicon, entries: dict[str, LexiconEntry]) -> None:
    """Add the default entry of each word shared within `entries`, until a fixed point."""
    current_by_word = notation.group_entries_by_word(lexicon.entries.values())
    visited_words: set[str] = set()
    while words := [
        word
        for word, group in notation.group_entries_by_word(entries.values()).items()
        if word not in visited_words
        and word not in group[0].default_for_words
        and sum(entry.status != "rejected" for entry in group) > 1
    ]:
        visited_words.update(words)
        for word in words:
            default = current_by_word.get(word, [None])[0]
            if default and not isinstance(default, RecordedEntry):
                entry = entries.get(default.gloss, default)
                default_words = entry.default_for_words | {word}
                entries[entry.gloss] = replace(entry, default_for_words=default_words)


def format_heading(entry: LexiconEntry) -> str:
    phrases = []
    for word in entry.english:
        sense = f" ({entry.senses[word]})" if word in entry.senses else ""
        phrases.append(f"{'*' if word in entry.default_for_words else ''}{word}{sense}")
    return f"{entry.gloss}: {', '.join(phrases)}".removesuffix(": ")


def _format_comment(review: Review, summary: str) -> str:
    if len(review.note) > MAX_NOTE_CHARACTERS:
        raise LimitError(f"A note has at most {MAX_NOTE_CHARACTERS} characters.")
    # One line with a space after `#`, since `#BUS` would parse as a heading.
    comment = f"# {review.gloss}: {summary}. {review.note}"
    return " ".join(_replace_nonprintable_characters(comment).split())


def _replace_nonprintable_characters(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
