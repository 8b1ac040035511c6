"""The fraction of composed signing time that is fingerspelled."""

import re
from collections.abc import Iterable, Set

from signavox.lexicon.glosses import extract_fingerspelled_word
from signavox.motion.clip import SignSpan

_EMAIL_OR_WEB_ADDRESS = re.compile(r"\S+@\S+|\S+\.(?:com|org|net|gov|edu)\b\S*")
# Months are capitalized like names, but are part of the vocabulary.
_MONTH_TEXT = (
    "january february march april may june july august september october november december"
)


class SigningTime:
    """Accumulates the frames of sign spans. Transitions and pauses between signs are excluded."""

    def __init__(self, names: Set[str]) -> None:
        self._names = names - set(_MONTH_TEXT.split())
        self.signed_frames = self.fingerspelled_frames = self.name_frames = 0

    def add_turn(self, text: str, spans: Iterable[SignSpan]) -> None:
        """Fingerspelled names, and parts of the addresses in `text`, count as `name_frames`."""
        addresses = " ".join(_EMAIL_OR_WEB_ADDRESS.findall(text.lower()))
        address_words = {*re.split(r"\W+", addresses), *re.sub(r"[^\w ]", "", addresses).split()}
        for span in spans:
            frame_count = span.end - span.start
            word = (extract_fingerspelled_word(span.gloss) or "").lower()
            if not word:
                self.signed_frames += frame_count
            elif word in self._names or word in address_words:
                self.name_frames += frame_count
            else:
                self.fingerspelled_frames += frame_count

    def format_summary(self) -> str:
        frame_count = self.signed_frames + self.fingerspelled_frames
        without_names = self.fingerspelled_frames / max(frame_count, 1)
        with_names = (self.fingerspelled_frames + self.name_frames) / max(
            frame_count + self.name_frames, 1
        )
        return (
            f"signing time fingerspelled: {without_names:.1%} without names and addresses, "
            f"{with_names:.1%} with them"
        )
