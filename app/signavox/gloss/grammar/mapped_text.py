"""Text that tracks the source offsets of its characters through substitutions."""

import re
from collections.abc import Callable

# Start and exclusive end, in code points.
type TextSpan = tuple[int, int]
type Replacement = str | Callable[[re.Match[str]], str]


class MappedText:
    def __init__(self, text: str, offset: int = 0) -> None:
        """`offset` is the source index of the first character of `text`."""
        self.text = text
        self._spans = [(index, index + 1) for index in range(offset, offset + len(text))]

    def get_source_span(self, start: int, end: int) -> TextSpan:
        """Map a non-empty range of `text` to the source."""
        return self._spans[start][0], self._spans[end - 1][1]

    def substitute(self, pattern: re.Pattern[str], replacement: Replacement) -> None:
        """Apply `pattern.sub`. Each new character maps to its whole match, without outer spaces."""
        spans: list[TextSpan] = []
        position = 0

        def replace_match(match: re.Match[str]) -> str:
            nonlocal position
            result = replacement(match) if callable(replacement) else match.expand(replacement)
            if result != match[0]:
                start = min(match.end() - len(match[0].lstrip()), len(self.text) - 1)
                end = max(match.start() + len(match[0].rstrip()), start + 1)
                spans.extend(self._spans[position : match.start()])
                spans.extend([self.get_source_span(start, end)] * len(result))
                position = match.end()
            return result

        self.text = pattern.sub(replace_match, self.text)
        self._spans[:position] = spans
