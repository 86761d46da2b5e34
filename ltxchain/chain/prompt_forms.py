"""The forms of prompt that the sheet's and the voice's LoRAs were trained on. Parts that a prompt has are kept."""

import re
from collections.abc import Sequence

from ltxchain.track.casting import Casting

_SHEET_PART = re.compile(r"\breference sheet:.*\bgenerated video:\s*", re.IGNORECASE | re.DOTALL)
_VISUAL, _SPEECH, _SOUNDS = (re.compile(rf"\[{tag}\]", re.IGNORECASE) for tag in ("VISUAL", "SPEECH", "SOUNDS"))
_QUOTED = re.compile(
    r"""
    (?<!\d)"([^"]+)"  # After a digit, it means inches.
    | [\u201c\u201e]([^\u201c\u201d]+)[\u201c\u201d]
    | \u00ab([^\u00ab\u00bb]+)\u00bb
    | \u300c([^\u300c\u300d]+)\u300d
    # Single marks are also apostrophes. One after punctuation surely closes, and failing that, one after a word does.
    | (?<![\w.])['\u2018]((?:[^'\u2018\u2019]|(?<=\w)['\u2019])+)(?<=[.,!?\u2026])['\u2019](?!\w)
    | (?<![\w.])['\u2018]((?:[^'\u2018\u2019]|(?<=\w)['\u2019](?=\w))+)['\u2019](?!\w)
    """,
    re.VERBOSE,
)
_UNDESCRIBED_SHEET = "the people, things and places of the video"


def as_read(prompt: str, casting: Casting, style: str | None) -> str:
    """What the model reads for a prompt that already has its members' looks and the style in it."""
    sheet, action = "", prompt
    if own := _SHEET_PART.search(prompt):
        sheet, action = prompt[: own.end()], prompt[own.end() :]
    elif casting.sheet or casting.pictured:
        looks = [member.look.rstrip(". ") for member in casting.pictured or casting.members if member.look]
        sheet = f"Reference sheet: {'; '.join(looks) or _UNDESCRIBED_SHEET}. Generated video: "
    if casting.speaker and not _SPEECH.search(action):
        descriptions = [style, *(member.look for member in casting.members)]
        action = _with_speech(action, [text.rstrip(". ") for text in descriptions if text])
    return sheet + action


def spoken_words(prompt: str, descriptions: Sequence[str] = ()) -> str:
    """All that the prompt has in quotation marks, but for what a look or the style quotes."""
    for description in descriptions:
        if _QUOTED.search(description):
            prompt = prompt.replace(description, "_")
    return " ".join(match[match.lastindex or 0].strip() for match in _QUOTED.finditer(prompt))


def _with_speech(action: str, descriptions: Sequence[str]) -> str:
    """The parts go in the order of training: what is seen, what is said, and other sounds."""
    end = found.start() if (found := _SOUNDS.search(action)) else len(action)
    seen, sounds = action[:end].rstrip(), action[end:]
    if not (words := spoken_words(seen, descriptions)):
        return action
    return f"{'' if _VISUAL.search(seen) else '[VISUAL]: '}{seen} [SPEECH]: {words} {sounds}".rstrip()
