"""Finding stop sequences and `<think>` tags in streamed text, wherever its pieces are split."""

from collections.abc import Sequence

THINK_OPEN, THINK_CLOSE = "<think>", "</think>"
# Stop waiting for an opening tag after this much white space.
_MAX_HELD = 256


class StopCutter:
    """Passes text through up to the first stop sequence."""

    def __init__(self, sequences: Sequence[str]) -> None:
        self._sequences = sequences
        self._held = ""
        self.found: str | None = None

    def feed(self, piece: str) -> str:
        """The text that is now known to come before any stop sequence."""
        if not self._sequences:
            return piece
        text = self.release() + piece
        # The sequence that ends first is the one that a model would have stopped at.
        ends = [(text.find(stop) + len(stop), stop) for stop in self._sequences if stop in text]
        if ends:
            end, self.found = min(ends)
            return text[: end - len(self.found)]
        safe = min(_partial_match_start(text, stop) for stop in self._sequences)
        self._held = text[safe:]
        return text[:safe]

    def release(self) -> str:
        """The tail that was held back because a sequence might have begun in it."""
        held, self._held = self._held, ""
        return held


def _partial_match_start(text: str, stop: str) -> int:
    starts = range(max(len(text) - len(stop) + 1, 0), len(text))
    return next((start for start in starts if stop.startswith(text[start:])), len(text))


class ThinkSplitter:
    """Separates a leading `<think>...</think>` section from the answer.

    Only a tag at the very start counts: later on, the model may be writing about such tags.
    """

    def __init__(self) -> None:
        self._held = ""
        self._at_start = True
        self._thinking = False
        # The white space that follows a tag belongs to neither part.
        self._after_tag = False

    def feed(self, piece: str) -> tuple[str, str]:
        """The reasoning and the answer text that this piece completes."""
        text, self._held = self._held + piece, ""
        if self._at_start:
            start = text.lstrip()
            if start.startswith(THINK_OPEN):
                text, self._thinking, self._after_tag = start.removeprefix(THINK_OPEN), True, True
            elif THINK_OPEN.startswith(start) and len(text) < _MAX_HELD:
                self._held = text
                return "", ""
            self._at_start = False
        if self._after_tag:
            text = text.lstrip()
            self._after_tag = not text
        if not self._thinking:
            return "", text
        reasoning, closed, rest = text.partition(THINK_CLOSE)
        if closed:
            self._thinking, self._after_tag = False, True
            return reasoning, self.feed(rest)[1]
        safe = _partial_match_start(text, THINK_CLOSE)
        self._held = text[safe:]
        return text[:safe], ""

    def release(self) -> tuple[str, str]:
        """What was held back because a tag might have begun in it."""
        held, self._held = self._held, ""
        return (held, "") if self._thinking else ("", held)
