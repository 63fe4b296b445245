"""What a person's prompt says: which tier it asks for, and whether it is a correction."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import product

# A remark about the last result opens or closes a prompt. The middle is often pasted.
_HEAD_CHARS, _TAIL_CHARS = 300, 120
# How far from each end of a prompt to look for a `#tag`.
_TAG_CHARS = 80
_LETTERS_PER_WORD = 4


def _combined(*parts: str) -> list[str]:
    """Every phrase made of one choice from each part. A `|` separates the choices."""
    return [" ".join(words) for words in product(*(part.split("|") for part in parts))]


CORRECTIONS = (
    *_combined(
        "that's|that is|that was|this is|it's|it is|you're|you are|your fix is|still",
        "wrong|incorrect|not right|not correct|broken|not working|not fixed|worse",
    ),
    *_combined("it|that|this|your fix|the fix|still", "doesn't work|does not work|isn't working"),
    *_combined("it|^that|^this|your fix", "didn't|did not", "work|fix|help|compile|build"),
    *_combined("^didn't|^did not", "work|fix|help"),
    *_combined("that|this|it", "isn't right|isn't correct|isn't what I"),
    *_combined(
        "still", "fail|fails|failing|failed|crash|crashes|crashing|hangs|happens|happening|red"
    ),
    *_combined("still", "getting|seeing|errors|throws|doesn't|does not|won't|the same|no luck"),
    *_combined("I still", "get|see|have the same|can't|cannot|don't see"),
    *_combined("not what I", "asked|meant|wanted|said|expected"),
    *_combined("you|that|your change|your changes|your fix", "broke"),
    *_combined("you", "misunderstood|got it wrong|made it worse|ignored|didn't do|messed"),
    *_combined("the same error|the same failure|the same problem", "again|as before"),
    *_combined("^same", "error|failure|problem$|issue$"),
    *_combined("^wrong|^incorrect|^not working|^doesn't work|^does not work"),
    *_combined("I", "told you|already told you|asked you not to|reverted your"),
    *_combined("that|this", "can't be right|cannot be right|made no difference|made it worse"),
    *_combined("^you", "forgot|missed"),
    *_combined("^it|^this|^that", "should not be|shouldn't be"),
    *_combined("now", "I get an error|it crashes|it fails|nothing works"),
    *_combined("nothing", "happens$|changed$|has changed$"),
    *("I've reverted your", "^I was talking about", "^I meant", "^not quite"),
)

_QUOTED = re.compile(r'```(?:[^`]|`(?!``))*+(?:```)?|`[^`\n]*+`|"[^"\n]*+"|^>.*', re.MULTILINE)
_SENTENCE_END = re.compile(r"[.!?;\n]")
# After one of these, a phrase is a question or a supposition.
_SUPPOSITION = re.compile(
    r"\b(?:if|whether|unless|in case|ensure|sure|verify|assert|should|which|any)\b|^ ?(?:is|are) "
)
_INTERJECTIONS = re.compile(r"\A(?:(?:no|nope|hmm|wait|sorry|but|and)\b ?)++")
_ULTRATHINK = re.compile(r"(?<![\w/.-])ultrathink(?![\w/-]|\.\w)")
_GO_AHEAD = re.compile(
    r"\b(?:y|yes|yeah|yep|no|ok|okay|sure|fine|good|great|perfect|nice|lgtm|thanks|thank|you"
    r"|please|go|on|ahead|continue|carry|keep|going|proceed|resume|next|do|it|that|this|these|them"
    r"|the|and|then|now|so|lets|sounds|looks|to|me|for|with|all|your|changes|commit|push"
    r"|a|like|plan|option|first|second|one|\d)\b"
)


def is_correction(prompt: str, phrases: Iterable[str] | None = None) -> bool:
    """A phrase matches whole words, whatever their case.

    A leading `^` ties it to the start of the prompt, and a closing `$` to the end of a sentence.
    """
    pattern = _pattern_of(CORRECTIONS if phrases is None else tuple(phrases))
    if len(prompt) > _HEAD_CHARS + _TAIL_CHARS:
        prompt = f"{prompt[:_HEAD_CHARS]}\n{prompt[-_TAIL_CHARS:]}"
    sentences = map(_words, _SENTENCE_END.split(_QUOTED.sub(" ", prompt)))
    stripped = [words for each in sentences if (words := _INTERJECTIONS.sub("", each))]
    # The space keeps `^` from matching in later sentences.
    found = filter(None, (pattern.search(" " * bool(at) + s) for at, s in enumerate(stripped)))
    return any(not _SUPPOSITION.search(match.string, 0, match.start()) for match in found)


def tags_at_ends(prompt: str) -> list[str]:
    """The names after a `#` in the first and the last word, in lower case."""
    ends = prompt[:_TAG_CHARS].split()[:1] + prompt[-_TAG_CHARS:].split()[-1:]
    return [word[1:].rstrip(".,:;!?").lower() for word in ends if word[0] == "#"]


def says_ultrathink(prompt: str) -> bool:
    lower = prompt.lower()
    return "ultrathink" in lower and bool(_ULTRATHINK.search(lower))


def word_count(prompt: str) -> int:
    """About how many words it has besides those of a go-ahead, such as "yes, commit"."""
    rest = _GO_AHEAD.sub("", _words(prompt[:_HEAD_CHARS]))
    # Counted by letters, since some scripts put no spaces between words.
    return len(rest.replace(" ", "")) // _LETTERS_PER_WORD


def _words(text: str) -> str:
    """Without punctuation, so that "Doesn't" and "doesnt" are the same."""
    return " ".join(re.findall(r"\w+", re.sub("['\u2019]", "", text.casefold())))


@lru_cache(maxsize=16)
def _pattern_of(phrases: tuple[str, ...]) -> re.Pattern[str]:
    choices = "|".join(
        "^" * phrase.startswith("^") + re.escape(words) + "$" * phrase.endswith("$")
        for phrase in phrases
        if (words := _words(phrase))
    )
    # Only Latin letters make a boundary, since some scripts put no spaces between words.
    return re.compile(rf"(?<![a-z0-9])(?:{choices or '(?!)'})(?![a-z0-9])")
