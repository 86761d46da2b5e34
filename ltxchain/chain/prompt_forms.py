"""The forms of prompt that the sheet's and the voice's LoRAs were trained on. A prompt in such a form is left alone."""

import re
from collections.abc import Sequence

from ltxchain.track.casting import Casting

_SHEET_FORM = re.compile(r"\breference sheet:.*\bgenerated video:", re.IGNORECASE | re.DOTALL)
_VOICE_FORM = re.compile(r"\[(VISUAL|SPEECH|SOUNDS)\]", re.IGNORECASE)
_QUOTED = re.compile(
    r"""
    "([^"]+)"
    | [\u201c\u201e]([^\u201c\u201d]+)[\u201c\u201d]
    | \u00ab([^\u00ab\u00bb]+)\u00bb
    | \u300c([^\u300c\u300d]+)\u300d
    | (?<!\w)['\u2018]((?:[^'\u2018\u2019]|(?<=\w)['\u2019](?=\w))+)['\u2019](?!\w)  # may hold apostrophes
    """,
    re.VERBOSE,
)
_UNDESCRIBED_SHEET = "the people, things and places of the video"


def as_read(prompt: str, casting: Casting, style: str | None) -> str:
    """What the model reads for a prompt that already has its members' looks and the style in it."""
    has_sheet_form = _SHEET_FORM.search(prompt)
    if casting.speaker and not has_sheet_form and not _VOICE_FORM.search(prompt):
        descriptions = [style, *(member.look for member in casting.members)]
        if words := spoken_words(prompt, [text for text in descriptions if text]):
            prompt = f"[VISUAL]: {prompt} [SPEECH]: {words}"
    if (casting.sheet or casting.pictured) and not has_sheet_form:
        looks = [member.look.rstrip(". ") for member in casting.pictured or casting.members if member.look]
        prompt = f"Reference sheet: {'; '.join(looks) or _UNDESCRIBED_SHEET}. Generated video: {prompt}"
    return prompt


def spoken_words(prompt: str, descriptions: Sequence[str] = ()) -> str:
    """All that the prompt has in quotation marks, but for what a look or the style quotes."""
    for description in descriptions:
        if _QUOTED.search(description):
            prompt = prompt.replace(description, " ")
    return " ".join(match[match.lastindex or 0].strip() for match in _QUOTED.finditer(prompt))
